"""Features of mixed states and actions.

Q(s, a) is a sum of *terms*. A term is a product of *factors*, each of which reads the state matrix: hat functions
or a step of a real column, indicators of a column's labels, or indicators of a tree's leaves. Every term is
shared by all actions. *Action terms* also have coefficients of their own for each action but the most frequent.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy.sparse

from costtogo._compiler.dispatch import kernel
from costtogo._utils.types import FloatArray, IntArray, SparseMatrix
from costtogo.core.schema import declare_record
from costtogo.offline.estimation.row_kernels import SparseRows
from costtogo.offline.regression.trees import Tree


class Factor(Protocol):
    @property
    def feature_count(self) -> int: ...

    def encode_states(self, matrix: FloatArray) -> SparseRows: ...


def _make_indicators(indices: IntArray) -> SparseRows:
    return SparseRows(indices.astype(np.int32)[:, None], np.ones((len(indices), 1)))


@declare_record("offline.Hats", "column", "knots")
@dataclass(frozen=True, eq=False)
class Hats:
    """Linear interpolation between knots, and constant beyond them."""

    column: int
    knots: FloatArray

    @property
    def feature_count(self) -> int:
        return len(self.knots)

    def encode_states(self, matrix: FloatArray) -> SparseRows:
        positions = np.interp(matrix[:, self.column], self.knots, np.arange(len(self.knots)))
        left = np.minimum(positions.astype(np.int32), len(self.knots) - 2)
        fractions = positions - left
        return SparseRows(np.column_stack([left, left + 1]), np.column_stack([1 - fractions, fractions]))


@declare_record("offline.Step", "column", "threshold")
@dataclass(frozen=True, eq=False)
class Step:
    """Indicators of the two sides of a threshold."""

    column: int
    threshold: float

    @property
    def feature_count(self) -> int:
        return 2

    def encode_states(self, matrix: FloatArray) -> SparseRows:
        return _make_indicators((matrix[:, self.column] > self.threshold).astype(np.int32))


@declare_record("offline.Levels", "column", "levels")
@dataclass(frozen=True, eq=False)
class Levels:
    """An indicator for each frequent label, and one for all the others."""

    column: int
    levels: IntArray  #: by label

    @property
    def feature_count(self) -> int:
        return int(self.levels.max()) + 1

    def encode_states(self, matrix: FloatArray) -> SparseRows:
        return _make_indicators(self.levels[matrix[:, self.column].astype(np.intp)])


@declare_record("offline.Leaves", "tree")
@dataclass(frozen=True, eq=False)
class Leaves:
    tree: Tree

    @property
    def feature_count(self) -> int:
        return self.tree.leaf_count

    def encode_states(self, matrix: FloatArray) -> SparseRows:
        return _make_indicators(self.tree.find_leaves(matrix))


type Term = tuple[Factor, ...]  # the empty term is the constant


def count_features(terms: Sequence[Term]) -> int:
    return sum(math.prod(factor.feature_count for factor in term) for term in terms)


def _encode_term(term: Term, matrix: FloatArray) -> SparseRows:
    if not term:
        return _make_indicators(np.zeros(len(matrix), np.int32))
    rows = term[0].encode_states(matrix)
    for factor in term[1:]:
        other = factor.encode_states(matrix)
        indices = rows.indices[:, :, None] * np.int32(factor.feature_count) + other.indices[:, None]
        values = rows.values[:, :, None] * other.values[:, None]
        rows = SparseRows(indices.reshape(len(matrix), -1), values.reshape(len(matrix), -1))
    return rows


def encode_terms(terms: Sequence[Term], matrix: FloatArray) -> SparseRows:
    parts = [_encode_term(term, matrix) for term in terms]
    offsets = np.cumsum([0, *(count_features([term]) for term in terms[:-1])], dtype=np.int32)
    indices = np.hstack([part.indices + offset for part, offset in zip(parts, offsets, strict=True)])
    return SparseRows(indices, np.hstack([part.values for part in parts]))


def to_sparse_matrix(rows: SparseRows, feature_count: int) -> SparseMatrix:
    row_count, entry_count = rows.indices.shape
    row_starts = np.arange(row_count + 1) * entry_count
    return scipy.sparse.csr_array(
        (rows.values.ravel(), rows.indices.ravel(), row_starts), (row_count, feature_count)
    )


@kernel
def _append_action_entries(
    states: SparseRows, action_entry_count: int, offsets: IntArray, weights: FloatArray
) -> SparseRows:
    row_count, entry_count = states.indices.shape
    shape = (row_count, entry_count + offsets.shape[1] * action_entry_count)
    indices = np.empty(shape, np.int32)
    values = np.empty(shape)
    for row in range(row_count):
        for entry in range(entry_count):
            indices[row, entry] = states.indices[row, entry]
            values[row, entry] = states.values[row, entry]
        for choice in range(offsets.shape[1]):
            start = entry_count + choice * action_entry_count
            for entry in range(action_entry_count):
                indices[row, start + entry] = offsets[row, choice] + states.indices[row, entry]
                values[row, start + entry] = weights[row, choice] * states.values[row, entry]
    return SparseRows(indices, values)


@dataclass(frozen=True, eq=False, kw_only=True)
class Basis:
    """The features are those of the action terms, of the other terms, and then of each action's own terms."""

    action_terms: list[Term]  #: the first is the constant
    other_terms: list[Term]
    action_count: int
    reference_action: int  #: the one with no coefficients of its own
    ridge: float  #: in rows

    @property
    def action_feature_count(self) -> int:
        return count_features(self.action_terms)

    @property
    def state_feature_count(self) -> int:
        return self.action_feature_count + count_features(self.other_terms)

    @property
    def feature_count(self) -> int:
        return self.state_feature_count + (self.action_count - 1) * self.action_feature_count

    @property
    def action_offsets(self) -> IntArray:
        """The index of each action's first own feature; 0 for the reference action."""
        offsets = self.state_feature_count + self.action_feature_count * np.arange(self.action_count - 1)
        return np.insert(offsets, self.reference_action, 0).astype(np.int32)

    def encode_states(self, matrix: FloatArray) -> SparseRows:
        return encode_terms([*self.action_terms, *self.other_terms], matrix)

    def add_actions(self, states: SparseRows, choices: SparseRows) -> SparseRows:
        """Return the mean features of states and actions, where `choices` holds the actions' probabilities."""
        if self.action_count == 1:
            return states
        action_entry_count = int((states.indices[0] < self.action_feature_count).sum())
        weights = choices.values * (choices.indices != self.reference_action)
        return _append_action_entries(
            states, action_entry_count, self.action_offsets[choices.indices], weights
        )

    def get_action_coefficients(self, coefficients: FloatArray) -> FloatArray:
        """Turn [feature, ...] into [action feature, action, ...], with zeros for the reference action."""
        table: FloatArray = coefficients[np.arange(self.action_feature_count)[:, None] + self.action_offsets]
        table[:, self.reference_action] = 0
        return table


def select_actions(actions: IntArray) -> SparseRows:
    """Return the choices that take these actions with certainty."""
    return _make_indicators(actions)


def compress_probabilities(probabilities: FloatArray, reference_action: int) -> SparseRows:
    """Return the choices of probabilities [row, action], with no more entries than `Basis.add_actions` needs."""
    is_needed = probabilities > 0
    is_needed[:, reference_action] = False
    entry_count = max(int(is_needed.sum(axis=1).max()), 1)
    actions = np.argsort(~is_needed, axis=1, kind="stable")[:, :entry_count]
    return SparseRows(actions.astype(np.int32), np.take_along_axis(probabilities, actions, axis=1))
