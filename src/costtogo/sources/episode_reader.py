"""Read tables as episodes. `read_decisions` and `read_transitions` differ only in the content that they parse."""

import bisect
import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from costtogo._utils.threads import map_ordered
from costtogo._utils.types import Array, BoolArray, FloatArray, IntArray
from costtogo.errors import InputError
from costtogo.sources.episode_order import OrderedRows, order_rows
from costtogo.sources.episode_times import find_period_column, parse_times
from costtogo.sources.episodes import EpisodeBlock, EpisodeLinker
from costtogo.sources.row_store import Rows, RowStore, group_rows
from costtogo.tables.columns import Block, summarize_notes
from costtogo.tables.labels import Runs, find_runs
from costtogo.tables.numbers import parse_flags, parse_numbers
from costtogo.tables.options import ColumnSelection, ReadOptions
from costtogo.tables.reader import LazyBlock, make_no_rows_error, read_lazy_blocks
from costtogo.tables.sources import TableSource, get_source_name
from costtogo.tables.time_order import TimeOrder, detect_time_order

_MAX_HELD_KEY_COUNT = 2**22  # beyond 32 MB of keys, the rows are grouped without a test for the need


@dataclass(frozen=True, kw_only=True)
class EpisodeColumns:
    """The columns that every log of episodes has."""

    cost: str
    sign: int  #: -1 if the column holds rewards
    episode: str | None
    terminal: str | None
    time: str | bool  #: True finds the column by its title


def make_episode_columns(
    cost: str | None, reward: str | None, episode: str | None, terminal: str | None, time: str | bool | None
) -> EpisodeColumns:
    """Check the arguments that name these columns."""
    title = cost or reward
    if not title or (cost and reward):
        raise InputError(
            f"exactly one of cost and reward must name a column, but they are {cost!r} and {reward!r}"
        )
    return EpisodeColumns(
        cost=title,
        sign=1 if cost else -1,
        episode=episode,
        terminal=terminal,
        time=True if time is None else time,
    )


class ParsedContent[T](NamedTuple):
    """What a reader parses from a block, beside the `EpisodeColumns`."""

    content: T
    #: For each column that a row needs unless it is the last of an unfinished episode, the rows that lack it.
    missing_rows: dict[str, BoolArray]


class _ParsedBlock[T](NamedTuple):
    file: int
    rows: Rows
    content: T
    required_titles: list[str]
    runs: Runs
    row_numbers: IntArray
    notes: tuple[str, ...]


def _parse_block[T](
    columns: EpisodeColumns,
    parse_block_times: Callable[[Block], FloatArray | None],
    parse_content: Callable[[Block], ParsedContent[T]],
    file: int,
    read_block: LazyBlock,
) -> _ParsedBlock[T] | None:
    """Do the work that needs no other block, and so can run on any thread or machine."""
    block = read_block()
    if not block.row_count:
        return None
    cost = columns.sign * parse_numbers(block[columns.cost])
    content, missing_rows = parse_content(block)
    missing_rows[columns.cost] = ~np.isfinite(cost)
    rows: Rows = {
        "cost": cost,
        "missing": np.zeros(block.row_count, np.uint8),
        "terminated": np.zeros(block.row_count, bool),
    }
    for index, is_missing in enumerate(missing_rows.values()):
        rows["missing"][is_missing] = index + 1
    if columns.terminal:
        rows["terminated"] = parse_flags(block[columns.terminal])
    times = parse_block_times(block)
    if times is not None:
        rows["time"] = times
    runs = find_runs(block[columns.episode]) if columns.episode else Runs(np.zeros(1, int), np.array([file]))
    titles = [block[name].title for name in missing_rows]
    return _ParsedBlock(
        file, rows, content, titles, runs, block[columns.cost].row_numbers.to_numpy(), block.notes
    )


class _RowLocator:
    """Finds the file and the row number of a position in the input."""

    def __init__(self) -> None:
        self.row_count = 0
        self._store = RowStore()
        self._offsets: list[int] = []
        self._source_names: list[str] = []

    def add_block(self, source_name: str, row_numbers: IntArray) -> None:
        span = range(row_numbers[0], row_numbers[-1] + 1)
        self._store.append_rows({"number": span if len(span) == len(row_numbers) else row_numbers})
        self._offsets.append(self.row_count)
        self._source_names.append(source_name)
        self.row_count += len(row_numbers)

    def locate_row(self, position: int) -> str:
        index = bisect.bisect_right(self._offsets, position) - 1
        row_number = self._store.load_rows(index)["number"][position - self._offsets[index]]
        return f"{self._source_names[index]}, row {row_number}"


class _RunTracker:
    """Tests whether the rows of each episode are consecutive."""

    def __init__(self) -> None:
        self.run_count = 0
        self._keys: list[Array] = []

    def add_keys(self, keys: Array) -> None:
        self.run_count += len(keys)
        if self.run_count <= _MAX_HELD_KEY_COUNT:
            self._keys.append(keys)

    @property
    def is_grouped(self) -> bool:
        if self.run_count > _MAX_HELD_KEY_COUNT:
            return False
        keys = np.concatenate(self._keys)
        keys = np.sort(keys[np.append(True, keys[1:] != keys[:-1])])  # a run may span two blocks
        return not (keys[1:] == keys[:-1]).any()


