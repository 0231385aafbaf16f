import pytest

from costtogo.errors import InputError
from costtogo.sweeps.spec import read_spec
from tests.sweeps.helpers import SPEC

TOML = "# Schrittgröße\r\nsteps = 10\r\n[problem]\r\nname = 'baird'\r\n[method]\r\nname = 'TD'\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_a_file_is_read_in_the_encodings_of_common_editors(encoding, tmp_path):
    (tmp_path / "spec.toml").write_bytes(TOML.encode(encoding))
    assert read_spec(tmp_path / "spec.toml").method == [{"name": "TD"}]


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="cannot read the spec"):
        read_spec(tmp_path / "absent.toml")


def test_every_problem_meets_every_combination_of_settings():
    cells = read_spec(SPEC).list_cells()
    assert len(cells) == 2 * 2 * 3
    assert cells[1] == ({"name": "random_walk", "states": 3}, {"name": "TD", "lam": 0, "step": 0.2})


def test_a_list_of_lists_under_a_capital_is_one_matrix():
    problem = {"name": "LinearQuadratic", "A": [[1, 1], [0, 1]], "Q": [[[1]], [[2]]]}
    cells = read_spec(SPEC | {"problem": problem, "method": {"name": "HDP"}}).list_cells()
    assert [(cell.problem["A"], cell.problem["Q"]) for cell in cells] == [
        (problem["A"], [[1]]),
        (problem["A"], [[2]]),
    ]


@pytest.mark.parametrize(
    ("record", "expected"), [(3, [200, 400, 600]), ([50, 0, 50], [0, 50, 600]), (1, [600])]
)
def test_the_recorded_steps_are_sorted_and_end_with_the_last(record, expected):
    assert read_spec(SPEC | {"record": record}).record == expected


def test_a_large_record_count_is_obeyed():
    assert len(read_spec(SPEC | {"steps": 10**5, "record": 20_000}).record) == 20_000


def test_the_tasks_of_a_cell_partition_its_runs():
    assert read_spec(SPEC | {"runs": 250}).list_run_groups() == [range(100), range(100, 200), range(200, 250)]


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"step": 5}, "'steps'"),
        ({"steps": None}, "steps must be"),
        ({"record": [601]}, "cannot record at step 601"),
        ({"problem": []}, r"at least one \[\[problem\]\]"),
        ({"method": {"name": "TD", "lam": []}}, "'lam' is empty"),
        ({"method": {"name": "TD", "features": print}}, "not a name, a number"),
        ({"method": {"name": "TD", "lam": range(10**12)}}, "GB of memory"),
        (
            {"method": {"name": "TD"} | dict.fromkeys(["lam", "step", "discount"], range(10**4))},
            "GB of memory",
        ),
        ({"steps": 10**12, "record": 10**12}, "GB of memory"),
        ({"steps": 10**8, "runs": 10**5, "record": 1}, "1,200,000 tasks"),
    ],
)
def test_a_bad_spec_is_refused(change, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_spec(SPEC | change)
