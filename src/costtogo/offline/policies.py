"""Policies that can be saved, and applied to a new table of states."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from costtogo._utils.memory import check_memory
from costtogo._utils.types import FloatArray, SparseMatrix
from costtogo.core.schema import declare_record, save_record
from costtogo.offline.states import StateSpace, append_columns, make_label_series
from costtogo.tables.labels import Label
from costtogo.tables.options import DEFAULT_OPTIONS, ColumnSelection, ReadOptions
from costtogo.tables.reader import read_table
from costtogo.tables.sources import TableSource

#: From a state matrix to probabilities [row, action], which are 0 where the logged behaviour is kept.
type PolicyFunction = Callable[[FloatArray], FloatArray]

MIN_TRIAL_COUNT = 10  #: rows that must show an action before a policy may choose it
MARGIN_STANDARD_ERRORS = 1.0  #: standard errors by which an action must beat the logged behaviour


@declare_record("offline.Policy", "space", "action_column", "actions")
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class DecisionPolicy(abc.ABC):
    """A policy on the state columns of a decision log. In some states it keeps the logged behaviour.

    Attributes:
        actions: The action labels, in the order of the columns of `get_action_probabilities`.
    """

    space: StateSpace
    action_column: str
    actions: list[Label]

    @abc.abstractmethod
    def _compute_known_probabilities(self, matrix: FloatArray) -> FloatArray:
        """As `compute_probabilities`, for a state matrix with no NaN."""

    def compute_probabilities(self, matrix: FloatArray) -> FloatArray:
        """Return [row, action] for a state matrix, with zeros where the logged behaviour is kept."""
        check_memory("the action probabilities", len(matrix) * len(self.actions), "pass fewer states at once")
        probabilities = np.zeros((len(matrix), len(self.actions)))
        is_known = np.isfinite(matrix).all(axis=1)
        if is_known.any():
            probabilities[is_known] = self._compute_known_probabilities(matrix[is_known])
        return probabilities

    def get_action_probabilities(self, states: TableSource) -> FloatArray:
        """Return the probability of each action in each state.

        Args:
            states: A data frame or a file with the state columns.

        Returns:
            An array [row, action]. A row of NaN means that the logged behaviour is kept, as it is for a missing
            number, an unknown label, or a real value well outside the log's range.
        """
        probabilities = self.compute_probabilities(self.space.encode_table(states))
        probabilities[~probabilities.any(axis=1)] = np.nan
        return probabilities

    def compute_actions(self, matrix: FloatArray) -> pl.Series:
        """As `get_actions`, for a state matrix."""
        probabilities = self.compute_probabilities(matrix)
        actions = make_label_series(self.action_column, self.actions).gather(probabilities.argmax(axis=1))
        return actions.scatter(np.flatnonzero(~probabilities.any(axis=1)), None)

    def get_actions(self, states: TableSource) -> pl.Series:
        """Return the most probable action in each state, or null where the logged behaviour is kept.

        Args:
            states: A data frame or a file with the state columns.
        """
        return self.compute_actions(self.space.encode_table(states))

    def annotate_table(self, source: TableSource, options: ReadOptions = DEFAULT_OPTIONS) -> pl.DataFrame:
        """Return all columns of a table, and the result of `get_actions` as the last."""
        block = read_table(source, ColumnSelection(self.space.names, includes_all=True), options)
        frame = pl.DataFrame({name: column.cells for name, column in block.columns.items()})
        actions = self.compute_actions(self.space.encode_block(block))
        return append_columns(frame, [actions.alias(f"recommended_{self.action_column}")])

    def save(self, path: str | Path) -> None:
        """Write the policy as an .npz file with no pickle, which `costtogo.load` opens."""
        save_record(self, path)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.action_column!r} from {self.space.names})"


@declare_record("offline.TablePolicy", "state_matrix", "probabilities")
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TablePolicy(DecisionPolicy):
    """Action probabilities for the listed states."""

    state_matrix: FloatArray
    probabilities: SparseMatrix  #: [listed state, action]

    def _compute_known_probabilities(self, matrix: FloatArray) -> FloatArray:
        listed = pl.DataFrame(self.state_matrix + 0.0, orient="row")
        matches = pl.DataFrame(matrix + 0.0, orient="row").with_row_index("row")
        matches = matches.join(listed.with_row_index("state"), on=listed.columns)
        probabilities = np.zeros((len(matrix), len(self.actions)))
        probabilities[matches["row"].to_numpy()] = self.probabilities[matches["state"].to_numpy()].toarray()
        return probabilities
