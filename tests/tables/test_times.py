import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from costtogo.errors import InputError
from costtogo.tables.times import parse_times
from tests.tables.helpers import make_column

STEPS = np.arange(50)


def get_steps(cells, title="time", time_unit=None, **attributes):
    return np.diff(parse_times(make_column(cells, title, **attributes), time_unit).seconds)


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("time", 1),
        ("Time (mins)", 60),
        ("TimeUS", 1e-6),
        ("Time [µs]", 1e-6),
        ("tempo_ms", 1e-3),
        ("t / h", 3600),
        ("Time (UTC)", 1),
        ("time of day", 1),
        ("Time (ms since 1970)", 1e-3),
        ("millis", 1e-3),
    ],
)
def test_title_gives_the_unit(title, expected):
    assert_allclose(get_steps(STEPS, title), expected)


def test_unit_can_stand_below_the_title_or_in_the_cells():
    assert_allclose(get_steps(STEPS, unit="min"), 60)
    assert_allclose(get_steps([f"{step} ms" for step in STEPS]), 1e-3)


@pytest.mark.parametrize("title", ["Time (ticks)", "time_ticks", "Time (m)", "Time (10 ms)", "time [months]"])
def test_unknown_unit_is_refused(title):
    with pytest.raises(InputError, match="--time-unit"):
        get_steps(STEPS, title)


@pytest.mark.parametrize(("time_unit", "expected"), [("ms", 1e-3), ("0.25", 0.25), (2, 2)])
def test_given_unit_overrides_the_title(time_unit, expected):
    assert_allclose(get_steps(STEPS, "Time (ticks)", time_unit), expected)


@pytest.mark.parametrize("units_per_second", [1, 10**3, 10**6, 10**9])
def test_unix_time_is_recognized_in_any_unit(units_per_second):
    assert_allclose(get_steps((1_709_629_200 + 2 * STEPS) * units_per_second), 2, rtol=1e-6)


@pytest.mark.parametrize("first_day", [45_356.375, 739_316.375])
@pytest.mark.parametrize("step_seconds", [1, 60, 900, 3600, 86_400])
def test_serial_days_are_not_taken_for_seconds(first_day, step_seconds):
    days = (first_day + STEPS * step_seconds / 86_400).round(8)
    with pytest.raises(InputError, match="serial days or seconds"):
        get_steps(days)
    assert_allclose(get_steps(days, "Date"), step_seconds, rtol=1e-3)


@pytest.mark.parametrize("step", [0.01, 0.1, 2])
def test_seconds_of_the_day_stay_seconds(step):
    assert_allclose(get_steps(45_000 + step * STEPS), step, rtol=1e-6)


def test_integers_that_spell_dates_are_dates():
    assert_array_equal(get_steps([20240130, 20240131, 20240201], "date"), 86_400)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["23:59:30", "00:00:30"], 60),
        (["12:55:00 PM", "1:05:00 PM"], 600),
        (["11:59 pm", "12:00 am"], 60),
        (["10:00:00,25", "10:00:00,75"], 0.5),
        (["10:00:00:250", "10:00:00:750"], 0.5),
        (["59:59.5", "00:00.5"], 1),
        (["0:00:00", "30:00:00"], 108_000),
        (["0 days 23:00:00", "1 days 01:00:00"], 7200),
    ],
)
def test_clock_times(cells, expected):
    assert_allclose(get_steps(cells), expected)


def test_two_fields_without_a_unit_are_refused():
    with pytest.raises(InputError, match="hours and minutes, or minutes and seconds"):
        get_steps(["09:00", "09:01"])


@pytest.mark.parametrize(
    ("title", "time_unit", "expected"),
    [("time", "min", 60), ("time", "s", 1), ("time (hh:mm)", None, 60), ("time (mm:ss)", None, 1)],
)
def test_unit_resolves_two_fields(title, time_unit, expected):
    assert get_steps(["09:00", "09:01"], title, time_unit) == [expected]


def test_missing_clock_time_is_nan():
    assert np.isnan(parse_times(make_column(["10:00:00", None, "10:00:02"])).seconds[1])


@given(
    start=st.integers(0, 86_399),
    step=st.integers(1, 40_000),
    pattern=st.sampled_from(["%H:%M:%S", "%I:%M:%S %p", "%H:%M:%S.%f"]),
)
def test_clock_continues_across_midnight(start, step, pattern):
    times = [datetime.datetime.min + datetime.timedelta(seconds=start + step * index) for index in range(10)]
    assert_allclose(get_steps([time.strftime(pattern) for time in times]), step)


def test_unix_time_is_recognized_despite_an_unset_clock():
    assert_allclose(get_steps(np.r_[0, 1_709_629_200_000 + 2000 * STEPS])[1:], 2, rtol=1e-6)


@pytest.mark.parametrize(("title", "start"), [("timestamp", 638_000_000_000_000_000), ("date", 202_401)])
def test_numbers_that_cannot_be_seconds_are_refused(title, start):
    with pytest.raises(InputError, match="not likely to be seconds"):
        get_steps(start + STEPS, title)


@pytest.mark.parametrize("cells", [["10:00:00"], ["10:00"], ["2024-01-01"], [datetime.timedelta(1)]])
def test_unit_that_cannot_apply_is_refused(cells):
    with pytest.raises(InputError, match="leave out --time-unit"):
        get_steps(cells, time_unit="ms")


def test_description_gives_the_order_of_day_and_month():
    assert "month first" in parse_times(make_column(["01/12/2024", "01/13/2024"])).description
