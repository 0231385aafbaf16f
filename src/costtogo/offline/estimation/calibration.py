"""Check the model of the logged behaviour against the log's own returns.

If the state is Markov, the return that follows a row equals the value of its state on average, at every step of
an episode. Hidden differences between episodes break that: the survivors of the first steps are not typical.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from costtogo._compiler.dispatch import kernel
from costtogo._utils.types import FloatArray, IntArray
from costtogo.core.batch_means import compute_half_width, compute_t_quantile, scale_batch_errors
from costtogo.offline.estimation.bellman_model import ValueFit, multiply_rows
from costtogo.offline.estimation.markov_checks import iterate_td_errors
from costtogo.offline.estimation.row_kernels import EncodedBlock
from costtogo.offline.log import BATCH_COUNT
from costtogo.sources.episodes import CENSORED, LINKED, UNOBSERVED

_CHECKED_STEPS = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024])
_STEP_GROUPS = np.full(_CHECKED_STEPS[-1] + 2, -1, np.int32)  # the last entry serves all other steps
_STEP_GROUPS[_CHECKED_STEPS] = np.arange(len(_CHECKED_STEPS))
_VALUE_GROUP_COUNT = 10
_VALUE_GROUP_ROW_COUNT = 200_000  # these groups are only drawn, so a part of a long log suffices
_MIN_GROUP_ROW_COUNT = 30
_FALSE_ALARM_RATE = 0.002  # for all checked steps together
_TREND_Z_SCORE = 2.7  # a false alarm in under 1 log of 100
_MIN_LAST_ROW_COUNT = 5
_LAST_ROW_Z_SCORE = 5.0
_MIN_LAST_ROW_EFFECT = 0.25  # in root mean square costs


@dataclass(frozen=True)
class Calibration:
    """Predicted values beside the logged returns that followed, as costs. Censored returns end in a prediction."""

    by_step: pl.DataFrame  #: step, rows, predicted, logged, half_width
    by_value: pl.DataFrame  #: the same without the step, for deciles of the predicted value
    step_bias: (
        float  #: the largest significant mean TD error at some step of the episodes; 0 if there is none
    )
    logged_step_count: float  #: the mean discounted number of rows of an episode
    has_distinct_last_rows: bool  #: whether the costs of censored last rows differ from the model's


@kernel
def _sum_returns(
    block: EncodedBlock,
    values: FloatArray,
    td_errors: FloatArray,
    groups: IntArray,
    discount: float,
    horizon: int,
    sums: FloatArray,
) -> None:
    """Add to sums[:, batch, group] the rows' count, values, return errors Σγᵏδ, and Σγᵏ and Σγ²ᵏ."""
    return_error = 0.0
    step_sum = 0.0
    square_sum = 0.0
    for row in range(len(values) - 1, -1, -1):
        is_within_horizon = not horizon or 0 <= block.step[row] < horizon
        if block.outcome[row] != LINKED or not is_within_horizon:
            return_error = 0.0
            step_sum = 0.0
            square_sum = 0.0
        if block.outcome[row] == UNOBSERVED or not is_within_horizon:
            continue
        return_error = td_errors[row] + discount * return_error
        step_sum = 1 + discount * step_sum
        square_sum = 1 + discount**2 * square_sum
        if groups[row] >= 0:
            batch = block.batch[row]
            sums[0, batch, groups[row]] += 1
            sums[1, batch, groups[row]] += values[row]
            sums[2, batch, groups[row]] += return_error
            sums[3, batch, groups[row]] += step_sum
            sums[4, batch, groups[row]] += square_sum


