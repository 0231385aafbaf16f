"""Read plant logs from files and data frames."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from costtogo._utils.arguments import check_positive
from costtogo._utils.threads import map_ordered
from costtogo._utils.types import FloatArray
from costtogo.errors import InputError
from costtogo.tables.columns import Block, Column, LazyBlock, concatenate_columns, summarize_notes
from costtogo.tables.long_format import find_long_format_titles, read_long_table
from costtogo.tables.numbers import parse_numbers
from costtogo.tables.options import DEFAULT_OPTIONS, ColumnSelection, ReadOptions
from costtogo.tables.reader import make_no_rows_error, read_lazy_blocks
from costtogo.tables.sources import TableSource, TableSources, copy_if_pipe, expand_sources, get_source_name
from costtogo.tables.times import parse_times
from costtogo.tables.titles import MissingColumnError

# A logger's clock drifts, and skips samples, by less than this fraction of the sample time.
_SAMPLE_TIME_TOLERANCE = 0.05


@dataclass(frozen=True)
class PlantLog:
    """The contents of one log. It unpacks as `signals, time`.

    Attributes:
        signals: One column for each name, with NaN in the missing cells.
        time: Each row's time in seconds, or None if no time column was read.
        notes: Which column and unit gave the times, and then what the reader skipped or assumed.
    """

    signals: FloatArray
    time: FloatArray | None
    notes: list[str]

    def __iter__(self) -> Iterator[FloatArray | None]:
        return iter((self.signals, self.time))


@dataclass(frozen=True)
class PlantLogs:
    """The contents of several logs with the same columns.

    Attributes:
        columns: The names of the columns.
        signals: For each log, one column for each name.
        times: For each log, the times in seconds. None if the rows are taken as evenly spaced.
        notes: Where the sample time comes from, and then what the reader skipped or assumed.
    """

    columns: Sequence[str]
    signals: list[FloatArray]
    times: list[FloatArray] | None
    notes: list[str]

    def get_signals(self, names: Sequence[str]) -> list[FloatArray] | None:
        """Return the named columns of each log, or None if `names` is empty."""
        indices = [self.columns.index(name) for name in names]
        if not indices:
            return None
        # Adjacent columns are returned as a view, since a log can fill much of the memory.
        is_adjacent = indices == list(range(indices[0], indices[-1] + 1))
        selector = slice(indices[0], indices[-1] + 1) if is_adjacent else indices
        return [signals[:, selector] for signals in self.signals]


class _ParsedBlock(NamedTuple):
    signals: list[FloatArray]
    time: Column | None
    notes: tuple[str, ...]


def _parse_block(block: Block) -> _ParsedBlock:
    return _ParsedBlock([parse_numbers(column) for column in block.columns.values()], block.time, block.notes)


def _read_and_parse_block(lazy_block: LazyBlock) -> _ParsedBlock:
    return _parse_block(lazy_block())


def _read_parsed_blocks(
    source: TableSource, selection: ColumnSelection, options: ReadOptions
) -> list[_ParsedBlock]:
    try:
        lazy_blocks = read_lazy_blocks(source, selection, options)
        return list(map_ordered(partial(_read_and_parse_block, lazy_block) for lazy_block in lazy_blocks))
    except MissingColumnError:
        titles = find_long_format_titles(source, options)
        if titles is None:
            raise
    return [_parse_block(read_long_table(source, titles, selection, options))]


def _parse_time_columns(columns: list[Column], options: ReadOptions) -> tuple[FloatArray, list[str]]:
    """Parse the time column of each sheet. Return the seconds, and the notes on where they come from."""
    seconds = []
    notes = []
    for _, sheet_columns in itertools.groupby(columns, lambda column: column.source_name):
        column = concatenate_columns(list(sheet_columns))
        times = parse_times(column, options.time_unit)
        seconds.append(times.seconds)
        notes.append(f"The sample time comes from the column {column.title!r}, read as {times.description}.")
    return np.concatenate(seconds), notes


def _read_plant_log(
    source: TableSource, columns: Sequence[str], time: str | bool, options: ReadOptions
) -> PlantLog:
    if not columns or len({name.strip() for name in columns}) < len(columns):
        raise InputError(f"columns is {list(columns)}, but must name at least one column, and none twice")
    selection = ColumnSelection(list(columns), numeric=list(columns), time=time)
    blocks = _read_parsed_blocks(source, selection, options)
    notes = [note for block in blocks for note in block.notes]
    blocks = [block for block in blocks if len(block.signals[0])]
    if not blocks:
        raise make_no_rows_error(source)
    signals = np.empty((sum(len(block.signals[0]) for block in blocks), len(columns)))
    offset = 0
    for block in blocks:
        row_count = len(block.signals[0])
        np.stack(block.signals, axis=1, out=signals[offset : offset + row_count])
        offset += row_count
    time_columns = [block.time for block in blocks if block.time]
    if len(time_columns) == len(blocks):
        seconds, time_notes = _parse_time_columns(time_columns, options)
        return PlantLog(signals, seconds, summarize_notes(time_notes + notes))
    if time_columns:
        raise InputError(
            f"{get_source_name(source)}: only some sheets have a time column; choose one with --sheet"
        )
    if options.time_unit is not None:
        raise InputError(
            f"time_unit is {options.time_unit!r}, but no time column is read from {get_source_name(source)}; "
            "name one with --time"
        )
    reason = "No time column was found" if time else "No time column is read"
    return PlantLog(
        signals, None, summarize_notes([f"{reason}, so the rows are taken as evenly spaced.", *notes])
    )


def read_log(
    source: TableSource,
    columns: Sequence[str],
    time: str | bool = True,
    *,
    time_unit: str | float | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> PlantLog:
    """Read numeric columns from CSV or other text, Parquet, xlsx, .mat, .npz, or a data frame.

    Args:
        source: A path, a pandas or Polars frame, or a dict of columns.
        columns: The titles of the columns, or their numbers from 1.
        time: The name of the time column. True finds it by its title, and False reads none.
        time_unit: The unit of the numbers in the time column, such as "ms", or its length in seconds.
        separator: The character between the fields of a text file, "tab" or "space".
        decimal: The decimal mark, "." or ",".
        sheet: The one sheet of a workbook to read. By default, all that hold the columns are read.

    Returns:
        The signals, the times in seconds, and notes on how they were read.

    Raises:
        InputError: If the table is ambiguous or damaged. The message names the cell, or the argument to give.
    """
    options = ReadOptions(separator=separator, decimal=decimal, sheet=sheet, time_unit=time_unit)
    return _read_plant_log(copy_if_pipe(source), columns, time, options)


def _check_sample_time(source: TableSource, seconds: FloatArray, dt: float) -> None:
    steps = abs(np.diff(seconds[np.isfinite(seconds)]))
    if not len(steps):
        return
    # The median step ignores gaps, and the mean step is right where the stamps are rounded.
    candidates = (np.median(steps), steps.mean())
    if not np.isclose(candidates, dt, rtol=_SAMPLE_TIME_TOLERANCE, atol=0).any():
        raise InputError(
            f"--dt is {dt:g} s, but the time column of {get_source_name(source)} has steps of {candidates[0]:.4g} s; "
            "leave out --dt or --time, or give --time-unit"
        )


def read_logs(
    sources: TableSources,
    columns: Sequence[str],
    *,
    time: str | None = None,
    dt: float | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> PlantLogs:
    """Read the logs that a command names.

    Args:
        sources: Paths, patterns or data frames.
        columns: The titles of the columns, or their numbers from 1.
        time: The name of the time column, or "none". If it and `dt` are None, the column is found by its title.
        dt: The sample time in seconds. It must agree with a time column that is named.
        options: How to read the files.
    """
    time_selection: str | bool = dt is None
    if time is not None:
        time_selection = False if time.lower() == "none" else time
    expanded_sources = expand_sources(sources)
    logs = [_read_plant_log(source, columns, time_selection, options) for source in expanded_sources]
    times = [log.time for log in logs if log.time is not None]
    if 0 < len(times) < len(logs):
        raise InputError(
            "only some of the logs have a time column; if all share a sample time, give it as --dt"
        )
    notes = [log.notes[0] for log in logs]
    if dt is not None:
        check_positive("dt", dt)
        for source, seconds in zip(expanded_sources, times, strict=False):
            _check_sample_time(source, seconds, dt)
        if not times:
            notes = [f"The sample time of {dt:g} s comes from --dt, and the rows are taken as evenly spaced."]
    notes += [note for log in logs for note in log.notes[1:]]
    return PlantLogs(list(columns), [log.signals for log in logs], times or None, summarize_notes(notes))
