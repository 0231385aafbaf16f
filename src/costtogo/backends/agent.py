"""The components of one run of a temporal-difference method, and its learning step."""

from typing import NamedTuple, Protocol

import numpy as np

from costtogo._compiler.dispatch import inline, make_generic
from costtogo._compiler.random import RngState
from costtogo._utils.types import FloatArray, IntArray
from costtogo.backends.scale_guard import Guard, reset_misscaled
from costtogo.backends.snapshots import SnapshotBuffer, record_sample
from costtogo.core.simulators import Observation
from costtogo.core.state import RunState
from costtogo.features.encoders import Encoder, write_features
from costtogo.features.lookup import FeatureTable
from costtogo.rules.protocols import BehaviourPolicy, LearnerState, Rule, Transition, apply_rule
from costtogo.rules.terms import get_importance_ratio

# The entries of `Agent.counters`.
STEP_COUNT = 0
NEXT_SAMPLE_STEP = 1

# The entries of `Agent.cursor`.
CURRENT_STATE = 0
CURRENT_ACTION = 1
LAST_WRITTEN_ROW = 2

NO_STATE = -1  #: the current state between episodes
NEVER = -1  #: the next sample step of a run without snapshots


class StateIndexer(Protocol):
    def index_state(self, observation: Observation, features: FeatureTable, cursor: IntArray, /) -> int:
        """Return the observation's index in the feature table, after writing its features there if necessary."""


index_state = make_generic(StateIndexer.index_state)


class DiscreteIndexer(NamedTuple):
    """For finitely many states, whose features are all in the table."""

    unused: int = 0  # Numba cannot type an empty NamedTuple

    def index_state(self, observation: Observation, features: FeatureTable, cursor: IntArray) -> int:
        return int(observation[0])


class EncodingIndexer(NamedTuple):
    """For real-valued states. The table holds two states, which are overwritten in turn."""

    encoder: Encoder

    def index_state(self, observation: Observation, features: FeatureTable, cursor: IntArray) -> int:
        cursor[LAST_WRITTEN_ROW] = 1 - cursor[LAST_WRITTEN_ROW]
        write_features(self.encoder, observation, features, cursor[LAST_WRITTEN_ROW])
        return cursor[LAST_WRITTEN_ROW]


class Agent(NamedTuple):
    """What the loops take. Trajectories that run side by side share all but `learner.trace` and the last fields."""

    learner: LearnerState
    rule: Rule
    guard: Guard
    policy: BehaviourPolicy
    rng_state: RngState
    theta_history: SnapshotBuffer
    sums_history: SnapshotBuffer
    sample_stride: int  # the steps between samples of the two histories
    counters: IntArray
    divergence_threshold: float  # the largest TD error, as a multiple of `max_cost`
    max_cost: FloatArray
    indexer: StateIndexer
    cursor: IntArray
    previous_discount: FloatArray


def declare_cursor(state: RunState) -> IntArray:
    """Declare `Agent.cursor`, at the start of an episode."""
    return state.declare_array("cursor", 3, np.int64, (NO_STATE, 0, 0))


@inline
def learn_transition(
    agent: Agent,
    state: int,
    action: int,
    cost: float,
    next_state: int,
    next_action: int,
    terminated: bool,
    truncated: bool,
) -> bool:
    """Apply the rule to one transition. Return False if the estimate has diverged."""
    learner = agent.learner
    step_index = agent.counters[STEP_COUNT]
    discount = 0.0 if terminated else learner.discount
    if abs(cost) > agent.max_cost[0]:
        agent.max_cost[0] = abs(cost)
    fields = (state, action, cost, next_state, next_action, terminated, truncated, discount)
    if reset_misscaled(agent.guard, learner, Transition(*fields, 0.0, step_index), agent.max_cost[0]):
        agent.previous_discount[0] = 0.0  # the trace holds the old scale too
    transition = Transition(*fields, agent.previous_discount[0], step_index)
    td_error = apply_rule(agent.rule, learner, transition)
    if terminated or truncated:
        agent.previous_discount[0] = 0.0
    else:
        agent.previous_discount[0] = learner.discount * get_importance_ratio(learner, transition)
    agent.counters[STEP_COUNT] = step_index + 1
    if step_index + 1 == agent.counters[NEXT_SAMPLE_STEP]:
        agent.counters[NEXT_SAMPLE_STEP] += agent.sample_stride
        record_sample(agent.theta_history)
        record_sample(agent.sums_history)
    return abs(td_error) <= agent.divergence_threshold * agent.max_cost[0]
