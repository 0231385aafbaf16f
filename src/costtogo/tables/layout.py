"""Tell the rows of data in a text file or a sheet from the annotations: units, comments, totals and repeated headers.

A row is an annotation only on evidence that it cannot be data, and each one that is skipped is reported in a note.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from costtogo.errors import InputError
from costtogo.tables.columns import quote_text
from costtogo.tables.header import Header, Row
from costtogo.tables.numbers import (
    MISSING_PATTERN,
    detect_decimal_mark,
    is_boolean,
    is_missing,
)
from costtogo.tables.options import ColumnSelection
from costtogo.tables.schema import ROW_NUMBER, TableSchema, bind_selection
from costtogo.tables.titles import locate_columns

#: The header must be among this many rows, which also show the decimal mark and the kind of each column.
HEAD_ROW_COUNT = 200
# Starts like a number or a time, unlike the unit 1/s.
_VALUE_PATTERN = r"^[-+−('\p{Sc}\s]*[.,]?\d($|[^/]|/\d)"
_SUMMARY_PATTERN = (
    r"(?i)^((grand |sub)?totals?|summe|sum|average|avg|mean|min(imum)?|max(imum)?|std\.? ?dev):?$"
)
_COMMENT_PATTERN = r"^#+($| \D)"
_RULE_PATTERN = r"^[-=_]{3,}$"
_IDENTIFIER_PATTERN = r"^[\w.\-]+$"


def _get_cells(index: int) -> pl.Expr:
    return pl.col(str(index)).str.strip_chars().fill_null("")


def _is_value(index: int) -> pl.Expr:
    return _get_cells(index).str.contains(_VALUE_PATTERN)


def _join_cells(column_count: int) -> pl.Expr:
    return pl.concat_str(map(_get_cells, range(column_count)), separator="\t").str.strip_chars_end()


@dataclass(frozen=True)
class Layout:
    """What the first rows of a text file or a sheet show about all of its rows.

    Attributes:
        schema: The selected columns.
        heading_row_count: The number of rows above the data.
        named_indices: The columns that the selection names.
        numeric_indices: The selected columns that must hold numbers.
        value_indices: The columns, selected or not, that mostly hold numbers or times.
        heading_rows: The rows above the data, each as its joined cells.
        heading_keys: The first cells of the rows above the data, if the first column holds no words.
        notes: What was skipped or assumed in the first rows.
    """

    schema: TableSchema
    heading_row_count: int
    named_indices: frozenset[int]
    numeric_indices: frozenset[int]
    value_indices: frozenset[int]
    heading_rows: list[str]
    heading_keys: list[str]
    notes: list[str]

    @property
    def label_indices(self) -> frozenset[int]:
        """The selected columns that may hold any text."""
        return frozenset(self.schema.indices.values()) - self.numeric_indices

    def find_candidate_rows(self, frame: pl.DataFrame) -> pl.Series:
        """Find the rows that may be annotations, quickly, from the first column and the numeric ones."""
        lacks_numbers = [
            ~_is_value(index) if frame.schema[str(index)] == pl.String else pl.col(str(index)).is_null()
            for index in self.numeric_indices
        ]
        is_candidate = pl.all_horizontal(lacks_numbers) if lacks_numbers else pl.col(ROW_NUMBER).is_not_null()
        if frame.schema["0"] == pl.String and (0 in self.value_indices or self.heading_keys):
            # Letters sort after the digits, and "#" and "*" before the signs.
            is_candidate |= (pl.col("0") > "@") | pl.col("0").is_between(pl.lit("!"), pl.lit("*+"))
        return frame.select(is_candidate.fill_null(False)).to_series()

    def _is_annotation(self) -> pl.Expr:
        column_count = len(self.schema.titles)
        first_cell = _get_cells(0)
        is_first_a_word = ~_is_value(0) & ~first_cell.str.contains(MISSING_PATTERN)
        is_first_unexpected = is_first_a_word & (0 in self.value_indices)
        has_number = pl.any_horizontal(False, *map(_is_value, self.numeric_indices))
        lacks_cell = pl.any_horizontal(False, *(_get_cells(index) == "" for index in self.named_indices))
        lacks_data = ~has_number if self.numeric_indices else lacks_cell
        is_alone = pl.all_horizontal(column_count > 1, *(_get_cells(i) == "" for i in range(1, column_count)))

        is_heading = _join_cells(column_count).is_in(self.heading_rows) | first_cell.is_in(self.heading_keys)
        # A label can start with "#", and its row can lack a number.
        is_hash_unexpected = is_first_unexpected & (0 not in self.label_indices)
        is_comment = lacks_data & (
            first_cell.str.contains(_COMMENT_PATTERN) | (first_cell.str.starts_with("#") & is_hash_unexpected)
        )
        is_disabled_row = first_cell.str.starts_with("# ") & is_first_unexpected
        is_prose = is_first_a_word & ~first_cell.str.contains(_IDENTIFIER_PATTERN)
        is_remark = is_alone & (is_first_unexpected | is_prose)
        is_rule = first_cell.str.contains(_RULE_PATTERN) & lacks_data
        is_summary = (
            first_cell.str.contains(_SUMMARY_PATTERN)
            & is_first_unexpected
            & (lacks_cell | (0 not in self.label_indices))
        )
        return is_heading | is_comment | is_disabled_row | is_remark | is_rule | is_summary

    def find_annotations(self, rows: pl.DataFrame) -> tuple[pl.Series, list[str]]:
        """Return the numbers of the empty rows and the annotations among rows of text, and a note on the latter."""
        text = _join_cells(len(self.schema.titles))
        skipped = rows.filter((text == "") | self._is_annotation()).select(ROW_NUMBER, text=text)
        annotations = skipped.filter(pl.col("text") != "")
        notes = []
        if len(annotations):
            notes.append(
                _describe_skipped_rows(self.schema.source_name, len(annotations), *annotations.row(0))
            )
        return skipped[ROW_NUMBER], notes


def _describe_skipped_rows(source_name: str, row_count: int, first_row_number: int, first_text: str) -> str:
    first_row = f"row {first_row_number} ({quote_text(' '.join(first_text.split()))})"
    rows = first_row if row_count == 1 else f"{first_row} and {row_count - 1} more"
    return f"{source_name}: skipped {rows}, since there is no data there."


def make_text_frame(rows: Sequence[Row], column_count: int) -> pl.DataFrame:
    """Make a frame whose columns are named by their index. Empty cells are null."""
    columns = {
        str(index): [row[index] or None if index < len(row) else None for row in rows]
        for index in range(column_count)
    }
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _find_value_columns(body: pl.DataFrame) -> frozenset[int]:
    """Find the columns in which at least half of the cells that are not empty start like a number or a time."""
    value_counts = body.select(pl.all().str.contains(_VALUE_PATTERN).sum()).row(0)
    cell_counts = body.count().row(0)
    return frozenset(
        index for index in range(body.width) if 0 < cell_counts[index] <= 2 * value_counts[index]
    )


def _count_unit_rows(
    body: pl.DataFrame,
    indices: dict[str, int],
    numeric_indices: frozenset[int],
    value_indices: frozenset[int],
) -> int:
    """Count the rows of units and descriptions below the header: words where the data have numbers."""
    if not numeric_indices:
        return 0
    label_indices = set(indices.values()) - numeric_indices - value_indices
    for row_index in range(len(body)):
        row = body[row_index].transpose().to_series()
        cells = row.gather(sorted(value_indices | numeric_indices))
        has_value = (cells.str.contains(_VALUE_PATTERN) | is_boolean(cells)).any()
        has_word = not is_missing(cells).all() or (cells == "-").any()
        has_label = any((body[str(index)] == (row[index] or "")).sum() > 1 for index in label_indices)
        if row.count() and (has_value or has_label or not has_word):
            return row_index
    return 0


def find_layout(
    rows: Sequence[Row],
    header: Header,
    source_name: str,
    selection: ColumnSelection,
    decimal: str | None,
    *,
    is_comma_likely: bool = False,
) -> Layout:
    """Find the layout of a table from its first rows.

    Args:
        rows: The first rows.
        header: The header among them.
        source_name: The name of the table in messages.
        selection: The columns to read.
        decimal: The decimal mark, or None to detect it.
        is_comma_likely: Whether the format suggests a decimal comma.
    """
    if not header.titles:
        raise InputError("there are no rows of data")
    indices = locate_columns(selection, header.titles)
    numeric_indices = frozenset(index for name, index in indices.items() if name in selection.numeric)
    head = make_text_frame(rows, len(header.titles))
    body = head[header.row_count :]
    value_indices = _find_value_columns(body)
    unit_row_count = _count_unit_rows(body, indices, numeric_indices, value_indices)
    heading_row_count = header.row_count + unit_row_count
    sample = head[heading_row_count:]
    # A row with only its first cell is a remark, and declares no unit.
    unit_rows = [row for row in rows[header.row_count : heading_row_count] if any(row[1:]) or head.width == 1]
    units = make_text_frame(unit_rows, head.width).select(pl.all().str.join(" ")).row(0)
    schema = replace(
        bind_selection(selection, source_name, header.titles, lambda index: sample[str(index)]),
        decimal=decimal or detect_decimal_mark(sample, is_comma_likely=is_comma_likely),
        units=dict(enumerate(units)),
    )
    headings = head[:heading_row_count]
    heading_keys = []
    is_first_a_label = 0 in indices.values() and 0 not in numeric_indices
    if not is_first_a_label and sample["0"].head(1).str.contains(_VALUE_PATTERN).all():
        heading_keys = headings.filter(~_is_value(0))["0"].drop_nulls().to_list()
    heading_rows = headings.select(_join_cells(head.width)).to_series().to_list()
    notes = []
    # Unless a name confirms the header, the rows above the data are a guess too.
    first_reported_index = header.row_count if header.match_count else 0
    skipped_indices = [
        index for index in range(first_reported_index, heading_row_count) if heading_rows[index]
    ]
    if skipped_indices:
        first_index = skipped_indices[0]
        notes.append(
            _describe_skipped_rows(
                source_name, len(skipped_indices), first_index + 1, heading_rows[first_index]
            )
        )
    return Layout(
        schema,
        heading_row_count,
        frozenset(indices.values()),
        numeric_indices,
        value_indices,
        heading_rows,
        heading_keys,
        notes,
    )
