"""Recordings joined into one scaled time series, with the quality of each row."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from costtogo._utils.types import BoolArray, FloatArray, IntArray
from costtogo.core.schema import declare_record

MEASURED = 0
IMPUTED = 1  # an output was replaced by its prediction
MISSING = 2  # no prediction crosses this row


@declare_record("identification.names", "outputs", "inputs", "disturbances")
class SignalNames(NamedTuple):
    """The names of a plant's signals."""

    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    disturbances: tuple[str, ...] = ()

    @property
    def sources(self) -> tuple[str, ...]:
        """The inputs, then the measured disturbances."""
        return self.inputs + self.disturbances


@declare_record(
    "identification.scaling",
    "output_center",
    "output_scale",
    "input_center",
    "input_scale",
    "disturbance_center",
    "disturbance_scale",
)
@dataclass(frozen=True)
class Scaling:
    """A scaled signal is (raw - center) / scale."""

    output_center: FloatArray
    output_scale: FloatArray
    input_center: FloatArray
    input_scale: FloatArray
    disturbance_center: FloatArray
    disturbance_scale: FloatArray

    @property
    def source_center(self) -> FloatArray:
        return np.r_[self.input_center, self.disturbance_center]

    @property
    def source_scale(self) -> FloatArray:
        return np.r_[self.input_scale, self.disturbance_scale]


@dataclass(frozen=True)
class TimeSeries:
    """Scaled outputs y and sources (inputs u, then disturbances d). A missing row separates recordings."""

    y: FloatArray
    sources: FloatArray
    quality: NDArray[np.int8]
    scaling: Scaling
    cost: FloatArray | None = None  #: in the user's units
    #: Each row's recording, if recordings may differ in their offsets.
    recording: NDArray[np.int8] | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def output_count(self) -> int:
        return self.y.shape[1]

    @property
    def input_count(self) -> int:
        return len(self.scaling.input_scale)

    @property
    def source_count(self) -> int:
        return self.sources.shape[1]

    @property
    def u(self) -> FloatArray:
        return self.sources[:, : self.input_count]

    @property
    def d(self) -> FloatArray:
        return self.sources[:, self.input_count :]

    @cached_property
    def _run_lengths(self) -> list[NDArray[np.int32]]:
        """For each row, the distance to the last missing row, and to the last row that was not measured."""
        index = np.arange(len(self), dtype=np.int32)
        masks = self.quality == MISSING, self.quality != MEASURED
        return [index - np.maximum.accumulate(np.where(mask, index, np.int32(-1))) for mask in masks]

    def get_usable_rows(self, lag_count: int, measured_lag_count: int = -1) -> BoolArray:
        """Mark the rows that can be predicted.

        Args:
            lag_count: The number of preceding rows that must exist.
            measured_lag_count: The number of preceding rows that, with the row itself, must not be imputed.

        Returns:
            A mask over the rows.
        """
        return (self._run_lengths[0] > lag_count) & (self._run_lengths[1] > measured_lag_count)

    def select_rows(self, rows: slice) -> TimeSeries:
        cost = None if self.cost is None else self.cost[rows]
        recording = None if self.recording is None else self.recording[rows]
        return TimeSeries(self.y[rows], self.sources[rows], self.quality[rows], self.scaling, cost, recording)

    @cached_property
    def extra_offset_count(self) -> int:
        """The number of offsets beside the common one."""
        return 0 if self.recording is None else int(self.recording.max(initial=0))

    def build_offset_regressors(self, rows: IntArray, count: int) -> FloatArray:
        """Return the indicators of the recordings from 1 to `count`, less their means over the series."""
        if self.recording is None or not count:
            return np.zeros((len(rows), count))
        fractions = np.bincount(self.recording, minlength=count + 1)[1 : count + 1] / len(self)
        return (self.recording[rows, None] == np.arange(1, count + 1)) - fractions

    def center_recordings(self, signals: FloatArray) -> FloatArray:
        """Subtract from each recording's rows their mean over its measured rows."""
        recording = np.zeros(len(self), int) if self.recording is None else self.recording
        centered = signals.copy()
        for index in np.unique(recording[self.quality == MEASURED]):
            centered[recording == index] -= signals[(recording == index) & (self.quality == MEASURED)].mean(
                axis=0
            )
        return centered

    def select_window(self, row_count: int) -> TimeSeries:
        """Return at most `row_count` consecutive rows: those in which the least excited input varies most."""
        if len(self) <= row_count:
            return self
        starts = np.linspace(0, len(self) - row_count, -(-len(self) // row_count)).astype(int)
        windows = [self.select_rows(slice(start, start + row_count)) for start in starts]
        return max(
            windows, key=lambda window: window.u.var(axis=0).min() * np.mean(window.quality == MEASURED)
        )

    def shift_inputs(self, row_count: int) -> TimeSeries:
        """Return the series in which the input logged in row t acts in row t + row_count."""
        if not row_count:
            return self
        is_missing = np.roll(self.quality, row_count) == MISSING
        is_missing[: max(row_count, 0)] = True
        is_missing[max(len(self) + min(row_count, 0), 0) :] = True
        return dataclasses.replace(
            self,
            sources=np.hstack([np.roll(self.u, row_count, axis=0), self.d]),
            quality=np.where(is_missing, np.int8(MISSING), self.quality),
        )


def find_segments(mask: BoolArray) -> list[slice]:
    """Return the runs of True in `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def split_rows[T: np.generic](rows: NDArray[T], block_size: int) -> Iterator[NDArray[T]]:
    return (rows[start : start + block_size] for start in range(0, len(rows), block_size))


def hold_last_value(signals: FloatArray, is_known: BoolArray) -> FloatArray:
    """Replace the rows that are not known by the last known row, or else by the first."""
    first = is_known.argmax()
    return signals[np.maximum.accumulate(np.where(is_known, np.arange(len(signals)), first))]
