"""Bind a selection to the columns of one table, whatever its format, and make blocks from its rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from costtogo.errors import InputError
from costtogo.tables.columns import Block, Column, format_cells
from costtogo.tables.dates import has_dates, is_date_type
from costtogo.tables.options import ColumnSelection
from costtogo.tables.times import has_clock_times, has_only_digits
from costtogo.tables.titles import TimeTitle, classify_title, locate_column, locate_columns

#: The name of the column that holds each row's number in the source. The others are named by their index.
ROW_NUMBER = "row_number"
# A column whose title only suggests a time must increase in this fraction of its steps, as no noisy signal does.
_MIN_INCREASING_FRACTION = 0.9
_MIDNIGHT = r"[ T]00:00:00(\.0+)?$"

#: Returns the first cells of the column with a given index.
type SampleReader = Callable[[int], pl.Series]


@dataclass(frozen=True)
class TableSchema:
    """Where a table holds the selected columns.

    Attributes:
        source_name: The name of the table in messages.
        titles: The titles of all columns.
        indices: The index of each selected column, by its name.
        time_index: The index of the time column, if there is one.
        date_index: The index of the column that holds the dates of the time column's clock times.
        decimal: The decimal mark, if it is known.
        units: The text between the title and the data, by column index.
    """

    source_name: str
    titles: Sequence[str]
    indices: Mapping[str, int]
    time_index: int | None
    date_index: int | None
    decimal: str | None = None
    units: Mapping[int, str] = field(default_factory=dict)

    @property
    def used_indices(self) -> list[int]:
        """The columns that `make_block` needs."""
        indices = {*self.indices.values(), self.time_index, self.date_index}
        return sorted(index for index in indices if index is not None)

    def make_block(self, frame: pl.DataFrame, notes: Sequence[str] = ()) -> Block:
        """Make a block from a frame with the columns of `used_indices` and `ROW_NUMBER`."""
        columns = {name: self._make_column(frame, index) for name, index in self.indices.items()}
        time = None if self.time_index is None else self._make_column(frame, self.time_index)
        if time and self.date_index is not None:
            time = _join_date_and_time(self._make_column(frame, self.date_index), time)
        return Block(columns, time, tuple(notes))

    def _make_column(self, frame: pl.DataFrame, index: int) -> Column:
        title = self.titles[index] or str(index + 1)
        cells = _convert_cells(title, frame[str(index)])
        return Column(
            title, cells, frame[ROW_NUMBER], self.source_name, self.units.get(index, ""), self.decimal
        )


def _convert_cells(title: str, cells: pl.Series) -> pl.Series:
    """Convert cells to a type that the parsers accept: numeric, Boolean, temporal or text."""
    dtype = cells.dtype
    if dtype.is_nested() or dtype.is_object():
        raise InputError(
            f"column {title!r} has the type {dtype}, but must hold one number, time or label a row"
        )
    if dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Boolean, pl.String):
        return cells
    try:
        return cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise InputError(f"column {title!r} has the type {dtype}, and does not hold UTF-8 text") from None


def _join_date_and_time(date: Column, time: Column) -> Column:
    dates = date.cells.fill_null(strategy="forward")
    if is_date_type(dates.dtype) and time.cells.dtype == pl.Time:
        cells = dates.dt.date().cast(pl.Datetime("us")) + time.cells.cast(pl.Duration("us"))
    else:
        cells = format_cells(dates).str.strip_chars().str.replace(_MIDNIGHT, "")
        cells += " " + format_cells(time.cells).str.strip_chars()
    return replace(time, title=f"{date.title} + {time.title}", cells=cells)


def _is_increasing(sample: pl.Series) -> bool:
    if sample.dtype == pl.Duration:
        sample = sample.to_physical()
    numbers = format_cells(sample).str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)
    steps = np.diff(numbers.filter(numbers.is_finite()).to_numpy())
    return bool(len(steps) and np.mean(steps > 0) >= _MIN_INCREASING_FRACTION)


def _read_scalar_sample(read_sample: SampleReader, index: int) -> pl.Series:
    """Read the first cells that are not null. The sample is empty if the column's type cannot hold times."""
    try:
        return _convert_cells("", read_sample(index)).drop_nulls()
    except InputError:
        return pl.Series(dtype=pl.String)


def _find_time_column(kinds: dict[int, TimeTitle], read_sample: SampleReader) -> int | None:
    """Find the time column by its title. The cells must confirm a doubtful title, or the first column's."""
    for index in sorted(kinds, key=kinds.__getitem__):
        kind = kinds[index]
        if kind == TimeTitle.OTHER and index > 0:
            break
        sample = _read_scalar_sample(read_sample, index)
        if kind <= TimeTitle.DATE and len(sample):
            return index
        if sample.n_unique() < 2:
            continue
        if kind == TimeTitle.POSSIBLE and _is_increasing(sample):
            return index
        if not has_only_digits(sample) and (has_dates(sample) or has_clock_times(sample)):
            return index
    return None


def _find_date_column(kinds: dict[int, TimeTitle], read_sample: SampleReader) -> int | None:
    """Find a column of dates without times of day."""
    for index, kind in kinds.items():
        if kind == TimeTitle.DATE:
            sample = _read_scalar_sample(read_sample, index)
            if (
                has_dates(sample)
                and not format_cells(sample).str.replace(_MIDNIGHT, "").str.contains(":").any()
            ):
                return index
    return None


def bind_selection(
    selection: ColumnSelection, source_name: str, titles: Sequence[str], read_sample: SampleReader
) -> TableSchema:
    """Locate the columns of `selection` in a table."""
    indices = locate_columns(selection, titles)
    kinds = {
        index: classify_title(title) for index, title in enumerate(titles) if index not in indices.values()
    }
    time_index = None
    if isinstance(selection.time, str):
        time_index = locate_column(selection.time, titles)
    elif selection.time:
        time_index = _find_time_column(kinds, read_sample)
    date_index = None
    if time_index is not None and has_clock_times(_read_scalar_sample(read_sample, time_index)):
        date_index = _find_date_column(kinds, read_sample)
    if selection.includes_all:
        for index in kinds:
            is_unique = titles[index] and titles[index] not in indices
            indices[titles[index] if is_unique else f"{titles[index]}_{index + 1}"] = index
        indices = dict(sorted(indices.items(), key=lambda item: item[1]))
    return TableSchema(source_name, titles, indices, time_index, date_index)
