"""Compiled sampling of a finite MDP, by Walker's alias method."""

from typing import NamedTuple

import numpy as np

from costtogo._compiler.dispatch import compile_for, inline, kernel
from costtogo._compiler.random import RngState, draw_bits, draw_uniform
from costtogo._compiler.vectors import as_unsigned_index
from costtogo._utils.types import Array, BoolArray, FloatArray, IntArray
from costtogo.core.simulators import apply_action, reset_episode
from costtogo.core.transitions import Transitions

#: `code` is twice the next state, plus one if the episode terminates. Sixteen bytes keep a step in one cache line.
OUTCOME_DTYPE = np.dtype([("cost", np.float64), ("code", np.uint32), ("threshold", np.uint32)])


@kernel
def build_alias_tables(
    row_offsets: IntArray, probabilities: FloatArray, thresholds: IntArray, aliases: IntArray
) -> None:
    """Fill the tables in which an entry is drawn itself if 32 random bits are below its threshold, else its alias."""
    mass = np.empty(len(probabilities))
    small_entries = np.empty(len(probabilities), np.intp)
    large_entries = np.empty(len(probabilities), np.intp)
    for row in range(len(row_offsets) - 1):
        small_count = 0
        large_count = 0
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            mass[entry] = probabilities[entry] * (row_offsets[row + 1] - row_offsets[row])
            thresholds[entry] = 0
            aliases[entry] = entry
            if mass[entry] < 1:
                small_entries[small_count] = entry
                small_count += 1
            else:
                large_entries[large_count] = entry
                large_count += 1
        while small_count and large_count:
            entry = small_entries[small_count - 1]
            alias = large_entries[large_count - 1]
            thresholds[entry] = int(mass[entry] * 2.0**32)
            aliases[entry] = alias
            mass[alias] -= 1 - mass[entry]
            if mass[alias] < 1:
                small_entries[small_count - 1] = alias
                large_count -= 1
            else:
                small_count -= 1


class AliasSimulator(NamedTuple):
    """Each step depends on the last, so the chain of loads from a state to the next is as short as possible."""

    row_offsets: (
        IntArray  # of the entries of each state-action pair; the last row draws an episode's first state
    )
    row_width: int  # the common length of the rows, which saves loading `row_offsets`; zero if they differ
    outcomes: Array  # of each entry, followed by that of its alias
    action_count: int
    max_episode_steps: int
    state: IntArray
    episode_step_count: IntArray
    rng_state: RngState

    def get_observation(self) -> tuple[int]:
        return (self.state[0],)

    def reset_episode(self) -> None:
        start = self.row_offsets[-2]
        self.state[0] = _draw_outcome(self, start, self.row_offsets[-1] - start)["code"] >> 1
        self.episode_step_count[0] = 0

    def apply_action(self, action: int) -> tuple[float, bool, bool]:
        row = self.state[0] * self.action_count + action
        if self.row_width:
            outcome = _draw_outcome(self, row * self.row_width, self.row_width)
        else:
            start = self.row_offsets[as_unsigned_index(row)]
            outcome = _draw_outcome(self, start, self.row_offsets[as_unsigned_index(row + 1)] - start)
        self.state[0] = outcome["code"] >> 1
        self.episode_step_count[0] += 1
        return outcome["cost"], outcome["code"] & 1 != 0, self.episode_step_count[0] == self.max_episode_steps


@inline
def _draw_outcome(simulator: AliasSimulator, start: int, width: int) -> np.void:
    bits = draw_bits(simulator.rng_state)
    index = 2 * (start + ((np.int64(bits >> np.uint64(32)) * width) >> 32))
    # Added to the index, since a conditional would become a branch that is mispredicted half of the time.
    is_alias = np.uint32(bits) >= simulator.outcomes[as_unsigned_index(index)]["threshold"]
    return simulator.outcomes[as_unsigned_index(index + is_alias)]


def compute_cumulative_probabilities(probabilities: FloatArray) -> FloatArray:
    """Return the cumulative sums of each row, which end in exactly 1."""
    cumulative = np.cumsum(probabilities, axis=1)
    return cumulative / cumulative[:, -1:]


@inline
def draw_from_row(cumulative: FloatArray, row: int, rng_state: RngState) -> int:
    """Draw an action from a row of cumulative probabilities."""
    uniform = draw_uniform(rng_state)
    action = 0
    for index in range(cumulative.shape[1] - 1):
        action += uniform >= cumulative[as_unsigned_index(row), index]
    return action


def _fill_log(
    simulator: AliasSimulator,
    cumulative: FloatArray,
    rng_state: RngState,
    is_in_episode: BoolArray,
    columns: tuple[IntArray, FloatArray, IntArray, IntArray, BoolArray, BoolArray],
) -> None:
    state, cost, next_state, action, terminated, truncated = columns
    for row in range(len(cost)):
        if not is_in_episode[0]:
            reset_episode(simulator)
        state[row] = simulator.state[0]
        action[row] = draw_from_row(cumulative, min(state[row], len(cumulative) - 1), rng_state)
        cost[row], terminated[row], truncated[row] = apply_action(simulator, action[row])
        next_state[row] = simulator.state[0]
        is_in_episode[0] = not (terminated[row] or truncated[row])


def sample_log(
    simulator: AliasSimulator,
    probabilities: FloatArray,
    rng_state: RngState,
    is_in_episode: BoolArray,
    step_count: int,
) -> Transitions:
    """Run the simulator under a policy [s, a], whose last row serves all later states.

    `is_in_episode` has one entry, which carries the position in an episode from call to call.
    """
    state, action, next_state = np.empty((3, step_count), np.int64)
    terminated, truncated = np.empty((2, step_count), bool)
    columns = (state, np.empty(step_count), next_state, action, terminated, truncated)
    cumulative = compute_cumulative_probabilities(probabilities)
    compile_for(_fill_log, simulator)(simulator, cumulative, rng_state, is_in_episode, columns)
    return Transitions(*columns)
