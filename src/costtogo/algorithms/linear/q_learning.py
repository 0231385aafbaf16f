"""The control methods whose step costs O(d)."""

from dataclasses import dataclass, replace

import numpy as np

from costtogo._compiler.random import RngState
from costtogo._utils.types import FloatArray
from costtogo.algorithms.linear.method import Control
from costtogo.algorithms.linear.problem import BoundProblem, ProblemSettings
from costtogo.core.schema import declare_record
from costtogo.core.state import RunState
from costtogo.core.value_function import PolicyLike
from costtogo.rules.protocols import Rule, Target
from costtogo.rules.semi_gradient import DoubleQRule, SemiGradientRule, TrueOnlineRule
from costtogo.rules.targets import ExpectedTarget, SampledTarget
from costtogo.schedules import Schedule


@declare_record("QLearning")
class QLearning(Control):
    """Q(0) (9.75). With `eligibility` it is the Galerkin form (9.71), and with λ > 0 Watkins' Q(λ).

        ζ ← γλζ·[the action is greedy] + ψ,    θ ← θ + α(c + γ min θ'ψ⁺ - θ'ψ)ζ

    It needs states, actions, costs and next states. With a table it converges to the optimal Q-function if every
    state-action pair is visited infinitely often. With features nothing is guaranteed.

    >>> import costtogo as ctg
    >>> two_actions = ctg.FiniteMDP([[[1], [1]]], [[1, 2]]).simulator()
    >>> print(ctg.fit(ctg.QLearning(discount=0.5), two_actions, 9999, rng=0).q.round(3))
    [[2. 3.]]
    """


@declare_record("DoubleQ")
class DoubleQ(Control):
    """Double Q-learning (van Hasselt). Each step updates one of two estimates at random; the result is their mean.

        θ₁ ← θ₁ + α(c + γθ₂'ψ⁺ - θ₁'ψ)ψ,    with ψ⁺ greedy for θ₁

    It needs what `QLearning` needs and converges where that does, without the bias of a minimum over noise.

    >>> import costtogo as ctg
    >>> two_actions = ctg.FiniteMDP([[[1], [1]]], [[1, 2]]).simulator()
    >>> print(ctg.fit(ctg.DoubleQ(discount=0.5), two_actions, 9999, rng=0).q.round(3))
    [[2. 3.]]
    """

    unsupported_settings = ("lam", "eligibility")

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        return DoubleQRule.declare_state(
            state, self.make_initial_theta(problem), problem.action_mask, rng_state
        )

    def get_parameter_copies(self, rule: Rule) -> FloatArray:
        return rule.estimates if isinstance(rule, DoubleQRule) else super().get_parameter_copies(rule)

    def make_default_schedule(self, problem: BoundProblem) -> Schedule:
        schedule = super().make_default_schedule(problem)
        return replace(schedule, horizon=2 * schedule.horizon)  # each estimate gets half of the samples


@declare_record("Sarsa", "expected", "true_online", "behaviour")
@dataclass(frozen=True, eq=False, kw_only=True)
class Sarsa(Control):
    """Sarsa(λ): on-policy TD(λ) for Q (9.51), under a behaviour that may follow the estimate.

        ζ ← γλζ + ψ,    θ ← θ + α(c + γθ'ψ⁺ - θ'ψ)ζ

    It converges to the values of the behaviour, exploration included, which approach the optimal ones as the
    exploration decays. In a log, a truncated row is skipped, since its next action is not logged.

    Args:
        expected: Whether ψ⁺ is the mean under the behaviour, and not that of the next action.
        true_online: Whether to use the update of `TrueOnlineTD`.
        behaviour: How to act in a simulator that has no policy; or the probabilities behind a log.

    >>> import costtogo as ctg
    >>> two_actions = ctg.FiniteMDP([[[1], [1]]], [[1, 2]]).simulator(ctg.EpsilonGreedy(0.2))
    >>> print(ctg.fit(ctg.Sarsa(discount=0.5, expected=True), two_actions, 9999, rng=0).q.round(2))
    [[2.1 3.1]]
    """

    expected: bool = False
    true_online: bool = False
    behaviour: PolicyLike = None

    has_intervals = False
    unsupported_settings = ("eligibility", "intervals")
    divergence_hint = "Try a smaller step, or the default one"

    def get_problem_settings(self) -> ProblemSettings:
        return super().get_problem_settings()._replace(behaviour=self.behaviour, reads_only_latest_mask=True)

    def needs_next_action(self) -> bool:
        return not self.expected

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        return TrueOnlineRule() if self.true_online and self.lam else SemiGradientRule()

    def make_target(self, problem: BoundProblem, theta: FloatArray, state: RunState) -> Target:
        if not self.expected:
            return SampledTarget(problem.importance_ratios)
        if problem.behaviour is None:
            raise self.make_requirement_error(
                "the `behaviour` behind a log, to take the mean over its actions"
            )
        return ExpectedTarget(
            problem.make_target_policy(problem.behaviour, theta, state), np.zeros((1, problem.action_count))
        )
