"""The one reader of all commands: the selected columns of a file or a data frame, a block of rows at a time."""

import bz2
import contextlib
import csv
import functools
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from compression import zstd
from pathlib import Path
from typing import IO

import fastexcel
import numpy as np
import polars as pl

from costtogo._utils.threads import map_ordered
from costtogo.errors import CostToGoError, InputError
from costtogo.tables.arrays import list_columns, list_pandas_columns, load_mat_variables, load_npz_variables
from costtogo.tables.columns import Block, LazyBlock, concatenate_blocks
from costtogo.tables.frames import read_arrays, read_lazy_frame, read_parquet
from costtogo.tables.options import DEFAULT_OPTIONS, ColumnSelection, ReadOptions
from costtogo.tables.sources import PandasFrame, TableSource, get_source_name
from costtogo.tables.text import read_text
from costtogo.tables.workbooks import read_workbook

# What the libraries raise for a damaged file.
_FORMAT_ERRORS = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    fastexcel.FastExcelError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    EOFError,
    NotImplementedError,
    ValueError,
)


@functools.cache
def _get_first_reader_pid() -> int:
    """Return the ID of the process that read first. A forked child inherits the cached value."""
    return os.getpid()


@contextlib.contextmanager
def _guard_reading(source_name: str) -> Iterator[None]:
    """Refuse to read where Polars would hang, and report every failure as an `InputError` that names the source."""
    if _get_first_reader_pid() != os.getpid():
        raise CostToGoError(
            f"cannot read {source_name} in a process that was forked after a read, since the threads of Polars do "
            "not survive a fork; start the process with the method 'spawn' or 'forkserver'"
        )
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source_name}: {error}") from None
    except OSError as error:
        raise InputError(f"{source_name}: {error.strerror or error}") from None
    except _FORMAT_ERRORS as error:
        first_line = str(error).partition("\n")[0]
        raise InputError(f"{source_name}: the table is damaged or cannot be read ({first_line})") from None


def _open_zip_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise InputError(f"the archive holds {len(names)} files, but must hold one table; unpack it")
        try:
            return archive.open(names[0])
        except RuntimeError as error:
            raise InputError(f"the archive cannot be opened ({error}); unpack it") from None


def _open_text_file(path: Path) -> IO[bytes]:
    openers: dict[str, Callable[..., io.BufferedIOBase]] = {
        ".gz": gzip.open,
        ".bz2": bz2.open,
        ".xz": lzma.open,
        ".zst": zstd.open,
    }
    suffix = path.suffix.lower()
    if suffix in openers:
        return io.BufferedReader(openers[suffix](path))
    return _open_zip_member(path) if suffix == ".zip" else open(path, "rb")


def _read_file(
    path: Path, name: str, selection: ColumnSelection, options: ReadOptions
) -> Iterator[LazyBlock]:
    match path.suffix.lower():
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods":
            yield from read_workbook(path, name, selection, options)
        case ".parquet" | ".pq":
            yield from read_parquet(path, name, selection, options)
        case ".npz":
            yield from read_arrays(list_columns("", load_npz_variables(path)), name, selection, options)
        case ".mat":
            yield from read_arrays(list_columns("", load_mat_variables(path)), name, selection, options)
        case _:
            with _open_text_file(path) as file:
                yield from read_text(file, name, selection, options)


def _read_source(
    source: TableSource, name: str, selection: ColumnSelection, options: ReadOptions
) -> Iterator[LazyBlock]:
    match source:
        case str() | os.PathLike():
            return _read_file(Path(source), name, selection, options)
        case pl.LazyFrame():
            return read_lazy_frame(source, name, selection, options)
        case pl.DataFrame():
            return read_arrays(source.to_dict().items(), name, selection, options)
        case Mapping() | np.ndarray():
            return read_arrays(list_columns("", source), name, selection, options)
        case PandasFrame():
            return read_arrays(list_pandas_columns(source), name, selection, options)
    raise InputError(
        f"its type is {type(source).__name__}, but must be a path, a data frame or a dict of columns"
    )


def _run_lazy_block(source_name: str, lazy_block: LazyBlock) -> Block:
    with _guard_reading(source_name):
        return lazy_block()


def read_lazy_blocks(
    source: TableSource, selection: ColumnSelection, options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[LazyBlock]:
    """Yield calls that each parse one block of `source`, on any thread or machine. A block can be empty."""
    source_name = get_source_name(source)
    with _guard_reading(source_name):
        for lazy_block in _read_source(source, source_name, selection, options):
            yield functools.partial(_run_lazy_block, source_name, lazy_block)


def make_no_rows_error(source: TableSource) -> InputError:
    """Make the error for a table without data."""
    return InputError(f"{get_source_name(source)}: there are no rows of data")


def read_blocks(
    source: TableSource, selection: ColumnSelection, options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[Block]:
    """Yield the blocks of `source` that have rows, in order. They are parsed in parallel, a few at a time."""
    has_rows = False
    for block in map_ordered(read_lazy_blocks(source, selection, options)):
        if block.row_count:
            has_rows = True
            yield block
    if not has_rows:
        raise make_no_rows_error(source)


def read_table(
    source: TableSource, selection: ColumnSelection, options: ReadOptions = DEFAULT_OPTIONS
) -> Block:
    """Read all rows of `source` as one block."""
    return concatenate_blocks(list(read_blocks(source, selection, options)))
