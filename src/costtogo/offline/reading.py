"""Read tables of logged decisions."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from costtogo._compiler.dispatch import kernel
from costtogo._utils.types import BoolArray, FloatArray, IntArray
from costtogo.errors import InputError
from costtogo.offline.log import FOLD_COUNT, DecisionLog
from costtogo.offline.state_reader import ParsedColumn, StateReader, parse_state_columns
from costtogo.sources.episode_reader import EpisodeReader, ParsedContent, make_episode_columns
from costtogo.sources.episodes import LINKED, TERMINATED, UNOBSERVED, EpisodeBlock
from costtogo.sources.row_store import Rows, RowStore
from costtogo.tables.columns import Block
from costtogo.tables.labels import EncodedLabels, Label, LabelEncoder, encode_labels
from costtogo.tables.numbers import parse_numbers
from costtogo.tables.options import ColumnSelection, ReadOptions
from costtogo.tables.sources import TableSources, expand_sources

_LOGGED_ACTION = "as logged"  # the one action of a log with no action column
_MIN_EFFECTIVE_FOLD_COUNT = 45  # about 55 episodes of equal length; fewer would leave many batches empty


class _Content(NamedTuple):
    states: list[ParsedColumn]
    actions: EncodedLabels | None
    propensity: FloatArray | None


@dataclass(frozen=True)
class _ContentColumns:
    is_real: dict[str, bool | None]  #: for each state column; None if it is to be inferred
    action: str | None
    propensity: str | None

    @property
    def selection(self) -> ColumnSelection:
        numeric = [name for name, is_real in self.is_real.items() if is_real]
        return ColumnSelection(
            [*self.is_real, *filter(None, [self.action, self.propensity])],
            numeric=[*numeric, *filter(None, [self.propensity])],
        )

    def parse_block(self, block: Block) -> ParsedContent[_Content]:
        missing_rows: dict[str, BoolArray] = {}
        actions = None
        propensity = None
        if self.action:
            actions = encode_labels([block[self.action]], is_required=False)
            is_missing = np.array([label is None for (label,) in actions.raw_labels])
            missing_rows[self.action] = is_missing.take(actions.codes)
        if self.propensity:
            propensity = parse_numbers(block[self.propensity])
            is_invalid = (propensity <= 0) | (propensity > 1)
            if is_invalid.any():
                cause = "must be the probability of the action that was taken, in (0, 1]"
                raise block[self.propensity].make_error(is_invalid, cause)
            missing_rows[self.propensity] = np.isnan(propensity)
        content = _Content(parse_state_columns(block, self.is_real), actions, propensity)
        return ParsedContent(content, missing_rows)


def _merge_content(state_reader: StateReader, action_encoder: LabelEncoder, content: _Content) -> Rows:
    rows = state_reader.merge_columns(content.states)
    if content.actions is not None:
        rows["action"] = action_encoder.add(content.actions)
    if content.propensity is not None:
        rows["propensity"] = content.propensity
    return rows


def _as_names(value: str | Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _resolve_kinds(
    state: str | Sequence[str], real: bool | str | Sequence[str], labels: bool | str | Sequence[str]
) -> dict[str, bool | None]:
    names = _as_names(state)
    is_real: dict[str, bool | None] = dict.fromkeys(names)
    if not names or len(is_real) < len(names):
        raise InputError(f"state must name one or more different columns, but is {state!r}")
    for parameter, value in {"real": real, "labels": labels}.items():
        for name in names if value is True else _as_names(value or ()):
            if name not in is_real:
                raise InputError(f"{parameter} must name state columns, {names}, but names {name!r}")
            if is_real[name] is not None:
                raise InputError(f"the state column {name!r} must be named once in real and labels together")
            is_real[name] = parameter == "real"
    return is_real


@kernel
def _count_steps(is_first: BoolArray, outcome: IntArray) -> IntArray:
    steps = np.empty(len(outcome), np.int32)
    step = -1
    for row in range(len(outcome)):
        if is_first[row]:
            step = 0
        steps[row] = step
        step = step + 1 if step >= 0 and outcome[row] == LINKED else -1
    return steps


class _LogTotals:
    """What `DecisionLog` knows of its rows without reading them."""

    def __init__(self) -> None:
        self.fold_row_counts = np.zeros(FOLD_COUNT, int)
        self.outcome_counts = np.zeros(UNOBSERVED + 1, int)
        self.episode_count = 0
        self.cost_range = (0.0, 0.0)

    def add_rows(self, rows: Rows, row_count: int) -> None:
        self.fold_row_counts += np.bincount(rows["fold"][:row_count], minlength=FOLD_COUNT)
        for outcome in range(len(self.outcome_counts)):
            self.outcome_counts[outcome] += np.count_nonzero(rows["outcome"][:row_count] == outcome)
        self.episode_count += int(np.count_nonzero(rows["step"] == 0))
        low, high = self.cost_range
        self.cost_range = (float(rows["cost"].min(initial=low)), float(rows["cost"].max(initial=high)))

    @property
    def has_episode_folds(self) -> bool:
        fractions = self.fold_row_counts / self.fold_row_counts.sum()
        return bool(1 / (fractions @ fractions) >= _MIN_EFFECTIVE_FOLD_COUNT)


def _make_log_rows(block: EpisodeBlock, state_reader: StateReader) -> Rows:
    linked = block.rows
    outcome = linked["outcome"].copy()
    if block.has_lookahead:
        outcome[-1] = UNOBSERVED
    rows = {
        "state": state_reader.encode_states(linked),
        "action": linked.get("action", np.zeros(len(outcome), np.int32)),
        "cost": np.where(outcome == UNOBSERVED, 0, linked["cost"]),
        "outcome": outcome,
        "step": _count_steps(linked["is_first"], outcome),
        "fold": (linked["episode_hash"] % np.uint16(FOLD_COUNT)).astype(np.uint8),
    }
    if "propensity" in linked:
        rows["propensity"] = np.where(outcome == UNOBSERVED, 1, linked["propensity"])
    return rows


def _describe_states(state_reader: StateReader) -> str:
    kinds = ", ".join(f"{column.name} ({column.describe_kind()})" for column in state_reader.space.columns)
    if state_reader.state_matrix is None:
        return f"State columns: {kinds}. Values are fitted by regression."
    return f"State columns: {kinds}. Values are tabulated for {len(state_reader.state_matrix):,} states."


def read_decisions(
    sources: TableSources,
    state: str | Sequence[str],
    *,
    cost: str | None = None,
    reward: str | None = None,
    action: str | None = None,
    episode: str | None = None,
    terminal: str | None = None,
    time: str | bool | None = None,
    propensity: str | None = None,
    real: bool | str | Sequence[str] = False,
    labels: bool | str | Sequence[str] = False,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    executor: Executor | None = None,
) -> DecisionLog:
    """Read a table of decisions, and link its rows into episodes.

    A row's successor is the next row of its episode in time. The last row of an unfinished episode is censored:
    its cost counts, and so does the fact that the episode went on. A long log is kept in a temporary file.

    Args:
        sources: Files, patterns or data frames.
        state: The state column, or several. Each holds labels or real values, and its kind is inferred.
        cost: The column of costs.
        reward: Or the column of rewards. Results are then rewards too.
        action: The column of action labels.
        episode: The column that names the episodes. Without it, each file is one trajectory.
        terminal: The column that is true where an episode terminates.
        time: The column that orders an episode's rows. By default it is found by its title. False keeps the
            order of the files.
        propensity: The column with the probability of the action that was taken. By default it is estimated.
        real: State columns to take as real values, or True for all.
        labels: State columns to take as labels, or True for all.
        separator: The separator of a text table, if it is not to be detected.
        decimal: The decimal mark, if it is not to be detected.
        sheet: The one sheet to read from a workbook.
        executor: Where to parse the blocks; local threads by default.

    Returns:
        The log, for `evaluate` and `improve`.
    """
    if propensity and not action:
        raise InputError(f"propensity is {propensity!r}, so action must name a column too")
    columns = make_episode_columns(cost, reward, episode, terminal, time)
    content_columns = _ContentColumns(_resolve_kinds(state, real, labels), action, propensity)
    options = ReadOptions(separator=separator, decimal=decimal, sheet=sheet)
    reader = EpisodeReader(expand_sources(sources), columns, options)
    state_reader = StateReader(content_columns.is_real)
    action_encoder = LabelEncoder()
    merge_content = partial(_merge_content, state_reader, action_encoder)
    reader.read_rows(content_columns.selection, content_columns.parse_block, merge_content, executor)

    state_reader.settle_kinds(reader.store)
    sorted_actions = action_encoder.sort_labels()
    actions: list[Label] = [label for (label,) in sorted_actions.labels]
    if action:
        reader.store.convert_column("action", sorted_actions.indices.astype(np.int32).take)

    store = RowStore()
    totals = _LogTotals()
    for block in reader.iterate_blocks():
        rows = _make_log_rows(block, state_reader)
        store.append_rows(rows)
        totals.add_rows(rows, len(rows["cost"]) - int(block.has_lookahead))
    notes = [_describe_states(state_reader), *state_reader.notes, *sorted_actions.notes, *reader.notes]
    if totals.has_episode_folds and not totals.outcome_counts[TERMINATED]:
        notes.append("No row is terminal, so every episode is taken to go on after its last row.")
    return DecisionLog(
        sign=columns.sign,
        space=state_reader.space,
        action_column=action or "action",
        actions=actions or [_LOGGED_ACTION],
        row_count=int(totals.fold_row_counts.sum()),
        episode_count=totals.episode_count,
        notes=notes,
        state_matrix=state_reader.state_matrix,
        outcome_counts=totals.outcome_counts,
        cost_range=totals.cost_range,
        has_propensities=bool(propensity),
        has_episode_folds=totals.has_episode_folds,
        store=store,
    )
