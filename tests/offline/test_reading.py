import multiprocessing
import os

import numpy as np
import polars as pl
import pytest

import costtogo as ctg

RNG = np.random.default_rng(0)
ROW_COUNT = 3000
TABLE = pl.DataFrame(
    {
        "text": RNG.choice(["a", "b"], ROW_COUNT),
        "code": RNG.integers(5, size=ROW_COUNT),
        "rate": RNG.choice([0.5, 1.5], ROW_COUNT),
        "age": RNG.integers(18, 90, ROW_COUNT),
        "index": RNG.integers(2000, size=ROW_COUNT),
        "balance": RNG.integers(10**6, size=ROW_COUNT),
        "usage": RNG.normal(size=ROW_COUNT),
        "cost": RNG.random(ROW_COUNT),
    }
)


@pytest.mark.parametrize(
    ("state", "options", "expected_real", "is_tabular"),
    [
        (["text", "code", "rate"], {}, [], True),
        (["text", "code", "usage", "age"], {}, ["usage", "age"], False),
        (["age"], {}, [], True),
        (["index"], {}, [], True),
        (["balance"], {}, ["balance"], False),
        (["text", "code"], {"real": "code"}, ["code"], False),
        (["code", "rate"], {"real": True}, ["code", "rate"], False),
        (["age", "usage"], {"labels": ["age"]}, ["usage"], False),
        (["text", "age"], {"labels": True}, [], True),
    ],
)
def test_kinds_are_inferred_unless_given(state, options, expected_real, is_tabular):
    log = ctg.read_decisions(TABLE, state, cost="cost", **options)
    assert [name for name, kind in log.kinds.items() if kind == "real"] == expected_real
    assert bool(log.states) == is_tabular


def test_kinds_are_stated_in_a_note():
    log = ctg.read_decisions(TABLE, ["code", "usage"], cost="cost")
    assert log.notes[0].startswith("State columns: code (5 labels), usage (real).")


def test_a_real_column_is_real_in_files_too_short_to_show_it():
    files = [TABLE.head(5), TABLE.slice(5, 100)]
    (block,) = ctg.read_decisions(files, "usage", cost="cost").iterate_blocks()
    assert block.state[:, 0].tolist() == TABLE["usage"].head(105).to_list()


def test_many_sparse_label_columns_are_fitted_by_regression():
    table = {f"s{index}": RNG.integers(8, size=ROW_COUNT) for index in range(5)}
    assert not ctg.read_decisions(table | {"cost": TABLE["cost"]}, list(table), cost="cost").states


def test_a_column_of_identifiers_is_refused():
    table = pl.select(s=pl.format("id{}", pl.int_range(120_000)), c=1.0)
    with pytest.raises(ctg.InputError, match=r"'s' has 120,000 different labels"):
        ctg.read_decisions(table, "s", cost="c")


def test_labels_that_may_be_the_same_are_refused():
    with pytest.raises(ctg.InputError, match="'OPEN' and 'open'"):
        ctg.read_decisions({"s": ["open", "OPEN"], "c": [1, 2]}, "s", cost="c")


def test_actions_are_sorted():
    log = ctg.read_decisions({"s": [0, 0, 0], "a": [10, 9, 10], "c": [1, 2, 3]}, "s", cost="c", action="a")
    assert log.actions == [9, 10]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({}, "exactly one of cost and reward"),
        ({"cost": "cost", "real": "age"}, "real must name state columns"),
        ({"cost": "cost", "real": True, "labels": "code"}, "named once"),
        ({"cost": "cost", "propensity": "rate"}, "action must name a column"),
        ({"cost": "cost", "action": "text", "propensity": "rate"}, r"'rate': '1.5' must be the probability"),
    ],
)
def test_bad_arguments_are_refused(options, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.read_decisions(TABLE, "code", **options)


def read_in_child():
    with pytest.raises(ctg.CostToGoError, match="forked"):
        ctg.read_decisions(TABLE, "code", cost="cost")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the platform cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_read_after_a_fork_is_refused_and_does_not_hang():
    ctg.read_decisions(TABLE, "code", cost="cost")
    child = multiprocessing.get_context("fork").Process(target=read_in_child, daemon=True)
    child.start()
    child.join(timeout=60)
    child.kill()
    assert child.exitcode == 0
