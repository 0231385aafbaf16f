"""The learners of the neural critics: wholly compiled on a plant or a log, or alternating with an environment."""

from collections.abc import Callable, Mapping

import equinox as eqx
import jax
import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.types import Array, BoolArray, FloatArray
from costtogo.core.protocols import Estimate, Learner, Source, TransitionReader
from costtogo.core.results import DIVERGED, FINISHED
from costtogo.core.spaces import Space, Spaces
from costtogo.core.state import RunState
from costtogo.errors import DivergenceError, PoorDataError
from costtogo.neural.initialization import make_template_networks
from costtogo.neural.networks import Network, flatten_parameters, unflatten_parameters
from costtogo.neural.samples import Outcome, Samples
from costtogo.neural.settings import CriticSettings, TrainingSetup, put_on_device
from costtogo.neural.training import TrainState, compute_exploring_input, run_updates
from costtogo.neural.validation import check_cost, check_flag, check_vector

PLANT_BUFFER_CAPACITY = 2**16
_MAX_UPDATES_PER_CALL = 256  # Ctrl-C has to wait for a compiled call to return
_MAX_LOG_SCALE = 18  # a critic whose scale is e¹⁸, or 7·10⁷, mean costs has diverged
# In an environment:
_WARMUP_STEP_COUNT = 1024  # of random actions, which set the normalization
_STEPS_PER_ROUND = 32  # between compiled calls, which amortizes their overhead
_ONLINE_BUFFER_CAPACITY = 2**18  # for a run of unknown length
_MAX_BUFFER_CAPACITY = 2**20

#: The name in checkpoints of each component of the state. A component is stored as one vector, unless it is None.
_STORED_COMPONENTS: dict[str, Callable[[TrainState], object]] = {
    "actor": lambda state: state.networks.actor,
    "critic": lambda state: state.networks.critic,
    "model_correction": lambda state: state.networks.model_correction,
    "adam_count": lambda state: state.adam_state.count,
    "adam_first_moment": lambda state: state.adam_state.mu,
    "adam_second_moment": lambda state: state.adam_state.nu,
    "target_critic": lambda state: state.target_critic,
    "behaviour_actor": lambda state: state.behaviour_actor,
    "update_count": lambda state: state.update_count,
    "replay_buffer": lambda state: state.replay_buffer,
    "sample_count": lambda state: state.sample_count,
    "plant_states": lambda state: state.plant_states,
    "key_data": lambda state: state.key_data,
}


def _make_nan_fields(settings: CriticSettings, state_size: int, input_size: int) -> Estimate:
    actor, critic = make_template_networks(state_size, input_size, settings.objective, settings.width)
    sizes = {"actor": len(flatten_parameters(actor)), "critic": len(flatten_parameters(critic))}
    sizes |= dict.fromkeys(["x_centre", "x_scale"], state_size)
    sizes |= dict.fromkeys(["u_centre", "u_scale", "low", "high"], input_size)
    sizes["cost_scale"] = 1
    return {name: np.full(size, np.nan) for name, size in sizes.items()}


