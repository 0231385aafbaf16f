"""Transitions as pytrees of real numbers."""

from typing import NamedTuple

from costtogo.core.transitions import Transitions, as_float_matrix
from costtogo.neural.networks import Tensor


class Outcome(NamedTuple):
    """What follows from a state and an action."""

    cost: Tensor
    next_state: Tensor
    not_terminated: Tensor  #: 0 if the episode terminated, else 1; a learned model gives a probability


class Samples(NamedTuple):
    """One transition, or one in each row."""

    state: Tensor
    action: Tensor
    outcome: Outcome


def as_samples(log: Transitions) -> Samples:
    """Convert a log that has actions."""
    assert log.action is not None
    outcome = Outcome(log.cost, as_float_matrix(log.next_state), 1.0 - log.terminated)
    return Samples(as_float_matrix(log.state), as_float_matrix(log.action), outcome)