class EpisodeReader:
    """Reads all rows into `store`, where their content can be converted, and then links them into episodes."""

    def __init__(self, sources: Sequence[TableSource], columns: EpisodeColumns, options: ReadOptions) -> None:
        self.store = RowStore()
        self.notes: list[str] = []
        self._sources = sources
        self._columns = columns
        self._options = options
        self._locator = _RowLocator()
        self._runs = _RunTracker()
        self._required_titles: list[str] = []
        self._time_order: TimeOrder | None = None
        self._period_title: str | None = None  # a column that orders the rows only if it fits

    @property
    def row_count(self) -> int:
        return self._locator.row_count

    def _select_columns(self, content: ColumnSelection) -> ColumnSelection:
        columns = self._columns
        names = [*content.names, columns.cost, *filter(None, [columns.episode, columns.terminal])]
        selection = ColumnSelection(names, numeric=[*content.numeric, columns.cost], time=columns.time)
        if columns.time:
            self._time_order = detect_time_order(self._sources, selection, self._options)
        if columns.time and not self._time_order:
            period = find_period_column(self._sources[0], selection, self._options)
            if period:
                self._period_title = period.title
                selection = replace(selection, time=period.title)
                with contextlib.suppress(InputError):
                    self._time_order = detect_time_order(self._sources, selection, self._options)
        return selection if self._time_order else replace(selection, time=False)

    def read_rows[T](
        self,
        content_columns: ColumnSelection,
        parse_content: Callable[[Block], ParsedContent[T]],
        merge_content: Callable[[T], Rows],
        executor: Executor | None = None,
    ) -> None:
        """Parse the blocks in parallel, and store their rows in the order of the input.

        Args:
            content_columns: The columns to read beside the `EpisodeColumns`.
            parse_content: Parses them. It runs on any thread or machine.
            merge_content: Turns its result into named arrays. It runs in this thread, block after block.
            executor: Where to parse; local threads by default.
        """
        selection = self._select_columns(content_columns)
        parse_block_times = partial(
            parse_times, time_order=self._time_order, is_tentative=bool(self._period_title)
        )
        tasks = (
            partial(_parse_block, self._columns, parse_block_times, parse_content, file, read_block)
            for file, source in enumerate(self._sources)
            for read_block in read_lazy_blocks(source, selection, self._options)
        )
        has_rows = np.zeros(len(self._sources), bool)
        block_notes: list[str] = []
        for parsed in filter(None, map_ordered(tasks, executor)):
            row_count = len(parsed.row_numbers)
            keys = parsed.runs.keys.view(np.uint64)
            order_columns: dict[str, Array | range] = {
                "key": keys.repeat(np.diff(parsed.runs.starts, append=row_count)),
                "file": np.full(row_count, parsed.file, np.min_scalar_type(len(self._sources))),
                "position": range(self.row_count, self.row_count + row_count),
            }
            self.store.append_rows(order_columns | parsed.rows | merge_content(parsed.content))
            self._locator.add_block(get_source_name(self._sources[parsed.file]), parsed.row_numbers)
            self._runs.add_keys(keys)
            self._required_titles = parsed.required_titles
            if "time" not in parsed.rows:
                self._time_order = None
            has_rows[parsed.file] = True
            block_notes += parsed.notes
        if not has_rows.all():
            raise make_no_rows_error(self._sources[int(has_rows.argmin())])
        self.notes += summarize_notes(block_notes)

    def _order_rows(self) -> OrderedRows:
        if not self._runs.is_grouped:
            self.store = RowStore(group_rows(self.store, "key"))
        has_names = bool(self._columns.episode)
        if self._time_order:
            ordered = order_rows(self.store, len(self._sources), has_time=True, has_names=has_names)
            if not self._period_title:
                ordered.check_conflicts(self._locator.locate_row)
            if not self._period_title or ordered.is_consistent:
                action = "follow" if ordered.survey.is_time_ordered else "were sorted by"
                self.notes.append(
                    f"The rows of each episode {action} the time column {self._time_order.title!r}."
                )
                return ordered
        if self._period_title:
            self.notes.append(
                f"The column {self._period_title!r} does not order the rows; they keep the file's order."
            )
        elif self._columns.time:
            self.notes.append(
                "No time column was found, so the rows keep the file's order; --time names one."
            )
        self.store.drop_column("time")
        return order_rows(self.store, len(self._sources), has_time=False, has_names=has_names)

    def iterate_blocks(self) -> Iterator[EpisodeBlock]:
        """Order and link the rows. `notes` is complete once the iteration has ended."""
        ordered = self._order_rows()
        linker = EpisodeLinker(
            ordered,
            has_names=bool(self._columns.episode),
            has_one_row_per_name=self._runs.run_count == self.row_count,
            required_titles=self._required_titles,
            locate_row=self._locator.locate_row,
        )
        yield from linker.iterate_blocks()
        self.notes += linker.get_notes()
