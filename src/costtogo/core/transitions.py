"""Logged transitions."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array, as_float_array, fill_masked_entries
from costtogo._utils.types import Array, BoolArray, FloatArray
from costtogo.core.spaces import Space, Spaces
from costtogo.errors import InputError

_SAME_STATE_TOLERANCE = 1e-6  # relative; allows for a state that passed through single precision


def as_state_array(name: str, value: ArrayLike) -> Array:
    """Convert states or actions, one per row, to a vector of indices or a matrix of real numbers."""
    try:
        array = fill_masked_entries(value)
    except ValueError as error:
        raise InputError(f"{name} must have rows of equal length: {error}") from None
    if array.ndim <= 1 and array.dtype.kind in "iub":
        return np.ascontiguousarray(array, np.int64)
    if array.ndim > 2:
        raise InputError(f"{name} must have one row per transition, but has shape {array.shape}")
    array = as_float_array(name, array)
    return array if array.ndim == 2 else array.reshape(-1, 1)


def as_float_matrix(column: Array) -> FloatArray:
    """View states or actions as a matrix of real numbers, even if they have an integer type."""
    return column if column.ndim == 2 else column.astype(float)[:, None]


def check_index_range(name: str, column: Array, stop: int, remedy: str = "") -> None:
    """Raise an error unless `column` holds indices below `stop`. `remedy` is added if one is too large."""
    if column.ndim != 1:
        raise InputError(f"{name} must have an integer type, but has type {column.dtype}")
    if column.view(np.uint64).max() < stop:  # as an unsigned integer, a negative index is too large as well
        return
    index = column[np.argmax((column < 0) | (column >= stop))]
    raise InputError(
        f"{name} is {index} in some row, out of the range 0 to {stop - 1}{remedy if index > 0 else ''}"
    )


def compare_states(left: Array, right: Array) -> BoolArray:
    """Return whether each row of `left` is the same state as that row of `right`."""
    if left.ndim == 1:
        return left == right
    is_same = np.ones(len(left), bool)
    if left.__array_interface__ == right.__array_interface__:  # both are slices of one trajectory
        return is_same
    is_same[np.flatnonzero(left != right) // left.shape[1]] = (
        False  # faster than a reduction along short rows
    )
    rows = np.flatnonzero(~is_same)
    if len(rows):
        is_same[rows] = np.isclose(left[rows], right[rows], rtol=_SAME_STATE_TOLERANCE, atol=0).all(axis=1)
    return is_same


def _as_flags(name: str, value: ArrayLike | None, row_count: int) -> BoolArray:
    if value is None:
        return np.zeros(row_count, bool)
    array = fill_masked_entries(value)
    if array.dtype != bool and not np.isin(as_float_array(name, array), (0, 1)).all():
        raise InputError(f"{name} must hold only True and False, or 1 and 0")
    return np.full(row_count, array, bool) if array.ndim == 0 else np.ascontiguousarray(array, bool)


class Transitions:
    """A log of transitions.

    Consecutive rows are one trajectory until a flag ends it, or a row does not start at the previous row's
    `next_state`.

    Args:
        state: Indices from 0, or one row of real numbers per transition.
        cost: The cost of each transition, or one cost for all.
        next_state: Like `state`.
        action: Indices from 0, or rows of real numbers.
        terminated: Whether the episode ended, so that the cost-to-go from `next_state` is zero.
        truncated: Whether the log stops following an episode that would have continued.

    >>> len(Transitions(state=[0, 1], cost=[1.0, 2.0], next_state=[1, 0], terminated=[False, True]))
    2
    """

    state: Array
    cost: FloatArray
    next_state: Array
    action: Array | None
    terminated: BoolArray
    truncated: BoolArray
    known_spaces: Spaces | None = None  #: those of the data set from which the log comes, if it states them

    def __init__(
        self,
        state: ArrayLike,
        cost: ArrayLike,
        next_state: ArrayLike,
        action: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
    ) -> None:
        self._convert_columns(state, cost, next_state, action, terminated, truncated)
        for name, column in [("state", self.state), ("next_state", self.next_state), ("action", self.action)]:
            if column is not None and column.ndim == 2:
                as_finite_array(name, column[:, 0] if column.shape[1] == 1 else column)

    def _convert_columns(
        self,
        state: ArrayLike,
        cost: ArrayLike,
        next_state: ArrayLike,
        action: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
    ) -> None:
        self.state = as_state_array("state", state)
        self.next_state = as_state_array("next_state", next_state)
        if self.state.ndim != self.next_state.ndim:
            self.state = as_float_matrix(self.state)
            self.next_state = as_float_matrix(self.next_state)
        row_count = len(self.state)
        self.action = None if action is None else as_state_array("action", action)
        self.cost = as_finite_array("cost", cost)
        if self.cost.ndim == 0:
            self.cost = np.full(row_count, self.cost)
        elif self.cost.shape == (row_count, 1):
            self.cost = self.cost[:, 0]
        self.terminated = _as_flags("terminated", terminated, row_count)
        self.truncated = _as_flags("truncated", truncated, row_count)
        expected_shapes = {"state": self.state.shape, "next_state": self.state.shape}
        if self.action is not None:
            expected_shapes["action"] = (row_count, *self.action.shape[1:])
        for name, column in self.get_columns().items():
            expected_shape = expected_shapes.get(name, (row_count,))
            if column.shape != expected_shape:
                raise InputError(
                    f"{name} has shape {column.shape}, expected {expected_shape} for state of shape {self.state.shape}"
                )

    def _replace_columns(self, columns: Mapping[str, Array]) -> Transitions:
        log = object.__new__(Transitions)
        log.known_spaces = self.known_spaces
        log.action = None
        vars(log).update(columns)
        return log

    def get_columns(self) -> dict[str, Array]:
        """Return the columns by name. `action` is left out if there is none."""
        columns = {
            "state": self.state,
            "cost": self.cost,
            "next_state": self.next_state,
            "action": self.action,
            "terminated": self.terminated,
            "truncated": self.truncated,
        }
        return {name: column for name, column in columns.items() if column is not None}

    def validate(self) -> Transitions:
        """Check the columns' types and shapes again, since they can be replaced, and return views of them."""
        log = self._replace_columns({})
        log._convert_columns(**self.get_columns())
        return log[:]

    def __len__(self) -> int:
        return len(self.cost)

    def __getitem__(self, rows: slice) -> Transitions:
        return self._replace_columns({name: column[rows] for name, column in self.get_columns().items()})

    def followed_by(self, *others: Transitions) -> Transitions:
        """Return the concatenation of this log and `others`."""
        if not others:
            return self[:]
        logs = [log.get_columns() for log in (self, *others)]
        columns = {}
        for name in logs[0]:
            if any(name not in log for log in logs):
                raise InputError(
                    f"the first chunk of the log has the column {name}, but a later chunk does not"
                )
            chunks = [log[name] for log in logs]
            if any(chunk.ndim == 2 for chunk in chunks):
                chunks = list(map(as_float_matrix, chunks))
            if len({chunk.shape[1:] for chunk in chunks}) > 1:
                raise InputError(
                    f"{name} must have {chunks[0].shape[1]} entries per row in every chunk of the log"
                )
            columns[name] = np.concatenate(chunks)
        return self._replace_columns(columns)

    def copy(self) -> Transitions:
        """Return a log with copies of the columns."""
        return self._replace_columns({name: column.copy() for name, column in self.get_columns().items()})

    def __repr__(self) -> str:
        return f"<Transitions: {len(self)} rows>"

    @property
    def spaces(self) -> Spaces:
        """The known spaces, or else the smallest that hold the states and the actions."""
        if self.known_spaces:
            return self.known_spaces
        action_space = None if self.action is None else Space.from_columns(self.action)
        return Spaces(Space.from_columns(self.state, self.next_state), action_space)
