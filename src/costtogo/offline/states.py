"""The state columns of a log, and their encoding as a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from costtogo._utils.types import FloatArray
from costtogo.core.schema import declare_record
from costtogo.tables.columns import Block
from costtogo.tables.labels import Label, match_labels
from costtogo.tables.numbers import parse_numbers
from costtogo.tables.options import DEFAULT_OPTIONS, ColumnSelection, ReadOptions
from costtogo.tables.reader import read_table
from costtogo.tables.sources import TableSource


def make_label_series(name: str, labels: Sequence[Label]) -> pl.Series:
    return pl.Series(name, labels, strict=False)


@declare_record("offline.StateColumn", "name", "labels")
@dataclass(frozen=True)
class StateColumn:
    name: str
    labels: list[Label] | None  #: sorted; None for a real-valued column

    def describe_kind(self) -> str:
        return "real" if self.labels is None else f"{len(self.labels):,} labels"


@declare_record("offline.StateSpace", "columns")
@dataclass(frozen=True)
class StateSpace:
    """A *state matrix* has a row for each state. It holds real values as they are, and labels as their indices."""

    columns: list[StateColumn]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def encode_block(self, block: Block) -> FloatArray:
        """Return the state matrix, with NaN for a missing value or an unknown label."""
        matrix = np.empty((block.row_count, len(self.columns)))
        for index, column in enumerate(self.columns):
            if column.labels is None:
                matrix[:, index] = parse_numbers(block[column.name])
            else:
                codes = match_labels(block[column.name], column.labels)
                matrix[:, index] = np.where(codes < 0, np.nan, codes)
        return matrix

    def encode_table(self, source: TableSource, options: ReadOptions = DEFAULT_OPTIONS) -> FloatArray:
        return self.encode_block(read_table(source, ColumnSelection(self.names), options))

    def make_frame(self, matrix: FloatArray) -> pl.DataFrame:
        """Decode a state matrix that has no NaN."""
        series = []
        for column, values in zip(self.columns, matrix.T, strict=True):
            if column.labels is None:
                series.append(pl.Series(column.name, values))
            else:
                series.append(make_label_series(column.name, column.labels).gather(values.astype(np.int64)))
        return pl.DataFrame(series)

    def list_states(self, matrix: FloatArray) -> list[Label | list[Label]]:
        """Decode a state matrix into one value for each state, or one list if there are several columns."""
        frame = self.make_frame(matrix)
        if frame.width == 1:
            return frame.to_series().to_list()
        return [list(row) for row in frame.iter_rows()]


def find_free_name(name: str, taken_names: Sequence[str]) -> str:
    """Return `name`, with underscores appended if the user's table already has such a column."""
    while name in taken_names:
        name += "_"
    return name


def append_columns(frame: pl.DataFrame, columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Append columns without replacing any of the frame's."""
    for column in columns:
        frame = frame.hstack([column.alias(find_free_name(column.name, frame.columns))])
    return frame
