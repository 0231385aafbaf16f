"""The files in tests/saved were written by the release of their format, with the values that it computed."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from costtogo import parts
from costtogo.core.schema import RECORD_FORMAT

SAVED_DIRECTORY = Path(__file__).with_name("saved")
RESULT_PATHS = sorted(SAVED_DIRECTORY.glob("results_*/*.npz"))
REAL_LOG = ctg.Transitions([0.0, 1], [1, 2], [1.0, 0])


@pytest.mark.parametrize("path", RESULT_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_result_opens_whole(path):
    result = ctg.load(path)
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    for name, value in expected["settings"].items():
        assert getattr(result.algorithm, name) == value
    for name, value in expected["fields"].items():
        assert_allclose(getattr(result, name), value)


def test_every_format_has_stored_results():
    assert {path.parent.name for path in RESULT_PATHS} == {
        f"results_{version + 1}" for version in range(RECORD_FORMAT)
    }


def test_a_stored_result_keeps_the_labels_of_its_states():
    # A corridor of two cells with cost 1 and discount 0.9, whose observations are tuples.
    result = ctg.load(SAVED_DIRECTORY / "format_1.npz")
    assert_allclose([result.q_at((4, 0)), result.q_at((5, 0))], [[2.71, 1.9], [1.9, 1]])


@dataclass(frozen=True, eq=False, kw_only=True)
class UserMethod(parts.Control):
    limit: float = 1.0

    def get_result_fields(self, rule):
        return {"limits": np.full(2, self.limit)}


@pytest.fixture
def user_results(tmp_path):
    result = ctg.fit(
        UserMethod(discount=0.9, limit=0.25), ctg.problems.garnet(4, 2, rng=0).simulator(), 500, rng=0
    )
    result.save(tmp_path / "result.npz")
    return result, ctg.load(tmp_path / "result.npz")


def test_a_users_method_loads_with_its_name_settings_and_fields(user_results):
    result, loaded = user_results
    assert repr(loaded) == repr(result)
    assert loaded.algorithm.limit == 0.25
    assert_array_equal(loaded.extras["limits"], [0.25, 0.25])
    assert_array_equal(loaded.value, result.value)


def test_a_loaded_users_method_cannot_run_without_its_code(user_results):
    _, loaded = user_results
    with pytest.raises(ctg.InputError, match="not its code"):
        ctg.fit(loaded.algorithm, REAL_LOG)


def test_a_function_of_real_states_must_be_passed_again(tmp_path):
    def compute_features(state):
        return [1, state[0]]

    result = ctg.fit(ctg.LSTD(compute_features, discount=0.5), REAL_LOG)
    result.save(tmp_path / "result.npz")
    with pytest.raises(ctg.InputError, match="features=f"):
        ctg.load(tmp_path / "result.npz")
    assert ctg.load(tmp_path / "result.npz", features=compute_features).value_at(0.3) == result.value_at(0.3)


@pytest.mark.parametrize(
    "content",
    [b"", b"text", (SAVED_DIRECTORY / "format_1.npz").read_bytes()[:900]],
    ids=["empty", "text", "truncated"],
)
def test_a_damaged_file_is_refused(content, tmp_path):
    (tmp_path / "result.npz").write_bytes(content)
    with pytest.raises(ctg.InputError, match="not a result"):
        ctg.load(tmp_path / "result.npz")


@pytest.mark.parametrize(
    ("header", "expected_message"),
    [
        ({"format": RECORD_FORMAT + 1}, "upgrade"),
        ({"result": {"class": "load", "fields": {}}}, "not a result"),
    ],
)
def test_a_newer_or_foreign_header_is_refused(header, expected_message, tmp_path):
    np.savez(tmp_path / "result.npz", header=json.dumps({"program": "costtogo", "format": 1} | header))
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.load(tmp_path / "result.npz")
