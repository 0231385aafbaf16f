"""Measure how much of a fit's TD errors a partition of the states, or a term, would explain.

A *shared* score is for what all actions have in common. A *per-action* score is for their differences.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costtogo._compiler.dispatch import kernel
from costtogo._utils.types import FloatArray, IntArray
from costtogo.offline.estimation.row_kernels import SparseRows
from costtogo.offline.regression.basis import Term, count_features, encode_terms

_PRIOR_ROW_COUNT = 10  # the weight of the pooled variance in each cell's
_THRESHOLD_COUNT = 127
_SWEEP_COUNT = 2
_RIDGE = 0.3


@kernel
def _sum_cells(cells: IntArray, actions: IntArray, errors: FloatArray, sums: FloatArray) -> None:
    for row in range(len(cells)):
        sums[cells[row], actions[row], 0] += 1
        sums[cells[row], actions[row], 1] += errors[row]
        sums[cells[row], actions[row], 2] += errors[row] ** 2


@kernel
def _sum_normal_equations(
    rows: SparseRows, actions: IntArray, errors: FloatArray, grams: FloatArray, products: FloatArray
) -> None:
    indices, values = rows
    for row in range(len(errors)):
        for entry in range(indices.shape[1]):
            products[actions[row], indices[row, entry]] += values[row, entry] * errors[row]
            for other in range(indices.shape[1]):
                product = values[row, entry] * values[row, other]
                grams[actions[row], indices[row, entry], indices[row, other]] += product


def _compute_z_score(chi_square: float, degree_count: int) -> float:
    """Apply Wilson and Hilferty's approximation."""
    if degree_count < 1:
        return -np.inf
    variance = 2 / (9 * degree_count)
    return float((np.cbrt(chi_square / degree_count) - 1 + variance) / np.sqrt(variance))


def _split_explained_squares(sums: FloatArray) -> tuple[FloatArray, FloatArray]:
    """From sums [..., action, 3], return the squares that each cell's mean explains, and those that its actions add."""
    counts = sums[..., 0]
    totals = sums[..., 1]
    shared = totals.sum(axis=-1) ** 2 / counts.sum(axis=-1).clip(1)
    return shared, (totals**2 / counts.clip(1)).sum(axis=-1) - shared


def _compute_explained_squares(gram: FloatArray, products: FloatArray) -> float:
    return float(products @ np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), products))


@dataclass(frozen=True, eq=False)
class ErrorSample:
    """Rows with their TD errors, which have mean zero and are not all zero."""

    matrix: FloatArray
    actions: IntArray
    errors: FloatArray
    action_count: int

    @cached_property
    def variance(self) -> float:
        return float(self.errors @ self.errors / len(self.errors))

    def select_rows(self, rows: IntArray) -> ErrorSample:
        return ErrorSample(self.matrix[rows], self.actions[rows], self.errors[rows], self.action_count)

    def _sum_cells(self, cells: IntArray, cell_count: int) -> FloatArray:
        sums = np.zeros((cell_count, self.action_count, 3))
        _sum_cells(cells.astype(np.int32, copy=False), self.actions, self.errors, sums)
        return sums

    def test_cells(self, cells: IntArray) -> tuple[float, float]:
        """Return the shared and the per-action normal score of a partition, by an analysis of variance."""
        sums = self._sum_cells(cells, int(cells.max()) + 1)
        counts, _, square_sums = sums.sum(axis=1).T
        precisions = (counts + _PRIOR_ROW_COUNT) / (square_sums + _PRIOR_ROW_COUNT * (self.variance or 1))
        shared, per_action = _split_explained_squares(sums)
        cell_count = int(np.count_nonzero(counts))
        return (
            _compute_z_score(shared @ precisions, cell_count - 1),
            _compute_z_score(per_action @ precisions, int(np.count_nonzero(sums[..., 0])) - cell_count),
        )

    def compute_chi_square(self, term: Term, is_per_action: bool) -> float:
        """Return the squares that a regression on the term explains, in units of the variance."""
        feature_count = count_features([term])
        grams = np.zeros((self.action_count, feature_count, feature_count))
        products = np.zeros((self.action_count, feature_count))
        _sum_normal_equations(encode_terms([term], self.matrix), self.actions, self.errors, grams, products)
        explained = _compute_explained_squares(grams.sum(axis=0), products.sum(axis=0))
        if is_per_action:
            explained = sum(map(_compute_explained_squares, grams, products, strict=True)) - explained
        return explained / self.variance

    def find_thresholds(self, columns: list[int], cells: IntArray, is_per_action: bool) -> list[float]:
        """Return one threshold for each real column, such that their sides within `cells` explain the most."""
        probabilities = np.arange(1, _THRESHOLD_COUNT + 1) / (_THRESHOLD_COUNT + 1)
        edges = [np.quantile(self.matrix[:, column], probabilities) for column in columns]
        bins = [own.searchsorted(self.matrix[:, column]) for own, column in zip(edges, columns, strict=True)]
        cuts = [_THRESHOLD_COUNT // 2] * len(columns)
        for index in list(range(len(columns))) * _SWEEP_COUNT:
            other_cells = cells
            for other in set(range(len(columns))) - {index}:
                other_cells = 2 * other_cells + (bins[other] > cuts[other])
            cell_count = int(other_cells.max()) + 1
            sums = self._sum_cells(
                bins[index] * cell_count + other_cells, (_THRESHOLD_COUNT + 1) * cell_count
            )
            below = sums.reshape(_THRESHOLD_COUNT + 1, cell_count, *sums.shape[1:]).cumsum(axis=0)
            sides = np.concatenate([below[:-1], below[-1] - below[:-1]], axis=1)
            shared, per_action = _split_explained_squares(sides)
            cuts[index] = int((per_action if is_per_action else shared).sum(axis=1).argmax())
        return [float(own[cut]) for own, cut in zip(edges, cuts, strict=True)]
