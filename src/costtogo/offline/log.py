"""A table of decisions as linked episodes, in blocks that need not fit in memory together."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import Array, BoolArray, FloatArray, IntArray
from costtogo.offline.states import StateSpace
from costtogo.sources.episodes import LINKED, UNOBSERVED
from costtogo.sources.row_store import Rows, RowStore, select_rows
from costtogo.tables.labels import Label

BATCH_COUNT = 30  #: for batch means; a t quantile with 29 degrees of freedom is within 5% of the normal one
FOLDS_PER_BATCH = 8
FOLD_COUNT = BATCH_COUNT * FOLDS_PER_BATCH  #: each row is in one fold; `improve` splits each batch's folds


class DecisionBlock(NamedTuple):
    """Rows in the order of their episodes. The successor of a linked row is the next row."""

    state: Array  #: indices into `DecisionLog.states`, or a state matrix if the log is not tabular
    action: IntArray
    cost: FloatArray  #: 0 where the outcome is unobserved
    outcome: IntArray  #: as in `sources/episodes.py`
    step: IntArray  #: the number of rows since the episode's first; -1 if a row in between is absent
    batch: IntArray
    propensity: FloatArray | None

    @property
    def is_observed(self) -> BoolArray:
        """Whether each row shows an action, its cost and whether the episode went on."""
        is_observed: BoolArray = self.outcome != UNOBSERVED
        return is_observed


@dataclass(frozen=True, eq=False, kw_only=True)
class DecisionLog:
    """The result of `read_decisions`.

    Attributes:
        actions: The sorted action labels.
        row_count: The number of rows, without repeats.
        episode_count: The number of episodes.
        notes: How the table was read, and what was corrected.
    """

    sign: int = field(repr=False)  #: -1 if the user's column holds rewards
    space: StateSpace = field(repr=False)
    action_column: str
    actions: list[Label] = field(repr=False)
    row_count: int
    episode_count: int
    notes: list[str]
    #: The distinct states if the log is tabular; None if its values are fitted by regression.
    state_matrix: FloatArray | None = field(repr=False)
    outcome_counts: IntArray = field(repr=False)
    cost_range: tuple[float, float] = field(repr=False)  #: including 0
    has_propensities: bool = field(repr=False)
    #: Whether folds hold whole episodes. With few or very uneven episodes they hold consecutive rows.
    has_episode_folds: bool = field(repr=False)
    store: RowStore = field(repr=False)
    selected_folds: BoolArray | None = field(default=None, repr=False)

    @property
    def state_columns(self) -> list[str]:
        return self.space.names

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each state column: "real" or "labels"."""
        return {column.name: "real" if column.labels is None else "labels" for column in self.space.columns}

    @cached_property
    def states(self) -> list[Label | list[Label]]:
        """The sorted states of a tabular log. The list is empty if the values are fitted by regression."""
        return [] if self.state_matrix is None else self.space.list_states(self.state_matrix)

    def select_folds(self, is_selected: BoolArray) -> DecisionLog:
        """Return a view in which only the rows of these folds are observed."""
        if self.selected_folds is not None:
            is_selected = is_selected & self.selected_folds
        return replace(self, selected_folds=is_selected)

    def _restrict_rows(self, rows: Rows, is_selected: BoolArray) -> Rows:
        if self.has_episode_folds:
            return select_rows(rows, np.flatnonzero(is_selected))
        # The few starts belong to every view, and a selected row needs its successor.
        is_successor = np.append(False, (is_selected & (rows["outcome"] == LINKED))[:-1])
        rows["outcome"] = np.where(is_selected, rows["outcome"], np.uint8(UNOBSERVED))
        return select_rows(rows, np.flatnonzero(is_selected | is_successor | (rows["step"] == 0)))

    def iterate_blocks(self) -> Iterator[DecisionBlock]:
        offset = 0
        for rows in self.store.iterate_blocks():
            row_count = len(rows["cost"])
            if not self.has_episode_folds:
                folds = np.arange(offset, offset + row_count) * FOLD_COUNT // self.row_count
                rows["fold"] = folds.clip(max=FOLD_COUNT - 1).astype(np.uint8)
            offset += row_count
            if self.selected_folds is not None:
                rows = self._restrict_rows(rows, self.selected_folds[rows["fold"]])
            if len(rows["cost"]):
                yield DecisionBlock(
                    rows["state"],
                    rows["action"],
                    rows["cost"],
                    rows["outcome"],
                    rows["step"],
                    rows["fold"] // np.uint8(FOLDS_PER_BATCH),
                    rows.get("propensity"),
                )

    def sample_rows(self, row_count: int) -> DecisionBlock:
        """Return all rows as one block, or if there are more, about `row_count` of them from evenly spread folds."""
        folds = np.arange(FOLD_COUNT) if self.selected_folds is None else np.flatnonzero(self.selected_folds)
        fold_count = int(np.ceil(FOLD_COUNT * row_count / self.row_count))
        by_rank = folds[np.argsort(folds % FOLDS_PER_BATCH, kind="stable")]  # every batch before any twice
        is_selected = np.isin(np.arange(FOLD_COUNT), by_rank[:fold_count])
        blocks = list(self.select_folds(is_selected).iterate_blocks())
        *columns, propensities = zip(*blocks, strict=True)
        propensity = np.concatenate(propensities) if self.has_propensities else None
        state, action, cost, outcome, step, batch = map(np.concatenate, columns)
        return DecisionBlock(state, action, cost, outcome, step, batch, propensity)
