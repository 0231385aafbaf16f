"""The steady state of a source as a weighted list of transitions: exact from a model, or counted from a log."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse

from costtogo._utils.memory import check_memory
from costtogo._utils.types import BoolArray, FloatArray, IntArray, SparseMatrix
from costtogo.core.transitions import Transitions
from costtogo.models.finite import FiniteMDP
from costtogo.models.finite_outcomes import expand_row_offsets
from costtogo.solvers.chains import Resolvent, build_policy_chain, compute_stationary_distribution

_NUMBERS_PER_TRANSITION = 12  # the fields below, and the temporary arrays that build them


@dataclass(frozen=True, kw_only=True)
class TransitionDistribution:
    """A *node* is a state with its action. A transition leads to the next node, which may start a new episode."""

    state: IntArray  #: [node], as a row of the features
    action: IntArray  #: [node]
    node: IntArray  #: [transition], like all fields below
    next_node: IntArray
    probability: FloatArray
    cost: FloatArray
    cost_variance: FloatArray
    next_state: IntArray
    terminated: BoolArray
    ends_episode: BoolArray  #: terminated or truncated
    is_merged: bool = True  #: False if each row of a log is a node of its own

    @classmethod
    def from_model(cls, mdp: FiniteMDP, action_probabilities: FloatArray) -> Self:
        """List the transitions of a behaviour [s, a]. A time limit is ignored."""
        chain = build_policy_chain(mdp.continuing, action_probabilities)
        state_probabilities = compute_stationary_distribution(chain, mdp.start)
        pair_probabilities = (state_probabilities[:, None] * action_probabilities).ravel()
        node_pairs = np.flatnonzero(pair_probabilities)
        outcomes = mdp.outcomes
        outcome_pairs = expand_row_offsets(outcomes.row_offsets)
        visited_outcomes = np.flatnonzero(pair_probabilities[outcome_pairs])

        node_choice = _build_pair_choice(action_probabilities, mdp.start)[:, node_pairs]
        choice_rows = np.where(outcomes.terminated, mdp.states, outcomes.next_state)[visited_outcomes]
        transition_count = np.diff(node_choice.indptr)[choice_rows].sum()
        check_memory(
            "the list of all transitions", _NUMBERS_PER_TRANSITION * transition_count, "diagnose from a log"
        )
        successors = node_choice[choice_rows].tocoo()
        outcome = visited_outcomes[successors.row]
        pair = outcome_pairs[outcome]
        probability = pair_probabilities[pair] * outcomes.probability[outcome] * successors.data
        return cls(
            state=node_pairs // mdp.actions,
            action=node_pairs % mdp.actions,
            node=(np.cumsum(pair_probabilities > 0) - 1)[pair],
            next_node=successors.col,
            probability=probability / probability.sum(),
            cost=outcomes.cost[outcome],
            cost_variance=np.zeros(len(outcome)),
            next_state=outcomes.next_state[outcome],
            terminated=outcomes.terminated[outcome],
            ends_episode=outcomes.terminated[outcome],
        )

    @classmethod
    def from_rows(cls, log: Transitions, state: IntArray, action: IntArray, next_state: IntArray) -> Self:
        """Make each row a node. The last row leads back to the first, which makes the rows a steady state."""
        rows = np.arange(len(log))
        ends_episode = log.terminated | log.truncated
        ends_episode[-1] = True
        return cls(
            state=state,
            action=action,
            node=rows,
            next_node=np.roll(rows, -1),
            probability=np.full(len(log), 1 / len(log)),
            cost=log.cost,
            cost_variance=np.zeros(len(log)),
            next_state=next_state,
            terminated=log.terminated,
            ends_episode=ends_episode,
            is_merged=False,
        )

    def merge_rows(self) -> TransitionDistribution:
        """Merge the rows of `from_rows` that differ only in their cost, which keeps its mean and variance."""
        action_count = self.action.max() + 1
        node_pairs, node = np.unique(self.state * action_count + self.action, return_inverse=True)
        next_node = node[self.next_node]
        columns = (node, next_node, self.next_state, self.ends_episode, self.terminated)
        sizes = (len(node_pairs), len(node_pairs), self.next_state.max() + 1, 2, 2)
        _, first_row, group, row_counts = np.unique(
            np.ravel_multi_index(columns, sizes), return_index=True, return_inverse=True, return_counts=True
        )
        mean_cost = np.bincount(group, self.cost) / row_counts
        return TransitionDistribution(
            state=node_pairs // action_count,
            action=node_pairs % action_count,
            node=node[first_row],
            next_node=next_node[first_row],
            probability=row_counts / len(node),
            cost=mean_cost,
            cost_variance=np.bincount(group, (self.cost - mean_cost[group]) ** 2) / row_counts,
            next_state=self.next_state[first_row],
            terminated=self.terminated[first_row],
            ends_episode=self.ends_episode[first_row],
        )

    @cached_property
    def node_probability(self) -> FloatArray:
        """The stationary distribution of the nodes."""
        return np.bincount(self.node, self.probability, len(self.state))

    @cached_property
    def _outgoing(self) -> SparseMatrix:
        """[node, transition], the probability of each transition given its node."""
        conditional_probability = self.probability / self.node_probability[self.node]
        return scipy.sparse.csr_array((conditional_probability, (self.node, np.arange(len(self.node)))))

    def build_chain(self, factors: FloatArray | float = 1.0) -> SparseMatrix:
        """Return the transition matrix of the nodes, with each transition's probability times its factor."""
        entries = self.probability * factors / self.node_probability[self.node]
        return scipy.sparse.csr_array((entries, (self.node, self.next_node)), (len(self.state),) * 2)

    def average_by_node(self, transition_values: FloatArray) -> FloatArray:
        """Return the conditional mean of the values given each node."""
        return self._outgoing @ transition_values

    def compute_mean_traces(self, inputs: FloatArray, decay: FloatArray) -> FloatArray:
        """Return the mean trace at each node, if it gains `inputs` there and `decay` scales it on each transition."""
        if not decay.any():
            return inputs
        weights = self.node_probability[:, None]
        return Resolvent()(self.build_chain(decay).T, weights * inputs) / weights


def _build_pair_choice(action_probabilities: FloatArray, start: FloatArray) -> SparseMatrix:
    """Return the probability of each state-action pair given the state. An extra last row is for a new episode."""
    pairs = np.arange(action_probabilities.size)
    states = pairs // action_probabilities.shape[1]
    choice = scipy.sparse.csr_array((action_probabilities.ravel(), (states, pairs)))
    return scipy.sparse.vstack([choice, scipy.sparse.csr_array((start @ choice)[None])], "csr")
