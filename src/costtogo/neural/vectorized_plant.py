"""Copies of a plant that are stepped together inside the compiled loop, in the user's units."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from costtogo.core.spaces import Space
from costtogo.errors import InputError
from costtogo.models.plant import Plant, PlantFunction
from costtogo.neural.networks import Tensor
from costtogo.neural.normalization import compute_column_scales
from costtogo.neural.samples import Outcome, Samples

_RESET_DISTANCE = 15  # from the mean of the starts, in their deviations
# A good policy reaches the goal early, so whole episodes would sample little else.
_RESETS_PER_EPISODE = 10
_MAX_RESET_PROBABILITY = 0.2
_WARMUP_SHAPE = (64, 64)  # steps and copies
_UNIFORM_MARGIN = 1e-6  # the normal quantile function is infinite at 0 and 1
# The uses of a copy's uniform random numbers in a step.
_RESET_DRAW = 0
_START_DRAW = 1
_NOISE_DRAWS = slice(2, None)


class VectorizedPlant(eqx.Module):
    step: PlantFunction
    cost: PlantFunction
    copy_count: int
    reset_probability: float
    starts: Tensor
    noise_factor: Tensor
    start_mean: Tensor
    reset_distance: Tensor

    def __init__(self, plant: Plant, copy_count: int) -> None:
        self.step = plant.step
        self.cost = plant.cost
        self.copy_count = copy_count
        early_reset_probability = min(_RESETS_PER_EPISODE / plant.limit, _MAX_RESET_PROBABILITY)
        self.reset_probability = max(early_reset_probability, 1 / plant.limit)
        self.starts = plant.starts
        self.noise_factor = plant.noise_factor
        self.start_mean = plant.starts.mean(axis=0)
        self.reset_distance = _RESET_DISTANCE * compute_column_scales(plant.starts)

    @property
    def uniform_count(self) -> int:
        """The number of uniform random numbers that one copy needs for one step."""
        return _NOISE_DRAWS.start + len(self.start_mean)

    def step_copies(self, x: Tensor, u: Tensor, uniforms: Tensor) -> tuple[Tensor, Samples]:
        """Step a copy for each row. Return the states after any resets, and the transitions."""
        noise = jax.scipy.special.ndtri(uniforms[:, _NOISE_DRAWS]) @ self.noise_factor.T
        next_state = jnp.asarray(jax.vmap(self.step)(x, u)) + noise
        cost = jnp.asarray(jax.vmap(self.cost)(x, u)).reshape(-1)
        is_in_range = (abs(next_state - self.start_mean) < self.reset_distance).all(axis=1)
        is_continuing = is_in_range & (uniforms[:, _RESET_DRAW] > self.reset_probability)
        start_state = self.starts[(uniforms[:, _START_DRAW] * len(self.starts)).astype(int)]
        samples = Samples(x, u, Outcome(cost, next_state, jnp.ones(len(x))))
        return jnp.where(is_continuing[:, None], next_state, start_state), samples


@eqx.filter_jit
def _run_open_loop(plant: VectorizedPlant, start_states: Tensor, inputs: Tensor, uniforms: Tensor) -> Samples:
    _, samples = jax.lax.scan(lambda x, draws: plant.step_copies(x, *draws), start_states, (inputs, uniforms))
    return samples


def collect_warmup_samples(plant: VectorizedPlant, input_space: Space, exploration: Tensor) -> Samples:
    """Simulate transitions under random inputs. They are the same for every run and every seed."""
    rng = np.random.default_rng(0)
    inputs = input_space.sample(rng, _WARMUP_SHAPE, exploration)
    uniforms = rng.uniform(_UNIFORM_MARGIN, 1 - _UNIFORM_MARGIN, (*_WARMUP_SHAPE, plant.uniform_count))
    start_states = rng.choice(plant.starts, _WARMUP_SHAPE[1])
    try:
        samples = _run_open_loop(plant, start_states, inputs, uniforms)
    except (TypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            "JAX cannot trace the plant's step and cost; write them with jax.numpy, and with jnp.where in place of "
            f"if ({str(error).splitlines()[0]})"
        ) from error
    samples = jax.tree.map(lambda array: np.asarray(array, float).reshape(-1, *array.shape[2:]), samples)
    if not all(np.isfinite(column).all() for column in jax.tree.leaves(samples)):
        raise InputError(
            "the plant gave NaN or infinity under random inputs; check step and cost, or bound the inputs"
        )
    return samples
