"""Put recordings on one evenly spaced time base, with a note for each change."""

from typing import NamedTuple

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.errors import InputError

_MAX_JITTER = 0.35  # in sample times
_MAX_BRIDGED_GAP = 3  # in sample times
_SAMPLE_TIME_TOLERANCE = 0.05  # relative
# A recording sets the sample time only if it has this many rows, or is the longest.
_MIN_RECORDING_ROW_COUNT = 10
# Rounded time stamps show each of two step sizes at least this often. A few missing rows do not.
_MIN_ROUNDED_STEP_COUNT = 5


class _Recording(NamedTuple):
    table: FloatArray
    time: FloatArray

    def select_rows(self, rows: slice | np.ndarray) -> _Recording:
        return _Recording(self.table[rows], self.time[rows])

    def split_rows(self, starts: np.ndarray) -> list[_Recording]:
        return list(map(_Recording, np.split(self.table, starts), np.split(self.time, starts), strict=True))


def _restore_rounded_times(time: FloatArray) -> FloatArray | None:
    """Return evenly spaced times, if `time` is such a sequence rounded to a coarse resolution."""
    steps = np.diff(time)
    if len(steps) < 2 * _MIN_ROUNDED_STEP_COUNT:
        return None
    resolution = np.ptp(steps)
    is_long = steps > steps.max() - 0.01 * resolution
    is_short = steps < steps.min() + 0.01 * resolution
    is_two_valued = (is_long | is_short).all() and min(
        is_long.sum(), is_short.sum()
    ) >= _MIN_ROUNDED_STEP_COUNT
    if not is_two_valued or resolution < _MAX_JITTER * steps.mean() / 2:
        return None
    index = np.arange(len(time))
    line = np.polynomial.Polynomial.fit(index, time - time[0], 1)(index) + time[0]
    return line if np.ptp(time - line) <= 1.05 * resolution else None


def _order_rows(recording: _Recording, notes: list[str]) -> list[_Recording]:
    """Sort the rows by time, or split them where the clock restarts."""
    steps = np.diff(recording.time)
    if (steps < 0).sum() > 3 * (steps > 0).sum():
        notes.append("The rows ran backwards in time, and were reversed.")
        recording = recording.select_rows(slice(None, None, -1))
        steps = -steps[::-1]
    if not (steps < 0).any():
        return [recording]
    is_duplicate = np.diff(np.sort(recording.time)) < 0.5 * np.median(abs(steps[steps != 0]))
    if is_duplicate.mean() < 0.02 or (steps < 0).mean() > 0.2:
        notes.append("Some rows were out of order, and were sorted by time.")
        return [recording.select_rows(np.argsort(recording.time, kind="stable"))]
    notes.append(f"The clock restarts {(steps < 0).sum()} times; each part is taken as a recording.")
    return recording.split_rows(np.flatnonzero(steps < 0) + 1)


def _make_increasing(recording: _Recording, notes: list[str]) -> list[_Recording]:
    """Return parts in which time increases strictly."""
    has_time = np.isfinite(recording.time)
    if not has_time.all():
        notes.append(f"Dropped {(~has_time).sum()} rows that have no time.")
        recording = recording.select_rows(has_time)
    parts = []
    repeat_count = 0
    for part in _order_rows(recording, notes):
        restored = _restore_rounded_times(part.time)
        if restored is not None:
            notes.append(
                f"The time stamps are rounded; the rows are taken as {restored[1] - restored[0]:.4g} s apart."
            )
            part = _Recording(part.table, restored)
        is_new = np.diff(part.time, prepend=-np.inf) > 0
        repeat_count += int((~is_new).sum())
        if is_new.sum() > 1:
            parts.append(part if is_new.all() else part.select_rows(is_new))
    if not parts or repeat_count > 0.1 * len(recording.time):
        raise InputError(
            "the time column repeats its values, so it cannot give the sample time. Log time more finely, or "
            "take the rows as evenly spaced (--time none)"
        )
    if repeat_count:
        notes.append(f"Dropped {repeat_count} rows that repeat the time of the row before.")
    return parts


