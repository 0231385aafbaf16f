"""Read the sheets of a workbook that hold the selected columns."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal

import fastexcel
import polars as pl

from costtogo.errors import InputError
from costtogo.tables.columns import LazyBlock, format_cells
from costtogo.tables.header import Header, Row, find_header
from costtogo.tables.layout import HEAD_ROW_COUNT, Layout, find_layout
from costtogo.tables.options import ColumnSelection, ReadOptions
from costtogo.tables.schema import ROW_NUMBER

# How fastexcel prints a numeric cell. Any other text, such as 007 or 1.10, comes from a text cell.
_PRINTED_NUMBER = r"^-?(0|[1-9]\d*)(\.\d{0,8}[1-9])?$"
# The day on which fastexcel puts a time that has no date.
_DAY_ZERO = "1899-12-31 "
_MAX_EXACT_INTEGER = 2**53


def _load_sheet(
    workbook: fastexcel.ExcelReader, name: str, dtype: Literal["string", "float", "boolean"]
) -> pl.DataFrame:
    sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)
    frame = sheet.to_polars()
    return frame.rename({title: str(index) for index, title in enumerate(frame.columns)})


def _get_head(text: pl.DataFrame) -> list[Row]:
    return [[(cell or "").strip() for cell in row] for row in text.head(HEAD_ROW_COUNT).iter_rows()]


def _merge_cells(text: pl.Series, numbers: pl.Series, decimal: str | None, is_label: bool) -> pl.Series:
    """Combine two readings of a column: as text, fastexcel rounds numbers, and as numbers, it loses labels."""
    is_number = text.str.contains(_PRINTED_NUMBER) & numbers.is_not_null()
    if is_label:
        is_number &= numbers.abs() < _MAX_EXACT_INTEGER
    if is_number.sum() == text.count():
        return numbers
    if text.str.starts_with(_DAY_ZERO).all():
        return text.str.strip_prefix(_DAY_ZERO)
    exact_text = format_cells(numbers).str.replace(".", decimal or ".", literal=True)
    return exact_text.zip_with(is_number.fill_null(False), text)


def _read_rows(text: pl.DataFrame, numbers: pl.DataFrame, layout: Layout) -> tuple[pl.DataFrame, list[str]]:
    """Return the rows of data with the selected columns, and the notes on the other rows."""
    row_numbers = pl.int_range(1, len(text) + 1, eager=True).alias(ROW_NUMBER)
    text = text.with_columns(row_numbers)[layout.heading_row_count :]
    skipped_row_numbers, notes = layout.find_annotations(text.filter(layout.find_candidate_rows(text)))
    text = text.filter(~pl.col(ROW_NUMBER).is_in(skipped_row_numbers.implode()))
    numbers = numbers[text[ROW_NUMBER] - 1]
    columns = {
        str(index): _merge_cells(
            text[str(index)], numbers[str(index)], layout.schema.decimal, index in layout.label_indices
        )
        for index in layout.schema.used_indices
    }
    return pl.DataFrame(columns).with_columns(text[ROW_NUMBER]), layout.notes + notes


def _select_sheets(headers: dict[str, Header]) -> list[str]:
    """Select the sheets with the most of the required names. If those are not all, reading them names the rest."""
    match_count = max(header.match_count for header in headers.values())
    if match_count:
        return [name for name, header in headers.items() if header.match_count == match_count]
    # Columns that are selected by number identify no sheet.
    widest_name = max(headers, key=lambda name: len(headers[name].titles))
    return [name for name, header in headers.items() if header.titles == headers[widest_name].titles]


def _load_numbers(workbook: fastexcel.ExcelReader, name: str, decimal: str | None) -> pl.DataFrame:
    """Load the numbers of a sheet. Text such as 1.234 is among them only if the decimal mark is a point."""
    numbers = _load_sheet(workbook, name, "float")
    if decimal == ".":
        return numbers
    # fastexcel converts text to floats, but not to Booleans.
    booleans = _load_sheet(workbook, name, "boolean")
    return pl.DataFrame([column.set(booleans[column.name].is_null(), None) for column in numbers])


def read_workbook(
    path: Path, source_name: str, selection: ColumnSelection, options: ReadOptions
) -> Iterator[LazyBlock]:
    """Yield one block for each sheet that holds the selected columns."""
    workbook = fastexcel.read_excel(path.read_bytes())
    if options.sheet is not None and options.sheet not in workbook.sheet_names:
        raise InputError(f"there is no sheet {options.sheet!r}. The sheets are: {workbook.sheet_names}")
    names = workbook.sheet_names if options.sheet is None else [options.sheet]
    texts = {name: _load_sheet(workbook, name, "string") for name in names}
    heads = {name: _get_head(text) for name, text in texts.items() if not text.is_empty()}
    if not heads:
        return
    headers = {name: find_header(head, selection.required_names) for name, head in heads.items()}
    selected_names = _select_sheets(headers)
    sheet_notes = []
    if len(heads) > 1:
        listed_names = ", ".join(map(repr, selected_names))
        sheet_notes.append(
            f"{source_name}: read the sheets that hold the columns ({listed_names}); see --sheet."
        )
    for name in selected_names:
        table_name = f"{source_name}, sheet {name!r}" if len(heads) > 1 else source_name
        layout = find_layout(heads[name], headers[name], table_name, selection, options.decimal)
        frame, notes = _read_rows(texts[name], _load_numbers(workbook, name, layout.schema.decimal), layout)
        yield partial(layout.schema.make_block, frame, sheet_notes + notes)
