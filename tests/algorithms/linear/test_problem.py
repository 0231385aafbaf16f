"""The checks between a user's arrays and the kernels. CI runs them with Numba's bounds checks on."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import costtogo as ctg
from costtogo.algorithms.catalogue import LINEAR_METHODS
from costtogo.features import Tabular
from tests.algorithms.test_contract import make_method

MDP = ctg.problems.garnet(5, 2, rng=0)
LOG = MDP.simulator().sample(600, rng=0)
SIZES = st.integers(1, 3)


@pytest.mark.parametrize(
    ("method", "source", "expected_message"),
    [
        (ctg.TD(np.ones((4, 2)), discount=0.9), LOG, "rows for 4 states"),
        (ctg.TD(Tabular(4), discount=0.9), MDP.simulator(), "rows for 4 states"),
        (ctg.QLearning(Tabular(5, 3), discount=0.9), MDP.simulator(), "3 actions, but the source has 2"),
        (ctg.QLearning(Tabular(5, 1), discount=0.9), LOG, "1 actions, but the source has 2"),
        (ctg.QLearning(np.ones((5, 3, 2)), discount=0.9), MDP.simulator(), "3 actions, but the source has 2"),
        (ctg.TD(eligibility=np.ones((5, 2)), discount=0.9), LOG, "expected 5, got 2"),
        (ctg.TD(discount=0.9, initial=[1, 2]), LOG, "initial must be one number or 5"),
        (ctg.QLearning(discount=0.9), ctg.Transitions([0], [1], [0]), "actions"),
        (ctg.ZapQ(Tabular(10**6), discount=0.9), LOG, "GB of memory"),
        (ctg.TD(discount=0.9), ctg.Transitions([10**12], [1], [0]), "GB of memory"),
        (ctg.Sarsa(discount=0.9, behaviour=ctg.Greedy()), MDP.simulator([0.3, 0.7]), "behaviour differs"),
    ],
)
def test_a_mismatch_is_refused_by_name(method, source, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.fit(method, source, 1)


@st.composite
def draw_source(draw):
    state_count = draw(SIZES)
    action_count = draw(SIZES)
    simulator = ctg.problems.garnet(state_count, action_count, rng=0).simulator()
    if draw(st.booleans()):
        return simulator
    indices = st.lists(st.integers(-1, 3), min_size=2, max_size=2)
    return [simulator.sample(30, rng=0), ctg.Transitions(draw(indices), 1, draw(indices), draw(indices))]


@pytest.mark.parametrize("method_class", LINEAR_METHODS)
@settings(max_examples=60)
@given(draw_source(), SIZES, SIZES, SIZES, SIZES)
def test_any_mismatch_is_refused_or_stays_in_bounds(
    method_class, source, state_count, action_count, policy_rows, policy_columns
):
    # The same kinds of component as in the contract test, so that nothing more is compiled.
    method = make_method(method_class)
    changes = {"features": Tabular(state_count, action_count)}
    if method.features is not None:
        changes["features"] = np.random.default_rng(0).normal(size=(state_count, 5))
    if isinstance(method, ctg.QEvaluation) or (
        isinstance(method, ctg.Prediction) and policy_rows < 3 and "policy" not in method.unsupported_settings
    ):
        changes["policy"] = np.full((policy_rows, policy_columns), 1 / policy_columns)
    try:
        result = ctg.fit(type(method)(**vars(method) | changes), source, 32, rng=0)
    except ctg.CostToGoError:
        return
    assert not np.isnan(result.theta).any()


def test_a_methods_behaviour_acts_in_a_simulator_without_a_policy():
    mdp = ctg.FiniteMDP.from_gymnasium(gymnasium.make("CliffWalking-v1"))
    policy = ctg.EpsilonGreedy(0.1)
    expected = ctg.fit(ctg.Sarsa(discount=0.95), mdp.simulator(policy), 5000, rng=0)
    assert_array_equal(
        ctg.fit(ctg.Sarsa(discount=0.95, behaviour=policy), mdp.simulator(), 5000, rng=0).q, expected.q
    )


def test_a_policy_that_is_not_probabilities_is_refused():
    with pytest.raises(ctg.InputError, match="row 0 of the policy"):
        MDP.simulator(np.full((5, 2), 0.9))
