"""Files as a stream of transitions, for `fit`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from costtogo._utils.types import Array, BoolArray
from costtogo.core.transitions import Transitions
from costtogo.errors import InputError
from costtogo.sources.episode_reader import EpisodeColumns, EpisodeReader, ParsedContent, make_episode_columns
from costtogo.sources.episodes import CENSORED, LINKED, TERMINATED
from costtogo.sources.row_store import Rows, RowStore
from costtogo.tables.columns import Block, Column
from costtogo.tables.numbers import parse_finite_numbers, parse_numbers
from costtogo.tables.options import ColumnSelection, ReadOptions
from costtogo.tables.sources import TableSource, TableSources, expand_sources


@dataclass(frozen=True)
class _Variable:
    """A state or an action: one column of indices, or columns of real values."""

    name: str
    titles: tuple[str, ...]
    is_real: bool

    @property
    def keys(self) -> list[str]:
        return [f"{self.name}_{index}" for index in range(len(self.titles))]

    def parse_columns(self, block: Block, is_required: bool) -> Rows:
        columns = [block[title] for title in self.titles]
        values = map(parse_finite_numbers if is_required else parse_numbers, columns)
        rows = dict(zip(self.keys, values, strict=True))
        if columns and not self.is_real:
            _check_integers(columns[0], rows[self.keys[0]])
        return rows

    def get_values(self, rows: Rows, indices: Array) -> Array:
        if self.is_real:
            return np.column_stack([rows[key][indices] for key in self.keys])
        return rows[self.keys[0]][indices].astype(np.int64)


def _make_variable(name: str, titles: str | Sequence[str] | None) -> _Variable:
    if isinstance(titles, str):
        return _Variable(name, (titles,), is_real=False)
    return _Variable(name, tuple(titles or ()), is_real=True)


def _check_integers(column: Column, values: Array) -> None:
    has_fraction = values > np.floor(values)
    if has_fraction.any():
        raise column.make_error(has_fraction, "is not an integer; for real values, give a list of columns")


def _compute_moments(rows: Rows) -> Array:
    """Return each row's time, or else its index in its episode, which is -1 if that began in an earlier block."""
    if "time" in rows:
        return rows["time"]
    indices = np.arange(len(rows["is_first"]))
    starts = np.maximum.accumulate(np.where(rows["is_first"], indices, -1))
    return np.where(starts < 0, -1, indices - starts)


@dataclass(frozen=True)
class TransitionFiles:
    """An iterable of `Transitions`. Each iteration reads the files again."""

    sources: list[TableSource]
    columns: EpisodeColumns
    state: _Variable
    action: _Variable
    options: ReadOptions

    def _parse_content(self, block: Block) -> ParsedContent[Rows]:
        actions = self.action.parse_columns(block, is_required=False)
        missing_rows = {
            title: ~np.isfinite(values)
            for title, values in zip(self.action.titles, actions.values(), strict=True)
        }
        return ParsedContent(self.state.parse_columns(block, is_required=True) | actions, missing_rows)

    def __iter__(self) -> Iterator[Transitions]:
        reader = EpisodeReader(self.sources, self.columns, self.options)
        titles = [*self.state.titles, *self.action.titles]
        reader.read_rows(ColumnSelection(titles, numeric=titles), self._parse_content, dict)
        store = RowStore()
        lookaheads = []
        last_moments = {CENSORED: -np.inf, TERMINATED: -np.inf}
        for rows, has_lookahead in reader.iterate_blocks():
            moments = _compute_moments(rows)
            for outcome, moment in last_moments.items():
                last_moments[outcome] = moments[rows["outcome"] == outcome].astype(float).max(initial=moment)
            store.append_rows(rows | {"moment": moments})
            lookaheads.append(has_lookahead)
        # Where the log stops, a row that did not terminate has no successor and gives no transition. Those that
        # did terminate must go too, or the transitions would overstate the probability of termination.
        is_cut_off = self.columns.episode and last_moments[CENSORED] == last_moments[TERMINATED] >= 0
        for rows, has_lookahead in zip(store.iterate_blocks(), lookaheads, strict=True):
            is_terminal = rows["outcome"] == TERMINATED
            if is_cut_off:
                is_terminal &= rows["moment"] != last_moments[CENSORED]
            transitions = self._make_transitions(rows, is_terminal, has_lookahead)
            if transitions is not None:
                yield transitions

    def _make_transitions(
        self, rows: Rows, is_terminal: BoolArray, has_lookahead: bool
    ) -> Transitions | None:
        is_transition = is_terminal | (rows["outcome"] == LINKED)
        indices = np.flatnonzero(is_transition[:-1] if has_lookahead else is_transition)
        if not len(indices):
            return None
        terminated = is_terminal[indices]
        next_indices = np.where(terminated, indices, indices + 1)
        return Transitions(
            state=self.state.get_values(rows, indices),
            cost=rows["cost"][indices],
            next_state=self.state.get_values(rows, next_indices),
            action=self.action.get_values(rows, indices) if self.action.titles else None,
            terminated=terminated,
            truncated=~is_transition[next_indices],
        )


def read_transitions(
    sources: TableSources,
    state: str | Sequence[str],
    *,
    cost: str | None = None,
    reward: str | None = None,
    action: str | Sequence[str] | None = None,
    episode: str | None = None,
    terminal: str | None = None,
    time: str | bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> TransitionFiles:
    """Make a source for `fit` from tables, which need not fit in memory.

    Rows are ordered and linked into episodes as by `read_decisions`. The last row of an unfinished episode
    serves only as a successor. If unfinished episodes run to the log's last time, or without times to its
    greatest length, so do the terminal rows there, which keeps the rate of termination unbiased.

    Args:
        sources: Files, patterns or data frames.
        state: One column of integers from 0, or a list of columns of real values.
        cost: The column of costs.
        reward: Or the column of rewards.
        action: One column of integers from 0, or a list of columns of real values.
        episode: The column that names the episodes. Without it, each file is one trajectory.
        terminal: The column that is true where an episode terminates.
        time: The column that orders an episode's rows. By default it is found by its title. False keeps the
            order of the files.
        separator: The separator of a text table, if it is not to be detected.
        decimal: The decimal mark, if it is not to be detected.
        sheet: The one sheet to read from a workbook.

    Returns:
        An iterable of `Transitions`.
    """
    if not state:
        raise InputError(f"state must name at least one column, but is {state!r}")
    return TransitionFiles(
        expand_sources(sources),
        make_episode_columns(cost, reward, episode, terminal, time),
        _make_variable("state", state),
        _make_variable("action", action),
        ReadOptions(separator=separator, decimal=decimal, sheet=sheet),
    )
