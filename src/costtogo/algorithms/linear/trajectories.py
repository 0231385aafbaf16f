"""Follow trajectories through the rows of a log, for the methods that need a trace or the next action.

A row is a *break* if it has no flag and the following row does not start at its `next_state`, as in a shuffled
replay buffer. A break cuts the trace.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from costtogo._compiler.dispatch import inline, kernel
from costtogo._utils.types import Array, BoolArray, IntArray
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.backends.loops import UNKNOWN_ACTION, LogRows
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions, as_float_matrix, compare_states

_MAX_SKIPPED_FRACTION = 0.5  # with more breaks the log is not in order, and the other rows are no fair sample


@inline
def resolve_next_action(
    last_actions: IntArray,
    state: int,
    action: int,
    next_state: int,
    following_action: int,
    terminated: bool,
    truncated: bool,
    is_break: bool,
) -> int:
    """Return a row's next action, and record its own action in `last_actions`, which is empty for real states.

    At a break it is the action last taken in the next state. That is a sample of the behaviour too, whereas
    skipping the breaks would keep only the rows that happen to connect, which favours frequent states.
    """
    if terminated:
        next_action = 0
    elif truncated or (is_break and not len(last_actions)):
        next_action = UNKNOWN_ACTION
    else:
        next_action = last_actions[next_state] if is_break else following_action
    if len(last_actions):
        last_actions[state] = action
    return next_action


@kernel
def _fill_next_actions(
    last_actions: IntArray, rows: LogRows, following_actions: IntArray, is_break: BoolArray
) -> None:
    for row in range(len(is_break)):
        rows.next_action[row] = resolve_next_action(
            last_actions,
            rows.state[row],
            rows.action[row],
            rows.next_state[row],
            following_actions[row],
            rows.terminated[row],
            rows.truncated[row],
            is_break[row],
        )


class LinkedRows(NamedTuple):
    chunk: Transitions  #: with breaks marked as truncated
    next_action: IntArray | None
    is_continued: bool  #: whether the first row follows the last one of the previous call


class TrajectoryTracker:
    """Links the chunks of one run. If the next action is needed, a chunk's last row waits for the next chunk."""

    def __init__(self, problem: BoundProblem, needs_next_action: bool, state: RunState) -> None:
        self.problem = problem
        self.needs_next_action = needs_next_action
        self._pending: Transitions | None = None
        self._last_next_state = state.declare_array(
            "last_next_state", (1, problem.basis.space.size), initial=np.nan
        )
        state_count = (problem.basis.state_count or 0) if needs_next_action else 0
        self.last_actions = state.declare_array("last_actions", state_count, np.int64, UNKNOWN_ACTION)
        self.break_count = state.declare_array("break_count", 1, np.int64)

    def link_rows(self, chunk: Transitions) -> LinkedRows | None:
        """Return the rows that can be learned from now, if there are any."""
        if self._pending:
            chunk = self._pending.followed_by(chunk)
        has_ended = chunk.terminated | chunk.truncated
        is_break = np.append(~compare_states(chunk.next_state[:-1], chunk.state[1:]), False) & ~has_ended
        following_actions = (
            np.roll(chunk.action, -1) if self.needs_next_action and chunk.action is not None else None
        )
        self._pending = None
        if self.needs_next_action and not has_ended[-1]:
            self._pending = chunk[-1:].copy()
            chunk = chunk[:-1]
            is_break = is_break[:-1]
        if not len(chunk):
            return None
        is_continued = bool(compare_states(self._last_next_state, as_float_matrix(chunk.state[:1]))[0])
        self._last_next_state[:] = as_float_matrix(chunk.next_state[-1:])
        next_action = (
            None if following_actions is None else self._find_next_actions(chunk, following_actions, is_break)
        )
        linked = chunk[:]
        linked.truncated = chunk.truncated | is_break
        return LinkedRows(linked, next_action, is_continued)

    def _find_next_actions(
        self, chunk: Transitions, following_actions: IntArray, is_break: BoolArray
    ) -> IntArray:
        assert chunk.action is not None
        self.break_count += is_break.sum()
        next_action = np.zeros(len(chunk), np.int64)
        is_discrete = len(self.last_actions) > 0
        state = chunk.state if is_discrete else next_action  # real-valued states are not read
        next_state = chunk.next_state if is_discrete else next_action
        rows = LogRows(
            state, chunk.action, chunk.cost, next_state, next_action, chunk.terminated, chunk.truncated
        )
        _fill_next_actions(self.last_actions, rows, following_actions, is_break)
        return next_action

    def check_row_order(self, learned_count: int) -> None:
        """Raise an error if most rows had to be skipped at breaks."""
        skipped_count = 0 if len(self.last_actions) else int(self.break_count[0])
        if skipped_count > _MAX_SKIPPED_FRACTION * (skipped_count + learned_count):
            raise self.problem.make_requirement_error(
                f"each row's next action, but {skipped_count:,} rows are not followed by their next_state. Put the "
                "rows in time order, or use a method that takes the policy's expectation, or QLearning"
            )

    def get_extra_state(self) -> dict[str, Array]:
        return self._pending.get_columns() if self._pending else {}

    def set_extra_state(self, arrays: Mapping[str, Array]) -> None:
        self._pending = Transitions(**arrays) if arrays else None
