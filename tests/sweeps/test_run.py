import json
import os
import shutil
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import costtogo as ctg
from costtogo.core.archives import lock_directory
from costtogo.sweeps import run
from tests.sweeps.helpers import SPEC, get_shard_times, write_long_spec


@pytest.fixture(scope="module")
def finished_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweep")
    ctg.sweep(SPEC, directory)
    return directory


@pytest.fixture(scope="module")
def table(finished_directory):
    return pl.read_parquet(finished_directory / "results.parquet")


@pytest.fixture
def saved_directory(tmp_path):
    """A finished sweep of format 1."""
    return Path(shutil.copytree(Path(__file__).parents[1] / "saved/sweep_1", tmp_path / "out"))


@pytest.fixture
def saved_spec(saved_directory):
    return json.loads((saved_directory / "sweep.json").read_text())["sweep"]


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes most of a small sweep's time."""
    monkeypatch.setattr(run, "write_report", lambda table, path: None)


def test_the_scores_are_those_of_fit_with_the_same_seed(table):
    simulator = ctg.problems.random_walk(5).mdp.simulator()
    result = ctg.fit(ctg.TD(discount=1, lam=0.5, step=0.2), simulator, 600, 4, rng=0, record=[200, 400, 600])
    exact = np.linspace(1, -1, 7)[1:-1]  # the walk's values are linear between its terminal costs
    expected = np.sqrt(((result.curve.value[..., 1:-1] - exact) ** 2).mean(axis=-1))
    scores = table.filter(pl.col("problem.states") == 5, lam=0.5, step=0.2)["score"]
    np.testing.assert_allclose(scores, expected.ravel())


def test_a_diverged_run_has_its_status(table):
    assert set(table.filter(step=50, steps=600)["status"]) == {"diverged"}


def test_the_report_counts_the_diverged_runs(finished_directory):
    assert "33.3% diverged" in (finished_directory / "report.html").read_text()


@pytest.mark.usefixtures("no_report")
def test_the_batch_size_does_not_change_the_table(table, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_MAX_BATCH_NUMBERS", 1)
    assert_frame_equal(ctg.sweep(SPEC, tmp_path), table, check_exact=True)


@pytest.mark.usefixtures("no_report")
def test_a_long_walk_needs_little_memory(tmp_path):
    spec = {"steps": 100, "runs": 20, "record": 5, "problem": {"name": "random_walk", "states": 200_000}}
    tracemalloc.start()
    try:
        scores = ctg.sweep(spec | {"method": {"name": "TD", "step": 0.1}}, tmp_path)["score"]
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # No run reaches an end, so every estimate is zero, and the exact values are uniform from -1 to 1.
    np.testing.assert_allclose(scores, 3**-0.5, rtol=1e-3)
    assert peak_bytes < 3 * 8 * 20 * 5 * 200_000 / 2  # half of what the runs would need at once


TILES = {"name": "Tiles", "low": -5, "high": 5, "tilings": 10**9}


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"method": {"name": "TD", "lam": [0, 7]}}, "lam must be"),
        ({"method": {"name": "TD", "initial": [[1, 2]]}}, "initial must be"),
        ({"method": {"name": "neural.TD", "width": [8, 0]}}, "width must be"),
        ({"problem": {"name": "garnet", "states": 10**9}}, "GB of memory"),
        ({"problem": {"name": "random_walk", "states": 10**12}}, "GB of memory"),
        ({"problem": {"name": "garnet", "states": 200_000}, "method": {"name": "ZapQ"}}, "GB of memory"),
        ({"problem": {"name": "garnet", "states": 200_000}, "steps": 10**5, "record": 10**5}, "lower record"),
        ({"problem": {"name": "CartPole-v1"}, "method": {"name": "Sarsa", "features": TILES}}, "tilings"),
    ],
)
def test_a_bad_cell_is_refused_before_anything_is_written(change, expected_message, tmp_path):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.sweep(SPEC | change, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_directory_in_use_is_refused_and_keeps_its_temporary_files(saved_spec, saved_directory):
    temporary_path = saved_directory / "parts/.0-0.npz.1234.part"
    with lock_directory(saved_directory):
        temporary_path.touch()
        with pytest.raises(ctg.InputError, match="in use by another running call"):
            ctg.sweep(saved_spec, saved_directory)
    assert temporary_path.exists()


@pytest.mark.usefixtures("no_report")
def test_a_running_sweep_holds_its_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "write_archive", lambda path, arrays: ctg.sweep(SPEC, tmp_path))
    with pytest.raises(ctg.InputError, match="in use by another running call"):
        ctg.sweep(SPEC, tmp_path)


def test_a_format_1_directory_opens_without_running_anything(saved_spec, saved_directory):
    shard_times = get_shard_times(saved_directory)
    with np.load(saved_directory / "parts/0-0.npz") as shard:
        np.testing.assert_array_equal(ctg.sweep(saved_spec, saved_directory)["score"], shard["score"].ravel())
    assert get_shard_times(saved_directory) == shard_times


def test_a_directory_serves_no_other_spec(saved_spec, saved_directory):
    with pytest.raises(ctg.InputError, match="different runs"):
        ctg.sweep(saved_spec | {"runs": 9}, saved_directory)


def test_a_directory_with_other_files_is_refused(saved_spec, saved_directory):
    with pytest.raises(ctg.InputError, match="other files"):
        ctg.sweep(saved_spec, saved_directory.parent)


@pytest.mark.parametrize(
    ("label", "expected_message"), [('{"program": "costtogo", "format": 99}', "upgrade"), ("{", "truncated")]
)
def test_an_unreadable_label_is_refused(label, expected_message, saved_spec, saved_directory):
    (saved_directory / "sweep.json").write_text(label)
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.sweep(saved_spec, saved_directory)


def test_a_shard_of_the_wrong_size_is_reported_with_its_remedy(saved_spec, saved_directory):
    np.savez(saved_directory / "parts/0-0.npz", score=[1.0], status=["finished"], measure="error of value")
    with pytest.raises(ctg.InputError, match="delete it to have it run again"):
        ctg.sweep(saved_spec, saved_directory)


@pytest.mark.usefixtures("no_report")
def test_a_sweep_resumes_after_a_full_disk(table, tmp_path, monkeypatch):
    def fail_after_three_shards(file_descriptor):
        if len(get_shard_times(tmp_path)) >= 3:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_after_three_shards)
        with pytest.raises(ctg.InputError, match="No space"):
            ctg.sweep(SPEC, tmp_path)
    shard_times = get_shard_times(tmp_path)
    assert len(shard_times) == 3
    assert_frame_equal(ctg.sweep(SPEC, tmp_path), table, check_exact=True)
    assert shard_times.items() < get_shard_times(tmp_path).items()


@pytest.mark.usefixtures("no_report")
def test_a_killed_sweep_resumes_and_keeps_its_shards(tmp_path):
    spec_path = write_long_spec(tmp_path / "spec.toml")
    directory = tmp_path / "out"
    with subprocess.Popen(
        [sys.executable, "-m", "costtogo", "sweep", spec_path, "--out", directory]
    ) as process:
        while process.poll() is None and not get_shard_times(directory):
            time.sleep(0.002)
        process.kill()
    shard_times = get_shard_times(directory)
    assert shard_times
    assert_frame_equal(
        ctg.sweep(spec_path, directory), ctg.sweep(spec_path, tmp_path / "whole"), check_exact=True
    )
    assert shard_times.items() <= get_shard_times(directory).items()
