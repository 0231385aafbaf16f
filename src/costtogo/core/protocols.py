"""The contract between algorithms, their learners and sources.

An `Algorithm` is frozen settings. For a `Source` it makes a `RunPlan`. Each run then has a `Learner`, which a
`TransitionReader` of the source feeds. Implementations subclass these protocols, and inherit their defaults.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import check_integer
from costtogo._utils.types import Array, FloatArray
from costtogo.core.simulators import CompiledSimulator
from costtogo.core.spaces import Spaces
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions
from costtogo.errors import InputError

#: An index, or a vector of real numbers.
type Action = int | FloatArray
#: The fields of a result for one run, by name.
type Estimate = dict[str, Array | float | str]
#: Takes (state, cost, terminated, truncated) after a step, or (state, 0, False, False) after a reset.
#: Returns the next action, which is not used if the episode has ended.
type StepCallback = Callable[[ArrayLike, float, bool, bool], Action]


class Learner(Protocol):
    """One run of an algorithm. What it learns must not depend on how the transitions are split into calls."""

    def learn(self, chunk: Transitions) -> None:
        """Learn from the next rows of a log. The caller may reuse their arrays afterwards."""
        raise InputError("this method cannot learn from a log")

    def run_simulator(self, simulator: CompiledSimulator, step_count: int) -> None:
        """Learn in closed loop with a compiled simulator."""
        raise InputError("this method cannot use this simulator")

    def act(self, state: ArrayLike) -> Action:
        """Choose the action to take in `state`."""
        raise InputError("this method chooses no actions")

    def observe(
        self,
        state: ArrayLike,
        action: ArrayLike | None,
        cost: float,
        next_state: ArrayLike,
        terminated: bool,
        truncated: bool,
    ) -> None:
        """Learn from one transition."""
        actions = None if action is None else np.asarray(action)[None]
        self.learn(
            Transitions(
                np.asarray(state)[None], cost, np.asarray(next_state)[None], actions, terminated, truncated
            )
        )

    def make_step_callback(self) -> StepCallback:
        """Start one of possibly several trajectories that Python steps."""
        pending: tuple[Array, Action] | None = None

        def on_step(state: ArrayLike, cost: float, terminated: bool, truncated: bool) -> Action:
            nonlocal pending
            if pending:
                self.observe(*pending, cost, state, terminated, truncated)
            if terminated or truncated:
                pending = None
                return 0
            pending = np.array(state), self.act(state)
            return pending[1]

        return on_step

    @abstractmethod
    def compute_estimate(self, is_final: bool) -> Estimate:
        """Return the result's fields so far, optionally with a "status". Large fields wait for `is_final`."""

    @abstractmethod
    def make_nan_estimate(self, is_final: bool) -> Estimate:
        """Return the same fields for a run that failed, filled with NaN."""

    def get_extra_state(self) -> dict[str, Array]:
        """Return, for a checkpoint, the state that cannot be declared because its size changes."""
        return {}

    def set_extra_state(self, arrays: Mapping[str, Array]) -> None:
        """Restore what `get_extra_state` returned."""
        return


class TransitionReader(Protocol):
    """One run's position in a source."""

    @abstractmethod
    def feed_learner(self, learner: Learner, max_step_count: int) -> int:
        """Give the learner up to `max_step_count` transitions, and return their number. Zero means the end."""

    def resume_from_state(self) -> None:
        """Move to the position in the declared state. A checkpoint calls this before the first transition."""
        return


@runtime_checkable
class Source(Protocol):
    """A log or a simulator."""

    spaces: Spaces
    length: int | None = None  #: the number of transitions, if it is known
    is_endless: bool = True
    is_shareable: bool = True  #: whether several runs may read it at the same time
    is_resumable: bool = False  #: whether a reader's whole position is declared state

    @abstractmethod
    def open_reader(self, seed: np.random.SeedSequence, state: RunState) -> TransitionReader:
        """Start one run."""

    def get_identity(self) -> object:
        """Return the numbers and arrays that distinguish a resumable source from others."""
        return None

    def resolve_step_count(self, requested: int | None) -> int | None:
        """Check the argument `steps`, or supply its default. None means until the source ends."""
        if requested is None:
            if self.is_endless:
                raise InputError("a simulator never ends, so say how many steps to take with steps=")
            return self.length
        step_count = check_integer("steps", requested)
        if self.length is not None and step_count > self.length:
            raise InputError(
                f"steps is {step_count:,}, but the log has {self.length:,} rows; to repeat it, pass [log] * n"
            )
        return step_count


@dataclass(frozen=True)
class LearnerFactory[R]:
    """Makes the learners of one fit, and its result of type R."""

    make_learner: Callable[[np.random.SeedSequence, RunState], Learner]
    #: Takes `algorithm`, `curve` and the fields of estimates, which may be stacked along leading axes.
    make_result: Callable[..., R]


@dataclass(frozen=True)
class RunPlan[R]:
    """How `fit` runs an algorithm on a source."""

    factory: LearnerFactory[R]
    source: Source
    step_count: int | None
    vectorized_runs: int | None = None  #: if set, a learner is this many runs, and its estimates are stacked


@runtime_checkable
class Algorithm[R](Protocol):
    """The frozen settings of a method whose result has type R."""

    @abstractmethod
    def prepare_learners(self, spaces: Spaces, step_count: int | None) -> LearnerFactory[R]:
        """Check that the spaces suit the method, and do the work that all runs share."""

    def plan_runs(self, source: Source, requested_steps: int | None) -> RunPlan[R]:
        """Plan a fit on `source`."""
        step_count = source.resolve_step_count(requested_steps)
        return RunPlan(self.prepare_learners(source.spaces, step_count), source, step_count)

    def is_resumable(self, source: Source) -> bool:
        """Return whether a checkpoint can hold all of a learner's state on this source."""
        return True

    def evaluate_functions(self, source: Source) -> object:
        """Return outputs of the Python functions in the settings, by which a checkpoint recognises them."""
        return None

    def make_requirement_error(self, requirement: str) -> InputError:
        """Make the error "<method> needs <requirement>"."""
        return InputError(f"{type(self).__name__} needs {requirement}")
