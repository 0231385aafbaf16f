import copy
import itertools
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg

LAYOUTS = pytest.mark.parametrize("convert", [np.array, scipy.sparse.csr_array], ids=["dense", "sparse"])


@pytest.mark.parametrize(
    ("P", "cost", "settings", "expected_message"),
    [
        ([[0.9, 0.9], [0, 1]], 0, {}, r"P\[0, 0\].*sums to 1.8"),
        ([[1, 0], [1.5, -0.5]], 0, {}, r"P\[1, 0\].*negative"),
        (scipy.sparse.csr_array([[1, 0], [1.5, -0.5]]), 0, {}, r"P\[1, 0\].*negative"),
        ([[1, 0], [np.nan, 1]], 0, {}, r"P\[1, 0\].*nan"),
        (np.ones((2, 3, 3)) / 3, 0, {}, "from_mdptoolbox"),
        (np.eye(2), [1, np.nan], {}, "cost.*nan"),
        (np.eye(2), [1, 2, 3], {}, "cost must have shape"),
        (np.eye(2), [1, np.inf], {}, "state 1 allows no action"),
        (np.eye(2), 1, {"allowed": [True, True]}, r"allowed must have shape \(2, 1\)"),
        (np.eye(2), 1, {"terminal": [2]}, "terminal must be state indices from 0 to 1"),
        (np.eye(2), 1, {"terminal": [0, 1]}, "every state is terminal"),
        (np.ma.array(np.eye(2), mask=[[0, 1], [0, 0]]), 1, {}, r"P\[0, 0\].*nan"),
        (np.eye(2), np.ma.array([1, 2], mask=[0, 1]), {}, r"cost\[1, 0\] is nan"),
        (np.eye(2), 1, {"allowed": np.ma.array([[1], [1]], mask=[0, 1])}, "allowed must have no missing"),
        (np.eye(2), 1, {"terminal": np.ma.array([0, 1], mask=[0, 1])}, "terminal must have no missing"),
        (np.eye(2), 1, {"start": np.ma.array([0.5, 0.5], mask=[0, 1])}, r"start\[1\] is nan"),
        (np.eye(2), 1, {"start": np.ma.masked}, "start must have no missing"),
        (np.eye(2), 1, {"start": [0.5, 0.6]}, "start must be one state, or 2 probabilities"),
    ],
)
def test_invalid_model_is_rejected(P, cost, settings, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.FiniteMDP(P, cost, **settings)


@LAYOUTS
def test_rows_in_float32_are_normalised(convert):
    mdp = ctg.FiniteMDP(convert(np.full((3, 3), 1 / 3, np.float32)), 1)
    assert_allclose(mdp.P.sum(axis=1), 1, rtol=1e-15)


@LAYOUTS
def test_absorbing_state_with_zero_cost_is_terminal(convert):
    mdp = ctg.FiniteMDP(convert([[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]]), [0, 0, 1])
    assert_array_equal(mdp.terminal, [False, True, False])


def test_infinite_cost_forbids_an_action():
    mdp = ctg.FiniteMDP(np.full((2, 2, 2), 0.5), [[1, np.inf], [1, 2]])
    assert_array_equal(mdp.allowed, [[True, False], [True, True]])


def test_policy_row_may_be_zero_only_where_actions_are_identical():
    mdp = ctg.FiniteMDP(np.full((2, 2, 2), 0.5), [[1, 1], [1, 2]])
    assert_allclose(mdp.chances(np.array([[0, 0], [1, 0]])), [[0.5, 0.5], [1, 0]])
    with pytest.raises(ctg.InputError, match="row 1"):
        mdp.chances(np.zeros((2, 2)))


def make_episodic_mdp(convert):
    return ctg.FiniteMDP(convert([[0.5, 0.5], [0, 1]]), [[1, 2], [0, 0]], terminal=[1])


@LAYOUTS
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda mdp: pickle.loads(pickle.dumps(mdp, 4))])
@pytest.mark.parametrize("name", ["P", "cost", "allowed", "terminal", "start", "continuing"])
def test_arrays_cannot_be_modified(convert, clone, name):
    original = make_episodic_mdp(convert)
    for mdp in (original, clone(original)):
        array = getattr(mdp, name)
        with pytest.raises(ValueError, match="read-only"):
            array *= False


