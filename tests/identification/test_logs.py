import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from costtogo.identification.logs import read_logs
from costtogo.tables import decoding

STEPS = np.arange(10.0)
TIMED = {"Time (min)": STEPS, "y": STEPS, "u": -STEPS}
UNTIMED = {"y": STEPS, "u": -STEPS}


def test_log_unpacks_as_signals_and_time():
    signals, time = ctg.read_log(TIMED, ["u", "y"])
    assert_array_equal(signals, np.c_[-STEPS, STEPS])
    assert_array_equal(time, 60 * STEPS)


@pytest.mark.parametrize(
    ("source", "arguments", "expected"),
    [
        (TIMED, {}, "column 'Time (min)', read as numbers in min"),
        (UNTIMED | {"t": STEPS}, {}, "column 't', read as seconds, since it names no unit"),
        (UNTIMED | {"n": STEPS}, {"time": "n"}, "column 'n'"),
        (UNTIMED, {}, "No time column was found"),
        (TIMED, {"time": "none"}, "No time column is read"),
        (TIMED, {"dt": 2}, "2 s comes from --dt"),
    ],
)
def test_first_note_says_where_the_sample_time_comes_from(source, arguments, expected):
    (note,) = read_logs([source, source], ["y"], **arguments).notes
    assert expected in note


def test_keywords_resolve_an_ambiguous_file(tmp_path):
    (tmp_path / "log.csv").write_text("time (ticks)~y\n0~1.000\n5~2.000\n")
    log = ctg.read_log(tmp_path / "log.csv", ["y"], time_unit=0.1, separator="~", decimal=",")
    assert_array_equal([log.time, log.signals[:, 0]], [[0, 0.5], [1000, 2000]])


def test_clock_is_unwrapped_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "CHUNK_SIZE", 4000)
    rows = [f"{minute // 60 % 24}:{minute % 60:02}:00,{minute}\n" for minute in range(3000)]
    (tmp_path / "log.csv").write_text("time,y\n" + "".join(rows))
    signals, time = ctg.read_log(tmp_path / "log.csv", ["y"])
    assert_allclose(time, 60 * signals[:, 0])


def test_signals_are_selected_by_name():
    logs = read_logs(TIMED, ["y", "u"], time="Time", dt=60)
    assert_array_equal(logs.get_signals(["u"]), [np.c_[-STEPS]])
    assert_array_equal(logs.get_signals(["u", "y"]), [np.c_[-STEPS, STEPS]])
    assert logs.get_signals([]) is None


def test_sample_time_that_contradicts_the_time_column_is_refused():
    with pytest.raises(ctg.InputError, match=r"--dt is 0\.5 s, but .* steps of 60 s"):
        read_logs(TIMED, ["y"], time="Time", dt=0.5)


def test_all_logs_or_none_must_have_times():
    with pytest.raises(ctg.InputError, match="only some of the logs"):
        read_logs([TIMED, UNTIMED], ["y"])


def test_time_unit_without_a_time_column_is_refused():
    with pytest.raises(ctg.InputError, match="no time column is read"):
        ctg.read_log(UNTIMED, ["y"], time_unit="ms")


def test_column_that_is_named_twice_is_refused():
    with pytest.raises(ctg.InputError, match="none twice"):
        ctg.read_log(UNTIMED, ["y", "y "])


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        pytest.param(np.r_[5000, 5010, 2 * np.arange(198)], 2, id="stray rows before a restart"),
        pytest.param(np.r_[0, 10, 2 * np.arange(198)], 2, id="stray rows that overlap the restart"),
        pytest.param(np.floor(1.5 * np.arange(200)), 1.5, id="coarse stamps"),
        pytest.param(np.arange(200) // 10, 0.1, id="repeated stamps"),
    ],
)
def test_sample_time_of_an_imperfect_clock(time, expected):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=200)
    outputs = scipy.signal.lfilter([0, 1], [1, -0.5], inputs) + rng.normal(0, 0.01, 200)
    log = ctg.read_log({"time": time, "y": outputs, "u": inputs}, ["y", "u"])
    model = ctg.identify_plant(*log.signals.T, time=log.time, order=1)
    assert model.dt == pytest.approx(expected, rel=0.01)
