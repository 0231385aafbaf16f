"""Read delimited text, a chunk of lines at a time. Polars parses the chunks, on any thread."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from costtogo.errors import InputError
from costtogo.tables.columns import Block, LazyBlock
from costtogo.tables.decoding import read_text_chunks
from costtogo.tables.header import (
    Header,
    Row,
    count_numbers,
    find_header,
    get_data_width,
    get_row_width,
    has_number,
)
from costtogo.tables.layout import HEAD_ROW_COUNT, Layout, find_layout, make_text_frame
from costtogo.tables.options import WHITESPACE, ColumnSelection, ReadOptions
from costtogo.tables.quoting import join_open_chunks, repair_quotes
from costtogo.tables.schema import ROW_NUMBER

# Of separators that fit equally well the first is taken, so 1,5;2,5 is two numbers.
_SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)
# The temporary arrays for this many bytes stay in the processor's cache.
_SCAN_SIZE = 2**18


class _Head(NamedTuple):
    """The first rows of a file under one separator. Row i follows `line_counts[i]` lines."""

    separator: str
    rows: list[Row]
    line_counts: list[int]
    header: Header


def _collapse_whitespace(text: str) -> str:
    return pl.Series([text]).str.replace_all(r"[ \t]+", " ").str.replace_all(r"(?m)^ | $", "").item()


def _split_head(lines: list[str], separator: str, names: Sequence[str]) -> _Head:
    text = "".join(lines)
    if separator == WHITESPACE:
        text = _collapse_whitespace(text)
    reader = csv.reader(io.StringIO(repair_quotes(text, separator)), delimiter=separator)
    rows = []
    line_counts = [0]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        line_counts.append(reader.line_num)
    if separator == WHITESPACE:
        data_width = get_data_width(rows)
        for index, row in enumerate(rows):
            # A header may follow a comment mark, and have titles with spaces that wider gaps separate.
            if row and row[0] in ("#", "%"):
                del row[0]
            if len(row) > data_width and 2 * count_numbers(row) <= len(row):
                titles = re.split(r"\s{2,}|\t", lines[line_counts[index]].lstrip("#%").strip())
                rows[index] = titles if len(titles) >= data_width else row
    return _Head(separator, rows, line_counts, find_header(rows, names))


def _score_head(head: _Head) -> tuple[int, bool, float]:
    """Score a separator by the names that it reveals, then by the fraction of cells that it makes numbers."""
    data_rows = [row for row in head.rows if has_number(row)]
    cell_count = sum(map(get_row_width, data_rows))
    number_fraction = sum(map(count_numbers, data_rows)) / max(cell_count, 1)
    return head.header.match_count, get_data_width(head.rows) > 1, number_fraction


def _find_head(lines: list[str], separator: str | None, names: Sequence[str]) -> _Head:
    text = "".join(lines)
    if not text.strip():
        raise InputError("the file is empty")
    separators = [separator] if separator else [mark for mark in _SEPARATORS if mark in text]
    heads = [_split_head(lines, mark, names) for mark in separators or ","]
    return max(heads, key=_score_head) if len(heads) > 1 else heads[0]


def _choose_dtypes(layout: Layout, sample: pl.DataFrame) -> dict[int, pl.DataType]:
    """Choose the columns that Polars parses as numbers, which is faster: those that start as plain numbers."""
    dtypes: dict[int, pl.DataType] = {}
    for index in {0, *layout.schema.used_indices}:
        cells = sample[str(index)]
        allows_floats = layout.schema.decimal == "." and index not in layout.label_indices
        dtype = pl.Float64() if allows_floats else pl.Int64()
        if 0 < cells.count() == cells.cast(dtype, strict=False).count():
            dtypes[index] = dtype
    return dtypes


def _has_noncanonical_integers(data: bytes, separator: str) -> bool:
    """Test whether CSV data may spell an integer like 007 or +7, which as a label differs from 7."""
    all_codes = np.frombuffer(data, np.uint8)
    for start in range(0, len(data), _SCAN_SIZE):
        codes = all_codes[start : start + _SCAN_SIZE + 3]
        # The subtraction wraps around, so only the digits give values below 10.
        digits = codes - np.uint8(ord("0"))
        is_digit = digits < 10
        is_leading_zero = digits[2:-1] == 0
        is_leading_zero &= is_digit[3:]
        is_leading_zero &= ~is_digit[1:-2]
        # A digit two characters back shows a fraction or a date, unless a field ends in between.
        previous = codes[1:-2]
        is_leading_zero &= ~is_digit[:-3] | (previous == ord(separator)) | (previous == ord("\n"))
        if is_leading_zero.any():
            return True
    return b"+" in data


@dataclass(frozen=True)
class _ChunkParser:
    """Parses the chunks of one file.

    Attributes:
        layout: What the first rows showed.
        separator: The character between fields.
        dtypes: The numeric types to try, by column index.
        field_count: The number of fields to split a line into. Those beyond the header must be empty.
    """

    layout: Layout
    separator: str
    dtypes: dict[int, pl.DataType]
    field_count: int

    def parse_chunk(self, text: str, first_row_number: int, line_count: int, notes: list[str]) -> Block:
        """Parse `line_count` lines to a block with `notes`."""
        if self.separator == WHITESPACE:
            text = _collapse_whitespace(text)
        has_quotes = '"' in text
        if not (has_quotes and f'{self.separator} "' in text):
            # A stray quote makes Polars fail, or join lines.
            with contextlib.suppress(pl.exceptions.ComputeError):
                data = self._encode_csv(text)
                frame = self._read_selected_fields(data, first_row_number)
                if not has_quotes or len(frame) == line_count:
                    return self._make_block(frame, data, first_row_number, notes)
        data = self._encode_csv(repair_quotes(text, self.separator))
        return self._make_block(
            self._read_selected_fields(data, first_row_number), data, first_row_number, notes
        )

    def _make_block(self, frame: pl.DataFrame, data: bytes, first_row_number: int, notes: list[str]) -> Block:
        """Remove the annotations from the selected fields of `data`, and check the width of the other rows."""
        schema = self.layout.schema
        is_candidate = self.layout.find_candidate_rows(frame)
        if is_candidate.any():
            rows = self._read_fields(data, first_row_number, range(len(schema.titles)), {})
            row_numbers, annotation_notes = self.layout.find_annotations(rows.filter(is_candidate))
            frame = frame.filter(~pl.col(ROW_NUMBER).is_in(row_numbers.implode()))
            notes = notes + annotation_notes
        for index in self._surplus_indices:
            self._check_empty(frame, index)
        return schema.make_block(frame, notes)

    @property
    def _surplus_indices(self) -> range:
        return range(len(self.layout.schema.titles), self.field_count)

    def _encode_csv(self, text: str) -> bytes:
        """Put a header above the lines that names each field by its index."""
        header_line = self.separator.join(map(str, range(self.field_count)))
        return f"{header_line}\n{text}".encode()

    def _read_selected_fields(self, data: bytes, first_row_number: int) -> pl.DataFrame:
        """Read the fields as numbers where that loses nothing, and else as text."""
        indices = sorted({0, *self.layout.schema.used_indices, *self._surplus_indices})
        dtypes = self.dtypes
        label_indices = self.layout.label_indices
        if not label_indices.isdisjoint(dtypes) and _has_noncanonical_integers(data, self.separator):
            dtypes = {index: dtype for index, dtype in dtypes.items() if index not in label_indices}
        try:
            return self._read_fields(data, first_row_number, indices, dtypes)
        except pl.exceptions.ComputeError:
            return self._read_fields(data, first_row_number, indices, {})

    def _read_fields(
        self, data: bytes, first_row_number: int, indices: Sequence[int], dtypes: Mapping[int, pl.DataType]
    ) -> pl.DataFrame:
        frame = pl.read_csv(
            data,
            separator=self.separator,
            quote_char='"' if b'"' in data else None,
            columns=list(indices),
            schema_overrides={str(index): dtype for index, dtype in dtypes.items()},
            infer_schema=False,
            truncate_ragged_lines=True,
        )
        row_numbers = pl.int_range(first_row_number, first_row_number + len(frame), eager=True)
        return frame.insert_column(0, row_numbers.alias(ROW_NUMBER))

    def _check_empty(self, frame: pl.DataFrame, index: int) -> None:
        cells = frame[str(index)]
        if cells.count():
            row_numbers = frame[ROW_NUMBER].filter(cells.str.strip_chars() != "")
            if len(row_numbers):
                raise InputError(
                    f"row {row_numbers[0]} has more cells than the {len(self.layout.schema.titles)} of the header, "
                    f"with the separator {self.separator!r}. Quote the cells that contain it, or give --separator"
                )


def read_text(
    file: IO[bytes], source_name: str, selection: ColumnSelection, options: ReadOptions
) -> Iterator[LazyBlock]:
    """Yield the blocks of a text table."""
    chunks = read_text_chunks(file)
    text = ""
    for chunk in chunks:
        text += chunk
        if text.count("\n") >= HEAD_ROW_COUNT:
            break
    lines = [line + "\n" for line in text.split("\n", HEAD_ROW_COUNT)[:-1]]
    head = _find_head(lines, options.separator, selection.required_names)
    layout = find_layout(
        head.rows, head.header, source_name, selection, options.decimal, is_comma_likely=head.separator == ";"
    )
    column_count = len(head.header.titles)
    data_rows = head.rows[layout.heading_row_count :]
    dtypes = _choose_dtypes(layout, make_text_frame(data_rows, column_count))
    field_count = max([column_count, *map(get_row_width, data_rows)]) + 1
    parser = _ChunkParser(layout, head.separator, dtypes, field_count)

    heading_line_count = head.line_counts[layout.heading_row_count]
    text = text[sum(map(len, lines[:heading_line_count])) :]
    first_row_number = heading_line_count + 1
    notes = layout.notes
    for chunk in join_open_chunks(itertools.chain([text], chunks), head.separator):
        line_count = chunk.count("\n")
        yield partial(parser.parse_chunk, chunk, first_row_number, line_count, notes)
        first_row_number += line_count
        notes = []
