import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from costtogo.identification.time_base import align_recordings

ROWS = np.arange(200.0)


def align_rows(*times):
    """Align recordings whose output and input are both the row number."""
    notes = []
    tables = [np.column_stack([np.arange(len(time), dtype=float)] * 2) for time in times]
    return *align_recordings(tables, list(times), 1, notes), " ".join(notes)


def test_jitter_is_ignored():
    (segment,), dt, notes = align_rows(0.1 * (ROWS + np.random.default_rng(0).uniform(-0.1, 0.1, 200)))
    assert (len(segment), notes) == (200, "")
    assert dt == pytest.approx(0.1, rel=1e-2)


@pytest.mark.parametrize("expected_dt", [1.5, 0.1, 2.5])
def test_stamps_rounded_to_seconds_give_the_true_sample_time(expected_dt):
    (segment,), dt, _ = align_rows(np.floor(expected_dt * ROWS))
    assert_array_equal(segment[:, 0], ROWS)
    assert dt == pytest.approx(expected_dt, rel=0.01)


def test_missing_rows_are_gaps():
    segments, dt, notes = align_rows(np.delete(ROWS, [50, 120]))
    assert ([len(segment) for segment in segments], dt) == ([50, 69, 79], 1)
    assert notes.endswith("no prediction is made: 2.")


def test_stray_rows_before_a_restart_do_not_set_the_sample_time():
    (segment,), dt, _ = align_rows(np.r_[100, 110, 2 * ROWS])
    assert (len(segment), dt) == (200, 2)


def test_rows_in_reverse_are_reversed():
    (segment,), _, notes = align_rows(ROWS[::-1])
    assert_array_equal(segment[:, 0], ROWS[::-1])
    assert "reversed" in notes


def test_shuffled_rows_are_sorted():
    time = np.random.default_rng(0).permutation(ROWS)
    assert_array_equal(align_rows(time)[0][0][:, 0], np.argsort(time))


def test_a_faster_recording_is_resampled_with_the_mean_of_its_input():
    (_, resampled), dt, _ = align_rows(2 * ROWS, ROWS)
    assert dt == 2
    assert_allclose(resampled[:3], [[0, 0.5], [2, 2.5], [4, 4.5]])


def test_a_constant_time_column_is_refused():
    with pytest.raises(ctg.InputError, match="repeats its values"):
        align_rows(0 * ROWS)


def test_uneven_steps_give_the_right_time_constant():
    rng = np.random.default_rng(0)
    steps = rng.uniform(0.4, 1.6, 1500)
    u = np.repeat(rng.normal(size=150), 10)
    y = np.zeros(1500)
    for t in range(1499):
        y[t + 1] = u[t] + (y[t] - u[t]) * np.exp(-steps[t] / 20)
    model = ctg.identify_plant(y, u, time=np.cumsum(steps) - steps)
    assert model.modes[0].time_constant * model.dt == pytest.approx(20, rel=0.03)


def test_a_sample_time_that_contradicts_the_times_is_refused(lag_log):
    with pytest.raises(ctg.InputError, match="steps of 1 s, but dt is 2 s"):
        ctg.identify_plant(*lag_log, dt=2, time=np.arange(1500))
