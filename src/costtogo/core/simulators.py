"""The protocols of compiled simulators. Each is a component that holds one run's state."""

from typing import Protocol, runtime_checkable

from costtogo._compiler.dispatch import make_generic
from costtogo._utils.types import FloatArray

#: A state as kernels take it: a tuple of one index, or real numbers.
type Observation = tuple[int] | tuple[float, ...] | FloatArray


@runtime_checkable
class DiscreteActionSimulator(Protocol):
    """A process with finitely many actions."""

    def get_observation(self) -> Observation:
        """Return the current state."""

    def reset_episode(self) -> None:
        """Draw the first state of an episode."""

    def apply_action(self, action: int, /) -> tuple[float, bool, bool]:
        """Move to the next state, and return (cost, terminated, truncated)."""


class FeedbackSimulator(Protocol):
    """A plant with real inputs under linear state feedback."""

    def sample_row(self, K: FloatArray, row: FloatArray, /) -> None:
        """Apply u = -Kx plus exploration, and write (x, u, next x, cost) into `row`."""


type CompiledSimulator = DiscreteActionSimulator | FeedbackSimulator

get_observation = make_generic(DiscreteActionSimulator.get_observation)
reset_episode = make_generic(DiscreteActionSimulator.reset_episode)
apply_action = make_generic(DiscreteActionSimulator.apply_action)
sample_row = make_generic(FeedbackSimulator.sample_row)
