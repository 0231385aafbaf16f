"""The Markov chain that the counts of a tabular log describe, under a policy.

A policy is a sparse matrix [state, action]. In a state whose row is empty, it keeps the logged behaviour.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import diags_array

from costtogo._utils.types import BoolArray, FloatArray, IntArray, SparseMatrix
from costtogo.offline.estimation.bellman_model import BellmanModel, Objective, make_endless_error
from costtogo.offline.estimation.overlap import Overlap, sum_by_propensity
from costtogo.offline.estimation.row_kernels import EncodedBlock, SparseRows
from costtogo.offline.tabular.counts import PairCounts
from costtogo.solvers.chains import compute_graph_distance

_PROBABILITY_TOLERANCE = 1e-9
_MAX_IMPROPER_FRACTION = 0.5  # of the rows; less is taken for exits that the log happens not to show


class _FeatureMap(NamedTuple):
    """Each pair that the policy chooses has a feature. So has each state in which it keeps the behaviour."""

    pair_features: IntArray  #: -1 for a pair that the policy never chooses
    pair_probabilities: FloatArray  #: 1 where the behaviour is kept
    is_kept: BoolArray  #: by state


def make_logged_policy(counts: PairCounts) -> SparseMatrix:
    return scipy.sparse.csr_array((counts.state_count, len(counts.log.actions)))


def _map_features(counts: PairCounts, policy: SparseMatrix) -> _FeatureMap:
    is_kept = policy.sum(axis=1) == 0
    entries = policy.tocoo()
    pairs = counts.find_pairs(entries.row, entries.col)
    probabilities = is_kept[counts.states].astype(float)
    probabilities[pairs[pairs >= 0]] = entries.data[pairs >= 0]
    has_new_feature = (probabilities > 0) & (
        ~is_kept[counts.states] | (np.diff(counts.states, prepend=-1) > 0)
    )
    features = np.where(probabilities > 0, has_new_feature.cumsum() - 1, -1)
    return _FeatureMap(features.astype(np.int32), probabilities, is_kept)


def _iterate_encoded_blocks(counts: PairCounts, feature_map: _FeatureMap) -> Iterator[EncodedBlock]:
    # The last entry of each lookup serves the index -1: a pair that occurs only in an unobserved row.
    features = np.append(feature_map.pair_features.clip(0), np.int32(0))
    is_modelled = np.append(feature_map.pair_features >= 0, False).astype(float)
    probabilities = np.append(feature_map.pair_probabilities, 0)
    frequencies = np.append(counts.frequencies, 1)
    is_logged_policy = feature_map.is_kept.all()
    state_features = np.zeros(counts.state_count, np.int32)
    state_features[counts.states] = features[:-1]
    for block in counts.log.iterate_blocks():
        ones = np.ones((len(block.cost), 1))
        if is_logged_policy:
            pair = SparseRows(state_features.take(block.state)[:, None], ones)
            ratio = ones[:, 0]
        else:
            pairs = counts.find_pairs(block.state, block.action)
            pair = SparseRows(features[pairs][:, None], is_modelled[pairs][:, None])
            propensity = frequencies[pairs] if block.propensity is None else block.propensity
            ratio = np.where(feature_map.is_kept[block.state], 1, probabilities[pairs] / propensity)
        policy = SparseRows(block.state[:, None], ones)
        yield EncodedBlock(block.cost, block.outcome, block.step, block.batch, pair, policy, ratio)


def _find_trapped_states(chain: SparseMatrix) -> BoolArray:
    can_terminate = chain.sum(axis=1) < 1 - _PROBABILITY_TOLERANCE
    is_trapped: BoolArray = np.isinf(compute_graph_distance(chain, can_terminate))
    return is_trapped


def _find_endless_states(chain: SparseMatrix, cost: FloatArray) -> tuple[BoolArray, BoolArray]:
    """Return the states that never terminate and have no cost ahead, and those whose total cost is not finite."""
    is_cost_free = _find_trapped_states(chain) & np.isinf(compute_graph_distance(chain, cost != 0))
    return is_cost_free, _find_trapped_states(diags_array(1.0 * ~is_cost_free) @ chain)


def _compute_influence(row_counts: FloatArray) -> SparseMatrix:
    """The residuals of a mean of n rows understate their variance by the factor (n - 1) / n."""
    return diags_array(1 / np.sqrt(row_counts * (row_counts - 1)).clip(1), format="csr")


def build_tabular_model(counts: PairCounts, policy: SparseMatrix, objective: Objective) -> BellmanModel:
    """Pool the counts by the policy's features.

    Raises:
        NoSolutionError: If there is no discount and no horizon, and most of the log never terminates.
    """
    feature_map = _map_features(counts, policy)
    pairs = np.flatnonzero(feature_map.pair_features >= 0)
    features = feature_map.pair_features[pairs]
    feature_count = features.max(initial=0) + 1
    pooling = scipy.sparse.csr_array(
        (np.ones(len(pairs)), (features, pairs)), (feature_count, len(counts.keys))
    )
    row_counts = pooling @ counts.row_counts
    successor_counts = pooling @ counts.successor_counts
    linked_counts = successor_counts.sum(axis=1)
    cost = pooling @ counts.cost_sums / row_counts.clip(1)
    survival = diags_array(
        (linked_counts + pooling @ counts.censored_counts) / row_counts.clip(1), format="csr"
    )
    successor = diags_array(1 / linked_counts.clip(1)) @ successor_counts
    firsts = pairs[np.diff(features, prepend=-1) > 0]
    choice = scipy.sparse.csr_array(
        (feature_map.pair_probabilities[firsts], (counts.states[firsts], np.arange(len(firsts)))),
        (counts.state_count, feature_count),
    )
    unknown_choice = (1 - choice.sum(axis=1)).round(12)
    if np.isinf(objective.max_step_count):
        is_cost_free, is_improper = _find_endless_states(choice @ survival @ successor, choice @ cost)
        is_whole_log = feature_map.is_kept.all() and counts.log.selected_folds is None
        if is_whole_log and counts.visits[is_improper].sum() > _MAX_IMPROPER_FRACTION * counts.visits.sum():
            raise make_endless_error()
        choice = diags_array(1.0 * ~(is_cost_free | is_improper)) @ choice
        unknown_choice[is_improper] = 1
    return BellmanModel(
        objective=objective,
        cost=cost,
        survival=survival,
        successor=successor,
        policy=choice,
        inverse_gram=diags_array(1 / row_counts.clip(1), format="csr"),
        outcome_influence=_compute_influence(row_counts),
        successor_influence=_compute_influence(linked_counts),
        feature_sums=row_counts,
        start_sums=counts.start_counts,
        start_counts=counts.start_counts.sum(axis=1),
        unknown_choice=unknown_choice,
        unknown_successor=1.0 * (linked_counts == 0),
        iterate_blocks=partial(_iterate_encoded_blocks, counts, feature_map),
    )


def compute_pair_values(counts: PairCounts, next_value: FloatArray, discount: float) -> FloatArray:
    """Return Q of each pair, given the values of the states at the next stage."""
    linked_counts = counts.successor_counts.sum(axis=1)
    successor_values = counts.successor_counts @ next_value / linked_counts.clip(1)
    totals = counts.cost_sums + discount * (linked_counts + counts.censored_counts) * successor_values
    q: FloatArray = totals / counts.row_counts
    return q


def measure_tabular_overlap(counts: PairCounts, policy: SparseMatrix) -> Overlap:
    entries = policy.tocoo()
    propensities = np.append(counts.frequencies, 0)[counts.find_pairs(entries.row, entries.col)]
    weights = entries.data * counts.visits[entries.row] / counts.visits.sum()
    return Overlap(
        tuple(sum_by_propensity(propensities, weights).tolist()), float(weights[propensities == 0].sum())
    )
