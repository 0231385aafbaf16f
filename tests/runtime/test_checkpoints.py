"""A resumed fit is compared with the same fit made without interruption."""

import itertools
import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import costtogo as ctg
from costtogo.core.archives import lock_directory
from costtogo.runtime import checkpoints
from costtogo.runtime.job import Job
from tests.references.learning import split_log

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"
MDP = ctg.problems.garnet(6, 2, rng=0)
LOG = MDP.simulator().sample(3000, rng=0)
STATES = np.random.default_rng(0).normal(size=(140_001, 6))
REAL_LOG = ctg.Transitions(STATES[:-1], STATES[:-1, 0], STATES[1:], STATES[:-1, 1] > 0)
CASES = {
    "pending row": (ctg.Sarsa(discount=0.9, lam=0.5), LOG, None),
    "LSPI in closed loop": (ctg.LSPI(discount=0.9), MDP.simulator(ctg.EpsilonGreedy(0.3)), 3000),
    "LSPI on real states": (ctg.LSPI(discount=0.5), REAL_LOG[:3000], None),
    "partitions": (ctg.LSTD(discount=0.9, lam=0.5), REAL_LOG, None),
    "tiles": (
        ctg.Sarsa(ctg.features.Tiles([-1.2, -0.07], [0.6, 0.07]), discount=1, lam=0.5),
        ctg.problems.mountain_car(),
        3000,
    ),
}


def fit_td(directory, mdp=MDP, rng=None, **settings):
    return ctg.fit(
        ctg.TD(**{"discount": 0.9} | settings), mdp.simulator(), 500, runs=2, rng=rng, checkpoint=directory
    )


@pytest.mark.parametrize("case", CASES)
def test_repeated_interruptions_repeat_no_step_and_change_no_bit(case, tmp_path, monkeypatch):
    method, source, steps = CASES[case]
    options = {"steps": steps, "runs": 1, "rng": 0, "record": [100, 250]}
    expected = ctg.fit(method, source, **options)
    feed_once = Job._feed_once
    call_numbers = itertools.count(1)
    step_counts = []

    def interrupt_every_third_call(job, *arguments):
        if next(call_numbers) % 3 == 0:
            raise KeyboardInterrupt
        job.steps_per_call = int(expected.steps[0]) // 7
        step_counts.append(feed_once(job, *arguments))
        return step_counts[-1]

    monkeypatch.setattr(Job, "_feed_once", interrupt_every_third_call)
    monkeypatch.setattr(checkpoints, "get_save_interval", lambda seconds: 0)
    for _ in range(20):
        try:
            resumed = ctg.fit(method, source, checkpoint=tmp_path, **options)
        except KeyboardInterrupt:
            continue
    assert sum(step_counts) == expected.steps[0]
    for name in ("theta", "deviations", "status"):
        assert_array_equal(getattr(resumed, name), getattr(expected, name))
    assert_array_equal(resumed.curve.theta, expected.curve.theta)


def test_an_unseeded_fit_resumes_with_its_first_seed(tmp_path):
    expected = fit_td(tmp_path)
    (tmp_path / "state-1.npz").unlink()
    assert_array_equal(fit_td(tmp_path).theta, expected.theta)


def test_solving_the_mdp_does_not_change_its_identity(tmp_path):
    mdp = ctg.problems.garnet(6, 2, rng=0)
    expected = fit_td(tmp_path, mdp)
    ctg.solve(mdp, 0.9)
    assert_array_equal(fit_td(tmp_path, mdp).theta, expected.theta)


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"discount": 0.8}, "different algorithm"),
        ({"mdp": ctg.problems.garnet(6, 2, rng=1)}, "different source"),
        ({"rng": 1}, "different rng"),
    ],
)
def test_another_fit_is_refused(change, expected_message, tmp_path):
    fit_td(tmp_path)
    with pytest.raises(ctg.InputError, match=expected_message):
        fit_td(tmp_path, **change)


@pytest.mark.parametrize("log", [LOG, REAL_LOG[:500]], ids=["discrete", "real"])
def test_a_changed_closure_is_refused(log, tmp_path):
    def fit_with_scale(scale):
        return ctg.fit(
            ctg.LSTD(lambda state: [1, scale * np.sum(state)], discount=0.9), log, checkpoint=tmp_path
        )

    assert_array_equal(fit_with_scale(1).theta, fit_with_scale(1).theta)
    with pytest.raises(ctg.InputError, match="different function"):
        fit_with_scale(2)


def test_a_stream_whose_rows_have_changed_is_refused(tmp_path):
    changed = LOG.copy()
    changed.cost[2000] += 1
    ctg.fit(ctg.TD(discount=0.9), split_log(LOG, 100), checkpoint=tmp_path)
    with pytest.raises(ctg.InputError, match="rows have changed"):
        ctg.fit(ctg.TD(discount=0.9), split_log(changed, 100), checkpoint=tmp_path)


def test_a_truncated_file_is_refused(tmp_path):
    fit_td(tmp_path)
    path = tmp_path / "state-1.npz"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ctg.InputError, match="truncated or damaged"):
        fit_td(tmp_path)


def test_a_directory_in_use_is_refused(tmp_path):
    with lock_directory(tmp_path), pytest.raises(ctg.InputError, match="in use"):
        fit_td(tmp_path)


def test_an_environment_cannot_be_checkpointed(tmp_path):
    with pytest.raises(ctg.InputError, match="cannot be checkpointed"):
        ctg.fit(ctg.QLearning(discount=0.9), gymnasium.make("FrozenLake-v1"), 10, checkpoint=tmp_path)


@pytest.mark.parametrize("format_version", [1, 2])
def test_a_stored_checkpoint_gives_the_result_of_the_release_that_wrote_it(format_version, tmp_path):
    directory = (SAVED_DIRECTORY / f"checkpoint_{format_version}").copy(tmp_path / "checkpoint")
    expected = json.loads((SAVED_DIRECTORY / f"checkpoint_{format_version}.json").read_text())
    mdp = ctg.FiniteMDP([[0.75, 0.25], [0.5, 0.5]], [1, 0])
    assert_array_equal(fit_td(directory, mdp, lam=0.5).theta.round(12), expected)
