"""What every method of the catalogue promises. A run's result is compared with the same run made another way."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import costtogo as ctg
from costtogo.algorithms.catalogue import LINEAR_METHODS, QUADRATIC_CRITICS
from costtogo.runtime import checkpoints
from costtogo.runtime.job import Job
from tests.references.learning import feed_online, get_class_name, sample_white_log, split_log

SIMULATOR = ctg.problems.garnet(5, 2, rng=0).simulator(limit=30)
LOG = SIMULATOR.sample(600, rng=0)
FEATURES = np.c_[np.ones(5), np.random.default_rng(0).normal(size=(5, 4))]
PLANT = ctg.LinearQuadratic([[0.9, 0.2], [0, 0.8]], [0, 1], 1, 1, noise=0.01)
PLANT_LOG = sample_white_log(PLANT, 600, noise=0.1)
STEP_COUNT = 3000


def make_method(method_class):
    settings = {"discount": 0.8, "lam": 0.5}
    if issubclass(method_class, ctg.Prediction):
        settings["features"] = FEATURES
    if issubclass(method_class, ctg.QEvaluation):
        settings["policy"] = np.tile([0.3, 0.7], (5, 1))
    if method_class is ctg.MSBE:
        settings["auxiliary"] = "counts"
    return method_class(
        **{name: value for name, value in settings.items() if name not in method_class.unsupported_settings}
    )


LINEAR = [make_method(method_class) for method_class in LINEAR_METHODS]
CRITICS = [
    critic_class(update) for critic_class in QUADRATIC_CRITICS for update in ("least-squares", "gradient")
]
for_every_method = pytest.mark.parametrize("method", LINEAR + CRITICS, ids=get_class_name)


def get_simulator(method):
    return PLANT.simulator() if method in CRITICS else SIMULATOR


def get_log(method):
    return PLANT_LOG if method in CRITICS else LOG


def get_parameters(result):
    return result.H if isinstance(result, ctg.CriticResult) else result.theta


def fit_runs(method, **options):
    return ctg.fit(method, get_simulator(method), STEP_COUNT, runs=3, rng=1, record=[700], **options)


def test_the_catalogue_holds_every_exported_method():
    exported = [getattr(ctg, name) for name in dir(ctg) if name[0].isupper()]
    methods = {
        each
        for each in exported
        if isinstance(each, type) and issubclass(each, ctg.LinearMethod | ctg.Critic)
    }
    assert methods - {ctg.LinearMethod, ctg.Prediction, ctg.Control, ctg.Critic} == {
        *LINEAR_METHODS,
        *QUADRATIC_CRITICS,
    }


@for_every_method
def test_runs_differ(method):
    first, second, _ = get_parameters(fit_runs(method))
    assert not np.array_equal(first, second)


@for_every_method
def test_a_recorded_estimate_is_that_of_a_shorter_run(method):
    shorter = ctg.fit(method, get_simulator(method), 700, rng=1)
    assert_array_equal(get_parameters(fit_runs(method).curve)[0, 0], get_parameters(shorter))


@for_every_method
def test_a_run_depends_on_neither_the_executor_nor_the_other_runs(method):
    with ThreadPoolExecutor(3) as executor:
        more_runs = ctg.fit(method, get_simulator(method), STEP_COUNT, runs=70, rng=1, executor=executor)
    assert_array_equal(get_parameters(more_runs)[:3], get_parameters(fit_runs(method)))


@for_every_method
def test_chunks_do_not_change_the_result(method):
    whole = ctg.fit(method, get_log(method), rng=1)
    assert_array_equal(
        get_parameters(ctg.fit(method, split_log(get_log(method), 7), rng=1)), get_parameters(whole)
    )


@pytest.mark.parametrize(
    "method",
    [*(make_method(each) for each in (ctg.TD, ctg.LSTD, ctg.QLearning, ctg.Sarsa, ctg.LSPI)), *CRITICS],
    ids=get_class_name,
)
def test_online_learning_equals_fit(method):
    online = ctg.Online(method) if method in CRITICS else ctg.Online(method, states=5, actions=2)
    result = feed_online(online, get_log(method)).result()
    assert_array_equal(get_parameters(result), get_parameters(ctg.fit(method, get_log(method))))


@for_every_method
def test_a_saved_result_loads_whole(method, tmp_path):
    result = fit_runs(method)
    result.save(tmp_path / "result.npz")
    loaded = ctg.load(tmp_path / "result.npz")
    assert type(loaded.algorithm) is type(method)
    assert repr(loaded) == repr(result)
    for actual, expected in zip(
        loaded.curve.iterate_estimates(), result.curve.iterate_estimates(), strict=True
    ):
        assert_array_equal(actual, expected)


@for_every_method
def test_the_declared_state_is_enough_to_resume(method, tmp_path, monkeypatch):
    expected = fit_runs(method)
    feed_once = Job._feed_once

    def interrupt_midway(job, run, *arguments):
        if run.step_count > 700:
            raise KeyboardInterrupt
        job.steps_per_call = 451
        return feed_once(job, run, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Job, "_feed_once", interrupt_midway)
        patch.setattr(checkpoints, "get_save_interval", lambda seconds: 0)
        with pytest.raises(KeyboardInterrupt):
            fit_runs(method, checkpoint=tmp_path)
    assert list(tmp_path.glob("state-*.npz"))
    assert_array_equal(get_parameters(fit_runs(method, checkpoint=tmp_path)), get_parameters(expected))


@pytest.mark.parametrize("method", LINEAR, ids=get_class_name)
def test_a_state_out_of_range_in_the_second_chunk_is_refused(method):
    with pytest.raises(ctg.InputError, match="next_state is -1"):
        ctg.fit(method, [LOG, ctg.Transitions([0], [1], [-1], [0])])
