"""The Q-function of a given policy."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import check_choice
from costtogo._utils.types import FloatArray
from costtogo.algorithms.linear.batch import BatchMethod
from costtogo.algorithms.linear.method import LinearMethod
from costtogo.algorithms.linear.problem import BoundProblem, ProblemSettings
from costtogo.algorithms.linear.result import ValueResult
from costtogo.core.schema import declare_record
from costtogo.core.state import RunState
from costtogo.core.value_function import PolicyLike
from costtogo.errors import InputError
from costtogo.policies import ValueBasedPolicy, as_probabilities
from costtogo.rules.protocols import Target
from costtogo.rules.targets import ExpectedTarget


@dataclass(frozen=True, eq=False)
class _PolicyArgument:
    """As the last base class, it makes `policy` the first positional argument."""

    policy: PolicyLike


@declare_record("QEvaluation", "policy", "correction", "behaviour")
@dataclass(frozen=True, eq=False)
class QEvaluation(LinearMethod, _PolicyArgument):
    """TD(λ) for the Q-function of a policy π, from the actions of a behaviour μ.

        ζ ← γλκζ + ψ,    θ ← θ + α(c + γθ'ψ⁺ - θ'ψ)ζ

    With a table, Retrace and tree backup converge for any μ that tries every action. Off-policy with features,
    use `LSTDQ`.

    Args:
        policy: Probabilities [s, a], actions [s], or a policy such as `Greedy(of=result)`; ψ⁺ is then the mean
            under π (9.53). None evaluates the behaviour, with ψ⁺ that of the next action and κ = 1 (9.51).
        correction: "retrace" for κ = min(1, π/μ), "tree-backup" for κ = π, or "none" for κ = 1, the lecture's
            rule, which can diverge even with a table. By default Retrace if μ is known, else tree backup.
        behaviour: The probabilities [s, a] behind a log, or with which to act in a simulator that has no policy.

    >>> import costtogo as ctg
    >>> two_actions = ctg.FiniteMDP([[[1], [1]]], [[1, 2]]).simulator()
    >>> print(ctg.fit(ctg.QEvaluation([[0, 1]], discount=0.5), two_actions, 9999, rng=0).q.round(3))
    [[3. 4.]]
    """

    correction: str | None = field(default=None, kw_only=True)
    behaviour: PolicyLike = field(default=None, kw_only=True)

    learns_q_function = True
    divergence_hint = (
        "Try a smaller step, the default correction, or LSTDQ; off-policy TD can diverge at any step"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("correction", self.correction, (None, "retrace", "tree-backup", "none"))

    def get_problem_settings(self) -> ProblemSettings:
        return super().get_problem_settings()._replace(policy=self.policy, behaviour=self.behaviour)

    def needs_next_action(self) -> bool:
        return self.policy is None

    def make_target(self, problem: BoundProblem, theta: FloatArray, state: RunState) -> Target:
        if self.policy is None:
            return super().make_target(problem, theta, state)
        if isinstance(problem.behaviour, np.ndarray) and self.correction in (None, "retrace"):
            divisors = problem.behaviour
        elif self.correction == "retrace":
            raise self.make_requirement_error(
                "the probabilities `behaviour` for Retrace; tree backup does without"
            )
        else:
            divisors = np.full((1, problem.action_count), 0.0 if self.correction == "none" else 1.0)
        return ExpectedTarget(problem.make_target_policy(self.policy, theta, state), divisors)

    def compute_state_values(self, result: ValueResult, states: ArrayLike | None) -> FloatArray:
        q = result.q_at(states)
        return (self._compute_probabilities(result, states) * np.where(np.isinf(q), 0, q)).sum(axis=-1)

    def _compute_probabilities(self, result: ValueResult, states: ArrayLike | None) -> FloatArray:
        """Return the evaluated policy in these states."""
        basis = result.basis
        spaces = result.spaces
        policy = next(
            (each for each in (self.policy, spaces.policy, self.behaviour) if each is not None), None
        )
        if isinstance(policy, ValueBasedPolicy):
            return policy.chances((policy.of or result).q_at(states))
        if policy is None and not spaces.is_interactive:
            raise InputError(
                "the policy behind the log is unknown, so there are only the values q; give `behaviour`"
            )
        probabilities = as_probabilities(
            policy, basis.state_count or 1, basis.action_count or 1, spaces.allowed, spaces.terminal
        )
        if not basis.state_count:
            return probabilities[0]
        return probabilities if states is None else probabilities[basis.to_index(states)]


@declare_record("LSTDQ", "ridge")
@dataclass(frozen=True, eq=False)
class LSTDQ(BatchMethod, QEvaluation):
    """`QEvaluation` by least squares: sum the samples' equations and solve them, as `LSTD` does.

        θ = (Σζ(ψ - γψ⁺)' + ridge·I)⁻¹ Σζc

    It has no step size, and converges to the fixed point even where that is unstable for `QEvaluation`.

    Args:
        ridge: Added to the diagonal of the summed matrix.

    >>> import costtogo as ctg
    >>> two_actions = ctg.FiniteMDP([[[1], [1]]], [[1, 2]]).simulator()
    >>> print(ctg.fit(ctg.LSTDQ([[0, 1]], discount=0.5), two_actions, 20, rng=0).q)
    [[3. 4.]]
    """
