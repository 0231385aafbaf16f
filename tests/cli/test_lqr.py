import json

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.references.control import make_binary_signal, make_process, record_servo_log

SERVO_COLUMNS = "--outputs", "position,speed", "--inputs", "force"
PROCESS_COLUMNS = "--outputs", "level", "--inputs", "valve"


def write_servo_log(path, **options):
    y, u = record_servo_log(**options)
    table = np.c_[100 * np.arange(len(y)), y, u]
    np.savetxt(path, table, delimiter=",", header="time [ms],Position (m),Speed,Force", comments="")
    return path


def write_process_log(path, gain=2, seed=0):
    y, u = make_process([[([gain], [10, 1], 3)]]).record_log(make_binary_signal(500, 6, seed=seed), seed=seed)
    np.savetxt(path, np.c_[np.arange(len(y)), y, u], delimiter=";", header="time;level;valve", comments="")
    return path


@pytest.fixture
def run_on_process(run_cli, tmp_path):
    """A function that returns the exit status and the JSON output of `lqr` with these options."""

    def run_command(*options):
        status, output, _ = run_cli(
            "lqr", write_process_log(tmp_path / "log.csv"), *PROCESS_COLUMNS, "--json", *options
        )
        return status, json.loads(output)

    return run_command


def test_json_matches_the_library(run_cli, tmp_path):
    log = write_servo_log(tmp_path / "log.csv")
    status, output, _ = run_cli("lqr", log, *SERVO_COLUMNS, "--q", "1,2", "--r", "0.5", "--json")
    controller = json.loads(output)["controller"]
    assert status == 0
    assert_allclose(controller["D"], ctg.learn_controller(*record_servo_log(), [1, 2], 0.5).controller.D)
    assert controller["dt"] == pytest.approx(0.1)


def test_a_log_without_times_has_no_sample_time(run_cli, tmp_path):
    y, u = record_servo_log()
    scipy.io.savemat(tmp_path / "log.mat", {"position": y[:, :1], "speed": y[:, 1], "force": u})
    assert (
        json.loads(run_cli("lqr", tmp_path / "log.mat", *SERVO_COLUMNS, "--json")[1])["controller"]["dt"]
        is None
    )


def test_read_options_apply_and_the_first_note_names_the_time_column(run_on_process):
    _, result = run_on_process("--time-unit", "min", "--separator", ";", "--decimal", ".")
    assert result["controller"]["dt"] == pytest.approx(60)
    assert "'time'" in result["notes"][0]


def test_pid_and_compare_pid(run_on_process):
    status, result = run_on_process("--pid", "--compare-pid", "0.3,20,0", "--max-sensitivity", "1.4")
    assert status == 0
    assert result["peak_sensitivity"] <= 1.4
    assert result["pid"][0]["ki"] == pytest.approx(result["pid"][0]["kp"] / result["pid"][0]["ti"])
    assert (
        result["alternatives"]["present PID"]["cost_ratio"]
        > 1
        > result["alternatives"]["full controller"]["cost_ratio"]
    )


@pytest.mark.parametrize(
    ("options", "expected"), [(["--input-shift", "2"], 1), (["--dead-time", "2", "--order", "2"], 2)]
)
def test_identification_options_apply(run_on_process, options, expected):
    assert run_on_process(*options)[1]["model"]["dead_time"] == [[expected]]


@pytest.mark.parametrize(("gain", "expected_status"), [(2, 0), (0.5, 3)])
def test_a_validation_log_enters_the_verdict(run_on_process, tmp_path, gain, expected_status):
    assert (
        run_on_process("--validate", write_process_log(tmp_path / "other.csv", gain, 1))[0] == expected_status
    )


def test_float32_reaches_the_header(run_on_process, tmp_path):
    assert run_on_process("--integral", "--export", tmp_path / "law.h", "--float32")[0] == 0
    assert "typedef float law_real" in (tmp_path / "law.h").read_text()


def test_an_untrusted_controller_is_reported_but_not_exported(run_cli, tmp_path):
    log = write_servo_log(tmp_path / "log.csv", dither=0)
    status, output, error = run_cli(
        "lqr", log, *SERVO_COLUMNS, "--export", tmp_path / "law.h", "--report", tmp_path / "report.html"
    )
    assert status == 3
    assert output.startswith("NOT TRUSTED")
    assert "--force" in error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.csv", "report.html"]


def test_force_exports_an_untrusted_controller_with_a_warning(run_cli, tmp_path):
    log = write_servo_log(tmp_path / "log.csv", dither=0)
    assert run_cli("lqr", log, *SERVO_COLUMNS, "--export", tmp_path / "law.h", "--force")[0] == 3
    assert "NOT TRUSTED" in (tmp_path / "law.h").read_text()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--outputs", "height"], "no column 'height'"),
        (["--q", "1,2,3"], "Q must have shape (2, 2)"),
        (["--r", "one"], "--r is 'one'"),
        (["--critic", "td"], "critic must be one of"),
        (["absent.csv"], "absent.csv"),
        (["--inputs", "speed"], "twice"),
        (["--compare-pid", "1,2"], "KP,TI,TD for each input"),
        (["--float32"], "add --export"),
        (["--export", "law.txt"], ".json or a .h"),
        (["--report", "log.csv"], "overwritten"),
        (["--report", "law.h", "--export", "law.h"], "give two paths"),
    ],
)
def test_bad_input_exits_with_2(run_cli, tmp_path, monkeypatch, options, expected_message):
    monkeypatch.chdir(tmp_path)
    status, output, error = run_cli(
        "lqr", write_servo_log(tmp_path / "log.csv", row_count=50), *SERVO_COLUMNS, *options
    )
    assert (status, output) == (2, "")
    assert expected_message in error
