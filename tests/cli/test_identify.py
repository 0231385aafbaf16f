import json

import numpy as np
import pytest

import costtogo as ctg
from tests.references.plants import record_process

COLUMNS = "--outputs", "level", "--inputs", "valve"


def write_log(path, gain=2, seed=0):
    """A log of gain e^(-12 s) / (5 s + 1) in samples, which are 2 s apart."""
    y, u = record_process([gain], [5, 1], 12, row_count=400, seed=seed)
    np.savetxt(
        path,
        np.column_stack([2 * np.arange(400), y, u]),
        delimiter=",",
        header="time,level,valve",
        comments="",
    )
    return path


@pytest.fixture
def log_path(tmp_path):
    return write_log(tmp_path / "log.csv")


def test_the_model_is_printed_in_seconds(run_cli, log_path):
    status, output, _ = run_cli("identify", log_path, *COLUMNS)
    assert status == 0
    assert output.startswith("TRUSTED")
    assert "dead time 24 s" in output


def test_json_has_the_model_and_the_origin_of_the_sample_time(run_cli, log_path):
    results = json.loads(run_cli("identify", log_path, *COLUMNS, "--json")[1])
    assert (results["dead_time"], results["dt"]) == ([[12]], 2)
    assert "'time'" in results["notes"][0]


def test_the_saved_model_has_the_given_dead_time_and_shift(run_cli, log_path, tmp_path):
    run_cli(
        "identify",
        log_path,
        *COLUMNS,
        "--dead-time",
        "10",
        "--input-shift",
        "2",
        "--out",
        tmp_path / "model.npz",
    )
    model = ctg.load(tmp_path / "model.npz")
    assert (model.dead_time.item(), model.input_shift, model.trusted) == (10, 2, True)


@pytest.mark.parametrize(("gain", "expected_status"), [(2, 0), (-2, 3)])
def test_a_validation_log_decides_the_exit_status(run_cli, log_path, tmp_path, gain, expected_status):
    other_path = write_log(tmp_path / "other.csv", gain, seed=1)
    status, output, _ = run_cli("identify", log_path, *COLUMNS, "--validate", other_path)
    assert status == expected_status
    assert "on the validation log" in output


def test_a_report_is_written(run_cli, log_path, tmp_path):
    run_cli("identify", log_path, *COLUMNS, "--report", tmp_path / "report.html")
    assert "A model of level from valve" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_log_is_never_overwritten(run_cli, log_path):
    status, _, error = run_cli("identify", log_path, *COLUMNS, "--out", log_path)
    assert status == 2
    assert "would be overwritten" in error


def test_the_model_and_the_report_need_different_paths(run_cli, log_path, tmp_path):
    assert (
        run_cli("identify", log_path, *COLUMNS, "--out", tmp_path / "a", "--report", tmp_path / "a")[0] == 2
    )
