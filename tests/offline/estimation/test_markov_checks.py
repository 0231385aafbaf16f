"""Logs whose state lacks part of the history. The expected values follow from how the logs are made."""

import numpy as np
import pytest

import costtogo as ctg
from tests.references.decision_logs import COLUMNS, simulate_panel


def read_episodes(rewards, actions=0):
    """Read arrays [episode, step] as a log with one state."""
    ids, steps = np.indices(rewards.shape)
    table = {"id": ids, "t": steps, "state": 0, "action": actions, "reward": rewards}
    table = {name: np.broadcast_to(values, rewards.shape).ravel() for name, values in table.items()}
    return ctg.read_decisions(table, "state", **COLUMNS | {"terminal": None})


@pytest.mark.parametrize("shape", [(1000, 20), (1, 5000)])
@pytest.mark.parametrize("delay", [1, 4])
def test_a_delayed_cost_does_not_certify_the_action_that_causes_it(shape, delay):
    rng = np.random.default_rng(0)
    actions = 1 * (rng.random(shape) < 0.2)
    rewards = 5 + actions + 0.5 * rng.normal(size=shape)
    rewards[:, delay:] -= 2.5 * actions[:, :-delay]
    result = ctg.improve(read_episodes(rewards, actions), 0.9)
    assert not result.trusted
    assert any("effects on later steps" in note for note in result.notes)


def test_a_few_episodes_correct_a_model_that_their_returns_reject():
    means = 6 * np.minimum(np.arange(200) / 6, 1)
    result = ctg.evaluate(read_episodes(means + np.random.default_rng(0).normal(size=(25, 200))), 0.9)
    assert result.trusted
    assert (
        result.start.low < means @ 0.9 ** np.arange(200) < result.start.high < result.estimates["direct"].low
    )


def test_a_few_episodes_with_levels_of_their_own_get_the_interval_of_their_returns():
    rng = np.random.default_rng(0)
    rewards = rng.normal(size=(8, 1)) + rng.normal(size=(8, 300))
    returns = rewards @ 0.9 ** np.arange(300)
    start = ctg.evaluate(read_episodes(rewards), 0.9).start
    assert start.high - start.value == pytest.approx(
        2.365 * returns.std(ddof=1) / np.sqrt(8), rel=0.02
    )  # t, 7 d.f.


def test_a_few_markov_episodes_keep_the_precision_of_all_rows():
    start = ctg.evaluate(read_episodes(np.random.default_rng(0).normal(size=(8, 1000))), 0.9).start
    assert start.high - start.value == pytest.approx(2.045 * 10 / np.sqrt(8000), rel=0.3)


def test_a_slow_fall_of_the_hazard_is_detected():
    log = ctg.read_decisions(simulate_panel(1500, 10, [0.02, 0.15]), "plan", **COLUMNS)
    assert "reject the model" in ctg.evaluate(log, 0.97).reasons[0]
