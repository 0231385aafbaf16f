"""From the arrays that a user passes to a scaled time series."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from costtogo._utils.arguments import as_float_array
from costtogo._utils.types import BoolArray, FloatArray
from costtogo.errors import InputError, PoorDataError
from costtogo.identification.time_base import align_recordings
from costtogo.identification.time_series import (
    MEASURED,
    MISSING,
    Scaling,
    SignalNames,
    TimeSeries,
    find_segments,
    hold_last_value,
)

#: One recording with a row for each sample, or a list of recordings.
type Signals = ArrayLike | Sequence[ArrayLike]

MAX_SIGNAL_COUNT = 200
_MAX_VALUE = 1e100  # a larger one is a logger's error code, and its square could overflow
_MAX_MISSING_FRACTION = 0.5
# A median this many standard deviations from zero is no accident of a short log. Nearer ones are not removed,
# so that a plant whose equilibrium is the origin can be fitted without an offset.
_MIN_CENTER_DISTANCE = 10
_MAX_SOURCE_DISTANCE = 1e3  # in standard deviations; a value beyond is a logger's error code
# A gap of this many rows in a source is bridged, if the source has this lag-1 autocorrelation.
_MAX_BRIDGED_ROW_COUNT = 3
_MIN_BRIDGED_AUTOCORRELATION = 0.8
# Up to this many recordings of at least this many rows each get their own offset.
_MAX_OFFSET_COUNT = 30
_MIN_OFFSET_ROW_COUNT = 40
_STATISTICS_ROW_COUNT = 100_000


@dataclass(frozen=True)
class RawLog:
    """Recordings in the user's units. The columns are outputs, inputs, disturbances, and perhaps a cost."""

    tables: list[FloatArray]
    times: list[FloatArray] | None
    names: SignalNames

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names.outputs + self.names.sources


def is_recording_list(signals: Signals) -> bool:
    """Whether `signals` is a list of recordings rather than a list of rows."""
    if not (isinstance(signals, list | tuple) and signals):
        return False
    shape = np.shape(signals[0])
    return len(shape) == 2 or (len(shape) == 1 and shape[0] > len(signals))


def convert_recordings(name: str, signals: Signals | None, is_list: bool) -> list[FloatArray]:
    """Return each recording of an argument as [row, signal]."""
    recordings: Sequence[ArrayLike | None] = [signals]  # type: ignore[list-item]
    if is_list:
        if not isinstance(signals, list | tuple):
            raise InputError(f"y is a list of recordings, so {name} must be one too")
        recordings = signals
    tables = []
    for recording in recordings:
        if name == "time" and np.asarray(recording).dtype.kind in "mM":
            stamps = np.asarray(recording)
            recording = (stamps - stamps[np.isnat(stamps).argmin()]) / np.timedelta64(1, "s")
        table = as_float_array(name, recording)
        if table.ndim not in (1, 2) or not table.size:
            raise InputError(f"{name} must have one row a sample, but has shape {table.shape}")
        tables.append(table.reshape(len(table), -1))
    if len({table.shape[1] for table in tables}) != 1:
        raise InputError(f"the recordings of {name} differ in their number of columns")
    return tables


def _make_names(names: Sequence[Sequence[str]] | None, counts: tuple[int, ...]) -> SignalNames:
    if names is None:
        names = [
            [f"{letter}{i + 1}" for i in range(count)] for letter, count in zip("yud", counts, strict=True)
        ]
    if len(names) not in (2, 3) or (*map(len, names), 0)[:3] != counts:
        raise InputError(
            f"names must list {counts[0]} outputs, {counts[1]} inputs and {counts[2]} disturbances"
        )
    return SignalNames(*(tuple(map(str, group)) for group in names))


