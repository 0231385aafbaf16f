"""Views of a feature vector. Every operation costs in proportion to the vector's active entries."""

from typing import NamedTuple, Protocol

import numpy as np

from costtogo._compiler.dispatch import inline, make_generic
from costtogo._compiler.simd import simd_axpby, simd_dot
from costtogo._utils.types import FloatArray, IntArray

as_unsigned_index = np.uintp  # Numba omits the check for a negative index


class Vector(Protocol):
    """A vector with `size` active entries. All other entries are zero."""

    @property
    def size(self) -> int: ...

    def get_entry(self, number: int, /) -> tuple[int, float]:
        """Return the index and the value of one active entry."""

    def dot_at(self, array: FloatArray, start: int, /) -> float:
        """Return the inner product with `array[start:]`."""

    def add_at(self, scale: float, array: FloatArray, start: int, /) -> None:
        """Add `scale` times the vector to `array[start:]`."""


get_entry = make_generic(Vector.get_entry)
dot_at = make_generic(Vector.dot_at)
add_at = make_generic(Vector.add_at)


@inline
def _dot_by_entry(vector: Vector, array: FloatArray, start: int) -> float:
    total = 0.0
    for number in range(vector.size):
        index, value = get_entry(vector, number)
        total += value * array[as_unsigned_index(start + index)]
    return total


@inline
def _add_by_entry(vector: Vector, scale: float, array: FloatArray, start: int) -> None:
    for number in range(vector.size):
        index, value = get_entry(vector, number)
        array[as_unsigned_index(start + index)] += scale * value


class UnitVector(NamedTuple):
    position: int
    size: int

    def get_entry(self, number: int) -> tuple[int, float]:
        return self.position, 1.0

    def dot_at(self, array: FloatArray, start: int) -> float:
        return array[as_unsigned_index(start + self.position)]

    def add_at(self, scale: float, array: FloatArray, start: int) -> None:
        array[as_unsigned_index(start + self.position)] += scale


class DenseVector(NamedTuple):
    """The entries `offset:offset + size` are `values[start:start + size]`."""

    values: FloatArray
    start: int
    offset: int
    size: int

    def get_entry(self, number: int) -> tuple[int, float]:
        return self.offset + number, self.values[as_unsigned_index(self.start + number)]

    def dot_at(self, array: FloatArray, start: int) -> float:
        return simd_dot(self.values, self.start, array, start + self.offset, self.size)

    def add_at(self, scale: float, array: FloatArray, start: int) -> None:
        simd_axpby(array, start + self.offset, 1.0, self.values, self.start, scale, self.size)


class SparseVector(NamedTuple):
    """One row of a CSR matrix, with its columns shifted by `offset`."""

    columns: IntArray
    values: FloatArray
    start: int
    offset: int
    size: int

    def get_entry(self, number: int) -> tuple[int, float]:
        entry = as_unsigned_index(self.start + number)
        return self.offset + self.columns[entry], self.values[entry]

    def dot_at(self, array: FloatArray, start: int) -> float:
        return _dot_by_entry(self, array, start)

    def add_at(self, scale: float, array: FloatArray, start: int) -> None:
        _add_by_entry(self, scale, array, start)


class IndexedVector(NamedTuple):
    """A full-length array of values, with a list of the indices at which it is not zero."""

    indices: IntArray
    values: FloatArray
    size: int

    def get_entry(self, number: int) -> tuple[int, float]:
        index = self.indices[as_unsigned_index(number)]
        return index, self.values[as_unsigned_index(index)]

    def dot_at(self, array: FloatArray, start: int) -> float:
        return _dot_by_entry(self, array, start)

    def add_at(self, scale: float, array: FloatArray, start: int) -> None:
        _add_by_entry(self, scale, array, start)


@inline
def as_dense_vector(values: FloatArray) -> DenseVector:
    """View an array as a vector."""
    return DenseVector(values, 0, 0, len(values))
