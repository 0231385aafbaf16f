"""Eligibility traces."""

from typing import NamedTuple

import numpy as np

from costtogo._compiler.dispatch import inline
from costtogo._compiler.vectors import (
    DenseVector,
    IndexedVector,
    Vector,
    as_dense_vector,
    as_unsigned_index,
    get_entry,
)
from costtogo._utils.types import BoolArray, FloatArray, IntArray
from costtogo.core.state import RunState
from costtogo.rules.operations import decay_and_add

_FLUSH_THRESHOLD = 1e-150  # smaller entries are set to zero before they become subnormal, which is slow
_PRUNING_DECAY = 1e-2  # a sparse trace is pruned each time that it has decayed by this factor
_PRUNING_THRESHOLD = 1e-13  # relative to the largest entry; smaller ones are rounding error in an update


class NoTrace(NamedTuple):
    """The trace for λ = 0 and a weight of one, which is the vector itself."""

    unused: int = 0  # Numba cannot type an empty NamedTuple

    def accumulate_trace(self, vector: Vector, decay: float, weight: float) -> Vector:
        return vector


@inline
def _decay_entry(values: FloatArray, index: int, decay: float) -> None:
    value = values[as_unsigned_index(index)]
    values[as_unsigned_index(index)] = value * decay if abs(value) > _FLUSH_THRESHOLD else 0.0


class DenseTrace(NamedTuple):
    values: FloatArray

    @classmethod
    def declare_state(cls, state: RunState, parameter_count: int) -> DenseTrace:
        return cls(state.declare_array("values", parameter_count))

    def accumulate_trace(self, vector: DenseVector, decay: float, weight: float) -> DenseVector:
        decay_and_add(vector, weight, decay, self.values)
        if vector.size < len(self.values):  # the blocks of the other actions
            for index in range(vector.offset):
                _decay_entry(self.values, index, decay)
            for index in range(vector.offset + vector.size, len(self.values)):
                _decay_entry(self.values, index, decay)
        return as_dense_vector(self.values)


class SparseTrace(NamedTuple):
    """Keeps a list of the active entries, from which those that have decayed to rounding error are pruned."""

    values: FloatArray
    active_indices: (
        IntArray  # one longer than `values`, since an index is written before it is known to be new
    )
    is_active: BoolArray
    active_count: IntArray
    decay_since_pruning: FloatArray

    @classmethod
    def declare_state(cls, state: RunState, parameter_count: int) -> SparseTrace:
        return cls(
            values=state.declare_array("values", parameter_count),
            active_indices=state.declare_array("active_indices", parameter_count + 1, np.int64),
            is_active=state.declare_array("is_active", parameter_count, np.bool_),
            active_count=state.declare_array("active_count", 1, np.int64),
            decay_since_pruning=state.declare_array("decay_since_pruning", initial=1.0),
        )

    def accumulate_trace(self, vector: Vector, decay: float, weight: float) -> IndexedVector:
        active_count = self.active_count[0]
        for number in range(active_count):
            self.values[as_unsigned_index(self.active_indices[number])] *= decay
        self.decay_since_pruning[0] *= decay
        if self.decay_since_pruning[0] < _PRUNING_DECAY:
            active_count = _prune_trace(self, active_count)
            self.decay_since_pruning[0] = 1.0
        for number in range(vector.size):
            position, value = get_entry(vector, number)
            index = as_unsigned_index(position)
            self.values[index] += weight * value
            self.active_indices[as_unsigned_index(active_count)] = position
            active_count += not self.is_active[index]  # a branch would be mispredicted
            self.is_active[index] = True
        self.active_count[0] = active_count
        return IndexedVector(self.active_indices, self.values, active_count)


@inline
def _prune_trace(trace: SparseTrace, active_count: int) -> int:
    """Remove the negligible entries, and return the number that remain."""
    largest = 0.0
    for number in range(active_count):
        largest = max(largest, abs(trace.values[as_unsigned_index(trace.active_indices[number])]))
    kept_count = 0
    for number in range(active_count):
        index = as_unsigned_index(trace.active_indices[number])
        is_kept = abs(trace.values[index]) > _PRUNING_THRESHOLD * largest
        trace.active_indices[as_unsigned_index(kept_count)] = index
        trace.is_active[index] = is_kept
        trace.values[index] *= is_kept
        kept_count += is_kept
    return kept_count
