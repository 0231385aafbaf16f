"""Feature tables: the components from which kernels read the feature vector of a state and an action.

A table has `rows_per_state` rows for each state: one, or one for each action. With one row and
`action_offset` > 0, the row serves all actions, each in its own block of the parameters.
"""

from typing import NamedTuple, Protocol

from costtogo._compiler.dispatch import inline, make_generic
from costtogo._compiler.vectors import DenseVector, SparseVector, UnitVector, Vector, as_unsigned_index
from costtogo._utils.types import FloatArray, IntArray


class FeatureTable(Protocol):
    def get_vector(self, state: int, action: int, /) -> Vector:
        """Return the features of a state, given by its index in the table, and an action."""


get_vector = make_generic(FeatureTable.get_vector)


@inline
def _compute_row(rows_per_state: int, state: int, action: int) -> int:
    return state * rows_per_state + action * (rows_per_state > 1)  # no branch in the innermost loop


class OneHotTable(NamedTuple):
    rows_per_state: int

    def get_vector(self, state: int, action: int) -> UnitVector:
        return UnitVector(_compute_row(self.rows_per_state, state, action), 1)


class DenseTable(NamedTuple):
    values: FloatArray  # flat, row by row
    width: int
    rows_per_state: int
    action_offset: int

    def get_vector(self, state: int, action: int) -> DenseVector:
        start = _compute_row(self.rows_per_state, state, action) * self.width
        return DenseVector(self.values, start, action * self.action_offset, self.width)


class SparseTable(NamedTuple):
    row_offsets: IntArray
    columns: IntArray
    values: FloatArray
    rows_per_state: int
    action_offset: int

    def get_vector(self, state: int, action: int) -> SparseVector:
        row = _compute_row(self.rows_per_state, state, action)
        start = self.row_offsets[as_unsigned_index(row)]
        size = self.row_offsets[as_unsigned_index(row + 1)] - start
        return SparseVector(self.columns, self.values, start, action * self.action_offset, size)
