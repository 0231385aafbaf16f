"""The compiled training loop of the neural critics."""

from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from costtogo.neural import losses
from costtogo.neural.initialization import InitialParameters
from costtogo.neural.models import AnalyticModel, LinearBaseline, ResidualModel, compute_model_loss
from costtogo.neural.networks import Network, Tensor, ValueNetwork, flatten_parameters, unflatten_parameters
from costtogo.neural.normalization import Normalizer
from costtogo.neural.samples import Samples
from costtogo.neural.vectorized_plant import VectorizedPlant

# Tuned on the problems of benchmarks/neural.py.
_TARGET_UPDATE_RATE = 0.03  # Polyak's τ
_MAX_EXPLORATION = 1.5  # in deviations of the input
_MIN_STEP_SIZE_FRACTION = 0.003
_ADAM = optax.scale_by_adam(b2=0.99)

_MANTISSA_BITS = 23  # of single precision


class Networks(NamedTuple):
    actor: Network
    critic: ValueNetwork | None
    model_correction: Network | None


class TrainState(NamedTuple):
    """The state of one run or, with a leading axis, of several."""

    networks: Networks
    adam_state: optax.ScaleByAdamState
    target_critic: ValueNetwork | None
    behaviour_actor: Network  #: the actor that generates samples, and that the critic evaluates
    update_count: Tensor
    replay_buffer: Samples | None  #: circular; None if the runs share a log
    sample_count: Tensor  #: once the buffer is full, it counts modulo the capacity, from the capacity
    plant_states: Tensor | None
    key_data: Tensor  #: with `update_count`, it determines the random numbers of an update


def compute_exploring_input(
    actor: Network, normalizer: Normalizer, x: Tensor, uniform: Tensor | float, normal: Tensor
) -> Tensor:
    """Return the actor's input plus noise, in the user's units. The square of `uniform` often makes it small."""
    u = losses.compute_input(actor, normalizer, normalizer.normalize_state(x))
    return normalizer.as_plant_input(u + _MAX_EXPLORATION * uniform**2 * normal)


def _add_to_buffer(state: TrainState, samples: Samples, row_count: Tensor | int) -> TrainState:
    """Add the first `row_count` rows of normalized samples."""
    assert state.replay_buffer
    capacity = len(state.replay_buffer.state)
    offsets = jnp.arange(len(samples.state))
    indices = jnp.where(offsets < row_count, (state.sample_count + offsets) % capacity, capacity)
    replay_buffer = jax.tree.map(
        lambda column, rows: column.at[indices].set(rows, mode="drop"), state.replay_buffer, samples
    )
    sample_count = state.sample_count + row_count
    sample_count = jnp.where(sample_count < 2 * capacity, sample_count, sample_count - capacity)
    return state._replace(replay_buffer=replay_buffer, sample_count=sample_count)


