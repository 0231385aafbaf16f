"""A nonlinear plant, given as functions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array, as_float_array, as_matrix, check_integer
from costtogo._utils.matrices import check_semidefinite
from costtogo._utils.types import FloatArray
from costtogo.core.protocols import Action, Source, TransitionReader
from costtogo.core.readers import StepOutcome, SteppedReader
from costtogo.core.spaces import Space, Spaces
from costtogo.core.state import RunState
from costtogo.errors import InputError

#: A function of one state and one input, which are NumPy or JAX vectors.
type PlantFunction = Callable[[Any, Any], ArrayLike]
#: (low, high), each one number or one for each input.
type Bounds = Sequence[ArrayLike] | FloatArray

_IDENTITY_SAMPLE_COUNT = 32


def as_input_bounds(bounds: Bounds, input_count: int | None = None) -> tuple[FloatArray, FloatArray]:
    """Convert `bounds` to two vectors, of length `input_count` if that is given."""
    try:
        given_low, given_high = (as_float_array("bounds", bound) for bound in bounds)
        low, high, _ = np.broadcast_arrays(given_low, given_high, np.zeros(input_count or 1))
        is_valid = low.shape == (input_count or low.size,) and (low < high).all()
    except TypeError, ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(f"bounds must be (low, high), with low < high for each input, but is {bounds!r}")
    return low.copy(), high.copy()


class Plant(Source):
    """The plant x⁺ = step(x, u) + w, with the cost cost(x, u).

    Write the functions with `jax.numpy` for the neural critics, which differentiate them.

    Args:
        step: The dynamics, for one state and one input as vectors.
        cost: The cost of a step, for the same arguments.
        starts: Rows of states. An episode begins at a random one.
        bounds: (low, high) for the inputs.
        exploration: The typical magnitude of each input that has no bounds.
        noise: The covariance of w.
        limit: The number of steps after which an episode is truncated.

    >>> plant = Plant(lambda x, u: x + u, lambda x, u: x @ x + u @ u, starts=[[-1], [1]], bounds=(-1, 1))
    >>> plant.spaces.action.high
    array([1.])
    """

    def __init__(
        self,
        step: PlantFunction,
        cost: PlantFunction,
        starts: ArrayLike,
        *,
        bounds: Bounds | None = None,
        exploration: ArrayLike = 1.0,
        noise: ArrayLike = 0.0,
        limit: int = 200,
    ) -> None:
        self.step = step
        self.cost = cost
        self.limit = check_integer("limit", limit)
        self.starts = as_finite_array("starts", starts)
        if self.starts.ndim != 2 or not self.starts.size:
            raise InputError(f"starts must have one state per row, but has shape {self.starts.shape}")
        exploration = np.atleast_1d(as_finite_array("exploration", exploration))
        if exploration.ndim > 1 or not (exploration > 0).all():
            raise InputError(f"exploration must be one positive number for each input, but is {exploration}")
        input_count = len(exploration) if len(exploration) > 1 else None
        low, high = as_input_bounds((-np.inf, np.inf) if bounds is None else bounds, input_count)
        self.exploration = np.broadcast_to(exploration, low.shape)
        n = self.starts.shape[1]
        variances, directions = np.linalg.eigh(check_semidefinite("noise", as_matrix("noise", noise, n, n)))
        self.noise_factor = directions * np.sqrt(variances.clip(0))  #: w is this times white noise
        self._input_space = Space(size=len(low), low=low, high=high)
        self.spaces = Spaces(Space(size=n, example=self.starts[0]), self._input_space, is_interactive=True)
        u = np.clip(0, low, high)
        next_state_shape = np.shape(step(self.starts[0], u))
        example_cost = cost(self.starts[0], u)
        if next_state_shape != (n,) or np.size(example_cost) != 1:
            raise InputError(
                f"step must give a state of shape ({n},) and cost one number, "
                f"but their shapes are {next_state_shape} and {np.shape(example_cost)}"
            )

    def open_reader(self, seed: np.random.SeedSequence, state: RunState) -> TransitionReader:
        rng = np.random.default_rng(seed)
        x = self.starts[0]
        episode_step_count = 0

        def reset() -> FloatArray:
            nonlocal x, episode_step_count
            x = self.starts[rng.choice(len(self.starts))]
            episode_step_count = 0
            return x

        def step(unsaturated_input: Action) -> StepOutcome:
            nonlocal x, episode_step_count
            u = np.clip(unsaturated_input, self._input_space.low, self._input_space.high)
            cost = np.asarray(self.cost(x, u)).item()
            x = np.asarray(self.step(x, u)) + self.noise_factor @ rng.standard_normal(len(x))
            episode_step_count += 1
            return x, cost, False, episode_step_count == self.limit

        return SteppedReader(reset, step)

    def get_identity(self) -> object:
        rng = np.random.default_rng(0)
        states = rng.choice(self.starts, _IDENTITY_SAMPLE_COUNT)
        inputs = self._input_space.sample(rng, (_IDENTITY_SAMPLE_COUNT,), self.exploration)
        outputs = [np.append(self.step(x, u), self.cost(x, u)) for x, u in zip(states, inputs, strict=True)]
        return (
            np.array(outputs),
            self.starts,
            self._input_space,
            self.exploration,
            self.noise_factor,
            self.limit,
        )
