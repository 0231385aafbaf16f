"""Read sources whose columns have types of their own: Parquet files, data frames and named arrays."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from costtogo.errors import InputError
from costtogo.tables.arrays import NamedArray, convert_array
from costtogo.tables.columns import Block, LazyBlock
from costtogo.tables.numbers import detect_decimal_mark
from costtogo.tables.options import ColumnSelection, ReadOptions
from costtogo.tables.schema import ROW_NUMBER, TableSchema, bind_selection
from costtogo.tables.times import SAMPLE_ROW_COUNT
from costtogo.tables.titles import locate_columns

#: A block of float64 cells then takes 4 MiB a column.
BLOCK_ROW_COUNT = 2**19


def _make_block(schema: TableSchema, frame: pl.DataFrame | pl.LazyFrame, offset: int) -> Block:
    rows = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    row_numbers = pl.int_range(offset + 1, offset + 1 + len(rows), eager=True)
    return schema.make_block(pl.DataFrame([*rows.get_columns(), row_numbers.alias(ROW_NUMBER)]))


def _bind_frame(
    frame: pl.LazyFrame, source_name: str, selection: ColumnSelection, options: ReadOptions
) -> tuple[TableSchema, pl.LazyFrame]:
    """Locate the columns, and return them under their indices."""
    head = frame.head(SAMPLE_ROW_COUNT)
    titles = frame.collect_schema().names()
    schema = bind_selection(
        selection, source_name, titles, lambda index: head.select(pl.nth(index)).collect().to_series()
    )
    selected = frame.select(pl.nth(index).alias(str(index)) for index in schema.used_indices)
    return _detect_decimal(schema, selected, options), selected


def _detect_decimal(schema: TableSchema, frame: pl.LazyFrame, options: ReadOptions) -> TableSchema:
    sample = frame.select(pl.selectors.string()).head(SAMPLE_ROW_COUNT)
    return replace(schema, decimal=options.decimal or detect_decimal_mark(sample.collect()))


def read_parquet(
    path: Path, source_name: str, selection: ColumnSelection, options: ReadOptions
) -> Iterator[LazyBlock]:
    """Yield the blocks of a Parquet file. Each reads its own rows from the file."""
    frame = pl.scan_parquet(path.resolve(strict=True), glob=False)
    schema, selected = _bind_frame(frame, source_name, selection, options)
    for offset in range(0, frame.select(pl.len()).collect().item(), BLOCK_ROW_COUNT):
        yield partial(_make_block, schema, selected.slice(offset, BLOCK_ROW_COUNT), offset)


def read_lazy_frame(
    frame: pl.LazyFrame, source_name: str, selection: ColumnSelection, options: ReadOptions
) -> Iterator[LazyBlock]:
    """Yield the blocks of a query. It runs once for all blocks, since the order of its rows can vary."""
    schema, selected = _bind_frame(frame, source_name, selection, options)
    offset = 0
    for batch in selected.collect_batches(chunk_size=BLOCK_ROW_COUNT):
        yield partial(_make_block, schema, batch, offset)
        offset += len(batch)


def read_arrays(
    named_arrays: Iterable[NamedArray], source_name: str, selection: ColumnSelection, options: ReadOptions
) -> Iterator[LazyBlock]:
    """Yield the blocks of named arrays. Only the selected ones must have the same length."""
    columns = list(named_arrays)
    titles = [title for title, _ in columns]
    arrays = [array for _, array in columns]
    row_counts = {len(arrays[index]) for index in locate_columns(selection, titles).values()}

    def read_sample(index: int) -> pl.Series:
        """Read nothing from an array of another length, which cannot be the time column."""
        is_comparable = len(arrays[index]) in row_counts
        return convert_array(titles[index], arrays[index][: SAMPLE_ROW_COUNT if is_comparable else 0])

    schema = bind_selection(selection, source_name, titles, read_sample)
    lengths = {titles[index]: len(arrays[index]) for index in schema.used_indices}
    if len(set(lengths.values())) > 1:
        raise InputError(f"the columns differ in length: {lengths}")
    frame = pl.DataFrame(
        {str(index): convert_array(titles[index], arrays[index]) for index in schema.used_indices}
    )
    schema = _detect_decimal(schema, frame.lazy(), options)
    for offset in range(0, len(frame), BLOCK_ROW_COUNT):
        yield partial(_make_block, schema, frame.slice(offset, BLOCK_ROW_COUNT), offset)
