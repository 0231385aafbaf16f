"""The protocols of learned value functions, and of the policies that follow them."""

from collections.abc import Callable
from typing import Protocol

from numpy.typing import ArrayLike

from costtogo._utils.types import FloatArray


class ValueFunction(Protocol):
    """A learned Q-function."""

    @property
    def theta(self) -> FloatArray:
        """The parameters."""

    def q_at(self, states: ArrayLike | None) -> FloatArray:
        """Return the values [..., action] of these states, or of all states if `states` is None."""


class Policy(Protocol):
    """A policy that is a function of action values."""

    def chances(self, q: FloatArray) -> FloatArray:
        """Return the action probabilities [..., action] for the values `q`."""


#: Probabilities [s, a], actions [s], a function of the state, a `Policy`, or None for the default.
type PolicyLike = ArrayLike | Callable[[int], ArrayLike] | Policy | None
