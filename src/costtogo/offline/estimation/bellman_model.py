"""Least-squares policy evaluation with censored rows, for tables and for features alike.

Two regressions on the features of a state and an action describe a log. The first is over the linked rows, and
gives the mean value m of the successor. The second is over all observed rows, so that a censored row's cost and
survival count like any other's:

    m = T v,    q = c + γ S m,    v = Π q.

Without censoring this is LSTDQ, and with a horizon it is fitted Q evaluation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costtogo._compiler.dispatch import compile_for
from costtogo._utils.arguments import check_integer, check_range
from costtogo._utils.memory import check_memory
from costtogo._utils.types import FloatArray, IntArray, Matrix
from costtogo.core.batch_means import scale_batch_errors
from costtogo.errors import NoSolutionError
from costtogo.offline.estimation import row_kernels
from costtogo.offline.estimation.row_kernels import Coefficients, EncodedBlock, SparseRows
from costtogo.offline.log import BATCH_COUNT
from costtogo.solvers.chains import Resolvent

_NEGLIGIBLE_DISCOUNT = 1e-12  # a horizon that discounts this much changes no digit that is shown
_ERROR_TABLE_COUNT = 8  # arrays of [stage, feature, batch] that `fit_values` holds at once


@dataclass(frozen=True)
class Objective:
    """The discounted sum of the costs of the next `horizon` steps, or of all steps."""

    discount: float
    horizon: int | None

    @property
    def stage_count(self) -> int:
        return self.horizon or 1

    @property
    def max_step_count(self) -> float:
        """The discounted number of steps of an episode that never terminates."""
        if self.discount == 1:
            return float(self.horizon or np.inf)
        return (1 - self.discount ** (self.horizon or np.inf)) / (1 - self.discount)

    def shift_stages(self, table: FloatArray) -> FloatArray:
        """Return for each stage the entry of the next, which is 0 after the horizon."""
        return np.concatenate([table[1:], np.zeros_like(table[:1])]) if self.horizon else table


def make_objective(discount: float, horizon: int | None) -> Objective:
    discount = check_range("discount", discount, 0, 1)
    if horizon is None or discount ** check_integer("horizon", horizon) < _NEGLIGIBLE_DISCOUNT:
        return Objective(discount, None)
    return Objective(discount, int(horizon))


def make_endless_error() -> NoSolutionError:
    return NoSolutionError(
        "with discount 1 the total cost is not finite, since the logged process never ends; name a terminal "
        "column, or give a discount below 1 or a horizon"
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class BellmanModel:
    """The operators of one policy on one log. They are sparse for a table, and dense for features."""

    objective: Objective
    cost: FloatArray  #: c
    survival: Matrix  #: S
    successor: Matrix  #: T
    policy: Matrix  #: Π
    inverse_gram: Matrix  #: of the pair features of the observed rows
    #: The maps from sums of residuals to errors of the coefficients, in the two regressions.
    outcome_influence: Matrix
    successor_influence: Matrix
    feature_sums: FloatArray  #: of the pair features of the observed rows
    start_sums: FloatArray  #: [batch, policy feature], over the first rows of episodes
    start_counts: FloatArray  #: [batch]
    #: The probabilities of a choice, and of a successor, of which the log shows nothing.
    unknown_choice: FloatArray
    unknown_successor: FloatArray
    iterate_blocks: Callable[[], Iterator[EncodedBlock]]

    @cached_property
    def chain(self) -> Matrix:
        return self.policy @ (self.survival @ self.successor)

    @property
    def start(self) -> FloatArray:
        start: FloatArray = self.start_sums.sum(axis=0) / self.start_counts.sum()
        return start

    def solve_recursion(self, sources: Coefficients) -> Coefficients:
        """Solve m = m₀ + Tv, q = q₀ + γSm, v = v₀ + Πq for sources of shape [stage, feature, column]."""
        discount = self.objective.discount
        value, q, successor = (np.array(source) for source in sources)
        next_value = np.zeros_like(value[0])
        if not self.objective.horizon:
            total_source = value[0] + self.policy @ (q[0] + discount * (self.survival @ successor[0]))
            next_value = Resolvent()(self.chain, total_source, discount)
        for stage in reversed(range(len(value))):
            successor[stage] += self.successor @ next_value
            q[stage] += discount * (self.survival @ successor[stage])
            value[stage] += self.policy @ q[stage]
            next_value = value[stage]
        return Coefficients(value, q, successor)

    def compute_occupancy(self) -> FloatArray:
        """Return the discounted sum of the policy features over an episode, by stage."""
        if not self.objective.horizon:
            return Resolvent()(self.chain.T, self.start, self.objective.discount)[None]
        occupancy = [self.start]
        for _ in range(self.objective.horizon - 1):
            occupancy.append(self.objective.discount * (occupancy[-1] @ self.chain))
        return np.array(occupancy)

    def solve_values(self) -> tuple[Coefficients, Coefficients]:
        """Return the values, and the discounted probabilities of reaching what the log does not show."""
        stage_count = self.objective.stage_count
        number_count = _ERROR_TABLE_COUNT * BATCH_COUNT * stage_count * max(self.policy.shape)
        check_memory(
            f"the values at {stage_count:,} stages", number_count, "shorten the horizon, or group states"
        )
        sources = Coefficients(*(np.zeros((stage_count, size, 2)) for size in self.table_sizes))
        sources.q[..., 0] = self.cost
        sources.value[..., 1] = self.unknown_choice
        sources.successor[..., 1] = self.objective.shift_stages(
            np.tile(self.unknown_successor, (stage_count, 1))
        )
        solution = self.solve_recursion(sources)
        values = Coefficients(*(np.ascontiguousarray(table[..., 0]) for table in solution))
        return values, Coefficients(*(table[..., 1] for table in solution))

    @property
    def table_sizes(self) -> tuple[int, int, int]:
        """The numbers of features of the three tables of `Coefficients`."""
        return self.policy.shape[0], len(self.cost), len(self.cost)


def multiply_rows(rows: SparseRows, table: FloatArray, stages: IntArray | None = None) -> FloatArray:
    """Return each row's product with the coefficients [stage, feature] of its stage, by default the first."""
    products = np.empty(len(rows.indices))
    if stages is None:
        stages = np.zeros(len(products), np.int32)
    compile_for(row_kernels.multiply_rows, rows)(rows, table, stages, products)
    return products


