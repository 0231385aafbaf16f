"""The compiled loop of the quadratic critics. A sample is the row (x, u, next x, cost)."""

from typing import NamedTuple, Protocol

from costtogo._compiler.dispatch import compile_for, make_generic
from costtogo._utils.types import FloatArray
from costtogo.core.simulators import FeedbackSimulator, sample_row


class CriticRule(Protocol):
    @property
    def K(self) -> FloatArray:
        """The feedback gain, for u = -Kx."""

    def update_critic(self, row: FloatArray, /) -> bool:
        """Learn from one sample. Return False if the critic has diverged."""


update_critic = make_generic(CriticRule.update_critic)


class FixedGain(NamedTuple):
    """The critic rule that learns nothing."""

    K: FloatArray

    def update_critic(self, row: FloatArray) -> bool:
        return True


class LoggedSamples(NamedTuple):
    """The simulator for rows that are already filled."""

    unused: int = 0  # Numba cannot type an empty NamedTuple

    def sample_row(self, K: FloatArray, row: FloatArray) -> None:
        pass


def _run_loop(simulator: FeedbackSimulator, critic: CriticRule, rows: FloatArray) -> bool:
    for index in range(len(rows)):
        sample_row(simulator, critic.K, rows[index])
        if not update_critic(critic, rows[index]):
            return False
    return True


def run_feedback_loop(simulator: FeedbackSimulator, critic: CriticRule, rows: FloatArray) -> bool:
    """Fill `rows` under the critic's gain, and update the critic on each. Return False if it diverges."""
    return compile_for(_run_loop, simulator, critic)(simulator, critic, rows)
