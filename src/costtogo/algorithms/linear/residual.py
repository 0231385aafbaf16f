"""Gradient descent on the mean-square TD error and on the mean-square Bellman error."""

from dataclasses import dataclass, field
from typing import ClassVar

from costtogo._compiler.random import RngState
from costtogo._utils.memory import check_memory
from costtogo._utils.types import FloatArray
from costtogo.algorithms.linear.method import Prediction
from costtogo.algorithms.linear.problem import BoundProblem, ProblemSettings
from costtogo.core.schema import declare_record
from costtogo.core.state import RunState
from costtogo.errors import InputError
from costtogo.features.maps import FeaturesLike
from costtogo.rules.least_squares import LeastSquaresSums, ResidualRuleWithSums
from costtogo.rules.protocols import Rule
from costtogo.rules.residual import CountedBellmanRule, RegressedBellmanRule, ResidualGradientRule
from costtogo.schedules import Schedule


def get_auxiliary_features(auxiliary: FeaturesLike) -> FeaturesLike:
    """Check MSBE's setting `auxiliary`. Return its features, or None for "counts"."""
    if auxiliary is None or (isinstance(auxiliary, str) and auxiliary != "counts"):
        raise InputError(
            f"MSBE needs auxiliary='counts', or auxiliary features, but auxiliary is {auxiliary!r}"
        )
    return None if isinstance(auxiliary, str) else auxiliary


@declare_record("MSTD")
class MSTD(Prediction):
    """Descent on E[D²] (9.32).

        θ ← θ + αD(ψ - γψ⁺)

    It needs what TD needs, and always converges. Where transitions are random, the limit is not the value
    function, since the objective also penalises the differences between successors.

    >>> import costtogo as ctg
    >>> print(ctg.fit(ctg.MSTD(discount=0.5, step=0.1), ctg.Transitions([0], [1], [1])).value)
    [ 0.1  -0.05]
    """

    unsupported_settings: ClassVar[tuple[str, ...]] = ("lam", "eligibility")

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        return ResidualGradientRule()

    def attach_sums(self, rule: Rule, sums: FloatArray, state: RunState) -> Rule:
        parameter_count = len(LeastSquaresSums.from_flat(sums).b)
        return ResidualRuleWithSums(
            rule, sums, state.declare_array("difference", parameter_count, is_scratch=True)
        )

    def make_default_schedule(self, problem: BoundProblem) -> Schedule:
        """|ψ - γψ⁺|² is up to four times |ψ|², and the condition number is larger than TD's by the horizon."""
        schedule = super().make_default_schedule(problem)
        horizon = schedule.horizon * self.horizon * (24 if schedule.per_visit else 1)
        return Schedule(schedule.initial / 4, schedule.exponent, horizon, schedule.per_visit)


@declare_record("MSBE", "auxiliary")
@dataclass(frozen=True, eq=False, kw_only=True)
class MSBE(MSTD):
    """Descent on the mean-square Bellman error (9.30).

        θ ← θ + αD Ê[ψ - γψ⁺ | state]

    The conditional mean is estimated from earlier samples. θ converges to the least Bellman error if the
    auxiliary features can express that mean. With ψ itself as auxiliary features it converges to the fixed
    point of TD(0) instead.

    Args:
        auxiliary: "counts" averages in each of finitely many states. Features give the mean by regression.

    >>> import costtogo as ctg
    >>> mdp, discount, features, *_ = ctg.problems.msbe_versus_mstd()
    >>> method = ctg.MSBE(features, auxiliary="counts", discount=discount)
    >>> print(ctg.fit(method, mdp.simulator(), 10**6, rng=0).theta.round(1))
    [5.]
    """

    auxiliary: FeaturesLike = field()

    has_intervals = False
    unsupported_settings = ("lam", "eligibility", "intervals", "policy")

    def get_problem_settings(self) -> ProblemSettings:
        return super().get_problem_settings()._replace(auxiliary=get_auxiliary_features(self.auxiliary))

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        parameter_count = problem.parameter_count
        if problem.second_basis is not problem.basis:
            auxiliary_count = problem.second_basis.parameter_count
            check_memory(
                "the regression",
                auxiliary_count * (auxiliary_count + parameter_count),
                "use fewer auxiliary features",
            )
            return RegressedBellmanRule.declare_state(state, auxiliary_count, parameter_count)
        state_count = problem.basis.state_count
        if not state_count:
            raise self.make_requirement_error("auxiliary features for real-valued states, which never repeat")
        check_memory("the counts", state_count * parameter_count, "give auxiliary features")
        return CountedBellmanRule.declare_state(state, state_count, parameter_count)