def _compute_return_errors(sums: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each group's mean return error, and its scaled batch errors."""
    counts = sums[0].sum(axis=0).clip(1)
    means = sums[2].sum(axis=0) / counts
    return means, scale_batch_errors((sums[2] - means * sums[0]) / counts)


def _make_frame(sums: FloatArray, level: float) -> pl.DataFrame:
    counts = sums[0].sum(axis=0)
    predicted = sums[1].sum(axis=0) / counts.clip(1)
    means, errors = _compute_return_errors(sums)
    return pl.DataFrame(
        {
            "rows": counts.astype(int),
            "predicted": predicted,
            "logged": predicted + means,
            "half_width": compute_half_width(errors, level),
        }
    )


def _measure_step_bias(sums: FloatArray, td_variance: float) -> float:
    counts, _, error_sums, step_sums, square_sums = sums.sum(axis=1)
    means, errors = _compute_return_errors(sums)
    # A group in which a rare event happens not to occur has too little scatter, so the pooled variance is a floor.
    standard_errors = np.maximum(
        np.linalg.norm(errors, axis=0), np.sqrt(td_variance * square_sums) / counts.clip(1)
    )
    is_checked = counts >= _MIN_GROUP_ROW_COUNT
    quantile = compute_t_quantile(BATCH_COUNT, 1 - _FALSE_ALARM_RATE / max(is_checked.sum(), 1))
    is_significant = is_checked & (abs(means) > quantile * standard_errors)
    return float((abs(error_sums) / step_sums.clip(1))[is_significant].max(initial=0))


class _TrendSums:
    """Regresses the TD errors on x = log(1 + step), which detects a steady drift sooner than single steps do."""

    def __init__(self) -> None:
        self._sums = np.zeros((3, 3))  # of [1, x, x²] times [1, δ, δ²]
        self._max_x = 0.0

    def add_block(self, block: EncodedBlock, td_errors: FloatArray, horizon: int | None) -> None:
        is_used = (block.outcome != UNOBSERVED) & (block.step >= 0) & (block.step < (horizon or np.inf))
        steps = block.step[is_used]
        errors = td_errors[is_used]
        by_step = np.array([np.bincount(steps, weights) for weights in (None, errors, errors**2)])
        x = np.log1p(np.arange(by_step.shape[1]))
        self._sums += np.vander(x, 3, increasing=True).T @ by_step.T
        self._max_x = x.max(initial=self._max_x)

    def measure_bias(self, td_variance: float) -> float:
        """Return the largest mean TD error on the fitted line, or 0 if its slope is not significant."""
        if not self._max_x:
            return 0.0
        mean_x = self._sums[1, 0] / self._sums[0, 0]
        x_squares, _, weighted_squares = np.array([mean_x**2, -2 * mean_x, 1]) @ self._sums
        product = self._sums[1, 1] - mean_x * self._sums[0, 1]
        if product**2 <= _TREND_Z_SCORE**2 * max(weighted_squares, td_variance * x_squares):
            return 0.0
        return float(abs(product) / x_squares * max(mean_x, self._max_x - mean_x))


class _LastRowSums:
    def __init__(self) -> None:
        self._error_moments = np.zeros(3)
        self._cost_square_sum = 0.0
        self._row_count = 0
        self._has_linked_cost = False

    def add_block(self, block: EncodedBlock, td_errors: FloatArray) -> None:
        errors = td_errors[block.outcome == CENSORED]
        self._error_moments += [len(errors), errors.sum(), errors @ errors]
        self._row_count += int(np.count_nonzero(block.outcome != UNOBSERVED))
        self._cost_square_sum += float(block.cost @ block.cost)
        self._has_linked_cost = self._has_linked_cost or bool(block.cost[block.outcome == LINKED].any())

    def is_distinct(self, fit: ValueFit) -> bool:
        count, total, square_sum = self._error_moments
        if count < _MIN_LAST_ROW_COUNT or count == self._row_count or not self._cost_square_sum:
            return False
        variance = max(square_sum / count - (total / count) ** 2, fit.td_variance)
        is_significant = abs(total) > _LAST_ROW_Z_SCORE * np.sqrt(count * variance)
        is_large = abs(total) / count > _MIN_LAST_ROW_EFFECT * np.sqrt(
            self._cost_square_sum / self._row_count
        )
        return bool(not self._has_linked_cost or (is_significant and is_large))


def check_calibration(behaviour: ValueFit, level: float, has_terminal_rows: bool) -> Calibration:
    """Compare values and returns by step and by value. Last rows are examined only if no row is terminal."""
    objective = behaviour.model.objective
    step_sums = np.zeros((5, BATCH_COUNT, len(_CHECKED_STEPS)))
    value_sums = np.zeros((5, BATCH_COUNT, _VALUE_GROUP_COUNT))
    last_rows = _LastRowSums()
    edges = None
    trend = _TrendSums()
    for block, stages, td_errors in iterate_td_errors(behaviour):
        values = multiply_rows(block.policy, behaviour.values.value, stages)
        trend.add_block(block, td_errors, objective.horizon)
        groups = _STEP_GROUPS[np.minimum(block.step, len(_STEP_GROUPS) - 1)]
        _sum_returns(block, values, td_errors, groups, objective.discount, objective.horizon or 0, step_sums)
        if edges is None:
            edges = np.quantile(values, np.arange(1, _VALUE_GROUP_COUNT) / _VALUE_GROUP_COUNT)
        if value_sums[0].sum() < _VALUE_GROUP_ROW_COUNT:
            groups = edges.searchsorted(values).astype(np.int32)
            _sum_returns(
                block, values, td_errors, groups, objective.discount, objective.horizon or 0, value_sums
            )
        if not has_terminal_rows:
            last_rows.add_block(block, td_errors)
    is_shown = pl.col("rows") >= _MIN_GROUP_ROW_COUNT
    return Calibration(
        _make_frame(step_sums, level).insert_column(0, pl.Series("step", _CHECKED_STEPS)).filter(is_shown),
        _make_frame(value_sums, level).filter(is_shown),
        max(_measure_step_bias(step_sums, behaviour.td_variance), trend.measure_bias(behaviour.td_variance)),
        float(step_sums[3, :, 0].sum() / max(step_sums[0, :, 0].sum(), 1)),
        last_rows.is_distinct(behaviour),
    )
