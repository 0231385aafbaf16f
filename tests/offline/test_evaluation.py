"""`evaluate` on tabular logs."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.offline.tabular import counts
from tests.references.decision_logs import (
    COLUMNS,
    compute_panel_value,
    make_random_log,
    sample_mdp_log,
    simulate_panel,
    solve_counts,
)

RNG = np.random.default_rng(0)
MDP = ctg.FiniteMDP(RNG.dirichlet(np.ones(5), (5, 2)), RNG.normal(size=(5, 2, 5)) + [[0], [1]], terminal=[4])
UNIFORM = np.full((5, 2), 0.5)


def read_panel(*arguments, **options):
    return ctg.read_decisions(simulate_panel(*arguments, **options), "plan", **COLUMNS)


def is_covered(interval, expected):
    return interval[1] <= expected <= interval[2]


def test_values_of_a_short_log_by_hand():
    table = {"id": [1, 2, 1, 2], "x": list("aabb"), "c": [1, 3, 2, None], "end": [0, 0, 1, 0]}
    result = ctg.evaluate(ctg.read_decisions(table, "x", cost="c", episode="id", terminal="end"), 0.5)
    # V(b) = 2 and V(a) = 2 + V(b) / 2. The intervals are all that costs from 0 to 3 allow.
    assert_allclose([result.value, result.low, result.high], [[3, 2], [0, 0], [6, 6]])
    assert not result.trusted


def test_censoring_does_not_inflate_the_hazard():
    result = ctg.evaluate(read_panel(50_000, 3, [0.05]), 0.99)
    assert result.trusted
    assert result.start.value == pytest.approx(compute_panel_value([0.05], 0.99), rel=0.025)


@pytest.mark.parametrize("horizon", [None, 2, 12])
def test_intervals_cover_on_censored_panels(horizon):
    expected = compute_panel_value([0.1], 0.97, horizon or np.inf)
    results = [ctg.evaluate(read_panel(600, 4, [0.1], seed), 0.97, horizon=horizon) for seed in range(80)]
    value, low, high = np.array([result.start for result in results]).T
    assert np.mean((low <= expected) & (expected <= high)) >= 0.88  # the 1% quantile at a rate of 95%
    assert np.median(high - low) / 2 < 3 * np.std(value)


@pytest.mark.parametrize("policy", [None, [0, 1, 0, 1]])
def test_intervals_cover_the_exact_values_of_states(policy):
    expected = -ctg.solve(MDP, 0.9, UNIFORM if policy is None else [*policy, 0]).value[:4]
    hits = []
    for seed in range(60):
        result = ctg.evaluate(
            ctg.read_decisions(sample_mdp_log(MDP, 2000, seed), "state", **COLUMNS), 0.9, policy
        )
        hits.append(
            [*(result.low < expected) & (expected < result.high), is_covered(result.start, expected.mean())]
        )
    assert np.mean(hits) == pytest.approx(0.95, abs=0.04)


def test_the_start_value_of_complete_episodes_is_their_mean_return():
    table = sample_mdp_log(MDP, 3000)
    returns = table.select(pl.col("reward") * 0.9 ** pl.int_range(pl.len()).over("id")).sum().item()
    result = ctg.evaluate(ctg.read_decisions(table, "state", **COLUMNS), 0.9)
    assert result.start.value == pytest.approx(returns / table["id"].n_unique())


def test_a_horizon_follows_the_backward_recursion():
    table = make_random_log(2000, 1).with_columns(ended=False)
    rewards = np.bincount(table["state"], table["reward"]) / np.bincount(table["state"])
    chain = np.zeros((4, 4))
    np.add.at(chain, (table["state"][:-1], table["state"][1:]), 1)
    chain /= chain.sum(axis=1, keepdims=True)
    result = ctg.evaluate(ctg.read_decisions(table, "state", **COLUMNS), 1, horizon=3)
    assert_allclose(result.value, rewards + chain @ (rewards + chain @ rewards))


def test_hidden_hazards_are_noted_and_leave_the_start_value_right():
    result = ctg.evaluate(read_panel(5000, 400, [0.4, 0.02]), 0.95)
    expected = compute_panel_value([0.4, 0.02], 0.95)
    assert result.trusted
    assert is_covered(result.start, expected)
    assert result.estimates["direct"].value > 1.3 * expected
    assert any("not Markov" in note for note in result.notes)


def test_a_censored_remainder_from_a_rejected_model_is_not_trusted():
    result = ctg.evaluate(read_panel(5000, 6, [0.4, 0.02]), 0.95)
    assert "reject the model" in result.reasons[0]


def test_a_horizon_within_the_log_needs_no_model():
    result = ctg.evaluate(read_panel(5000, 6, [0.4, 0.02]), 0.95, horizon=6)
    assert result.trusted
    assert is_covered(result.start, compute_panel_value([0.4, 0.02], 0.95, 6))


@pytest.mark.parametrize("step_reward", [0, 1])
def test_outcomes_on_last_rows_without_a_terminal_column_are_not_trusted(step_reward):
    panel = simulate_panel(500, 100, [0.2]).with_columns(reward=step_reward + 70 * pl.col("ended"))
    result = ctg.evaluate(ctg.read_decisions(panel, "plan", reward="reward", episode="id"), 0.99)
    assert "look like outcomes" in result.reasons[0]


def test_a_policy_that_leads_to_no_logged_outcome_is_not_trusted():
    table = make_random_log(3000, 300).filter((pl.col("state") > 0) | (pl.col("action") == 0)).drop("t")
    result = ctg.evaluate(ctg.read_decisions(table, "state", **COLUMNS), 0.9, [1, 1, 1, 1])
    assert "the log does not show" in result.reasons[0]


def make_confounded_log():
    """The reward is 10 for the ill, who are treated more often. Treatment adds 1, so treating all is worth 6."""
    rng = np.random.default_rng(0)
    is_ill = rng.random(20_000) < 0.5
    probability = np.where(is_ill, 0.8, 0.2)
    action = rng.random(20_000) < probability
    columns = {"id": np.arange(20_000), "state": 0, "action": 1 * action, "reward": 10.0 * is_ill + action}
    return pl.DataFrame(
        columns | {"ended": True, "p": np.where(action, probability, 1 - probability), "p1": probability}
    )


def test_logged_propensities_correct_for_what_the_state_lacks():
    result = ctg.evaluate(
        ctg.read_decisions(make_confounded_log(), "state", propensity="p", **COLUMNS), 1, [1]
    )
    assert result.trusted
    assert is_covered(result.start, 6)
    assert is_covered(result.estimates["importance_sampling"], 6)
    assert result.estimates["direct"].value == pytest.approx(9, abs=0.1)
    assert any("direct estimate disagrees" in note for note in result.notes)


def test_propensities_of_the_wrong_action_are_not_trusted():
    result = ctg.evaluate(
        ctg.read_decisions(make_confounded_log(), "state", propensity="p1", **COLUMNS), 1, [0]
    )
    assert "importance ratios average" in result.reasons[0]


def test_a_state_allows_for_a_rare_cost_that_only_another_has_shown():
    costs = np.zeros(2000)
    costs[[0, 2]] = 5000
    table = {"state": np.arange(2000) % 2, "cost": costs, "ended": np.ones(2000)}
    result = ctg.evaluate(ctg.read_decisions(table, "state", cost="cost", terminal="ended"), 1)
    assert result.value[1] == 0
    assert result.high[1] >= 3 * 5000 / 1000  # the rule of three


def test_q_values_are_those_of_the_exact_solver():
    result = ctg.evaluate(ctg.read_decisions(sample_mdp_log(MDP, 100_000), "state", **COLUMNS), 0.9)
    assert result.q_values.columns == ["state", "action", "q"]
    assert_allclose(result.q_values["q"], -ctg.solve(MDP, 0.9, UNIFORM).q[:4].ravel(), atol=0.06)


def test_a_state_column_keeps_its_name_in_the_frame_of_values():
    log = ctg.read_decisions(make_random_log(500, 50).rename({"state": "value"}), "value", **COLUMNS)
    assert ctg.evaluate(log, 0.9).values.columns == ["value", "value_", "low", "high", "visits"]


def test_sparse_counts_equal_dense_ones(monkeypatch):
    log = ctg.read_decisions(make_random_log(2000, 200), "state", **COLUMNS)
    expected = ctg.evaluate(log, 0.9, [0, 1, 0, 1]).start
    monkeypatch.setattr(counts, "_MAX_DENSE_KEY_COUNT", 0)
    assert_allclose(ctg.evaluate(log, 0.9, [0, 1, 0, 1]).start, expected)


def test_memory_follows_the_pairs_that_occur():
    rng = np.random.default_rng(0)
    table = {
        "s": rng.integers(1000, size=50_000),
        "a": rng.integers(10_000, size=50_000),
        "c": rng.random(50_000),
    }
    log = ctg.read_decisions(table, "s", cost="c", action="a")
    ctg.evaluate(log, 0.9)  # compiles
    tracemalloc.start()
    ctg.evaluate(log, 0.9)
    ctg.improve(log, 0.9).to_dict()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1000 * 10_000  # one dense table


def test_an_undiscounted_log_that_never_ends_is_refused():
    with pytest.raises(ctg.NoSolutionError, match="never ends"):
        ctg.evaluate(read_panel(100, 5, [1e-9]), 1)


def test_bus_engines(data_directory):
    path = data_directory / "decisions/bus_engines/group4.csv"
    table = pl.read_csv(path).select("state", id="bus", reward="cost", ended=False)
    result = ctg.evaluate(ctg.read_decisions(path, "state", cost="cost", episode="bus"), 0.95)
    assert_allclose(result.value, solve_counts(table, 0.95)[result.states])
