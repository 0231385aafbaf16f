import itertools
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
import threadpoolctl
from numpy.testing import assert_array_equal

import costtogo as ctg

MDP = ctg.problems.garnet(5, 2, rng=0)
LOG = MDP.simulator().sample(600, rng=0)
METHOD = ctg.TD(discount=0.9)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ((ctg.TD, LOG), "must be an algorithm"),
        ((METHOD, MDP), r"call its \.simulator\(\)"),
        ((METHOD, MDP.simulator()), "how many steps"),
        ((METHOD, LOG, 601), "600 rows"),
        ((METHOD, iter([LOG]), None, 2), "only once"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.fit(*arguments)


def test_failed_runs_have_a_status_and_keep_the_shape():
    simulator = ctg.LinearQuadratic([[0.9, 0.2], [0, 0.8]], [0, 1], 1, 1).simulator()
    with pytest.warns(ctg.CostToGoWarning, match="3 of 3 runs failed"):
        result = ctg.fit(ctg.ADHDP("gradient", step=1, normalise=False), simulator, 5000, runs=3, rng=0)
    assert list(result.status) == ["diverged"] * 3
    assert result.K.shape == (3, 1, 2)


def test_other_processes_give_the_same_runs():
    simulator = ctg.LinearQuadratic(0.9, 1, 1, 1, noise=1).simulator()
    expected = ctg.fit(ctg.HDP(), simulator, 100, runs=3, rng=2)
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert_array_equal(ctg.fit(ctg.HDP(), simulator, 100, runs=3, rng=2, executor=executor).K, expected.K)


def test_the_blas_thread_count_is_restored():
    controller = threadpoolctl.ThreadpoolController().select(user_api="blas")
    before = [library["num_threads"] for library in controller.info()]
    ctg.fit(METHOD, MDP.simulator(), 10_000, runs=100)
    assert [library["num_threads"] for library in controller.info()] == before


@pytest.fixture
def default_interrupt_handler():
    """A shell's background jobs start with SIGINT ignored."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def test_ctrl_c_stops_all_runs(default_interrupt_handler):
    ctg.fit(METHOD, MDP.simulator(), 10)  # compiles
    threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        ctg.fit(METHOD, MDP.simulator(), 10**15, runs=100)


def test_long_work_shows_progress(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("costtogo._utils.progress.time.monotonic", itertools.count().__next__)
    ctg.fit(METHOD, MDP.simulator(), 1000, progress=True)
    assert "TD" in capsys.readouterr().err
