import gymnasium
import numpy as np
import pytest

import costtogo as ctg
from costtogo import neural
from tests.neural.helpers import PENDULUM, TINY_NETWORKS, fit_with_interruptions, make_real_log

VECTORIZED = neural.ADHDP(together=2, bounds=(-0.5, 0.25), **TINY_NETWORKS)
LOG = make_real_log(1100)


@pytest.fixture(scope="module")
def three_runs():
    return ctg.fit(VECTORIZED, PENDULUM, 300, runs=3, rng=0, record=[77, 250])


def test_a_run_does_not_depend_on_the_run_count_or_the_record(three_runs):
    np.testing.assert_array_equal(ctg.fit(VECTORIZED, PENDULUM, 300, rng=0).actor, three_runs.actor[0])


def test_vectorized_runs_differ(three_runs):
    assert len(np.unique(three_runs.actor, axis=0)) == 3


def test_the_policy_of_each_run_saturates_at_the_bounds(three_runs):
    inputs = three_runs.policy(100 * np.random.default_rng(0).normal(size=(50, 3)))
    assert inputs.shape == (3, 50, 1)
    assert (inputs.min(), inputs.max()) == (-0.5, 0.25)


def test_divergence_is_an_error():
    with pytest.raises(ctg.DivergenceError, match="smaller step"):
        ctg.fit(neural.ADHDP(together=2, step=100, **TINY_NETWORKS), PENDULUM, 300, rng=0)


@pytest.mark.parametrize(("step_count", "update_count"), [(300, 300), (100, 400), (300, 400)])
def test_both_steps_and_updates_are_obeyed(step_count, update_count, tmp_path):
    method = neural.ADHDP(together=2, updates=update_count, **TINY_NETWORKS)
    ctg.fit(method, PENDULUM, step_count, rng=0, checkpoint=tmp_path)
    with np.load(tmp_path / "state-0.npz") as arrays:
        assert arrays["extra/update_count"][0] == update_count
        assert arrays["extra/sample_count"][0] == 4096 + step_count  # the warm-up comes first


def test_a_fit_on_a_plant_resumes_bitwise(three_runs, tmp_path):
    resumed, interruption_count = fit_with_interruptions(
        VECTORIZED, PENDULUM, 300, tmp_path, steps_per_call=60, runs=2, rng=0, record=[77, 250]
    )
    assert interruption_count >= 5
    np.testing.assert_array_equal(resumed.actor, three_runs.actor[:2])
    np.testing.assert_array_equal(resumed.critic, three_runs.critic[:2])
    np.testing.assert_array_equal(resumed.curve.actor, three_runs.curve.actor[:2])


def test_a_fit_with_a_learned_model_resumes_bitwise(tmp_path):
    method = neural.HDP(updates=40, iteration="policy", period=7, **TINY_NETWORKS)
    resumed, interruption_count = fit_with_interruptions(
        method, LOG, None, tmp_path, steps_per_call=300, rng=0
    )
    assert interruption_count >= 3
    np.testing.assert_array_equal(resumed.actor, ctg.fit(method, LOG, rng=0).actor)


def test_a_checkpoint_is_refused_for_another_log(tmp_path):
    method = neural.HDP(updates=40, iteration="policy", period=7, **TINY_NETWORKS)
    ctg.fit(method, iter([LOG]), rng=0, checkpoint=tmp_path)
    changed = LOG.copy()
    changed.cost[-1] += 1
    with pytest.raises(ctg.InputError, match="different source"):
        ctg.fit(method, iter([changed]), rng=0, checkpoint=tmp_path)


def test_a_checkpoint_is_refused_after_the_plants_cost_changed(tmp_path):
    ctg.fit(VECTORIZED, PENDULUM, 300, rng=0, checkpoint=tmp_path)
    changed = ctg.Plant(PENDULUM.step, lambda x, u: 2 * PENDULUM.cost(x, u), PENDULUM.starts, bounds=(-2, 2))
    with pytest.raises(ctg.InputError, match="different source"):
        ctg.fit(VECTORIZED, changed, 300, rng=0, checkpoint=tmp_path)


def test_an_environment_cannot_be_checkpointed(tmp_path):
    with pytest.raises(ctg.InputError, match="cannot be checkpointed"):
        ctg.fit(neural.ADHDP(), gymnasium.make("Pendulum-v1"), checkpoint=tmp_path)


def test_train_swings_gymnasiums_pendulum_up():
    env = gymnasium.make("Pendulum-v1")
    result = ctg.train(env, 7000, rng=0)
    # Zero torque gives about -1,200, and dynamic programming on a grid -140 (docs/performance.md).
    assert ctg.returns(result, env, 20, rng=0).mean() > -250


def test_a_run_that_ends_in_the_warm_up_is_an_error():
    with pytest.raises(ctg.PoorDataError, match="learning begins after 1,056"):
        ctg.fit(neural.ADHDP(), gymnasium.make("Pendulum-v1"), 100)


def feed_online(before_each_row=lambda learner, row: None, buffers=None):
    """Return the actor after all rows of the log. With `buffers`, every row is passed in the same arrays."""
    learner = ctg.Online(neural.ADHDP(**TINY_NETWORKS), rng=0)
    for row in range(len(LOG)):
        before_each_row(learner, row)
        arrays = {"state": LOG.state[row], "action": LOG.action[row], "next_state": LOG.next_state[row]}
        for name, buffer in (buffers or {}).items():
            buffer[:] = arrays[name]
        learner.update(cost=LOG.cost[row], **(buffers or arrays))
    return learner.result().actor


@pytest.fixture(scope="module")
def online_actor():
    return feed_online()


def test_online_copies_the_callers_arrays(online_actor):
    buffers = {"state": np.zeros(2), "action": np.zeros(1), "next_state": np.zeros(2)}
    np.testing.assert_array_equal(feed_online(buffers=buffers), online_actor)


@pytest.mark.parametrize(
    "change",
    [
        {"state": [0.0], "next_state": [0.0, 0.0, 0.0]},
        {"next_state": [0.0, np.inf]},
        {"action": None},
        {"action": [0.0, 0.0]},
        {"cost": np.nan},
        {"terminated": 0.5},
    ],
    ids=str,
)
def test_a_bad_transition_is_refused_and_changes_nothing(change, online_actor):
    def try_bad_transition(learner, row):
        if row == 1055:  # it would complete the first round of updates
            with pytest.raises(ctg.InputError, match=f"^{next(iter(change))} must be"):
                learner.update(
                    **{"state": [0.0, 0.0], "action": 0.0, "cost": 0, "next_state": [0.0, 0.0]} | change
                )

    np.testing.assert_array_equal(feed_online(try_bad_transition), online_actor)
