"""Evenly spaced snapshots of an array during a run, for averaging and for intervals."""

from typing import NamedTuple

import numpy as np

from costtogo._compiler.dispatch import helper
from costtogo._utils.types import FloatArray, IntArray
from costtogo.core.state import RunState

SAMPLE_COUNT = 0
SAMPLES_PER_SNAPSHOT = 1  # a power of two, which doubles each time that the buffer is full


class SnapshotBuffer(NamedTuple):
    """Samples an array at a fixed stride, and keeps a bounded number of snapshots of it or of its running sum."""

    source: FloatArray  # empty if the buffer is disabled
    running_sum: FloatArray  # empty if the snapshots are of `source` itself
    snapshots: FloatArray
    counters: IntArray

    @classmethod
    def declare_state(
        cls, state: RunState, source: FloatArray, capacity: int, *, is_summed: bool
    ) -> SnapshotBuffer:
        if not len(source):
            return _DISABLED_BUFFER
        return cls(
            source,
            running_sum=state.declare_array("running_sum", len(source) if is_summed else 0),
            snapshots=state.declare_array("snapshots", (capacity, len(source))),
            counters=state.declare_array("counters", 2, np.int64, (0, 1)),
        )

    def get_snapshots(self) -> FloatArray:
        """Return the snapshots so far."""
        return self.snapshots[: self.counters[SAMPLE_COUNT] // self.counters[SAMPLES_PER_SNAPSHOT]]

    def compute_tail_mean(self) -> FloatArray | None:
        """Return the mean of about the last three quarters of the samples, or None if they are fewer than four.

        The first quarter is left out, since it depends on the initial value.
        """
        sample_count, samples_per_snapshot = self.counters
        if sample_count < 4:
            return None
        skipped_count = (len(self.get_snapshots()) + 1) // 4
        tail_sum = self.running_sum - self.snapshots[skipped_count - 1]
        return tail_sum / (sample_count - skipped_count * samples_per_snapshot)


_DISABLED_BUFFER = SnapshotBuffer(np.zeros(0), np.zeros(0), np.zeros((0, 0)), np.array([0, 1]))


@helper
def record_sample(buffer: SnapshotBuffer) -> None:
    """Take one sample, and a snapshot if one is due. A full buffer drops every other snapshot."""
    recorded = buffer.running_sum if len(buffer.running_sum) else buffer.source
    if not len(recorded):
        return
    for index in range(len(buffer.running_sum)):
        buffer.running_sum[index] += buffer.source[index]
    counters = buffer.counters
    counters[SAMPLE_COUNT] += 1
    if counters[SAMPLE_COUNT] & (counters[SAMPLES_PER_SNAPSHOT] - 1):
        return
    snapshot_count = counters[SAMPLE_COUNT] // counters[SAMPLES_PER_SNAPSHOT]
    for index in range(len(recorded)):
        buffer.snapshots[snapshot_count - 1, index] = recorded[index]
    if snapshot_count == len(buffer.snapshots):
        for row in range(snapshot_count // 2):
            for index in range(len(recorded)):
                buffer.snapshots[row, index] = buffer.snapshots[2 * row + 1, index]
        counters[SAMPLES_PER_SNAPSHOT] *= 2
