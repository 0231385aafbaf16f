"""Grow a basis by the terms that explain the TD errors of its fit (Bellman error basis functions).

A basis starts with each column by itself. Sets of up to three columns are then tested on a grid of cells. One that
is significant becomes a term, with the shape that an information criterion prefers: smooth on a coarse or a fine
grid, or a step in each column. When none is significant, a regression tree is grown on half of the episodes, and
its leaves become a term if they explain the TD errors of the other half.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from costtogo._utils.types import FloatArray, IntArray
from costtogo.errors import InputError
from costtogo.offline.log import BATCH_COUNT, DecisionBlock
from costtogo.offline.regression.basis import Basis, Factor, Hats, Leaves, Levels, Step, Term, count_features
from costtogo.offline.regression.term_scores import ErrorSample
from costtogo.offline.regression.trees import fit_tree
from costtogo.offline.states import StateSpace

_MAX_ADDED_FEATURE_COUNT = 1000  # a fit then takes about a second
_MAX_INITIAL_FEATURE_COUNT = 4000
_MIN_ROWS_PER_FEATURE = 20
_RIDGE = 0.3
_MAX_KNOT_COUNT = 16
_TERM_KNOT_COUNTS = {1: (2, 3, 5, 8), 2: (2, 3, 5, 8), 3: (2, 3, 4)}  # by the number of columns
_MAX_LEVEL_COUNT = 1000
#: A label in fewer batches and fewer rows may only name an episode, and its coefficient would fit that one's luck.
_MIN_LEVEL_BATCH_COUNT = 4
_MIN_LEVEL_ROW_COUNT = 100
_MAX_PRODUCT_LEVEL_COUNT = 12
_TAIL_Z_SCORE = 3.0  # the outer knots are the quantiles 0.00135 and 0.99865
_BIN_COUNTS = (3, 6)  # of a real column in the tests
_MAX_PRODUCT_COLUMN_COUNT = 30
_MIN_COLUMN_Z_SCORE = 2.5
_MIN_PRODUCT_Z_SCORE = 3.5  # products are many
_COEFFICIENT_PENALTY = 2.0  # Akaike's, in units of χ²
_THRESHOLD_PENALTY = 6.0  # a fitted threshold costs about three degrees of freedom
_NEGLIGIBLE_ERROR = 1e-4  # about what the ridge leaves in a log with no noise
_TERMS_PER_ROUND = 4
_MAX_TRIAL_COUNT = 8  # column sets whose shapes are compared in a round
_TREE_LEAF_COUNT = 16
_TREE_ROW_COUNT = 30_000
_TREE_ACTION_COUNT = 4  # the most frequent actions, whose contrasts the tree is fitted to
_MIN_LEAF_ROW_COUNT = 50


class _Candidate(NamedTuple):
    z_score: float
    columns: tuple[int, ...]
    is_per_action: bool


class BasisSelector:
    """Holds a basis for a sample of a log, and extends it."""

    def __init__(
        self, space: StateSpace, sample: DecisionBlock, action_count: int, terms: list[Term]
    ) -> None:
        """Start with the shared `terms`, and one for each column."""
        self._space = space
        self._is_observed = sample.is_observed
        self._matrix = sample.state[self._is_observed]
        self._actions = sample.action[self._is_observed]
        self._batches = sample.batch[self._is_observed]
        self._is_held_out = self._batches % 2 == 1
        self._action_counts = np.bincount(self._actions, minlength=action_count)
        self._columns: list[int] = np.flatnonzero(np.ptp(self._matrix, axis=0) > 0).tolist()
        knot_count = int(np.clip(0.75 * len(self._actions) ** 0.25, 2, _MAX_KNOT_COUNT))
        self._column_terms: dict[int, Term] = {
            column: (self._make_factor(column, knot_count, _MAX_LEVEL_COUNT),) for column in self._columns
        }
        self._bins = [
            {column: self._bin_column(column, count) for column in self._columns} for count in _BIN_COUNTS
        ]
        self._used_pairs: set[tuple[int, ...]] = set()
        self.basis = Basis(
            action_terms=[()],
            other_terms=[*self._column_terms.values(), *terms],
            action_count=action_count,
            reference_action=int(self._action_counts.argmax()),
            ridge=_RIDGE,
        )
        self._max_added_count = min(_MAX_ADDED_FEATURE_COUNT, len(self._actions) // _MIN_ROWS_PER_FEATURE)
        self._max_feature_count = self.basis.feature_count + self._max_added_count
        if self.basis.feature_count > _MAX_INITIAL_FEATURE_COUNT:
            raise InputError(
                f"{len(self._columns)} state columns and {action_count:,} actions need {self.basis.feature_count:,} "
                f"features, and the limit is {_MAX_INITIAL_FEATURE_COUNT:,}; leave out columns, or group actions"
            )

    def _is_real(self, column: int) -> bool:
        return self._space.columns[column].labels is None

    def _make_factor(
        self, column: int, knot_count: int, max_level_count: int = _MAX_PRODUCT_LEVEL_COUNT
    ) -> Factor:
        values = self._matrix[:, column]
        labels = self._space.columns[column].labels
        if labels is not None:
            codes = values.astype(np.intp)
            counts = np.bincount(codes, minlength=len(labels))
            batch_counts = np.bincount(
                np.unique(codes * BATCH_COUNT + self._batches) // BATCH_COUNT, minlength=len(labels)
            )
            counts[(batch_counts < _MIN_LEVEL_BATCH_COUNT) & (counts < _MIN_LEVEL_ROW_COUNT)] = 0
            ranks = np.argsort(np.argsort(-counts, kind="stable"))
            return Levels(column, np.minimum(ranks, min(int(np.count_nonzero(counts)), max_level_count - 1)))
        # Even quantiles leave long end segments in a bell-shaped column, and normal ones crowd a uniform column's.
        normal = ndtr(np.linspace(-_TAIL_Z_SCORE, _TAIL_Z_SCORE, knot_count))
        probabilities = (normal + np.linspace(normal[0], normal[-1], knot_count)) / 2
        knots = np.unique(np.quantile(values, probabilities, method="nearest"))
        return Hats(column, knots if len(knots) > 1 else np.array([values.min(), values.max()]))

    def _bin_column(self, column: int, bin_count: int) -> tuple[IntArray, int]:
        if not self._is_real(column):
            levels = self._make_factor(column, bin_count)
            return levels.encode_states(self._matrix).indices[:, 0], levels.feature_count
        values = self._matrix[:, column]
        edges = np.quantile(values, np.arange(1, bin_count) / bin_count)
        return edges.searchsorted(values).astype(np.int32), bin_count

    def _find_cells(self, columns: tuple[int, ...], bins: dict[int, tuple[IntArray, int]]) -> IntArray:
        cells: IntArray = np.zeros(len(self._actions), np.int32)
        for column in columns:
            column_bins, bin_count = bins[column]
            cells = cells * np.int32(bin_count) + column_bins
        return cells

    def _score_candidates(self, sample: ErrorSample) -> Iterator[_Candidate]:
        column_sets = {
            *itertools.combinations(self._columns, 1),
            *itertools.combinations(self._columns[:_MAX_PRODUCT_COLUMN_COUNT], 2),
            *(tuple(sorted({*pair, column})) for pair in self._used_pairs for column in self._columns),
        }
        for columns in column_sets:
            scores = np.max(
                [sample.test_cells(self._find_cells(columns, bins)) for bins in self._bins], axis=0
            )
            for is_per_action, score in zip([False, True], scores, strict=True):
                if score > (_MIN_COLUMN_Z_SCORE if len(columns) == 1 else _MIN_PRODUCT_Z_SCORE):
                    yield _Candidate(score, columns, is_per_action)

    def _list_shapes(self, sample: ErrorSample, candidate: _Candidate) -> Iterator[tuple[Term, float]]:
        """Yield the possible terms of a set of columns, each with the penalty for its fitted thresholds."""
        columns = candidate.columns
        real_columns = [column for column in columns if self._is_real(column)]
        label_columns = tuple(column for column in columns if column not in real_columns)
        if len(columns) == 1:
            yield self._column_terms[columns[0]], 0
        for knot_count in _TERM_KNOT_COUNTS[len(columns)] if real_columns else [0]:
            yield tuple(self._make_factor(column, knot_count) for column in columns), 0
        if real_columns:
            cells = self._find_cells(label_columns, self._bins[0])
            thresholds = sample.find_thresholds(real_columns, cells, candidate.is_per_action)
            steps = map(Step, real_columns, thresholds, strict=True)
            yield (
                (*steps, *(self._make_factor(column, 0) for column in label_columns)),
                _THRESHOLD_PENALTY * len(thresholds),
            )

    def _choose_term(self, sample: ErrorSample, candidate: _Candidate) -> Term | None:
        copy_count = self.basis.action_count - 1 if candidate.is_per_action else 1
        best_term = None
        best_score = 0.0
        for term, penalty in self._list_shapes(sample, candidate):
            coefficient_count = copy_count * count_features([term])
            if coefficient_count <= self._max_added_count and term not in self.basis.action_terms:
                chi_square = sample.compute_chi_square(term, candidate.is_per_action)
                score = chi_square - penalty - _COEFFICIENT_PENALTY * coefficient_count
                if score > best_score:
                    best_term = term
                    best_score = score
        return best_term

    def _add_term(self, term: Term, is_per_action: bool) -> bool:
        """Add a term, or give one coefficients for each action, unless that makes too many features."""
        other_terms = [other for other in self.basis.other_terms if other is not term]
        if is_per_action:
            basis = replace(
                self.basis, action_terms=[*self.basis.action_terms, term], other_terms=other_terms
            )
        else:
            basis = replace(self.basis, other_terms=[*other_terms, term])
        if not self.basis.feature_count < basis.feature_count <= self._max_feature_count:
            return False
        self.basis = basis
        return True

    def _add_products(self, sample: ErrorSample) -> bool:
        added: list[_Candidate] = []
        trial_count = 0
        for candidate in sorted(self._score_candidates(sample), reverse=True):
            # A set that shares a column with a stronger one may only echo it, so it waits for the next fit.
            rivals = [other for other in added if other.is_per_action >= candidate.is_per_action]
            if any(set(other.columns) & set(candidate.columns) for other in rivals):
                continue
            term = self._choose_term(sample, candidate)
            if term and self._add_term(term, candidate.is_per_action):
                added.append(candidate)
            trial_count += 1
            if len(added) == _TERMS_PER_ROUND or trial_count == _MAX_TRIAL_COUNT:
                break
        self._used_pairs.update(candidate.columns for candidate in added if len(candidate.columns) == 2)
        return bool(added)

    def _add_tree(self, sample: ErrorSample) -> bool:
        rows = np.flatnonzero(~self._is_held_out)
        training = sample.select_rows(rows[:: 1 + len(rows) // _TREE_ROW_COUNT])
        held_out = sample.select_rows(np.flatnonzero(self._is_held_out))
        if min(len(training.errors), len(held_out.errors)) < 2 * _MIN_LEAF_ROW_COUNT:
            return False
        targets = [training.errors]
        for action in np.argsort(-self._action_counts)[1:_TREE_ACTION_COUNT]:
            indicator = training.actions == action
            if indicator.std() > 0:
                targets.append(training.errors * (indicator - indicator.mean()) / indicator.std())
        tree = fit_tree(
            "regression", training.matrix, np.column_stack(targets), _TREE_LEAF_COUNT, _MIN_LEAF_ROW_COUNT
        )
        shared_score, action_score = held_out.test_cells(tree.find_leaves(held_out.matrix))
        if max(shared_score, action_score) < _MIN_COLUMN_Z_SCORE:
            return False
        return self._add_term((Leaves(tree),), is_per_action=action_score >= _MIN_COLUMN_Z_SCORE)

    def add_action_columns(self) -> None:
        """Give each column coefficients for each action, as far as the number of features allows."""
        for term in self._column_terms.values():
            if term not in self.basis.action_terms:
                self._add_term(term, is_per_action=True)

    def extend_basis(self, td_errors: FloatArray, cost_scale: float) -> bool:
        """Add the terms that best explain the sample's TD errors. Return whether there were any.

        Errors that are negligible beside `cost_scale` need no explanation.
        """
        errors = td_errors[self._is_observed]
        sample = ErrorSample(self._matrix, self._actions, errors - errors.mean(), self.basis.action_count)
        if np.sqrt(sample.variance) <= _NEGLIGIBLE_ERROR * cost_scale:
            return False
        return self._add_products(sample) or self._add_tree(sample)
