"""Blocks of rows as the reader yields them. Each cell keeps its position in the file, for error messages."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from costtogo._utils.types import BoolArray
from costtogo.errors import InputError

_MAX_NOTE_COUNT = 10
_MAX_QUOTED_LENGTH = 60


@dataclass(frozen=True)
class Column:
    """The cells of one column: text as it is written, or values of the source's own type.

    Attributes:
        title: The title in the header.
        cells: The cells.
        row_numbers: Each cell's row in the source, from 1.
        source_name: The file, and the sheet if there are several.
        unit: The text below the title, from rows of units or descriptions.
        decimal: The table's decimal mark, or None if only the column's own cells can show it.
    """

    title: str
    cells: pl.Series
    row_numbers: pl.Series
    source_name: str
    unit: str = ""
    decimal: str | None = None

    def select_rows(self, rows: slice | pl.Series) -> Column:
        """Select rows by a slice or by their indices."""
        return replace(self, cells=self.cells[rows], row_numbers=self.row_numbers[rows])

    def make_error(self, is_invalid: pl.Series | BoolArray, cause: str) -> InputError:
        """Make an error that names the first invalid cell, followed by `cause`."""
        index = int(np.argmax(pl.Series(is_invalid).fill_null(False).to_numpy()))
        cell = self.cells[index]
        subject = "the empty cell" if cell is None else quote_text(str(cell))
        return InputError(
            f"{self.source_name}, row {self.row_numbers[index]}, column {self.title!r}: {subject} {cause}"
        )


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a table.

    Attributes:
        columns: The columns, by the names that selected them.
        time: The time column, if one was requested and found.
        notes: What the reader skipped or assumed, for the caller to show.
    """

    columns: dict[str, Column]
    time: Column | None = None
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    @property
    def row_count(self) -> int:
        return len(next(iter(self.columns.values())).cells)

    def slice(self, offset: int, length: int | None = None) -> Block:
        """Select `length` rows, or all, from `offset`, which counts from the end if it is negative."""
        start = offset if offset >= 0 else max(self.row_count + offset, 0)
        rows = slice(start, None if length is None else start + length)
        columns = {name: column.select_rows(rows) for name, column in self.columns.items()}
        return Block(columns, self.time.select_rows(rows) if self.time else None)


#: A call that reads a block. It can be pickled, and run on any thread or machine.
type LazyBlock = Callable[[], Block]


def quote_text(text: str) -> str:
    """Quote the start of a user's text for a message."""
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else text[:_MAX_QUOTED_LENGTH] + "...")


def format_cells(cells: pl.Series) -> pl.Series:
    """Convert cells to text without loss. The float 1.0 becomes "1", like the integer."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype in (pl.Time, pl.Duration):
        return cells.dt.to_string()
    return cells.cast(pl.String)


def concatenate_columns(columns: Sequence[Column]) -> Column:
    """Join parts of a column. If their types differ, the result is text."""
    parts = [column.cells for column in columns]
    decimal = columns[-1].decimal
    if len({part.dtype for part in parts}) > 1:
        text_decimals = [column.decimal for column in columns if column.cells.dtype == pl.String]
        decimal = text_decimals[-1] if text_decimals else None
        if any(part.dtype.is_float() for part in parts):
            decimal = decimal or "."
        parts = [
            format_cells(part).str.replace("[.]", decimal or ".")
            if part.dtype.is_numeric()
            else format_cells(part)
            for part in parts
        ]
    row_numbers = pl.concat(column.row_numbers for column in columns)
    return replace(columns[-1], cells=pl.concat(parts), row_numbers=row_numbers, decimal=decimal)


def concatenate_blocks(blocks: Sequence[Block]) -> Block:
    """Join blocks, and keep the columns that all of them have."""
    names = [name for name in blocks[0].columns if all(name in block for block in blocks)]
    columns = {name: concatenate_columns([block[name] for block in blocks]) for name in names}
    times = [block.time for block in blocks if block.time]
    time = concatenate_columns(times) if len(times) == len(blocks) else None
    return Block(columns, time, tuple(note for block in blocks for note in block.notes))


def summarize_notes(notes: Iterable[str]) -> list[str]:
    """Remove repeated notes, and replace those beyond the tenth by their count."""
    distinct_notes = list(dict.fromkeys(notes))
    omitted_count = len(distinct_notes) - _MAX_NOTE_COUNT
    if omitted_count <= 0:
        return distinct_notes
    return [*distinct_notes[:_MAX_NOTE_COUNT], f"Further notes on reading the files: {omitted_count}."]
