"""The settings of the quadratic critics."""

from dataclasses import dataclass
from typing import ClassVar

from numpy.typing import ArrayLike

from costtogo._utils.arguments import check_choice, check_integer, check_range
from costtogo.core.protocols import Algorithm
from costtogo.core.results import CriticResult
from costtogo.errors import InputError
from costtogo.schedules import Step, as_schedule


@dataclass(frozen=True, eq=False)
class CriticSettings(Algorithm[CriticResult]):
    """The fields of `Critic`, which documents them."""

    update: str = "least-squares"
    discount: float = 1.0
    iteration: str = "greedy"
    period: int | None = None
    K: ArrayLike | None = None
    intercept: bool = True
    step: Step = None
    normalise: bool = True
    initial: ArrayLike | None = None
    A: ArrayLike | None = None
    B: ArrayLike | None = None
    Q: ArrayLike | None = None
    R: ArrayLike | None = None
    N: ArrayLike | None = None

    action_dependent: ClassVar[bool] = False  #: whether the critic is Q, and not V
    fits_gradient: ClassVar[bool] = False
    uses_model: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_choice("update", self.update, ("least-squares", "gradient"))
        check_choice("iteration", self.iteration, ("greedy", "policy"))
        check_range("discount", self.discount, 0, 1, "(]")
        if self.period is not None:
            object.__setattr__(self, "period", check_integer("period", self.period))
        if self.update != "gradient" and (self.step is not None or self.initial is not None):
            raise InputError("step and initial belong to update='gradient'; least squares needs neither")
        if self.step is not None and as_schedule(self.step).per_visit:
            raise self.make_requirement_error("a step that is not per visit")
        has_A, has_B, has_Q, has_R, has_N = (
            matrix is not None for matrix in (self.A, self.B, self.Q, self.R, self.N)
        )
        if not self.uses_model and (has_A or has_B or has_Q or has_R or has_N):
            raise self.make_requirement_error("no model of the plant or the cost, and uses none; ADDHP does")
        if has_A != has_B or has_Q != has_R or (has_N and not has_Q):
            raise self.make_requirement_error("A together with B, and Q together with R")