def collect_log(
    y: Signals,
    u: Signals,
    disturbances: Signals | None = None,
    cost: Signals | None = None,
    time: Signals | None = None,
    names: Sequence[Sequence[str]] | None = None,
) -> RawLog:
    """Check the arguments' shapes, and copy the signals into one table for each recording."""
    optional = {"disturbances": disturbances, "cost": cost, "time": time}
    arguments = {"y": y, "u": u} | {name: value for name, value in optional.items() if value is not None}
    columns = {
        name: convert_recordings(name, value, is_recording_list(y)) for name, value in arguments.items()
    }
    lengths = {name: tuple(map(len, tables)) for name, tables in columns.items()}
    if len(set(lengths.values())) > 1:
        summary = ", ".join(f"{name} has {' + '.join(map(str, counts))}" for name, counts in lengths.items())
        raise InputError(f"every signal needs the same number of rows, but {summary}")
    widths = {name: tables[0].shape[1] for name, tables in columns.items()}
    for name in ("cost", "time"):
        if widths.get(name, 1) != 1:
            raise InputError(f"{name} must have one column, but has {widths[name]}")
    counts = widths["y"], widths["u"], widths.get("disturbances", 0)
    if sum(counts) > MAX_SIGNAL_COUNT:
        raise InputError(
            f"there are {sum(counts)} signals, and the limit is {MAX_SIGNAL_COUNT}; are rows samples?"
        )
    times = [table[:, 0] for table in columns.pop("time")] if "time" in columns else None
    tables = [np.hstack(parts) for parts in zip(*columns.values(), strict=True)]
    for table in tables:
        table[abs(table) > _MAX_VALUE] = np.nan
    return RawLog(tables, times, _make_names(names, counts))


def check_missing_cells(log: RawLog, notes: list[str]) -> None:
    """Note the signals that have missing cells, and refuse one that is mostly missing."""
    for index, label in enumerate(log.labels):
        is_missing = np.concatenate([np.isnan(table[:, index]) for table in log.tables])
        if is_missing.mean() > _MAX_MISSING_FRACTION:
            raise InputError(
                f"{label!r} is NaN or empty in {is_missing.sum()} of {len(is_missing)} rows; check that column"
            )
        if is_missing.any():
            notes.append(
                f"{label!r} is missing (NaN) in {is_missing.sum()} rows, first in data row "
                f"{is_missing.argmax() + 1}; they are left out of the fit."
            )


def clip_inputs(log: RawLog, low: FloatArray, high: FloatArray, notes: list[str]) -> None:
    """Apply the limits to the logged inputs in place, and note any saturation."""
    for index, name in enumerate(log.names.inputs):
        columns = [table[:, len(log.names.outputs) + index] for table in log.tables]
        clipped_count = sum(((column < low[index]) | (column > high[index])).sum() for column in columns)
        if clipped_count:
            notes.append(
                f"{name!r} is beyond its limits in {clipped_count} rows, and is taken to have saturated there."
            )
        for column in columns:
            np.clip(column, low[index], high[index], out=column)
        applied = np.concatenate([column[~np.isnan(column)] for column in columns])
        is_extreme = np.isin(applied, [applied.min(), applied.max()])
        # A signal with few levels sits at its extremes by design.
        interior = applied[~is_extreme][:_STATISTICS_ROW_COUNT]
        if 0.05 < is_extreme.mean() < 0.9 and len(np.unique(interior)) > 0.25 * len(interior) > 10:
            notes.append(
                f"{name!r} sits at {applied.min():g} or {applied.max():g} in {is_extreme.mean():.0%} of the rows, "
                "as if saturated. They are kept, since the logged input is taken to be the applied one."
            )


def join_recordings(
    log: RawLog, notes: list[str], min_dt: float | None = None
) -> tuple[FloatArray, BoolArray, float | None]:
    """Return one evenly spaced table, the mask of the rows of NaN that separate its segments, and the sample time."""
    segments = log.tables
    dt = None
    if log.times is not None:
        segments, dt = align_recordings(log.tables, log.times, len(log.names.outputs), notes, min_dt)
    separator = np.full((1, log.tables[0].shape[1]), np.nan)
    table = np.vstack([part for segment in segments for part in (separator, segment)][1:])
    is_separator = np.zeros(len(table), bool)
    is_separator[np.cumsum([len(segment) + 1 for segment in segments[:-1]], dtype=int) - 1] = True
    return table, is_separator, dt