@dataclass(frozen=True, eq=False)
class ValueFit:
    """The solution of a `BellmanModel`, with its sampling errors."""

    model: BellmanModel
    values: Coefficients
    unknown: Coefficients
    errors: Coefficients  #: each batch's first-order contribution to the error, [stage, feature, batch]
    td_moments: FloatArray  #: as in `row_kernels.sum_residuals`

    @property
    def td_variance(self) -> float:
        return float(self.td_moments[1] / max(self.td_moments[0], 1))

    @cached_property
    def scaled_value_errors(self) -> FloatArray:
        """[batch, policy feature] at the first stage, for `compute_half_width`."""
        return scale_batch_errors(self.errors.value[0].T)

    @cached_property
    def _pair_occupancy(self) -> FloatArray:
        occupancy: FloatArray = self.model.compute_occupancy().sum(axis=0) @ self.model.policy
        return occupancy

    @cached_property
    def weight_coefficients(self) -> FloatArray:
        """The *marginal weight* of a row in the direct estimate is its pair features times these."""
        coefficients: FloatArray = self.model.inverse_gram @ self._pair_occupancy
        return coefficients

    @property
    def step_count(self) -> float:
        """The expected discounted number of steps of an episode, which is the sum of the marginal weights."""
        return float(self.weight_coefficients @ self.model.feature_sums)

    @property
    def effective_row_count(self) -> float:
        """Kish's effective sample size of the marginal weights."""
        square_sum = float(self.weight_coefficients @ self._pair_occupancy)
        return self.step_count**2 / square_sum if square_sum > 0 else 0.0

    def get_stages(self, steps: IntArray) -> IntArray:
        """Return the stage of each row. Rows beyond the horizon cycle through the stages."""
        if not self.model.objective.horizon:
            return np.zeros(len(steps), np.int32)
        return (np.where(steps < 0, np.arange(len(steps)), steps) % self.model.objective.horizon).astype(
            np.int32
        )

    def compute_td_errors(self, block: EncodedBlock, stages: IntArray) -> FloatArray:
        objective = self.model.objective
        td_errors = np.empty(len(stages))
        next_value = objective.shift_stages(self.values.value)
        compute = compile_for(row_kernels.compute_td_errors, block, self.values)
        compute(block, self.values, next_value, objective.discount, stages, td_errors)
        return td_errors


def _compute_error_sources(influence: Matrix, sums: FloatArray) -> FloatArray:
    centered_sums = sums - sums.mean(
        axis=1, keepdims=True
    )  # a ridge leaves a total that is not sampling error
    return np.array([influence @ stage_sums.T for stage_sums in centered_sums])


def fit_values(model: BellmanModel) -> ValueFit:
    """Solve the model, and propagate each batch's residuals through it. This takes one pass over the log."""
    objective = model.objective
    values, unknown = model.solve_values()
    next_value = objective.shift_stages(values.value)
    outcome_sums, successor_sums = np.zeros((2, objective.stage_count, BATCH_COUNT, len(model.cost)))
    moments = np.zeros(4)
    for block in model.iterate_blocks():
        sum_residuals = compile_for(row_kernels.sum_residuals, block, values)
        sum_residuals(block, values, next_value, objective.discount, outcome_sums, successor_sums, moments)
    sources = Coefficients(
        np.zeros((*values.value.shape, BATCH_COUNT)),
        _compute_error_sources(model.outcome_influence, outcome_sums),
        _compute_error_sources(model.successor_influence, successor_sums),
    )
    errors = Coefficients(*map(np.ascontiguousarray, model.solve_recursion(sources)))
    return ValueFit(model, values, unknown, errors, moments)
