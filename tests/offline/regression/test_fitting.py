"""`evaluate` and `improve` on logs whose states are not tabulated. True values come from Monte Carlo."""

import numpy as np
import polars as pl
import pytest
import scipy.signal
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from tests.references.decision_logs import COLUMNS, compute_panel_value, simulate_panel
from tests.references.decision_processes import (
    compute_true_value,
    make_accounts,
    make_interaction,
    simulate_log,
)

PROCESSES = {"accounts": make_accounts(), "interaction": make_interaction()}


def make_policy(rule):
    return lambda states: np.column_stack([1 - rule(states), rule(states)])


@pytest.fixture(scope="module", params=PROCESSES)
def case(request):
    process = PROCESSES[request.param]
    log = ctg.read_decisions(simulate_log(process, 6000, 10, seed=0), process.state_columns, **COLUMNS)
    return process, log, ctg.improve(log, process.discount)


def test_the_value_of_a_rule_is_covered(case):
    process, log, _ = case
    result = ctg.evaluate(log, process.discount, make_policy(process.rule), level=0.99)
    expected = compute_true_value(process, process.rule)
    assert result.trusted
    assert result.start.low < expected < result.start.high < result.start.low + 0.25 * expected


def test_the_policy_gains_most_of_what_a_good_rule_does(case):
    process, _, improvement = case
    rules = [None, process.rule, lambda states: improvement.get_action_probabilities(states)[:, 1]]
    logged, good, learned = (compute_true_value(process, rule, 3000) for rule in rules)
    assert improvement.trusted
    assert learned - logged > 0.75 * (good - logged)


def test_the_rules_name_only_the_columns_that_matter(case):
    process, _, improvement = case
    text = " ".join(rule.condition for rule in improvement.rules)
    assert "health" in text or ("demand" in text and "season" in text)
    assert process.state_columns[-1] not in text  # it does not bear on the best action
    assert sum(rule.fraction * rule.agreement for rule in improvement.rules) > 0.8


def test_a_saved_policy_acts_the_same(case, tmp_path):
    process, _, improvement = case
    states = simulate_log(process, 200, 1, seed=1)
    improvement.save(tmp_path / "policy.npz")
    assert_array_equal(
        ctg.load(tmp_path / "policy.npz").get_action_probabilities(states),
        improvement.get_action_probabilities(states),
    )


def test_a_state_far_outside_the_log_keeps_the_behaviour(case):
    process, _, improvement = case
    states = simulate_log(process, 5, 1, seed=1).with_columns(pl.lit(1e3).alias(process.state_columns[2]))
    assert np.isnan(improvement.get_action_probabilities(states)).all()


def make_bandit_log(get_probability, get_reward, action_count=2):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (8000, 2))
    action = rng.binomial(action_count - 1, get_probability(x))
    table = {
        "x": x[:, 0],
        "y": x[:, 1],
        "action": action,
        "reward": get_reward(x, action) + rng.normal(size=8000),
    }
    return ctg.read_decisions(table | {"id": np.arange(8000), "ended": np.ones(8000)}, ["x", "y"], **COLUMNS)


def test_a_policy_outside_a_deterministic_behaviour_is_not_trusted():
    log = make_bandit_log(lambda x: x[:, 0] > 0, lambda x, action: x[:, 0] * action)
    result = ctg.evaluate(log, 1, lambda states: np.ones(len(states), int))
    assert "Overlap is poor" in result.reasons[0]
    assert result.overlap.unsupported_fraction == pytest.approx(0.5, abs=0.03)


def test_a_deterministic_behaviour_allows_no_improvement():
    assert not ctg.improve(
        make_bandit_log(lambda x: x[:, 0] > 0, lambda x, action: x[:, 0] - action), 1
    ).trusted


def test_the_best_of_three_actions_is_found():
    log = make_bandit_log(
        lambda x: np.full(len(x), 0.5), lambda x, action: -((action - 1 - 2 * x[:, 0]) ** 2), 3
    )
    actions = ctg.improve(log, 1).policy.get_actions({"x": [-0.8, 0.0, 0.8], "y": [0.0] * 3})
    assert actions.to_list() == [0, 1, 2]


def test_q_values_give_the_effect_of_each_action():
    q = ctg.evaluate(
        make_bandit_log(lambda x: np.full(len(x), 0.5), lambda x, action: 3 * x[:, 0] * action), 1
    ).q_values
    assert np.sqrt(np.mean((q["q"] - 3 * q["x"] * q["action"]).to_numpy() ** 2)) < 0.15


def add_noise_column(panel):
    return panel.with_columns(x=np.random.default_rng(0).normal(size=len(panel)))


