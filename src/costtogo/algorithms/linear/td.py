"""TD(λ) and its variants."""

from dataclasses import dataclass, replace
from typing import cast

from costtogo._compiler.random import RngState
from costtogo.algorithms.linear.method import Prediction
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.core.protocols import Estimate
from costtogo.core.schema import declare_record
from costtogo.core.state import RunState
from costtogo.rules.protocols import Rule
from costtogo.rules.semi_gradient import AverageCostRule, EmphaticRule, SemiGradientRule, TrueOnlineRule
from costtogo.schedules import Schedule


@declare_record("TD")
class TD(Prediction):
    """TD(λ) (9.37).

        ζ ← γλζ + ψ,    θ ← θ + αDζ

    It needs states, costs and next states. With on-policy data and decaying step sizes it converges to the
    projected fixed point. With `eligibility`, those features replace ψ in the trace.

    >>> import costtogo as ctg
    >>> log = ctg.Transitions(state=[0, 1], cost=[0, 1], next_state=[1, 0], terminated=[False, True])
    >>> print(ctg.fit(ctg.TD(discount=0.9, lam=1, step=0.1), log).value)
    [0.09 0.1 ]
    """


@declare_record("TrueOnlineTD")
class TrueOnlineTD(Prediction):
    """True online TD(λ), which equals redoing every past update with the latest λ-return (van Seijen et al.).

        ζ ← γλζ + α(1 - γλζ'ψ)ψ,    θ ← θ + (D + v - v₀)ζ - α(v - v₀)ψ

    Here v = θ'ψ, and v₀ is the same before the previous update. It needs on-policy data, converges like TD(λ),
    and tolerates larger step sizes.

    >>> import costtogo as ctg
    >>> log = ctg.Transitions([0, 0], [1, 1], [0, 0], terminated=[False, True])
    >>> print(ctg.fit(ctg.TrueOnlineTD(discount=1, lam=1, step=0.5), log).value)
    [1.]
    """

    has_intervals = False
    unsupported_settings = ("eligibility", "policy", "intervals")

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        return TrueOnlineRule() if self.lam else SemiGradientRule()


@declare_record("EmphaticTD")
class EmphaticTD(Prediction):
    """Emphatic TD(λ), with equal interest in all states (Sutton, Mahmood and White).

        F ← 1 + γρ⁻F,    ζ ← ρ(γλζ + (λ + (1 - λ)F)ψ),    θ ← θ + αDζ

    ρ is the importance ratio of the action, and ρ⁻ that of the previous one. The mean update is stable for any
    behaviour, but the variance can be very large.

    >>> import costtogo as ctg
    >>> print(ctg.fit(ctg.EmphaticTD(discount=0.5, step=0.1), ctg.Transitions([0, 1], [1, 1], [1, 2])).value)
    [0.1  0.15 0.  ]
    """

    unsupported_settings = ("eligibility",)

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        return EmphaticRule.declare_state(state, is_normalized=self.step is None)

    def make_default_schedule(self, problem: BoundProblem) -> Schedule:
        """The emphasis can exceed its mean, so a table starts at half of TD's step size, which would overshoot."""
        schedule = super().make_default_schedule(problem)
        return replace(schedule, initial=schedule.initial / 2) if schedule.per_visit else schedule

    def needs_trace(self) -> bool:
        return True


@declare_record("AverageCostTD")
@dataclass(frozen=True, eq=False, kw_only=True)
class AverageCostTD(Prediction):
    """TD(λ) for the average cost η of a step, and the relative values (Tsitsiklis and Van Roy).

        η ← the mean of the costs,    ζ ← λζ + ψ,    θ ← θ + α(c - η + θ'ψ⁺ - θ'ψ)ζ

    It needs one on-policy trajectory that never terminates, and λ < 1. The values converge up to a constant.

    >>> import costtogo as ctg
    >>> print(ctg.fit(ctg.AverageCostTD(), ctg.Transitions([0, 1], [1, 3], [1, 0])).average_cost)
    2.0
    """

    discount: float = 1.0

    is_average_cost = True
    unsupported_settings = ("discount", "policy")

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        return AverageCostRule.declare_state(state)

    def get_result_fields(self, rule: Rule) -> Estimate:
        return {"average_cost": cast(AverageCostRule, rule).average_cost[0]}
