"""Find the header among the first rows of a text file or a sheet. It is the row that holds the selected names."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from costtogo.tables.titles import TimeTitle, classify_title, is_column_number, match_titles

#: The cells of one row, without surrounding whitespace.
type Row = list[str]

_NUMBER = re.compile(r"[-+−]?([.,]?\d[\d.,]*([eE][-+]?\d+)?|(?i:nan))")


class Header(NamedTuple):
    """A table's header.

    Attributes:
        titles: The title of each column. Without a header, the columns are numbered from 1.
        row_count: The number of rows up to and including the header, or above the data if there is none.
        match_count: The number of selected names among the titles.
    """

    titles: list[str]
    row_count: int
    match_count: int


def count_numbers(row: Row) -> int:
    """Count the cells that are numbers."""
    return len(list(filter(_NUMBER.fullmatch, row)))


def has_number(row: Row) -> bool:
    """Test whether some cell is a number."""
    return any(map(_NUMBER.fullmatch, row))


def get_row_width(row: Row) -> int:
    """Return the number of cells, without the empty ones at the end."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index]), 0)


def get_data_width(rows: Sequence[Row]) -> int:
    """Return the most common width of the rows that hold numbers, or of all rows if none does."""
    data_rows = [row for row in rows if has_number(row)] or [row for row in rows if any(row)] or rows
    return Counter(map(get_row_width, data_rows)).most_common(1)[0][0]


def _make_header(row: Row, row_count: int, match_count: int, data_width: int) -> Header:
    """Make a header whose last columns may have no title, if the data fill them."""
    return Header(row[: max(get_row_width(row), data_width)], row_count, match_count)


def _is_full(row: Row, data_width: int) -> bool:
    """Test whether a row is as wide as the data. A row of only numbers may end in empty cells."""
    width = get_row_width(row)
    return width >= data_width or (len(row) >= data_width and 0 < count_numbers(row) == width)


def _guess_header(rows: Sequence[Row], data_width: int, has_title: bool) -> Header:
    """Take a row of text above the first row of numbers, where no name shows which row is the header."""
    full_indices = [index for index, row in enumerate(rows) if _is_full(row, data_width)]
    first_data_index = next((index for index in full_indices if has_number(rows[index])), None)
    if first_data_index is None:
        first_data_index = full_indices[0] + 1 if has_title else full_indices[0]
    text_indices = [index for index in full_indices if index < first_data_index]
    if text_indices:
        index = min(text_indices, key=lambda index: get_row_width(rows[index]))
        return _make_header(rows[index], index + 1, 0, data_width)
    column_count = max(map(get_row_width, rows[first_data_index:]))
    return Header([str(number) for number in range(1, column_count + 1)], first_data_index, 0)


def find_header(rows: Sequence[Row], names: Sequence[str]) -> Header:
    """Find the first row that holds the most `names`. Of equal ones, prefer that which looks most like a header."""
    data_width = get_data_width(rows)
    title_names = [name for name in names if not is_column_number(name)]
    scores = {}
    for index, row in enumerate(rows):
        width = get_row_width(row)
        if 2 * count_numbers(row) <= width:
            match_count = sum(bool(match_titles(name, row)) for name in title_names)
            if match_count:
                has_time = any(classify_title(cell) == TimeTitle.TIME for cell in row)
                scores[index] = (match_count, width == data_width, has_time)
    if not scores:
        return _guess_header(rows, data_width, has_title=bool(title_names) or not names)
    index = max(scores, key=scores.__getitem__)
    return _make_header(rows[index], index + 1, scores[index][0], data_width)