def _is_uneven(steps: FloatArray) -> bool:
    """Whether many steps, in sample times, are far from an integer."""
    is_off_grid = abs(steps - np.maximum(steps.round(), 1)) > _MAX_JITTER
    return bool(np.mean((steps < _MAX_BRIDGED_GAP) & is_off_grid) > 0.1)


def _estimate_sample_time(time: FloatArray) -> float:
    steps = np.diff(time)
    ratios = steps / np.quantile(steps, 0.5, method="lower")
    is_regular = ratios < 1.9 if _is_uneven(ratios) else abs(ratios - 1) < 0.5
    return float(steps[is_regular].mean())


def _resample_recording(recording: _Recording, dt: float, output_count: int) -> FloatArray:
    """Interpolate the outputs. Other signals are held between rows, so they become their mean over each step."""
    table, time = recording
    grid = time[0] + dt * np.arange(int((time[-1] - time[0]) / dt + 1e-9) + 1)

    def integrate_steps(values: FloatArray) -> FloatArray:
        return np.diff(np.interp(grid, time, np.r_[0, np.cumsum(values[:-1] * np.diff(time))]))

    resampled = np.empty((len(grid) - 1, table.shape[1]))
    for index, column in enumerate(table.T):
        if index < output_count:
            resampled[:, index] = np.interp(grid[:-1], time, column)
        else:
            is_missing = ~np.isfinite(column)
            mean = integrate_steps(np.where(is_missing, 0, column)) / dt
            resampled[:, index] = np.where(integrate_steps(is_missing.astype(float)) > 0, np.nan, mean)
    return resampled


def align_recordings(
    tables: list[FloatArray],
    times: list[FloatArray],
    output_count: int,
    notes: list[str],
    min_dt: float | None = None,
) -> tuple[list[FloatArray], float]:
    """Split and resample recordings so that their rows are evenly spaced.

    Args:
        tables: Each recording's signals, outputs first.
        times: Each recording's times in seconds.
        output_count: The number of outputs.
        notes: Receives a note for each change.
        min_dt: Faster recordings are resampled to this sample time.

    Returns:
        The evenly spaced segments, and the sample time: that of the slowest recording.
    """
    parts = [
        part
        for recording in map(_Recording, tables, times, strict=True)
        for part in _make_increasing(recording, notes)
    ]
    min_row_count = min(_MIN_RECORDING_ROW_COUNT, max(len(part.time) for part in parts))
    dropped_count = sum(len(part.time) for part in parts if len(part.time) < min_row_count)
    if dropped_count:
        notes.append(f"Dropped {dropped_count} rows in recordings of fewer than {min_row_count} rows.")
    parts = [part for part in parts if len(part.time) >= min_row_count]
    sample_times = [_estimate_sample_time(part.time) for part in parts]
    dt = max(*sample_times, min_dt or 0)
    segments = []
    gap_count = 0
    for part, sample_time in zip(parts, sample_times, strict=True):
        steps = np.diff(part.time)
        is_uneven = _is_uneven(steps / sample_time)
        needs_resampling = is_uneven or dt > (1 + _SAMPLE_TIME_TOLERANCE) * sample_time
        max_step = _MAX_BRIDGED_GAP * dt if needs_resampling else 1.5 * sample_time
        pieces = part.split_rows(np.flatnonzero(steps > max_step) + 1)
        gap_count += len(pieces) - 1
        if needs_resampling:
            cause = "its steps were uneven" if is_uneven else f"it was logged every {sample_time:.4g} s"
            notes.append(f"A recording was resampled to {dt:.4g} s, because {cause}.")
            segments += [_resample_recording(piece, dt, output_count) for piece in pieces]
        else:
            segments += [piece.table for piece in pieces]
    if gap_count:
        notes.append(f"Gaps in time, across which no prediction is made: {gap_count}.")
    return segments, dt


def check_sample_time(logged_dt: float, expected_dt: float | None, origin: str) -> None:
    """Refuse times whose step contradicts a sample time that is known from `origin`."""
    if expected_dt and abs(logged_dt / expected_dt - 1) > _SAMPLE_TIME_TOLERANCE:
        raise InputError(
            f"time has steps of {logged_dt:.4g} s, but {origin} is {expected_dt:.4g} s; they must agree"
        )
