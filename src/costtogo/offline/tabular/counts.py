"""The counts of a tabular log, in memory proportional to the state-action pairs and transitions that occur."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from costtogo._compiler.dispatch import kernel
from costtogo._utils.types import FloatArray, IntArray, SparseMatrix
from costtogo.offline.log import BATCH_COUNT, DecisionLog
from costtogo.sources.episodes import CENSORED, LINKED, UNOBSERVED

_MAX_DENSE_KEY_COUNT = 2**22  # 32 MB of sums


@kernel
def _add_at(table: FloatArray, keys: IntArray, values: FloatArray) -> None:
    for index in range(len(keys)):
        table[keys[index]] += values[index]


class _KeySums:
    """Sums by integer key: in a table if the keys' range is small, and else as sorted runs."""

    def __init__(self, key_range: int) -> None:
        self._is_dense = key_range <= _MAX_DENSE_KEY_COUNT
        self._table = np.zeros(key_range if self._is_dense else 0)
        self._runs: list[tuple[IntArray, FloatArray]] = [(np.zeros(0, np.int64), np.zeros(0))]
        self._unmerged_count = 0

    def add_values(self, keys: IntArray, values: FloatArray) -> None:
        if self._is_dense:
            _add_at(self._table, keys, values)
            return
        self._runs.append((keys, values))
        self._unmerged_count += len(keys)
        if self._unmerged_count > len(self._runs[0][0]):  # merging at each doubling takes linear time in all
            self._runs = [self.get_totals()]
            self._unmerged_count = 0

    def get_totals(self) -> tuple[IntArray, FloatArray]:
        """Return the sorted keys and their sums. Keys whose sum is 0 may be left out."""
        if self._is_dense:
            keys = np.flatnonzero(self._table)
            return keys, self._table[keys]
        all_keys, values = map(np.concatenate, zip(*self._runs, strict=True))
        keys, indices = np.unique(all_keys, return_inverse=True)
        return keys, np.bincount(indices, values, len(keys))


@kernel
def _encode_transitions(
    state: IntArray,
    action: IntArray,
    cost: FloatArray,
    outcome: IntArray,
    state_count: int,
    action_count: int,
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the observed rows' keys in [state, action] and in [state, action, successor], and their costs.

    The successor `state_count` stands for a censored row, and the one after it for a terminal row.
    """
    pair_keys = np.empty(len(state), np.int64)
    transition_keys = np.empty(len(state), np.int64)
    costs = np.empty(len(state))
    count = 0
    for row in range(len(state)):
        if outcome[row] == UNOBSERVED:
            continue
        if outcome[row] == LINKED:
            successor = np.int64(state[row + 1])
        else:
            successor = np.int64(state_count if outcome[row] == CENSORED else state_count + 1)
        pair_keys[count] = np.int64(state[row]) * action_count + action[row]
        transition_keys[count] = pair_keys[count] * (state_count + 2) + successor
        costs[count] = cost[row]
        count += 1
    return pair_keys[:count], transition_keys[:count], costs[:count]


@dataclass(frozen=True, eq=False, kw_only=True)
class PairCounts:
    """Counts for each *pair*: a state and an action that occur together in an observed row, in sorted order."""

    log: DecisionLog
    keys: IntArray  #: state · action count + action
    row_counts: FloatArray
    cost_sums: FloatArray
    censored_counts: FloatArray
    successor_counts: SparseMatrix  #: [pair, state]
    start_counts: FloatArray  #: [batch, state]

    @property
    def state_count(self) -> int:
        return self.start_counts.shape[1]

    @cached_property
    def states(self) -> IntArray:
        return self.keys // len(self.log.actions)

    @cached_property
    def actions(self) -> IntArray:
        return self.keys % len(self.log.actions)

    @cached_property
    def visits(self) -> FloatArray:
        return np.bincount(self.states, self.row_counts, self.state_count).astype(float)

    @cached_property
    def frequencies(self) -> FloatArray:
        """The logged behaviour's probability of each pair's action in its state."""
        frequencies: FloatArray = self.row_counts / self.visits[self.states]
        return frequencies

    def find_pairs(self, states: IntArray, actions: IntArray) -> IntArray:
        """Return the index of each pair, or -1 if it does not occur."""
        keys = states.astype(np.int64) * len(self.log.actions) + actions
        if self._dense_indices is not None:
            return self._dense_indices.take(keys)
        indices = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[indices] == keys, indices, -1)

    @cached_property
    def _dense_indices(self) -> IntArray | None:
        key_range = self.state_count * len(self.log.actions)
        if key_range > _MAX_DENSE_KEY_COUNT:
            return None
        indices = np.full(key_range, -1, np.int32)
        indices[self.keys] = np.arange(len(self.keys))
        return indices


def count_pairs(log: DecisionLog) -> PairCounts:
    state_count = len(log.states)
    action_count = len(log.actions)
    cost_sums = _KeySums(state_count * action_count)
    transition_counts = _KeySums(state_count * action_count * (state_count + 2))
    start_counts = np.zeros((BATCH_COUNT, state_count))
    for block in log.iterate_blocks():
        pair_keys, transition_keys, costs = _encode_transitions(
            block.state, block.action, block.cost, block.outcome, state_count, action_count
        )
        cost_sums.add_values(pair_keys, costs)
        transition_counts.add_values(transition_keys, np.ones(len(costs)))
        starts = np.flatnonzero(block.step == 0)
        start_keys = block.batch[starts].astype(np.int64) * state_count + block.state[starts]
        _add_at(start_counts.reshape(-1), start_keys, np.ones(len(starts)))
    transition_keys, counts = transition_counts.get_totals()
    pair_keys, successors = np.divmod(transition_keys, state_count + 2)
    keys, pairs = np.unique(pair_keys, return_inverse=True)
    table = scipy.sparse.csr_array((counts, (pairs, successors)), (len(keys), state_count + 2))
    cost_keys, costs = cost_sums.get_totals()
    return PairCounts(
        log=log,
        keys=keys,
        row_counts=table.sum(axis=1),
        cost_sums=np.bincount(keys.searchsorted(cost_keys), costs, len(keys)).astype(float),
        censored_counts=table[:, [state_count]].toarray()[:, 0],
        successor_counts=table[:, :state_count],
        start_counts=start_counts,
    )
