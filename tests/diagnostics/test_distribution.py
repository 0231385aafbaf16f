import numpy as np
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.diagnostics.distribution import TransitionDistribution
from tests.diagnostics.problems import EPISODIC, EPISODIC_POLICY


def test_the_nodes_of_a_model_have_the_stationary_distribution():
    distribution = TransitionDistribution.from_model(EPISODIC, EPISODIC_POLICY)
    expected = ctg.stationary_distribution(EPISODIC, EPISODIC_POLICY)[:, None] * EPISODIC_POLICY
    assert_allclose(distribution.node_probability, expected[distribution.state, distribution.action])


def test_the_chain_of_nodes_preserves_their_distribution_across_episodes():
    distribution = TransitionDistribution.from_model(EPISODIC, EPISODIC_POLICY)
    assert_allclose(distribution.node_probability @ distribution.build_chain(), distribution.node_probability)


def test_merged_rows_keep_the_mean_and_variance_of_their_costs():
    log = ctg.Transitions(state=[0, 0, 0], cost=[1, 3, 7], next_state=[0, 0, 0])
    merged = TransitionDistribution.from_rows(log, log.state, np.zeros(3, int), log.next_state).merge_rows()
    # The first two rows merge. The last one ends the log, and so stays apart.
    assert_allclose([merged.probability, merged.cost, merged.cost_variance], [[2 / 3, 1 / 3], [2, 7], [1, 0]])


def test_a_constant_input_gives_the_geometric_sum_as_its_mean_trace():
    distribution = TransitionDistribution.from_model(EPISODIC, EPISODIC_POLICY)
    inputs = np.ones((len(distribution.state), 1))
    assert_allclose(distribution.compute_mean_traces(inputs, np.full(len(distribution.node), 0.75)), 4)
