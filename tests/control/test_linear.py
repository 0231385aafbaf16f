import json
from pathlib import Path

import numpy as np
import pytest

import costtogo as ctg
from tests.control.conftest import run_heater


def read_format_1():
    return json.loads((Path(__file__).parent / "saved" / "format_1.json").read_text())["controller"]


def test_limits_hold(heater_fit):
    _, u = run_heater(heater_fit.controller, [60] * 100)
    assert (u.max(), abs(np.diff(u)).max()) == pytest.approx((8, 0.5))


def test_nothing_winds_up(heater_fit):
    y, _ = run_heater(heater_fit.controller, [60] * 1000 + [31] * 60)
    assert y[-1] == pytest.approx(31, abs=0.05)


def test_a_transfer_starts_from_the_present_input(heater_fit):
    heater_fit.controller.reset(u=2)
    assert heater_fit.controller.step(24, 30).item() == pytest.approx(2)


def test_a_transfer_leaves_a_steady_plant_with_dead_time_alone(process_fit):
    process_fit.controller.reset(u=1.5)
    assert [process_fit.controller.step(2.8, 2.8).item() for _ in range(50)] == pytest.approx([1.5] * 50)


def test_a_lost_measurement_holds_the_input(heater_fit):
    heater_fit.controller.reset()
    u = heater_fit.controller.step(29)
    assert heater_fit.controller.step(np.nan) == u


def test_the_controller_recovers_from_an_overflow(process_fit):
    process_fit.controller.reset()
    assert np.isfinite([process_fit.controller.step(y) for y in [1.7e308, -1.7e308, 0, 0, 0]]).all()


def test_a_controller_with_memory_has_no_gain_matrix(heater_fit):
    with pytest.raises(ctg.InputError, match="has memory"):
        _ = heater_fit.controller.K


def test_exported_json_gives_the_same_controller(heater_fit, tmp_path):
    heater_fit.export(tmp_path / "law.json")
    loaded = ctg.Controller.from_dict(json.loads((tmp_path / "law.json").read_text())["controller"])
    traces = []
    for controller in (loaded, heater_fit.controller):
        controller.reset(4)
        traces.append([controller.step(y, 31, 0.5).item() for y in np.linspace(29, 32, 30)])
    assert traces[0] == pytest.approx(traces[1])
    assert loaded.names == heater_fit.controller.names


def test_a_file_of_release_0_1_runs_as_it_did_there():
    controller = ctg.Controller.from_dict(read_format_1())
    controller.reset(4)
    inputs = [controller.step(y, 31, 0.5).item() for y in (29.5, 29.7, 30.2, 30.9, 31.4)]
    assert inputs == pytest.approx([4.0, 4.199906436, 3.9670080087, 3.4670080087, 2.9670080087])


def test_json_keeps_every_key_of_release_0_1(heater_fit):
    released = json.loads((Path(__file__).parent / "saved" / "format_1.json").read_text())
    current = heater_fit.to_dict()
    assert released.keys() <= current.keys()
    assert released["controller"].keys() <= current["controller"].keys()
    assert released["margins"][0].keys() == current["margins"][0].keys()


@pytest.mark.parametrize(
    ("saved", "expected_message"),
    [({}, "lacks the keys A, B"), (read_format_1() | {"D": [1, 2]}, "D must have 1")],
)
def test_a_damaged_file_is_refused(saved, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.Controller.from_dict(saved)
