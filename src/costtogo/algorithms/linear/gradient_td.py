"""Gradient descent on the projected Bellman error. A faster estimate ω, with step size β, tracks E[ψψ']⁻¹E[ζD]."""

from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np

from costtogo._compiler.random import RngState
from costtogo._utils.arguments import check_positive, check_range
from costtogo._utils.types import FloatArray
from costtogo.algorithms.linear.method import Control, LinearMethod, Prediction
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.core.protocols import Estimate
from costtogo.core.schema import declare_record
from costtogo.core.state import RunState
from costtogo.rules.gradient_td import GradientTDRule
from costtogo.rules.protocols import Rule
from costtogo.schedules import Schedule


@dataclass(frozen=True, eq=False, kw_only=True)
class GradientMethod(LinearMethod):
    """What the gradient TD methods share."""

    ratio: float = 10.0

    has_td_term: ClassVar[bool] = True
    unsupported_settings: ClassVar[tuple[str, ...]] = ("eligibility",)
    divergence_hint = "Try a smaller step or the default one, and keep step · ratio below 1 / |ψ|²"

    def _get_regularization(self) -> float:
        return 0.0

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        step_size_ratio = check_positive("ratio", self.ratio)
        is_scale_free = self.has_default_step() and not self.get_schedule(problem).per_visit
        return GradientTDRule.declare_state(
            state,
            problem.parameter_count,
            step_size_ratio,
            self._get_regularization(),
            self.has_td_term,
            is_scale_free,
        )

    def get_result_fields(self, rule: Rule) -> Estimate:
        return {"residual": abs(cast(GradientTDRule, rule).residual[0])}

    def get_parameter_copies(self, rule: Rule) -> FloatArray:
        return cast(GradientTDRule, rule).omega[None]

    def is_averaged(self, problem: BoundProblem) -> bool:
        return LinearMethod.is_averaged(self, problem)  # for GQ too, unlike the other control methods

    def make_default_schedule(self, problem: BoundProblem) -> Schedule:
        """It decays slowly, since the condition number is the square of TD's."""
        td_schedule = LinearMethod.make_default_schedule(self, problem)
        initial = td_schedule.initial / max(self.ratio, 2) / np.sqrt(problem.importance_ratios.max(initial=1))
        if td_schedule.per_visit:  # at twice this size, GTD2 diverges on a random walk with a long horizon
            return Schedule(0.5 * initial, 0.5, 9 * self.horizon**2, per_visit=True)
        return Schedule(0.6 * initial, 1.0, td_schedule.horizon * max(self.horizon / 15, 0.6))


@declare_record("GTD2", "ratio")
@dataclass(frozen=True, eq=False, kw_only=True)
class GTD2(GradientMethod, Prediction):
    """GTD2 (Sutton et al., 2009).

        θ ← θ + α(ω'ψ ψ - γ(1 - λ)ω'ζ ψ⁺),    ω ← ω + β(Dζ - ω'ψ ψ)

    It needs what TD needs, and converges to the same point for any behaviour, more slowly.

    Args:
        ratio: β / α.

    >>> import costtogo as ctg
    >>> print(ctg.fit(ctg.GTD2(discount=0.5), ctg.FiniteMDP([[1]], [1]).simulator(), 9999).value.round(3))
    [2.]
    """

    ratio: float = 2.0

    has_td_term = False


@declare_record("TDC", "ratio")
@dataclass(frozen=True, eq=False, kw_only=True)
class TDC(GradientMethod, Prediction):
    """TD with a gradient correction (Sutton et al., 2009).

        θ ← θ + α(Dζ - γ(1 - λ)ω'ζ ψ⁺),    ω ← ω + β(Dζ - ω'ψ ψ)

    It needs what TD needs, and converges to the same point for any behaviour if β is well above α.

    Args:
        ratio: β / α.

    >>> import costtogo as ctg
    >>> print(ctg.fit(ctg.TDC(discount=0.5), ctg.FiniteMDP([[1]], [1]).simulator(), 9999).value.round(3))
    [2.]
    """

    ratio: float = 4.0


@declare_record("TDRC", "ratio", "shrink")
@dataclass(frozen=True, eq=False, kw_only=True)
class TDRC(GradientMethod, Prediction):
    """TDC with a regularised ω (Ghiassian et al., 2020).

        θ ← θ + α(Dζ - γ(1 - λ)ω'ζ ψ⁺),    ω ← ω + β(Dζ - ω'ψ ψ - shrink·ω)

    It is about as fast as TD where TD converges, and converges off-policy unless `shrink` is too large. The
    regularisation touches every parameter, so a step costs O(d) even with sparse features.

    Args:
        ratio: β / α.
        shrink: The weight of the regularisation.

    >>> import costtogo as ctg
    >>> print(ctg.fit(ctg.TDRC(discount=0.5), ctg.FiniteMDP([[1]], [1]).simulator(), 9999).value.round(3))
    [2.]
    """

    ratio: float = 1.0
    shrink: float = 1.0

    def _get_regularization(self) -> float:
        return check_range("shrink", self.shrink, 0, np.inf)


@declare_record("GQ", "ratio")
@dataclass(frozen=True, eq=False, kw_only=True)
class GQ(GradientMethod, Control):
    """GQ-learning (9.94), which is TDC with the greedy next action.

        θ ← θ + α(Dψ - γω'ψ ψ⁺),    ω ← ω + β(D - ω'ψ)ψ

    Both updates use the old ω; the lecture's order is biased. It needs actions too, from a fixed behaviour. It
    converges to a local minimum of the projected Bellman error, which `result.residual` estimates and which need
    not be zero. It is slow for discounts near 1.

    Args:
        ratio: β / α.

    >>> import costtogo as ctg
    >>> two_actions = ctg.FiniteMDP([[[1], [1]]], [[1, 2]]).simulator()
    >>> print(ctg.fit(ctg.GQ(discount=0.5), two_actions, 99999, rng=0).q.round(2))
    [[2. 3.]]
    """

    unsupported_settings = ("eligibility", "lam")

    def make_default_schedule(self, problem: BoundProblem) -> Schedule:
        """The correction acts on the greedy action alone, which makes the slowest mode slower than TDC's."""
        schedule = super().make_default_schedule(problem)
        horizon = schedule.horizon if schedule.per_visit else 20 * schedule.horizon
        return replace(schedule, initial=2 * schedule.initial, horizon=horizon)