class Trainer(eqx.Module):
    """What all runs of a fit share. A change of a field that is not an array recompiles the loop."""

    objective: losses.Objective
    batch_size: int
    policy_period: int  #: the number of updates between changes of the behaviour actor
    step_size: Tensor
    planned_update_count: Tensor  #: over which the step size decays
    normalizer: Normalizer
    model: AnalyticModel | LinearBaseline | None
    plant: VectorizedPlant | None
    #: The fraction of updates that step the plant's last copy. Every update steps the others.
    last_copy_fraction: Tensor
    log: Samples | None

    def make_initial_state(
        self,
        parameters: InitialParameters,
        width: int,
        samples: Samples,
        buffer_capacity: int,
        rng: np.random.Generator,
    ) -> TrainState:
        """Start one run. Unless the runs share a log, its replay buffer starts with the normalized `samples`."""
        actor, critic = parameters.make_networks(self.objective, width, rng)
        model_correction = None
        if isinstance(self.model, LinearBaseline):
            input_count = samples.state.shape[1] + samples.action.shape[1]
            model_correction = self.model.make_correction(input_count, width, rng)
        networks = Networks(actor, critic, model_correction)
        replay_buffer = None
        if self.log is None:
            replay_buffer = jax.tree.map(
                lambda column: np.resize(column, (buffer_capacity, *column.shape[1:])), samples
            )
        plant_states = None
        if self.plant is not None:
            plant_states = rng.choice(np.asarray(self.plant.starts), self.plant.copy_count)
        zeros = np.zeros(len(flatten_parameters(networks)))
        return TrainState(
            networks=networks,
            adam_state=optax.ScaleByAdamState(np.int32(0), zeros, zeros),
            target_critic=critic,
            behaviour_actor=actor,
            update_count=np.array(0),
            replay_buffer=replay_buffer,
            sample_count=np.array(len(samples.state)),
            plant_states=plant_states,
            key_data=rng.integers(2**32, size=2, dtype=np.uint32),
        )

    def _step_plant(self, plant: VectorizedPlant, state: TrainState, bits: jax.Array) -> TrainState:
        assert state.plant_states is not None
        mantissas = bits >> (32 - _MANTISSA_BITS)
        uniforms = (mantissas + 0.5).reshape(plant.copy_count, -1) / 2**_MANTISSA_BITS
        input_size = len(self.normalizer.u_scale)
        size_uniform, noise_uniforms, plant_uniforms = jnp.split(uniforms, [1, 1 + input_size], axis=1)
        normal = jax.scipy.special.ndtri(noise_uniforms)
        x = state.plant_states
        u = compute_exploring_input(state.behaviour_actor, self.normalizer, x, size_uniform, normal)
        next_x, samples = plant.step_copies(x, u, plant_uniforms)
        is_last_copy_active = state.update_count * self.last_copy_fraction % 1 < self.last_copy_fraction
        active_count = jnp.where(is_last_copy_active, plant.copy_count, plant.copy_count - 1)
        is_active = jnp.arange(plant.copy_count) < active_count
        state = state._replace(plant_states=jnp.where(is_active[:, None], next_x, x))
        return _add_to_buffer(state, self.normalizer.normalize_samples(samples), active_count)

    def _compute_gradients(self, state: TrainState, batch: Samples) -> Networks:
        actor, critic, model_correction = state.networks
        model: losses.Model | None
        model_gradient = None
        if isinstance(self.model, LinearBaseline):
            assert model_correction is not None
            model = ResidualModel(self.model, model_correction)
            model_gradient = jax.grad(compute_model_loss)(model_correction, self.model, batch)
        else:
            model = self.model
        actor_gradient = jax.grad(losses.compute_actor_loss)(
            actor, self.objective, critic, self.normalizer, model, batch.state
        )
        critic_gradient = None
        if critic is not None:
            policy = partial(losses.compute_input, state.behaviour_actor, self.normalizer)
            critic_gradient = jax.grad(losses.compute_critic_loss)(
                critic, self.objective, state.target_critic, policy, model, batch
            )
        return Networks(actor_gradient, critic_gradient, model_gradient)

    def _draw_batch(self, state: TrainState) -> tuple[TrainState, Samples]:
        """Step the plant, if there is one, and draw a batch with replacement."""
        plant_draw_count = 0
        if self.plant is not None:
            exploration_draw_count = 1 + len(self.normalizer.u_scale)
            plant_draw_count = self.plant.copy_count * (exploration_draw_count + self.plant.uniform_count)
        # One call of the generator serves the whole update, since each call is slow to compile.
        key_data = state.key_data + state.update_count.astype("uint32")
        key = jax.random.wrap_key_data(jnp.asarray(key_data), impl="threefry2x32")
        bits = jax.random.bits(key, (self.batch_size + plant_draw_count,), "uint32")
        if self.plant is not None:
            state = self._step_plant(self.plant, state, bits[self.batch_size :])
        samples = self.log or state.replay_buffer
        assert samples
        rows = bits[: self.batch_size] % state.sample_count.clip(max=len(samples.state)).astype("uint32")
        return state, jax.tree.map(lambda column: column[rows], samples)

    def update(self, state: TrainState) -> TrainState:
        """Make one step of Adam on all networks."""
        state, batch = self._draw_batch(state)
        gradient = flatten_parameters(self._compute_gradients(state, batch))
        direction, adam_state = _ADAM.update(gradient, state.adam_state)
        remaining_fraction = 1 - state.update_count / self.planned_update_count
        step_size = self.step_size * remaining_fraction.clip(_MIN_STEP_SIZE_FRACTION)
        parameters = flatten_parameters(state.networks) - step_size * direction
        networks = unflatten_parameters(state.networks, parameters)
        update_count = state.update_count + 1
        behaviour_actor = networks.actor
        if self.policy_period > 1:
            behaviour_actor = optax.periodic_update(
                networks.actor, state.behaviour_actor, update_count, self.policy_period
            )
        return state._replace(
            networks=networks,
            adam_state=adam_state,
            target_critic=optax.incremental_update(networks.critic, state.target_critic, _TARGET_UPDATE_RATE),
            behaviour_actor=behaviour_actor,
            update_count=update_count,
        )


@eqx.filter_jit(donate="all-except-first")
def run_updates(arguments: tuple[Trainer, Samples | None, Tensor], states: TrainState) -> TrainState:
    """Add any new samples to each of the stacked runs, and update it.

    Args:
        arguments: The trainer, the new samples and the number of updates. They are one tuple because only the
            first argument is not donated.
        states: The runs' states, whose memory is reused for the result.

    Returns:
        The new states.
    """
    trainer, new_samples, update_count = arguments

    def update_run(state: TrainState) -> TrainState:
        if new_samples is not None:
            state = _add_to_buffer(state, new_samples, len(new_samples.state))
        return jax.lax.fori_loop(0, update_count, lambda _, state: trainer.update(state), state)

    if len(states.update_count) == 1:  # XLA's code for the CPU is faster without the run axis
        state = update_run(jax.tree.map(lambda array: array[0], states))
        return jax.tree.map(lambda array: array[None], state)
    return jax.vmap(update_run)(states)
