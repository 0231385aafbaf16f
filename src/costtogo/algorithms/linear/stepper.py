"""Learning one transition per call from Python. A step takes about a microsecond, so every lookup counts."""

import operator
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from costtogo._compiler.dispatch import bind_component
from costtogo._utils.arguments import fill_masked_entries
from costtogo._utils.types import FloatArray
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.algorithms.linear.trajectories import TrajectoryTracker, resolve_next_action
from costtogo.backends import loops
from costtogo.backends.agent import Agent
from costtogo.core.protocols import StepCallback
from costtogo.core.transitions import compare_states
from costtogo.errors import InputError
from costtogo.features.maps import Function

type _Observation = tuple[int] | FloatArray
type _StateKey = tuple[int] | bytes  # a copy of an observation that is quick to make and to compare


class _PendingRow(NamedTuple):
    state: _Observation
    action: int
    cost: float
    next_state: _Observation


def _check_index(name: str, value: object, stop: int) -> int:
    try:
        index = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        index = -1
    if not 0 <= index < stop:
        raise InputError(
            f"the {name} must be an integer from 0 to {stop - 1}, but is {value!r}; see states= and actions="
        )
    return index


def _make_key(observation: _Observation) -> _StateKey:
    return observation if isinstance(observation, tuple) else observation.tobytes()


def _is_same_state(left: _StateKey | None, right: _StateKey) -> bool:
    if left == right:
        return True
    if isinstance(left, bytes) and isinstance(right, bytes):
        return bool(compare_states(np.frombuffer(left)[None], np.frombuffer(right)[None])[0])
    return False


def _copy_observation(observation: _Observation) -> _Observation:
    """The caller may reuse its arrays."""
    return observation if isinstance(observation, tuple) else observation.copy()


class OnlineStepper:
    """Checks one trajectory's states and actions, and passes them to the compiled entry points."""

    def __init__(
        self,
        problem: BoundProblem,
        agent: Agent,
        tracker: TrajectoryTracker | None,
        check_status: Callable[[int], None],
    ) -> None:
        basis = problem.basis
        self._basis = basis
        self._agent = agent
        self._tracker = tracker
        self._check_status = check_status
        self._state_count = basis.state_count
        self._state_shape = (basis.space.size,)
        self._action_count = problem.action_count if problem.uses_actions else 0
        self._has_python_features = isinstance(basis.features, Function)
        self._example = (0,) if basis.state_count else np.zeros(1)  # only its type matters
        self._last_next_state: _StateKey | None = None
        self._pending: _PendingRow | None = None

    def _encode_state(self, state: ArrayLike) -> _Observation:
        if self._state_count:
            if type(state) is int and 0 <= state < self._state_count:
                return (state,)
            return (_check_index("state", state, self._state_count),)
        try:
            if type(state) is np.ma.MaskedArray:
                state = fill_masked_entries(state)
            vector = np.ascontiguousarray(state, np.float64)
        except TypeError, ValueError:
            vector = np.empty(0)
        if vector.shape != self._state_shape:
            raise InputError(f"a state must be {self._state_shape[0]} real numbers, but is {state!r}")
        return self._basis.compute_matrix(vector[None]).ravel() if self._has_python_features else vector

    def make_step_callback(self) -> StepCallback:
        process_step = bind_component(loops.process_step, self._agent, self._example, 0.0, False, False)
        encode_state = self._encode_state
        check_status = self._check_status

        def on_step(state: ArrayLike, cost: float, terminated: bool, truncated: bool) -> int:
            action = process_step(encode_state(state), cost, terminated, truncated)
            if action < 0:
                check_status(action)
            return action

        return on_step

    @cached_property
    def _select_action(self) -> Callable[[_Observation], int]:
        return bind_component(loops.select_action, self._agent, self._example)

    @cached_property
    def _observe_transition(self) -> Callable[..., int]:
        example = self._example
        return bind_component(
            loops.observe_transition, self._agent, example, 0, 0.0, example, 0, False, False, False
        )

    def act(self, state: ArrayLike) -> int:
        observation = self._encode_state(state)
        if not np.isfinite(observation).all():
            self._check_status(loops.STATUS_NOT_FINITE)
        return self._select_action(observation)

    def observe(
        self,
        state: ArrayLike,
        action: ArrayLike | None,
        cost: float,
        next_state: ArrayLike,
        terminated: bool,
        truncated: bool,
    ) -> None:
        action = _check_index("action", action, self._action_count) if self._action_count else 0
        observation = self._encode_state(state)
        next_observation = self._encode_state(next_state)
        tracker = self._tracker
        try:
            if tracker is None:
                status = self._observe_transition(
                    observation, action, cost, next_observation, 0, terminated, truncated, False
                )
            elif tracker.needs_next_action:
                row = _PendingRow(
                    _copy_observation(observation), action, cost + 0.0, _copy_observation(next_observation)
                )
                status = self._observe_with_delay(tracker, row, terminated, truncated)
            else:
                status = self._observe_linked(
                    observation, action, cost, next_observation, 0, terminated, truncated
                )
        except TypeError:
            raise InputError(f"the cost must be a number, but is {cost!r}") from None
        if status:
            self._check_status(status)

    def _observe_linked(
        self,
        state: _Observation,
        action: int,
        cost: float,
        next_state: _Observation,
        next_action: int,
        terminated: bool,
        truncated: bool,
    ) -> int:
        is_start = not _is_same_state(self._last_next_state, _make_key(state))
        status = self._observe_transition(
            state, action, cost, next_state, next_action, terminated, truncated, is_start
        )
        if not status:
            self._last_next_state = _make_key(next_state)
        return status

    def _observe_with_delay(
        self, tracker: TrajectoryTracker, row: _PendingRow, terminated: bool, truncated: bool
    ) -> int:
        """A row is learned from when the following one brings its next action."""
        if not np.isfinite(np.concatenate([row.state, (row.cost,), row.next_state])).all():
            return loops.STATUS_NOT_FINITE
        status = loops.STATUS_OK
        if self._pending:
            is_break = not _is_same_state(_make_key(self._pending.next_state), _make_key(row.state))
            tracker.break_count[0] += is_break
            status = self._complete_row(tracker, self._pending, row.action, False, False, is_break)
        self._pending = None if terminated or truncated else row
        if status or self._pending:
            return status
        return self._complete_row(tracker, row, 0, terminated, truncated, False)

    def _complete_row(
        self,
        tracker: TrajectoryTracker,
        row: _PendingRow,
        following_action: int,
        terminated: bool,
        truncated: bool,
        is_break: bool,
    ) -> int:
        state_index, next_index = (row.state[0], row.next_state[0]) if self._state_count else (0, 0)
        next_action = resolve_next_action(
            tracker.last_actions,
            state_index,
            row.action,
            next_index,
            following_action,
            terminated,
            truncated,
            is_break,
        )
        if next_action == loops.UNKNOWN_ACTION:
            self._last_next_state = None
            return loops.STATUS_OK
        return self._observe_linked(*row, next_action, terminated, truncated or is_break)