def compute_robust_scale(column: FloatArray) -> float:
    """Return a standard deviation that a few outliers do not inflate."""
    low, high = np.quantile(column, [0.05, 0.95])
    return float(column.clip(2 * low - high, 2 * high - low).std() if high > low else column.std())


def estimate_scaling(table: FloatArray, names: SignalNames) -> Scaling:
    """Choose each signal's center and scale. Refuse a log that is too short, or has a constant signal."""
    labels = names.outputs + names.sources
    output_count = len(names.outputs)
    input_stop = output_count + len(names.inputs)
    complete_count = int(np.isfinite(table[:, : len(labels)]).all(axis=1).sum())
    min_count = len(labels) + output_count + 5
    if complete_count < min_count:
        raise PoorDataError(
            f"too few rows: the log has {complete_count} complete ones, and these signals need at least "
            f"{min_count}. Record {20 * min_count} or more"
        )
    center = np.empty(len(labels))
    scale = np.empty(len(labels))
    for index, name in enumerate(labels):
        column = table[:, index][np.isfinite(table[:, index])]
        if np.ptp(column) <= 1e-13 * abs(column[0]):
            is_input = output_count <= index < input_stop
            remedy = (
                "Vary it during the experiment (see `costtogo excite`)" if is_input else "Check the sensor"
            )
            raise PoorDataError(
                f"{name!r} is constant at {column[0]:g}, so the log shows nothing about it. {remedy}, or leave it out"
            )
        thinned = column[:: 1 + len(column) // _STATISTICS_ROW_COUNT]
        center[index] = np.median(thinned)
        scale[index] = compute_robust_scale(thinned) or column.std()
    if (abs(center) < _MIN_CENTER_DISTANCE * scale)[:input_stop].all():
        center[:input_stop] = 0
    groups = slice(output_count), slice(output_count, input_stop), slice(input_stop, None)
    return Scaling(*(values[group] for group in groups for values in (center, scale)))


def scale_table(table: FloatArray, is_separator: BoolArray, scaling: Scaling) -> TimeSeries:
    """Scale the signals. Missing outputs stay NaN; a missing source is bridged, or else ends its segment."""
    output_count = len(scaling.output_scale)
    source_stop = output_count + len(scaling.source_scale)
    y = (table[:, :output_count] - scaling.output_center) / scaling.output_scale
    sources = (table[:, output_count:source_stop] - scaling.source_center) / scaling.source_scale
    is_missing = is_separator.copy()
    for column in sources.T:
        is_known = abs(column) <= _MAX_SOURCE_DISTANCE
        if is_known.all():
            continue
        column[:] = hold_last_value(np.where(is_known, column, 0), is_known)
        is_smooth = np.diff(column).var() < 2 * (1 - _MIN_BRIDGED_AUTOCORRELATION) * column.var()
        for rows in find_segments(~is_known):
            if not is_smooth or rows.stop - rows.start > _MAX_BRIDGED_ROW_COUNT or is_separator[rows].any():
                is_missing[rows] = True
    y[is_separator] = np.nan
    cost = table[:, source_stop].copy() if table.shape[1] > source_stop else None
    quality = np.where(is_missing, MISSING, MEASURED).astype(np.int8)
    return TimeSeries(y, sources, quality, scaling, cost, _number_recordings(is_separator))


def _number_recordings(is_separator: BoolArray) -> NDArray[np.int8] | None:
    """Number the segments that get their own offset. A short one continues the one before it."""
    starts = [
        rows.start for rows in find_segments(~is_separator) if rows.stop - rows.start >= _MIN_OFFSET_ROW_COUNT
    ]
    if not 2 <= len(starts) <= _MAX_OFFSET_COUNT:
        return None
    return np.searchsorted(starts[1:], np.arange(len(is_separator)), side="right").astype(np.int8)