def test_sparse_matrix_cannot_gain_an_entry():
    mdp = make_episodic_mdp(scipy.sparse.csr_array)
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="read-only"):
        mdp.P[1, 0] = 1


def test_outcomes_cannot_be_modified():
    assert not any(array.flags.writeable for array in make_episodic_mdp(np.array).outcomes)


def test_assignment_is_rejected_with_a_remedy():
    mdp = make_episodic_mdp(np.array)
    with pytest.raises(ctg.InputError, match="immutable; build another"):
        mdp.cost = 10 * mdp.cost


@LAYOUTS
def test_arguments_stay_writeable_and_independent(convert):
    P = convert([[0.5, 0.5], [0, 1]])
    cost = np.array([[1.0, 2], [0, 0]])
    terminal = np.array([False, True])
    allowed = np.ones((2, 1), bool)
    start = np.array([1.0, 0])
    mdp = ctg.FiniteMDP(P, cost, terminal=terminal, allowed=allowed, start=start)
    for array in (P, cost, terminal, allowed, start):
        array *= False
    assert_array_equal(mdp.outcomes.cost, [1, 2])
    assert mdp.start @ ctg.solve(mdp, 1).value == pytest.approx(3)  # 1.5 a step, for 2 steps


def sample_random_mdp(outcome_counts):
    """Return P [pair, s'], a policy and a log, for an MDP whose pairs cycle through these numbers of outcomes."""
    rng = np.random.default_rng(0)
    P = np.zeros((120, 60))
    for row, outcome_count in zip(P, itertools.cycle(outcome_counts), strict=False):
        row[rng.choice(60, outcome_count, replace=False)] = rng.dirichlet(np.ones(outcome_count))
    policy = rng.dirichlet([2, 2], 60)
    mdp = ctg.FiniteMDP(P.reshape(60, 2, 60), rng.normal(size=(60, 2, 60)), terminal=[7])
    return P, policy, mdp.simulator(policy, limit=3).sample(400_000, rng=0)


@pytest.mark.parametrize("outcome_counts", [[3] * 12 + [2], [60] + [1] * 11 + [2]], ids=["even", "uneven"])
def test_simulated_frequencies_match_the_model(outcome_counts):
    P, policy, log = sample_random_mdp(outcome_counts)
    pairs = 2 * log.state + log.action
    counts = np.bincount(pairs * 60 + log.next_state, minlength=P.size).reshape(P.shape)
    expected = np.repeat(np.bincount(log.state), 2)[:, None] * policy.reshape(-1, 1) * P
    tolerance = np.where(expected > 0, 5 * np.sqrt(expected) + 2, 0)  # five Poisson standard deviations
    assert (abs(counts - expected) <= tolerance).all()


def test_simulated_episodes_end_at_the_terminal_state_or_the_limit():
    _, _, log = sample_random_mdp([3])
    assert_array_equal(log.terminated, log.next_state == 7)
    assert np.diff(np.flatnonzero(log.terminated | log.truncated)).max() == 3


@LAYOUTS
def test_state_that_is_left_with_a_tiny_probability_is_not_absorbing(convert):
    mdp = ctg.FiniteMDP(convert([[1, 1e-20, 0], [0, 0, 1], [0, 0, 1]]), [0, 1, 0])
    assert_array_equal(mdp.terminal, [False, False, True])


def test_tiny_termination_probability_is_kept():
    mdp = ctg.FiniteMDP([[1, 1e-20], [0, 1]], 1, terminal=[1])
    assert_array_equal(mdp.termination_probability, [[1e-20], [1]])