class _RunBatch:
    """The stacked states of the runs that one compiled loop trains."""

    def __init__(
        self,
        settings: CriticSettings,
        setup: TrainingSetup,
        run_count: int,
        buffer_capacity: int,
        rng: np.random.Generator,
    ) -> None:
        self._settings = settings
        self.setup = setup
        states = [
            setup.trainer.make_initial_state(
                setup.parameters, settings.width, setup.samples, buffer_capacity, rng
            )
            for _ in range(run_count)
        ]
        self.states: TrainState = put_on_device(jax.tree.map(lambda *arrays: np.stack(arrays), *states))

    @property
    def update_count(self) -> int:
        return int(np.asarray(self.states.update_count)[0])

    def _find_finite_runs(self) -> BoolArray:
        """A NaN anywhere reaches the actor's output bias within one update."""
        actor, critic, _ = self.states.networks
        is_finite = np.isfinite(np.asarray(actor.output_layer.bias)).all(axis=1)
        if critic is None:
            return is_finite
        return is_finite & (np.asarray(critic.log_scale) < _MAX_LOG_SCALE)

    def train(self, update_count: int, new_samples: Samples | None = None) -> None:
        """Make updates, and raise an error if every run has diverged."""
        with jax.enable_x64(False):
            self.states = run_updates((self.setup.trainer, new_samples, np.array(update_count)), self.states)
        if not self._find_finite_runs().any():
            raise DivergenceError(
                f"{type(self._settings).__name__} diverged within {self.update_count:,} updates. Try a smaller "
                "step or discount, bounds on the inputs, or equilibrium; and check that the plant is stabilizable"
            )

    def compute_estimates(self) -> list[Estimate]:
        """Return the fields of each run's result."""
        networks = jax.tree.map(np.asarray, self.states.networks)
        normalizer = self.setup.normalizer
        estimates: list[Estimate] = []
        for index, is_finite in enumerate(self._find_finite_runs()):
            if not is_finite:
                nan_fields = _make_nan_fields(
                    self._settings, len(normalizer.x_scale), len(normalizer.u_scale)
                )
                estimates.append({"status": DIVERGED, **nan_fields})
                continue
            actor, critic, _ = jax.tree.map(lambda array, index=index: array[index], networks)
            fields = {"actor": flatten_parameters(actor), "critic": flatten_parameters(critic)}
            fields |= normalizer._asdict()
            estimates.append({"status": FINISHED, **jax.tree.map(np.array, fields)})
        return estimates


class CompiledLearner(Learner):
    """Trains `run_count` runs at once, with `updates_per_step` updates for each step that it is told of."""

    def __init__(
        self,
        settings: CriticSettings,
        setup: TrainingSetup,
        updates_per_step: float,
        run_count: int,
        seed: np.random.SeedSequence,
        state: RunState,
    ) -> None:
        self._settings = settings
        self._updates_per_step = updates_per_step
        self._run_count = run_count
        self._step_count = state.declare_array("step_count", 1, np.int64)
        # The NumPy generator only initializes the runs, so a checkpoint does not need it.
        self._runs = _RunBatch(settings, setup, run_count, PLANT_BUFFER_CAPACITY, np.random.default_rng(seed))

    def advance_steps(self, step_count: int) -> None:
        """Make the updates that belong to the next `step_count` steps."""
        self._step_count += step_count
        due_count = round(int(self._step_count[0]) * self._updates_per_step) - self._runs.update_count
        for start in range(0, due_count, _MAX_UPDATES_PER_CALL):
            self._runs.train(min(due_count - start, _MAX_UPDATES_PER_CALL))

    def compute_estimate(self, is_final: bool) -> Estimate:
        estimates = self._runs.compute_estimates()
        return {name: np.array([estimate[name] for estimate in estimates]) for name in estimates[0]}

    def make_nan_estimate(self, is_final: bool) -> Estimate:
        normalizer = self._runs.setup.normalizer
        fields = _make_nan_fields(self._settings, len(normalizer.x_scale), len(normalizer.u_scale))
        return {name: np.tile(row, (self._run_count, 1)) for name, row in fields.items()}

    def get_extra_state(self) -> dict[str, Array]:
        states = jax.tree.map(np.asarray, self._runs.states)
        components = {name: select(states) for name, select in _STORED_COMPONENTS.items()}
        return {
            name: np.asarray(flatten_parameters(component))
            for name, component in components.items()
            if component is not None
        }

    def set_extra_state(self, arrays: Mapping[str, Array]) -> None:
        states = self._runs.states
        for name, expected in self.get_extra_state().items():
            select = _STORED_COMPONENTS[name]
            vector = arrays[name].reshape(expected.shape).astype(expected.dtype, casting="no")
            states = eqx.tree_at(select, states, unflatten_parameters(select(states), vector))
        self._runs.states = put_on_device(states)


class _PlaceholderReader(TransitionReader):
    def feed_learner(self, learner: Learner, max_step_count: int) -> int:
        assert isinstance(learner, CompiledLearner)
        learner.advance_steps(max_step_count)
        return max_step_count


