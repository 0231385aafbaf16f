import numpy as np
import pytest
import scipy.signal

import costtogo as ctg
from tests.references.control import make_binary_signal, make_process

SPECIAL_CHARACTER_NAMES = [['*/ "a\\b" ??/\n<script>$x^$'], ["=1+1 °C"], ["d"]]


def record_heater_log(saturation=np.inf):
    """y⁺ = 0.9 y + 0.2 u + 0.1 d + 2, seen through a noisy sensor. The commanded input is logged."""
    rng = np.random.default_rng(0)
    u = 5 + rng.normal(size=1500)
    d = np.repeat(rng.normal(size=150), 10)
    forcing = 0.2 * u.clip(max=saturation) + 0.1 * d + 0.01 * rng.normal(size=1500)
    return 30 + scipy.signal.lfilter([0, 1], [1, -0.9], forcing - 1) + 0.02 * rng.normal(size=1500), u, d


def run_heater(controller, set_points, gain=0.2, d=0.0):
    """The heater's y and u under `controller`, without noise."""
    controller.reset()
    y = 30.0
    rows = []
    for set_point in set_points:
        u = controller.step(y, set_point, d).item()
        y = 0.9 * y + gain * u + 0.1 * d + 2
        rows.append((y, u))
    return np.array(rows).T


@pytest.fixture(scope="session")
def heater_fit():
    y, u, d = record_heater_log()
    return ctg.learn_controller(
        y,
        u,
        10,
        1,
        disturbances=d,
        integral=True,
        low=0,
        high=8,
        rate=0.5,
        dt=2,
        names=SPECIAL_CHARACTER_NAMES,
    )


@pytest.fixture(scope="session")
def process():
    """A lag of 10 samples with a dead time of 5."""
    return make_process([[([2], [10, 1], 5)]])


@pytest.fixture(scope="session")
def process_log(process):
    return process.record_log(make_binary_signal(1000, 8))


@pytest.fixture(scope="session")
def process_model(process_log):
    return ctg.identify_plant(*process_log, dt=0.5)


@pytest.fixture(scope="session")
def process_fit(process_model):
    return ctg.design_controller(process_model, 1, 0.1, integral=True)


@pytest.fixture(scope="session")
def pid_fit(process_model):
    return ctg.design_controller(process_model, 1, 0.1, structure="pid")
