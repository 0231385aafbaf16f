"""Step-size schedules."""

from dataclasses import dataclass

import numpy as np

from costtogo._utils.arguments import check_positive, check_range
from costtogo.core.schema import declare_record


@declare_record("Schedule", "initial", "exponent", "horizon", "per_visit")
@dataclass(frozen=True)
class Schedule:
    """The step size initial / (1 + n / horizon)^exponent after n updates.

    With `per_visit`, each feature has its own n: the sum of its squared values so far. For a table, that is
    the number of visits to the entry.
    """

    initial: float
    exponent: float = 0.0
    horizon: float = 1.0
    per_visit: bool = False

    def __post_init__(self) -> None:
        check_positive("the step", self.initial)
        check_range("the step's exponent", self.exponent, 0, 1)
        check_range("the step's horizon", self.horizon, 0, np.inf, "(]")


type Step = float | Schedule | None


def constant(size: float) -> Schedule:
    """Make a constant schedule.

    Args:
        size: The step size.

    Returns:
        The schedule.
    """
    return Schedule(size)


def power(exponent: float, initial: float = 1.0, horizon: float = 1.0) -> Schedule:
    """Make the schedule initial / n^exponent, for n = 1, 2, ...

    Args:
        exponent: From 0 to 1.
        initial: The first step size.
        horizon: A larger value delays the decay; see `Schedule`.

    Returns:
        The schedule.
    """
    return Schedule(initial, exponent, horizon)


def rescaled_linear(discount: float, per_visit: bool = True) -> Schedule:
    """Make the schedule 1 / (1 + (1 - discount) n).

    With a table its error falls like 1/√n, which that of the schedule 1/n does only for discounts below ½.

    Args:
        discount: The method's discount, below 1.
        per_visit: Whether n counts the visits to each entry, and not all updates.

    Returns:
        The schedule.
    """
    return Schedule(1.0, 1.0, 1 / (1 - check_range("discount", discount, 0, 1, "[)")), per_visit)


def per_visit(exponent: float = 1.0, initial: float = 1.0, horizon: float = 1.0) -> Schedule:
    """Make a schedule like `power`, in which n counts the visits to each entry. The default is Watkins' 1/n.

    Args:
        exponent: From 0 to 1.
        initial: The first step size.
        horizon: A larger value delays the decay; see `Schedule`.

    Returns:
        The schedule.
    """
    return Schedule(initial, exponent, horizon, per_visit=True)


def as_schedule(step: float | Schedule) -> Schedule:
    """Convert the setting `step` to a schedule.

    Args:
        step: A constant step size, or a schedule.

    Returns:
        The schedule.
    """
    return step if isinstance(step, Schedule) else constant(step)