class PlaceholderSource(Source):
    """Takes the position of a plant or a log from which a `CompiledLearner` draws its own samples."""

    is_resumable = True

    def __init__(self, source: Source) -> None:
        self._source = source
        self.spaces = source.spaces

    def open_reader(self, seed: np.random.SeedSequence, state: RunState) -> TransitionReader:
        return _PlaceholderReader()

    def get_identity(self) -> object:
        return self._source.get_identity()


class InteractiveLearner(Learner):
    """Acts at random during a warm-up, and then by its actor, with a round of updates every few transitions."""

    def __init__(
        self,
        settings: CriticSettings,
        spaces: Spaces,
        step_count: int | None,
        seed: np.random.SeedSequence,
        state: RunState,
    ) -> None:
        assert spaces.action
        self._settings = settings
        self._rng = np.random.default_rng(seed)
        self._state_size = spaces.state.size
        self._bounds = settings.resolve_bounds(spaces.action)
        self._input_space = Space(None, spaces.action.size, *self._bounds)
        self._buffer_capacity = min(step_count or _ONLINE_BUFFER_CAPACITY, _MAX_BUFFER_CAPACITY)
        learning_step_count = max(step_count - _WARMUP_STEP_COUNT, 1) if step_count else np.inf
        self._planned_update_count = settings.updates or learning_step_count
        self._updates_per_step = self._planned_update_count / learning_step_count if step_count else 1
        self._step_count = 0
        self._pending_rows: list[tuple[FloatArray, FloatArray, float, FloatArray, bool]] = []
        self._runs: _RunBatch | None = None
        self._actor: Network | None = None  # a NumPy copy, which is faster for one state

    def act(self, state: ArrayLike) -> FloatArray:
        x = check_vector("state", state, self._state_size)
        if self._runs is None or self._actor is None:
            return self._input_space.sample(self._rng)
        uniform = self._rng.random()
        normal = self._rng.normal(size=self._input_space.size)
        return np.asarray(
            compute_exploring_input(self._actor, self._runs.setup.normalizer, x, uniform, normal)
        )

    def observe(
        self,
        state: ArrayLike,
        action: ArrayLike | None,
        cost: float,
        next_state: ArrayLike,
        terminated: bool,
        truncated: bool,
    ) -> None:
        check_flag("truncated", truncated)
        row = (
            check_vector("state", state, self._state_size).copy(),
            check_vector("action", action, self._input_space.size).copy(),
            check_cost(cost),
            check_vector("next_state", next_state, self._state_size).copy(),
            check_flag("terminated", terminated),
        )
        self._pending_rows.append(row)
        self._step_count += 1
        if self._step_count >= _WARMUP_STEP_COUNT and self._step_count % _STEPS_PER_ROUND == 0:
            self._learn_pending_rows()

    def _learn_pending_rows(self) -> None:
        state, action, cost, next_state, terminated = map(np.array, zip(*self._pending_rows, strict=True))
        samples = Samples(state, action, Outcome(cost, next_state, 1.0 - terminated))
        self._pending_rows.clear()
        if self._runs is None:
            setup = self._settings.prepare_training(samples, self._bounds, self._planned_update_count)
            self._runs = _RunBatch(self._settings, setup, 1, self._buffer_capacity, self._rng)
        else:
            target_count = round((self._step_count - _WARMUP_STEP_COUNT) * self._updates_per_step)
            samples = self._runs.setup.normalizer.normalize_samples(samples)
            self._runs.train(target_count - self._runs.update_count, samples)
        self._actor = jax.tree.map(
            lambda array: np.asarray(array, float)[0], self._runs.states.behaviour_actor
        )

    def compute_estimate(self, is_final: bool) -> Estimate:
        if self._runs is None or not self._runs.update_count:
            raise PoorDataError(
                f"no update has been made in {self._step_count:,} transitions, since learning begins after "
                f"{_WARMUP_STEP_COUNT + _STEPS_PER_ROUND:,}; give more steps"
            )
        return self._runs.compute_estimates()[0]

    def make_nan_estimate(self, is_final: bool) -> Estimate:
        return _make_nan_fields(self._settings, self._state_size, self._input_space.size)
