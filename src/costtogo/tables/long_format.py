"""Read tables in long format, as data historians export them: a tag, a time and a value in each row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from costtogo.errors import InputError
from costtogo.tables.columns import Block, Column, format_cells
from costtogo.tables.options import ColumnSelection, ReadOptions
from costtogo.tables.reader import read_lazy_blocks, read_table
from costtogo.tables.sources import TableSource
from costtogo.tables.times import parse_times
from costtogo.tables.titles import locate_column, match_titles

_TAG_TITLES = ["tag", "tagname", "tag name", "tag_name", "variable", "signal", "sensor", "channel"]
_TAG_TITLES += ["parameter", "metric", "_field", "point", "name", "key"]
_VALUE_TITLES = ("value", "_value", "val", "reading")


def _find_title(candidates: Sequence[str], titles: Sequence[str]) -> str | None:
    return next((titles[index] for name in candidates for index in match_titles(name, titles)), None)


def find_long_format_titles(source: TableSource, options: ReadOptions) -> tuple[str, str] | None:
    """Return the titles of the tag column and the value column, if the table has both."""
    try:
        first_block = next(read_lazy_blocks(source, ColumnSelection((), includes_all=True), options))()
    except InputError, StopIteration:
        return None
    tag_title = _find_title(_TAG_TITLES, list(first_block.columns))
    value_title = _find_title(_VALUE_TITLES, list(first_block.columns))
    return (tag_title, value_title) if tag_title and value_title else None


def _align_rows(rows: pl.DataFrame, reference: pl.DataFrame) -> pl.Series:
    """Return the index of the row nearest in time to each reference row, or null if none is within half a step."""
    if rows["seconds"].equals(reference["seconds"]):
        return rows["index"]
    steps = np.diff(np.unique(reference["seconds"].drop_nans()))
    tolerance = float(np.median(steps)) / 2 if len(steps) else 0
    aligned = reference.select("seconds", reference_index="index").sort("seconds")
    aligned = aligned.join_asof(rows.sort("seconds"), on="seconds", strategy="nearest", tolerance=tolerance)
    return aligned.sort("reference_index")["index"]


def read_long_table(
    source: TableSource, titles: tuple[str, str], selection: ColumnSelection, options: ReadOptions
) -> Block:
    """Read a column for each selected tag, at the times of the first.

    Args:
        source: The table.
        titles: The titles of the tag column and the value column.
        selection: The tags, and the time column, which is needed even if `selection.time` is False.
        options: How to read the table.
    """
    tag_title, value_title = titles
    table = read_table(source, ColumnSelection(titles, [value_title], time=selection.time or True), options)
    source_name = table[tag_title].source_name
    if table.time is None:
        raise InputError(
            f"{source_name} has a row for each tag, so it needs a time column; name it with --time"
        )
    tags = format_cells(table[tag_title].cells).str.strip_chars()
    distinct_tags = tags.drop_nulls().unique(maintain_order=True).to_list()
    seconds = parse_times(table.time, options.time_unit).seconds
    all_rows = pl.DataFrame({"seconds": seconds}).with_row_index()
    try:
        rows = {
            name: all_rows.filter(tags == distinct_tags[locate_column(name, distinct_tags)])
            for name in selection.names
        }
    except InputError as error:
        raise InputError(f"{source_name}, with a column for each tag in {tag_title!r}: {error}") from None
    reference = rows[selection.names[0]]
    columns: dict[str, Column] = {
        name: replace(table[value_title].select_rows(_align_rows(rows[name], reference)), title=name)
        for name in selection.names
    }
    note = (
        f"{source_name}: each tag in {tag_title!r} is read as a column, from its rows nearest in time to those of "
        f"{selection.names[0]!r}."
    )
    time = table.time.select_rows(reference["index"]) if selection.time else None
    return Block(columns, time, (*table.notes, note))
