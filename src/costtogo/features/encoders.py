"""Compiled encoders, which write the features of a real-valued state x into a row of a table."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from costtogo._compiler.dispatch import make_generic
from costtogo._compiler.vectors import as_unsigned_index
from costtogo._utils.types import FloatArray, IntArray
from costtogo.core.simulators import Observation
from costtogo.core.state import RunState
from costtogo.features.lookup import DenseTable, SparseTable

_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # that of the xorshift* generator
_EDGE_MARGIN = 1e-9  # in bins; keeps the upper bound inside the last bin
_MAX_SQUARED_DISTANCE = 600.0  # in widths; beyond it a radial feature would be subnormal, which is slow


class Encoder(Protocol):
    def write_features(self, x: Observation, table: Any, row: int, /) -> None:
        """Write the features of x into a row of the table that the encoder's `EncoderSpec` makes."""


write_features = make_generic(Encoder.write_features)


class EncoderSpec(NamedTuple):
    """An encoder, and the shape of its output."""

    encoder: Encoder
    feature_count: int
    active_count: int | None = None  #: for binary sparse features, the number that are 1

    def declare_table(
        self, state: RunState, row_count: int, action_offset: int = 0
    ) -> DenseTable | SparseTable:
        """Declare a table that the encoder can write to."""
        if self.active_count is None:
            values = state.declare_array("feature_values", row_count * self.feature_count)
            return DenseTable(values, self.feature_count, 1, action_offset)
        entry_count = row_count * self.active_count
        row_offsets = np.arange(0, entry_count + 1, self.active_count)
        columns = state.declare_array("feature_columns", entry_count, np.int64)
        return SparseTable(row_offsets, columns, np.ones(entry_count), 1, action_offset)


def encode_rows(
    encoder: Encoder, states: FloatArray, table: DenseTable | SparseTable, start: int, stop: int
) -> None:
    """Write the features of `states[start:stop]` into the same rows of the table."""
    for row in range(start, stop):
        write_features(encoder, states[row], table, row)


class IdentityEncoder(NamedTuple):
    unused: int = 0  # Numba cannot type an empty NamedTuple

    def write_features(self, x: Observation, table: DenseTable, row: int) -> None:
        for axis in range(len(x)):
            table.values[as_unsigned_index(row * len(x) + axis)] = x[axis]


class TileEncoder(NamedTuple):
    low: FloatArray
    bins_per_unit: FloatArray
    bin_counts: IntArray
    cells_per_axis: IntArray
    offsets: FloatArray  # [axis, tiling], in bins
    cells_per_tiling: int  # a power of two if the cells are hashed
    is_hashed: bool

    def write_features(self, x: Observation, table: SparseTable, row: int) -> None:
        tiling_count = self.offsets.shape[1]
        columns = table.columns[row * tiling_count : (row + 1) * tiling_count]
        for tiling in range(tiling_count):
            columns[tiling] = 0
        for axis in range(len(x)):
            position = (x[axis] - self.low[axis]) * self.bins_per_unit[axis]
            position = min(position, self.bin_counts[axis] - _EDGE_MARGIN) if position > 0 else 0.0
            radix = _HASH_MULTIPLIER if self.is_hashed else self.cells_per_axis[axis]
            for tiling in range(tiling_count):
                columns[tiling] = columns[tiling] * radix + int(position + self.offsets[axis, tiling])
        for tiling in range(tiling_count):
            if self.is_hashed:
                columns[tiling] = ((columns[tiling] * _HASH_MULTIPLIER) >> 32) & (self.cells_per_tiling - 1)
            columns[tiling] += tiling * self.cells_per_tiling


class PolynomialEncoder(NamedTuple):
    """Each monomial is an earlier one, its parent, times one variable."""

    parents: IntArray
    variables: IntArray

    def write_features(self, x: Observation, table: DenseTable, row: int) -> None:
        start = row * table.width
        table.values[as_unsigned_index(start)] = 1.0
        for term in range(1, table.width):
            parent_value = table.values[as_unsigned_index(start + self.parents[term])]
            table.values[as_unsigned_index(start + term)] = (
                parent_value * x[as_unsigned_index(self.variables[term])]
            )


class FourierEncoder(NamedTuple):
    """Computes cos(π c·x) for all c up to `order` by the angle-sum identity, with one cosine per axis."""

    low: FloatArray
    inverse_range: FloatArray
    order: int
    sines: FloatArray  # scratch

    def write_features(self, x: Observation, table: DenseTable, row: int) -> None:
        cosines = table.values[row * table.width : (row + 1) * table.width]
        sines = self.sines
        cosines[0] = 1.0
        sines[0] = 0.0
        term_count = 1
        for axis in range(len(x) - 1, -1, -1):
            angle = math.pi * (x[axis] - self.low[axis]) * self.inverse_range[axis]
            cosine = math.cos(angle)
            sine = math.sin(angle)
            for term in range(term_count * self.order):
                parent_cosine = cosines[as_unsigned_index(term)]
                parent_sine = sines[as_unsigned_index(term)]
                cosines[as_unsigned_index(term_count + term)] = parent_cosine * cosine - parent_sine * sine
                sines[as_unsigned_index(term_count + term)] = parent_sine * cosine + parent_cosine * sine
            term_count *= self.order + 1


class RadialEncoder(NamedTuple):
    centres: FloatArray  # [axis, centre]
    inverse_width: FloatArray

    def write_features(self, x: Observation, table: DenseTable, row: int) -> None:
        out = table.values[row * table.width : (row + 1) * table.width]
        for centre in range(len(out)):
            out[centre] = 0.0
        for axis in range(len(x)):
            coordinates = self.centres[axis]
            position = x[axis]
            inverse_width = self.inverse_width[axis]
            for centre in range(len(out)):
                out[centre] += ((position - coordinates[centre]) * inverse_width) ** 2
        for centre in range(len(out)):
            out[centre] = math.exp(-0.5 * min(out[centre], _MAX_SQUARED_DISTANCE))
