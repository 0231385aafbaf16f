import numpy as np
import pytest
import scipy.signal

import costtogo as ctg
from tests.references.plants import simulate_channel


def record_square_wave():
    """Under a half-period of 30, a dead time of 40 looks like one of 10 with the opposite gain."""
    u = (-1.0) ** (np.arange(900) // 30)
    y = simulate_channel([1], [10, 1], 40, u) + np.random.default_rng(0).normal(0, 0.02, 900)
    return y[300:], u[300:]


def test_a_periodic_input_with_a_dead_time_is_not_trusted():
    assert "every 30 samples" in ctg.identify_plant(*record_square_wave()).problems[0]


def test_a_given_dead_time_resolves_a_periodic_input():
    model = ctg.identify_plant(*record_square_wave(), dead_time=40)
    assert model.trusted
    assert model.steady_gain.item() == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_dead_time_that_a_disturbance_hides_has_a_wide_interval(seed):
    u = np.repeat([0.0, 1, -1, 0], [100, 250, 250, 200])
    disturbance = scipy.signal.lfilter([0.056], [1, -0.99], np.random.default_rng(seed).normal(size=800))
    model = ctg.identify_plant(simulate_channel([2], [40, 1], 12, u) + disturbance, u)
    low, high = model.dead_time_interval.ravel()
    assert low <= 12 <= high
    assert model.validation_plant.models[0].structure.lag_count > 12
