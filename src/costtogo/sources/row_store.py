"""Rows that need not fit in memory, and two ways to sort them."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from costtogo._utils.spool import Spool, SpoolHandle
from costtogo._utils.types import Array
from costtogo.errors import InputError

#: Named arrays of one length.
type Rows = dict[str, Array]

_MERGED_ROW_COUNT = 2**19  # rows that are sorted at once: tens of megabytes
_SAMPLES_PER_RANGE = 64  # keys sampled for each key range, which keeps the ranges within a factor of about 2


def get_row_count(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def select_rows(rows: Rows, selection: Array | slice) -> Rows:
    return {name: column[selection] for name, column in rows.items()}


def concatenate_rows(parts: Sequence[Rows]) -> Rows:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class RowStore:
    """Blocks of rows: in memory at first, then in a temporary file."""

    def __init__(self, blocks: Iterable[Rows] = ()) -> None:
        self._spool = Spool()
        self._blocks: list[dict[str, SpoolHandle | range]] = []
        for rows in blocks:
            self.append_rows(rows)

    @property
    def block_count(self) -> int:
        return len(self._blocks)

    def append_rows(self, rows: Mapping[str, Array | range]) -> None:
        """Store a block. A column of consecutive integers takes no space if it is given as a range."""
        self._blocks.append({name: self._store_column(column) for name, column in rows.items()})

    def _store_column(self, column: Array | range) -> SpoolHandle | range:
        return column if isinstance(column, range) else self._spool.store_array(np.ascontiguousarray(column))

    def _load_column(self, handle: SpoolHandle | range, start: int = 0, stop: int | None = None) -> Array:
        if isinstance(handle, range):
            return np.arange(handle.start, handle.stop)[start:stop]
        return self._spool.load_rows(handle, start, stop)

    def convert_column(self, name: str, convert: Callable[[Array], Array]) -> None:
        """Replace a column by `convert(column)`, block by block."""
        for block in self._blocks:
            block[name] = self._store_column(convert(self._load_column(block[name])))

    def drop_column(self, name: str) -> None:
        for block in self._blocks:
            block.pop(name, None)

    def load_rows(
        self, index: int, names: Sequence[str] | None = None, start: int = 0, stop: int | None = None
    ) -> Rows:
        """Return the rows `start:stop` of the block `index`, with all columns by default."""
        block = self._blocks[index]
        return {name: self._load_column(block[name], start, stop) for name in names or block}

    def iterate_blocks(self, names: Sequence[str] | None = None) -> Iterator[Rows]:
        return (self.load_rows(index, names) for index in range(self.block_count))


def _sort_stably(rows: Rows, name: str) -> Rows:
    return select_rows(rows, np.argsort(rows[name], kind="stable"))


def _choose_range_starts(samples: Array) -> Array:
    """Return the first key of each range. A key with more rows than one range holds gets a range of its own."""
    quantiles, repeat_counts = np.unique(np.sort(samples)[::_SAMPLES_PER_RANGE], return_counts=True)
    return np.union1d(quantiles, quantiles[repeat_counts > 1] + np.uint64(1))


def group_rows(store: RowStore, name: str) -> Iterator[Rows]:
    """Sort stably by the unsigned integer column `name`, in flat memory.

    Each block is sorted by itself, and then the blocks are merged for one range of keys at a time.
    """
    sorted_store = RowStore(_sort_stably(rows, name) for rows in store.iterate_blocks())
    stride = max(_MERGED_ROW_COUNT // _SAMPLES_PER_RANGE, 1)
    samples = [rows[name][::stride].copy() for rows in sorted_store.iterate_blocks([name])]
    range_starts = _choose_range_starts(np.concatenate(samples))
    boundaries = [
        np.append(rows[name].searchsorted(range_starts), len(rows[name]))
        for rows in sorted_store.iterate_blocks([name])
    ]
    for (starts, stops), key_count in zip(
        itertools.pairwise(np.transpose(boundaries)), np.append(np.diff(range_starts), 0), strict=True
    ):
        parts = (
            sorted_store.load_rows(int(index), None, starts[index], stops[index])
            for index in np.flatnonzero(stops > starts)
        )
        if key_count == 1:
            yield from parts
        elif (stops > starts).any():
            yield _sort_stably(concatenate_rows(list(parts)), name)


def sort_rows(blocks: Iterable[Rows], names: Sequence[str]) -> Iterator[Rows]:
    """Sort by the columns `names` with Polars' streaming engine, which spills to disk when memory runs short."""
    with tempfile.TemporaryDirectory() as directory:
        paths: list[Path] = []
        try:
            for rows in blocks:
                paths.append(Path(directory, f"{len(paths)}.arrow"))
                pl.DataFrame(rows).write_ipc(paths[-1])
            query = pl.scan_ipc(paths, glob=False).sort(names)
            for frame in query.collect_batches(chunk_size=_MERGED_ROW_COUNT, engine="streaming"):
                yield {column.name: column.to_numpy(writable=True) for column in frame}
        except (OSError, pl.exceptions.ComputeError) as error:
            raise InputError(
                f"cannot sort the log in {directory}: {error}; set TMPDIR to a directory with more free space"
            ) from None
