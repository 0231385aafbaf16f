"""The compiled entry points of temporal-difference methods: on a log, in closed loop, or one step per call.

They check no index. `BoundProblem` and `OnlineStepper` do that first.
"""

import math
from typing import NamedTuple

from costtogo._compiler.dispatch import inline
from costtogo._compiler.vectors import as_unsigned_index
from costtogo._utils.types import BoolArray, FloatArray, IntArray
from costtogo.backends.agent import (
    CURRENT_ACTION,
    CURRENT_STATE,
    NO_STATE,
    STEP_COUNT,
    Agent,
    index_state,
    learn_transition,
)
from costtogo.core.simulators import (
    DiscreteActionSimulator,
    Observation,
    apply_action,
    get_observation,
    reset_episode,
)
from costtogo.rules.protocols import sample_action

# Status codes. Where an entry point returns an action, errors are told from it by their sign.
STATUS_OK = 0
STATUS_DIVERGED = -1
STATUS_NOT_FINITE = -2

UNKNOWN_ACTION = -1


class LogRows(NamedTuple):
    """A log whose states are indices into the learner's feature tables."""

    state: IntArray
    action: IntArray
    cost: FloatArray
    next_state: IntArray
    next_action: IntArray  # a row with `UNKNOWN_ACTION` is skipped, and ends its trajectory
    terminated: BoolArray
    truncated: BoolArray


def run_on_log(agent: Agent, rows: LogRows) -> int:
    """Learn from each row in turn."""
    for position in range(len(rows.cost)):
        row = as_unsigned_index(position)
        if rows.next_action[row] == UNKNOWN_ACTION:
            agent.previous_discount[0] = 0.0
            continue
        is_bounded = learn_transition(
            agent,
            rows.state[row],
            rows.action[row],
            rows.cost[row],
            rows.next_state[row],
            rows.next_action[row],
            rows.terminated[row],
            rows.truncated[row],
        )
        if not is_bounded:
            return STATUS_DIVERGED
    return STATUS_OK


@inline
def _index_and_select(agent: Agent, observation: Observation) -> tuple[int, int]:
    """Return the index of a new state, and the action to take there."""
    features = agent.learner.features
    state = index_state(agent.indexer, observation, features, agent.cursor)
    return state, sample_action(agent.policy, features, state, agent.counters[STEP_COUNT], agent.rng_state)


def run_closed_loop(agent: Agent, simulator: DiscreteActionSimulator, step_count: int) -> int:
    """Act in the simulator and learn, for `step_count` transitions."""
    state = agent.cursor[CURRENT_STATE]
    action = agent.cursor[CURRENT_ACTION]
    while step_count:
        cost = 0.0
        terminated = False
        truncated = False
        if state == NO_STATE:
            reset_episode(simulator)
        else:
            cost, terminated, truncated = apply_action(simulator, action)
        next_state, next_action = _index_and_select(agent, get_observation(simulator))
        if state != NO_STATE:
            step_count -= 1
            if not learn_transition(
                agent, state, action, cost, next_state, next_action, terminated, truncated
            ):
                return STATUS_DIVERGED
        state = NO_STATE if terminated or truncated else next_state
        action = next_action
    agent.cursor[CURRENT_STATE] = state
    agent.cursor[CURRENT_ACTION] = action
    return STATUS_OK


def process_step(
    agent: Agent, observation: Observation, cost: float, terminated: bool, truncated: bool
) -> int:
    """Learn from the step that led to `observation`, unless an episode starts there. Return the next action."""
    for value in observation:
        if not math.isfinite(value + cost):
            return STATUS_NOT_FINITE
    state = agent.cursor[CURRENT_STATE]
    action = agent.cursor[CURRENT_ACTION]
    next_state, next_action = _index_and_select(agent, observation)
    if state != NO_STATE and not learn_transition(
        agent, state, action, cost, next_state, next_action, terminated, truncated
    ):
        return STATUS_DIVERGED
    agent.cursor[CURRENT_STATE] = NO_STATE if terminated or truncated else next_state
    agent.cursor[CURRENT_ACTION] = next_action
    return next_action


def observe_transition(
    agent: Agent,
    observation: Observation,
    action: int,
    cost: float,
    next_observation: Observation,
    next_action: int,
    terminated: bool,
    truncated: bool,
    is_trajectory_start: bool,
) -> int:
    """Learn from one transition whose actions the caller chose."""
    for index in range(len(observation)):
        if not math.isfinite(observation[index] + next_observation[index] + cost):
            return STATUS_NOT_FINITE
    if is_trajectory_start:
        agent.previous_discount[0] = 0.0
    state = index_state(agent.indexer, observation, agent.learner.features, agent.cursor)
    next_state = index_state(agent.indexer, next_observation, agent.learner.features, agent.cursor)
    if not learn_transition(agent, state, action, cost, next_state, next_action, terminated, truncated):
        return STATUS_DIVERGED
    return STATUS_OK


def select_action(agent: Agent, observation: Observation) -> int:
    """Return the behaviour's action."""
    _, action = _index_and_select(agent, observation)
    return action
