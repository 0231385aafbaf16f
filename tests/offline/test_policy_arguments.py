import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from tests.references.decision_logs import COLUMNS, make_random_log

TABLE = make_random_log(2000, 200).with_columns(pl.col("action").replace_strict({0: "call", 1: "wait"}))
PROBABILITIES = np.array([[1.0, 0], [0, 1], [0, 1], [1, 0]])
ACTIONS = ["call", "wait", "wait", "call"]


@pytest.fixture(scope="module")
def log():
    return ctg.read_decisions(TABLE, "state", **COLUMNS)


@pytest.mark.parametrize(
    "policy",
    [
        PROBABILITIES.tolist(),
        ACTIONS,
        np.array([0, 1, 1, 0]),
        pl.DataFrame({"state": [3, 2, 1, 0], "action": ACTIONS}),
        pl.DataFrame({"wait": PROBABILITIES[:, 1], "call": PROBABILITIES[:, 0]}),
        lambda states: PROBABILITIES[states["state"]],
    ],
    ids=["list", "labels", "indices", "table", "wide frame", "function"],
)
def test_each_form_of_a_policy_gives_the_same_value(log, policy):
    assert_allclose(ctg.evaluate(log, 0.9, policy).start, ctg.evaluate(log, 0.9, PROBABILITIES).start)


@pytest.mark.parametrize("filler", [0, np.nan])
def test_empty_rows_keep_the_logged_behaviour(log, filler):
    assert ctg.evaluate(log, 0.9, np.full((4, 2), filler)).start == ctg.evaluate(log, 0.9).start


@pytest.mark.parametrize(
    ("policy", "expected_message"),
    [
        (PROBABILITIES / 2, "in state 0 are 0.5; they must"),
        ([[1.5, -0.5]] * 4, "are 1.5, -0.5; they must"),
        ([[1, np.nan]] * 4, "are 1, nan; they must"),
        (PROBABILITIES[:3], r"but gives \(3, 2\)"),
        ([[1, 0], [1]], "the same number"),
        (["call", "wait", "visit", "call"], "holds 'visit'"),
        ({"state": [0], "action": ["visit"]}, "an action that the log never shows"),
        ({"state": [9], "action": ["call"]}, "none of the log's states"),
    ],
)
def test_a_bad_policy_is_refused(log, policy, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.evaluate(log, 0.9, policy)


def test_the_first_row_of_a_policy_table_is_not_taken_for_units(tmp_path):
    log = ctg.read_decisions(
        {"s": ["A", "B"], "a": ["call", "10% off"], "c": [1, 2]}, "s", cost="c", action="a"
    )
    (tmp_path / "policy.csv").write_text("s,a\nA,call\nB,10% off\n")
    assert_array_equal(ctg.read_policy(tmp_path / "policy.csv", log), [[0, 1], [1, 0]])
