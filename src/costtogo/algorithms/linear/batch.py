"""Least-squares temporal differences."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from costtogo._utils.arguments import check_range
from costtogo.algorithms.linear.batch_learner import BatchLearner, PartitionedLearner
from costtogo.algorithms.linear.matrix_gain import MAX_INTERVAL_PARAMETERS, MatrixMethod
from costtogo.algorithms.linear.method import Prediction
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.core.protocols import Learner
from costtogo.core.schema import declare_record
from costtogo.core.state import RunState

_MAX_PARTITIONED_DECAY = 0.995  # a slower trace would need an overlap of over an eighth of a partition
_NEGLIGIBLE_TRACE = 1e-17  # below the rounding error of a double
_OVERLAP_MULTIPLE = 256  # rows; a multiple of the block length, so that the overlap ends on a complete block


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchMethod(MatrixMethod):
    """A method that sums its equations and solves them at the end."""

    ridge: float = 0.0

    is_batch = True
    unsupported_settings: ClassVar[tuple[str, ...]] = ("step", "average", "initial")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("ridge", self.ridge, 0, np.inf, "[)")

    def _compute_overlap(self, problem: BoundProblem) -> int | None:
        """Return the rows after which a trace has decayed to rounding error, or None if a log cannot be split."""
        decay = self.discount * self.lam
        is_too_large = problem.parameter_count > MAX_INTERVAL_PARAMETERS
        if (
            problem.spaces.is_interactive
            or problem.uses_actions
            or is_too_large
            or decay > _MAX_PARTITIONED_DECAY
        ):
            return None
        if not decay:
            return 0
        return math.ceil(math.log(_NEGLIGIBLE_TRACE, decay) / _OVERLAP_MULTIPLE) * _OVERLAP_MULTIPLE

    def make_learner(self, problem: BoundProblem, seed: np.random.SeedSequence, state: RunState) -> Learner:
        make_batch_learner = partial(BatchLearner, self, problem, self.ridge, seed)
        overlap = self._compute_overlap(problem)
        if overlap is None:
            return make_batch_learner(state)
        return PartitionedLearner(make_batch_learner, overlap, state)


@declare_record("LSTD", "ridge")
@dataclass(frozen=True, eq=False, kw_only=True)
class LSTD(BatchMethod, Prediction):
    """LSTD(λ): sum the samples' equations, and solve them.

        ζ ← γλζ + ψ,    θ = (Σζ(ψ - γψ⁺)' + ridge·I)⁻¹ Σζc

    It needs what TD needs, has no step size, and converges to TD's limit with the least asymptotic variance.
    Redundant features get the solution of least norm. A state that the log never leaves gets the value 0.

    Args:
        ridge: Added to the diagonal of the summed matrix.

    >>> import costtogo as ctg
    >>> log = ctg.Transitions(state=[0, 1], cost=[1, 1], next_state=[1, 0], terminated=[False, True])
    >>> print(ctg.fit(ctg.LSTD(discount=0.9), log).value)
    [1.9 1. ]
    """


@declare_record("AverageCostLSTD", "ridge")
@dataclass(frozen=True, eq=False, kw_only=True)
class AverageCostLSTD(BatchMethod, Prediction):
    """LSTD(λ) for the average cost η of a step, and the relative values.

        η = the mean of the costs,    θ = (Σζ(ψ - ψ⁺)')⁻¹ Σζ(c - η)

    It needs one on-policy trajectory that never terminates, and λ < 1. The values converge up to a constant.

    Args:
        ridge: Added to the diagonal of the summed matrix.

    >>> import costtogo as ctg
    >>> print(np.diff(ctg.fit(ctg.AverageCostLSTD(), ctg.Transitions([0, 1], [1, 3], [1, 0])).value))
    [1.]
    """

    discount: float = 1.0

    is_average_cost = True
    unsupported_settings = (*BatchMethod.unsupported_settings, "discount", "policy")
