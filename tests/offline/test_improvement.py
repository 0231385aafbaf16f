"""`improve` on tabular logs."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import costtogo as ctg
from tests.references.decision_logs import COLUMNS, sample_mdp_log, simulate_panel

RNG = np.random.default_rng(0)
MDP = ctg.FiniteMDP(RNG.dirichlet(np.ones(5), (5, 2)), RNG.normal(size=(5, 2, 5)) + [[0], [1]], terminal=[4])


@pytest.fixture(scope="module")
def improvement():
    return ctg.improve(ctg.read_decisions(sample_mdp_log(MDP, 20_000), "state", **COLUMNS), 0.9)


def test_the_gain_is_that_of_the_exact_solver(improvement):
    new_value = ctg.solve(MDP, 0.9, np.vstack([improvement.chances, [1, 0]])).value
    expected = (ctg.solve(MDP, 0.9, np.full((5, 2), 0.5)).value - new_value)[:4].mean()
    assert improvement.trusted
    assert improvement.gain.low < expected < improvement.gain.high


def test_the_policy_is_optimal_where_it_changes(improvement):
    expected = ctg.solve(MDP, 0.9).policy[:4]
    assert_array_equal(improvement.chances.argmax(axis=1)[improvement.changed], expected[improvement.changed])


def test_an_unknown_state_keeps_the_logged_behaviour(improvement):
    probabilities = improvement.get_action_probabilities(pl.DataFrame({"state": [9, 0]}))
    assert_array_equal(probabilities, [[np.nan, np.nan], improvement.chances[0]])


def test_a_saved_policy_acts_the_same(improvement, tmp_path):
    improvement.save(tmp_path / "policy.npz")
    states = {"state": [3, 2, 1, 0]}
    assert_array_equal(
        ctg.load(tmp_path / "policy.npz").get_action_probabilities(states),
        improvement.get_action_probabilities(states),
    )


def test_a_useless_offer_is_not_certified_on_censored_panels():
    logs = (
        ctg.read_decisions(simulate_panel(2000, 3, [0.05], seed, 0.1), "plan", **COLUMNS)
        for seed in range(60)
    )
    assert sum(ctg.improve(log, 0.99).trusted for log in logs) <= 2  # the 98% quantile at a rate of 1%


def simulate_machines(seed):
    """Service costs 20 and resets the wear. Without it a worn machine fails at a cost of 5,000, so it pays."""
    rng = np.random.default_rng(seed)
    wear = np.zeros(120, int)
    frames = []
    for _ in range(50):
        is_serviced = rng.random(120) < np.array([0.02, 0.15, 0.5])[wear]
        has_failed = ~is_serviced & (rng.random(120) < np.array([0, 0.0005, 0.01])[wear])
        reward = -20 * is_serviced - 5000 * has_failed
        frames.append(
            pl.DataFrame({"id": np.arange(120), "wear": wear, "action": 1 * is_serviced, "reward": reward})
        )
        wear = np.where(is_serviced | has_failed, 0, np.minimum(wear + (rng.random(120) < 0.1), 2))
    return pl.concat(frames)


def test_rare_failures_do_not_certify_skipping_the_service():
    for seed in range(40):
        log = ctg.read_decisions(simulate_machines(seed), "wear", **COLUMNS | {"terminal": None})
        result = ctg.improve(log, 0.98)
        assert not result.trusted or result.chances[2, 1] > 0


def make_investment_log():
    """Investing costs 1 at once, and returns 3 two steps later."""
    actions = np.random.default_rng(0).integers(2, size=1000)
    states = np.column_stack([np.zeros(1000, int), 1 + actions, 3 + actions])
    rewards = np.outer(actions, [-1, 0, 3])
    table = {
        "state": states.ravel(),
        "action": np.outer(actions, [1, 0, 0]).ravel(),
        "reward": rewards.ravel(),
    }
    return ctg.read_decisions(
        table | {"id": np.arange(3000) // 3, "ended": np.arange(3000) % 3 == 2}, "state", **COLUMNS
    )


@pytest.mark.parametrize(
    ("horizon", "expected_action", "expected_gain"), [(2, 0, 0.5), (3, 1, 1), (None, 1, 1)]
)
def test_the_horizon_decides_whether_an_investment_pays(horizon, expected_action, expected_gain):
    result = ctg.improve(make_investment_log(), 1, horizon)
    assert result.chances[0, expected_action] == 1
    assert result.gain.value == pytest.approx(expected_gain, abs=0.1)


def test_an_absorbing_state_with_no_cost_needs_no_discount():
    rng = np.random.default_rng(0)
    state = np.tile([0, 1, 1], 2000)
    action = rng.integers(2, size=6000)
    table = {
        "s": state,
        "a": action,
        "c": (action + rng.normal(size=6000)) * (state == 0),
        "e": np.arange(6000) // 3,
    }
    result = ctg.improve(ctg.read_decisions(table, "s", cost="c", action="a", episode="e"), 1)
    assert result.trusted
    assert result.gain.low <= 0.5 <= result.gain.high  # half of the logged actions cost 1


def test_states_that_only_one_half_shows_do_not_hide_a_gain():
    rng = np.random.default_rng(0)
    rows = []
    for episode in range(500):  # each waits in a state of its own, and then pays for its choice
        choice = int(rng.integers(2))
        rows += [(episode + 1, int(rng.integers(2)), 0.01, False) for _ in range(5)] + [
            (0, choice, choice, True)
        ]
    table = pl.DataFrame(rows, {"s": int, "a": int, "c": float, "end": bool}, orient="row")
    result = ctg.improve(ctg.read_decisions(table, "s", cost="c", action="a", terminal="end"), 1)
    assert result.trusted
    assert np.flatnonzero(result.changed).tolist() == [0]
    assert result.gain.low <= 0.5 <= result.gain.high


def test_a_short_log_is_refused():
    with pytest.raises(ctg.PoorDataError, match="takes 300 decisions"):
        ctg.improve(ctg.read_decisions(sample_mdp_log(MDP, 200), "state", **COLUMNS), 0.9)
