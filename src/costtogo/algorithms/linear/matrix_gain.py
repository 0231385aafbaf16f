"""The methods that update d × d matrices with each sample."""

from dataclasses import dataclass

import numpy as np

from costtogo._compiler.random import RngState
from costtogo._utils.arguments import check_positive, check_range
from costtogo.algorithms.linear.method import Control, LinearMethod, Prediction
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.core.schema import declare_record
from costtogo.core.state import RunState
from costtogo.rules.inverse import SMALL_RELATIVE_RIDGE
from costtogo.rules.matrix_gain import LSPERule, MatrixGainRule, ZapRule
from costtogo.rules.protocols import Rule
from costtogo.rules.semi_gradient import SemiGradientRule
from costtogo.schedules import Schedule, Step, as_schedule, per_visit, power

MAX_INTERVAL_PARAMETERS = 256  # the snapshots of a larger matrix would take over 30 MB a run
# Relative to a feature's largest square. A ridge of one sample keeps the first steps from extrapolating, which a
# minimum over actions would amplify. With a stated `boost`, MatrixQ follows the lecture's equation instead.
_STABILIZING_RELATIVE_RIDGE = 1.0
_NEGLIGIBLE_RELATIVE_RIDGE = 1e-6
_DENSE_ZAP_RELATIVE_RIDGE = 0.03  # more would persist under forgetting, and slow down rarely active features


class MatrixMethod(LinearMethod):
    """The defaults of a method that keeps d × d matrices."""

    def count_matrices(self, problem: BoundProblem) -> int:
        return 4

    def is_averaged(self, problem: BoundProblem) -> bool:
        return bool(self.average)

    def keeps_intervals(self, problem: BoundProblem) -> bool:
        return (
            problem.parameter_count <= MAX_INTERVAL_PARAMETERS if self.intervals is None else self.intervals
        )

    def has_default_step(self) -> bool:
        return False

    def get_schedule(self, problem: BoundProblem) -> Schedule:
        schedule = power(1) if self.step is None else as_schedule(self.step)
        if schedule.per_visit:
            raise self.make_requirement_error("a step that is not per visit")
        return schedule


@declare_record("RecursiveLSTD", "ridge")
@dataclass(frozen=True, eq=False, kw_only=True)
class RecursiveLSTD(MatrixMethod, Prediction):
    """LSTD(λ) as a stochastic Newton method (9.42).

        Â ← Â + (ζ(γψ⁺ - ψ)' - Â) / n,    θ ← θ - Â⁻¹ζD / n

    Â is updated first, unlike in the lecture, and starts at -ridge·I. θ then equals `LSTD` with that ridge
    after every sample, and converges as it does.

    Args:
        ridge: By default, about a thousandth of each feature's largest square so far.

    >>> import costtogo as ctg
    >>> print(ctg.fit(ctg.RecursiveLSTD(discount=0.5, ridge=0.5), ctg.Transitions([0], [3], [0])).value)
    [3.]
    """

    ridge: float | None = None

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        ridge = None if self.ridge is None else check_positive("ridge", self.ridge)
        return ZapRule.declare_state(state, problem.parameter_count, power(1), ridge)


@declare_record("LSPE")
@dataclass(frozen=True, eq=False, kw_only=True)
class LSPE(MatrixMethod, Prediction):
    """Least-squares policy evaluation: one projected Bellman iteration after each sample (Nedić and Bertsekas).

        θ ← θ + α(Σψψ')⁻¹ Σζ(c + γθ'ψ⁺ - θ'ψ)

    It needs on-policy data, and then converges to LSTD's solution.

    Args:
        step: At most 1. The step size rises to it over the first 10·d samples.

    >>> import costtogo as ctg
    >>> print(ctg.fit(ctg.LSPE(discount=0.5), ctg.FiniteMDP([[1]], [1]).simulator(), 99).value.round(3))
    [2.]
    """

    step: Step = 1.0
    unsupported_settings = ("eligibility",)

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        return LSPERule.declare_state(state, problem.parameter_count)


@declare_record("MatrixQ", "boost")
@dataclass(frozen=True, eq=False, kw_only=True)
class MatrixQ(MatrixMethod, Control):
    """Q-learning with a matrix gain (9.80).

        θ ← θ + g(Σζζ')⁻¹ζD

    It needs what `QLearning` needs, and converges where that does.

    Args:
        boost: The scale g of the gain. With g = 1 and a table this is Watkins' algorithm with step size
            1/visits, whose error falls only like n^(γ-1). The default of 2 / (1 - γ) restores the rate 1/√n.
            It is reduced while a step would overshoot.

    >>> import costtogo as ctg
    >>> log = ctg.Transitions([0, 0], [1, 1], [0, 0], action=[0, 0])
    >>> print(ctg.fit(ctg.MatrixQ(discount=0.5, boost=1), log).q)
    [[1.25]]
    """

    boost: float | None = None
    unsupported_settings = ("lam", "step")

    def _get_gain_scale(self) -> float:
        return 2 * self.horizon if self.boost is None else check_range("boost", self.boost, 1, np.inf, "[)")

    def count_matrices(self, problem: BoundProblem) -> int:
        return 0 if problem.second_basis.is_one_hot else 2

    def keeps_intervals(self, problem: BoundProblem) -> bool:
        return bool(self.intervals)

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        if problem.second_basis.is_one_hot:  # the matrix is diagonal, and holds the visit counts
            return SemiGradientRule()
        relative_ridge = _STABILIZING_RELATIVE_RIDGE if self.boost is None else _NEGLIGIBLE_RELATIVE_RIDGE
        return MatrixGainRule.declare_state(
            state, problem.parameter_count, float(self._get_gain_scale()), relative_ridge
        )

    def get_schedule(self, problem: BoundProblem) -> Schedule:
        return per_visit(horizon=self._get_gain_scale())


@declare_record("ZapQ", "forgetting")
@dataclass(frozen=True, eq=False, kw_only=True)
class ZapQ(MatrixMethod, Control):
    """Zap Q-learning, a stochastic Newton method (Devraj and Meyn).

        Â ← Â + (ζ(γψ⁺ - ψ)' - Â) / n^forgetting,    θ ← θ - αÂ⁻¹ζD,    α = 1/n

    It needs what `QLearning` needs. With a table it converges with the least asymptotic variance, whatever the
    discount. With features it is stable more often than Q-learning.

    Args:
        forgetting: The exponent of the matrix's step size, above 0.5 and at most 1.

    >>> import costtogo as ctg
    >>> two_actions = ctg.FiniteMDP([[[1], [1]]], [[1, 2]]).simulator()
    >>> print(ctg.fit(ctg.ZapQ(discount=0.99), two_actions, 99999, rng=0).q.round())
    [[100. 101.]]
    """

    forgetting: float = 0.85

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        exponent = check_range("forgetting", self.forgetting, 0.5, 1, "(]")
        relative_ridge = SMALL_RELATIVE_RIDGE if problem.basis.is_sparse else _DENSE_ZAP_RELATIVE_RIDGE
        return ZapRule.declare_state(
            state, problem.parameter_count, power(exponent), relative_ridge=relative_ridge
        )
