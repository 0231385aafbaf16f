import numpy as np
import pytest

import costtogo as ctg
from tests.references.plants import record_process, simulate_channel

Y, U = record_process([1], [5, 1], row_count=200)


@pytest.mark.parametrize(
    ("y", "u", "expected_message"),
    [
        (Y, U[:-1], "y has 200, u has 199"),
        (Y[:5], U[:5], "too few rows"),
        (Y, np.full(200, 50), "'u1' is constant at 50"),
        (np.column_stack([Y, np.nan * Y]), U, "'y2' is NaN"),
        (Y[None, :, None], U, "one row a sample"),
        (Y, None, "u must be an array"),
        ([Y, Y], U, "u must be one too"),
        ([[1, 2], [3]], U, "y must be an array"),
        (np.ones((200, 200)), U, "201 signals, and the limit is 200"),
    ],
)
def test_a_bad_log_names_its_cause(y, u, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.identify_plant(y, u)


def test_the_arguments_are_not_changed():
    y = Y.copy()
    u = U.copy()
    ctg.identify_plant(y, u, high=5.5)
    assert np.array_equal([y, u], [Y, U])


def test_an_input_beyond_its_limit_is_taken_to_have_saturated():
    u = np.random.default_rng(0).normal(size=300)
    model = ctg.identify_plant(simulate_channel([2], [5, 1], 0, u.clip(max=0.5)), u, high=0.5)
    assert model.steady_gain.item() == pytest.approx(2, rel=1e-4)
    assert "saturated" in model.notes[0]


def test_missing_cells_and_glitches_do_not_hide_a_long_dead_time():
    y, u = record_process([1], [3, 1], 80)
    rows = np.random.default_rng(1).choice(np.arange(100, len(y)), 45, replace=False)
    y[rows[:15]] += np.linspace(1, 10, 15)
    y[rows[15:30]] = np.nan
    u[rows[30:]] = np.nan
    model = ctg.identify_plant(y, u)
    assert model.dead_time.item() == 80
    assert model.steady_gain.item() == pytest.approx(1, rel=0.01)
    assert ["missing" in model.notes[0], "missing" in model.notes[1], "spikes" in model.notes[2]] == [
        True
    ] * 3


def test_masked_entries_are_missing():
    y = np.ma.masked_array(Y, np.arange(200) == 50)
    assert "first in data row 51" in ctg.identify_plant(y, U).notes[0]
