"""Threads, process pools and local Dask clusters."""

import contextlib
import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import dask.config
import distributed
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import costtogo as ctg
from costtogo._utils import executors
from costtogo._utils.progress import ProgressBar
from costtogo.core.protocols import Source
from costtogo.runtime.scheduler import execute_tasks, split_runs
from costtogo.sweeps import run
from tests.sweeps.helpers import SPEC

METHOD = ctg.TD(discount=1, lam=0.5, step=0.1)
SIMULATOR = ctg.problems.random_walk().mdp.simulator()
SPEC_TOML = (
    "steps = 10\nruns = 1\n[problem]\nname = 'random_walk'\n[method]\nname = 'TD'\nlam = 0.5\nstep = 0.1\n"
)


@contextlib.contextmanager
def start_cluster(worker_count):
    """Yield a client of a new cluster on the loopback address. Its workers are processes."""
    with (
        distributed.LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            host="127.0.0.1",
            # With no address, Dask's HTTP server would listen on a fixed port of every interface.
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with start_cluster(2) as client:
        yield client


@pytest.fixture
def spec_path(tmp_path):
    (tmp_path / "spec.toml").write_text(SPEC_TOML)
    return tmp_path / "spec.toml"


@pytest.fixture
def empty_client(monkeypatch):
    monkeypatch.setattr(executors, "_POLL_SECONDS", 0.02)
    # The setting comes after the start, so that only the client sees it.
    with start_cluster(0) as client, dask.config.set({"distributed.scheduler.no-workers-timeout": "200ms"}):
        yield client


@pytest.fixture(scope="module")
def intolerant_client():
    """The first death of a worker fails its task. By default Dask tries three more workers."""
    with start_cluster(1) as client:
        client.cluster.scheduler.allowed_failures = 0
        yield client


def test_runs_are_split_into_consecutive_groups():
    assert split_runs(range(3, 10), 3) == [range(3, 6), range(6, 9), range(9, 10)]


def test_an_executor_gives_the_runs_in_order():
    with ThreadPoolExecutor(3) as executor:
        result = ctg.fit(METHOD, SIMULATOR, 200, 300, rng=0, executor=executor)
    np.testing.assert_array_equal(result.theta, ctg.fit(METHOD, SIMULATOR, 200, 300, rng=0).theta)


def test_an_error_cancels_the_bar_and_the_tasks_that_have_not_started():
    started_tasks = []
    has_failed = threading.Event()

    def execute_task(task, bar):
        started_tasks.append(task)
        if task == 0:
            raise ZeroDivisionError
        has_failed.wait()

    bar = ProgressBar()
    with ThreadPoolExecutor(1) as executor:
        with pytest.raises(ZeroDivisionError):
            execute_tasks(execute_task, range(10), executor, bar, count_steps=int, on_result=print)
        has_failed.set()
    assert bar.is_cancelled
    assert len(started_tasks) <= 2


def test_a_process_pool_that_loses_a_worker_gives_a_message():
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
        pytest.raises(ctg.CostToGoError, match="a worker died"),
    ):
        executors.run_tasks(executor, os._exit, [1], print)


def test_a_fit_on_a_cluster_is_bitwise_identical(client):
    result = ctg.fit(METHOD, SIMULATOR, 999, 5, rng=0, executor=client.get_executor())
    np.testing.assert_array_equal(result.theta, ctg.fit(METHOD, SIMULATOR, 999, 5, rng=0).theta)


def test_a_large_log_is_sent_to_a_cluster_once(client, monkeypatch):
    log = SIMULATOR.sample(400_000, rng=0)  # above the 10 MB at which Dask warns
    log_bytes = sum(column.nbytes for column in log.get_columns().values())
    message_sizes = []
    send_message = client._send_to_scheduler

    def record_size(message):
        message_sizes.append(sum(map(len, distributed.protocol.dumps(message))))
        send_message(message)

    monkeypatch.setattr(client, "_send_to_scheduler", record_size)
    result = ctg.fit(METHOD, log, 100, 10, executor=client.get_executor(pure=False))
    assert log_bytes < sum(message_sizes) < 1.5 * log_bytes
    np.testing.assert_array_equal(result.theta[-1], ctg.fit(METHOD, log, 100).theta)


def test_a_decision_log_gives_the_same_output_on_a_cluster(client, tmp_path, run_cli):
    pl.DataFrame({"s": np.arange(999) % 7, "c": np.arange(999) % 5}).write_csv(tmp_path / "log.csv")
    arguments = ("evaluate", tmp_path / "log.csv", "--state=s", "--cost=c", "--discount=0.5", "--json")
    status, output, _ = run_cli(*arguments, "--scheduler", client.scheduler.address)
    assert output.startswith("{")
    assert (status, output) == run_cli(*arguments)[:2]


def test_a_sweep_on_a_cluster_that_loses_a_worker_is_bitwise_identical(client, tmp_path, monkeypatch):
    marker_path = tmp_path / "died"
    execute_task = run._execute_task

    def exit_in_first_task(*arguments, **options):
        with contextlib.suppress(FileExistsError):
            marker_path.touch(exist_ok=False)
            os._exit(1)
        return execute_task(*arguments, **options)

    monkeypatch.setattr(run, "write_report", lambda table, path: None)
    expected = ctg.sweep(SPEC, tmp_path / "threads")
    monkeypatch.setattr(run, "_execute_task", exit_in_first_task)
    table = ctg.sweep(SPEC, tmp_path / "cluster", executor=client.get_executor(pure=False))
    assert marker_path.exists()
    assert_frame_equal(table, expected, check_exact=True)


def test_a_cluster_with_no_workers_gives_a_warning_and_then_an_error(empty_client, monkeypatch):
    monkeypatch.setattr(executors, "_NO_WORKER_WARNING_SECONDS", 0)
    with (
        pytest.warns(ctg.CostToGoWarning, match="no workers; waiting"),
        pytest.raises(ctg.CostToGoError, match=r"no workers for 0\.2 s"),
    ):
        ctg.fit(METHOD, SIMULATOR, 10, 2, executor=empty_client.get_executor())


def test_a_command_on_a_cluster_with_no_workers_exits_with_status_2(
    empty_client, spec_path, tmp_path, run_cli
):
    address = empty_client.scheduler.address
    status, _, errors = run_cli("sweep", spec_path, "--out", tmp_path / "out", "--scheduler", address)
    assert status == 2
    assert "no workers" in errors


def test_a_fit_that_kills_its_worker_gives_a_message(intolerant_client):
    class FatalSource(Source):
        spaces = SIMULATOR.spaces

        def open_reader(self, seed, state):
            os._exit(1)

    with pytest.raises(ctg.CostToGoError, match="a worker died"):
        ctg.fit(METHOD, FatalSource(), 10, executor=intolerant_client.get_executor())


def test_a_sweep_that_kills_its_worker_exits_with_status_2(
    intolerant_client, spec_path, tmp_path, run_cli, monkeypatch
):
    monkeypatch.setattr(run, "_execute_task", lambda *arguments, **options: os._exit(1))
    address = intolerant_client.scheduler.address
    status, _, errors = run_cli("sweep", spec_path, "--out", tmp_path / "out", "--scheduler", address)
    assert status == 2
    assert "a worker died" in errors