@pytest.mark.parametrize("horizon", [None, 8])
def test_censoring_does_not_inflate_the_hazard(horizon):
    log = ctg.read_decisions(add_noise_column(simulate_panel(10_000, 3, [0.1], seed=1)), "x", **COLUMNS)
    result = ctg.evaluate(log, 0.97, horizon=horizon, level=0.99)
    assert result.start.low < compute_panel_value([0.1], 0.97, horizon or np.inf) < result.start.high
    assert result.start.high < 1.12 * result.start.low


def test_a_tenure_that_the_log_never_passes_is_not_extrapolated():
    panel = add_noise_column(simulate_panel(2000, 5, [0.05])).with_columns(
        tenure=pl.int_range(pl.len()).over("id")
    )
    for real in [False, "tenure"]:
        log = ctg.read_decisions(panel, ["x", "tenure"], real=real, **COLUMNS)
        assert "the log does not show" in ctg.evaluate(log, 0.97).reasons[0]
        assert ctg.evaluate(log, 0.97, horizon=5).trusted


@pytest.mark.parametrize(
    ("features", "tolerance"), [("quadratic", 0.05), ("fourier", 0.1), ("tiles", 0.25), (None, 0.1)]
)
def test_features_fit_a_quadratic_value(features, tolerance):
    x = scipy.signal.lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=20_000))
    log = ctg.read_decisions({"x": x + 1000, "cost": x**2}, "x", cost="cost", real=True)
    result = ctg.evaluate(log, 0.8, features=features)
    states = np.subtract(result.states, 1000)
    is_central = abs(states) < 2.5
    # V = p·x² + c with p = 1 / (1 - 0.8 / 4) and c = 0.8·p / (1 - 0.8).
    assert_allclose(result.value[is_central], 1.25 * states[is_central] ** 2 + 5, rtol=tolerance)


def test_features_give_the_same_value_on_interleaved_episodes():
    table = simulate_log(PROCESSES["interaction"], 500, 10, seed=0)
    logs = [
        ctg.read_decisions(rows, "size", real=True, **COLUMNS) for rows in (table, table.sort("id", "date"))
    ]
    by_date, by_episode = (ctg.evaluate(log, 0.9, features="linear") for log in logs)
    assert by_date.trusted
    assert_allclose(by_date.start, by_episode.start)


def test_features_need_real_columns():
    with pytest.raises(ctg.InputError, match="real=True"):
        ctg.evaluate(
            ctg.read_decisions(simulate_panel(50, 5, [0.1]), "plan", **COLUMNS), 0.9, features="linear"
        )


def test_a_policy_that_drives_the_state_out_of_the_log_is_not_trusted():
    actions = 1 * (np.random.default_rng(0).random(20_000) < 0.25)
    level = scipy.signal.lfilter([0, 1], [1, -0.87], actions)  # always acting takes it to 7.7
    table = {"level": level, "action": actions, "reward": actions - 3 * np.maximum(level - 5, 0)}
    log = ctg.read_decisions(table, "level", reward="reward", action="action")
    assert "Overlap is poor" in ctg.evaluate(log, 0.9, lambda states: [1] * len(states)).reasons[0]


@pytest.mark.parametrize("label_count", [300, 3000])
def test_a_column_of_many_labels_that_drives_the_choice_does_not_confound(label_count):
    rng = np.random.default_rng(0)
    stores = rng.integers(label_count, size=9000)
    levels = rng.normal(size=label_count)[stores]
    actions = 1 * (rng.random(9000) < scipy.special.expit(levels))
    table = {
        "store": stores,
        "x": rng.normal(size=9000),
        "action": actions,
        "reward": levels + rng.normal(size=9000),
    }
    table |= {"id": np.arange(9000), "ended": np.ones(9000)}
    log = ctg.read_decisions(table, ["store", "x"], labels="store", **COLUMNS)
    result = ctg.evaluate(log, 1, lambda states: [1] * len(states))
    assert result.estimates["direct"].value == pytest.approx(
        levels.mean(), abs=0.06
    )  # the action does nothing


def test_a_jump_of_the_reward_at_the_behaviours_threshold_is_not_credited_to_the_action():
    log = make_bandit_log(lambda x: np.where(x[:, 0] > 0.37, 0.95, 0.05), lambda x, _: 20 * (x[:, 0] > 0.37))
    assert not any(ctg.improve(log, 1, rng=seed).trusted for seed in range(3))


def test_a_column_that_names_the_episodes_does_not_change_the_value():
    panel = add_noise_column(simulate_panel(800, 12, [0.1])).with_columns(name=pl.format("c{}", "id"))
    plain, named = (
        ctg.evaluate(ctg.read_decisions(panel, state, **COLUMNS), 0.95) for state in ("x", ["x", "name"])
    )
    assert named.start.value == pytest.approx(plain.start.value, rel=0.005)


def test_a_regression_far_beyond_the_logged_episodes_is_not_trusted():
    log = ctg.read_decisions(add_noise_column(simulate_panel(2000, 3, [0.02])), "x", **COLUMNS)
    assert "times as long" in ctg.evaluate(log, 1).reasons[0]
