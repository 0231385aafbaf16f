import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from costtogo.sources import episodes
from tests.references.decision_logs import COLUMNS, compute_panel_value, make_random_log, simulate_panel

# The longest episode is censored, and no other reaches its length.
TABLE = (
    make_random_log(2000, 20)
    .filter((pl.col("t") < 60) | (pl.col("id") == 1) | "ended")
    .with_columns(t=pl.int_range(pl.len()).over("id"))
)
METHOD = ctg.LSTD(discount=0.9, lam=0.9)


def link_directly(table):
    rows = table.with_columns(next_state=pl.col("state").shift(-1).over("id"))
    rows = rows.filter(pl.col("next_state").is_not_null() | pl.col("ended"))
    is_last = rows["id"].ne_missing(rows["id"].shift(-1))
    return ctg.Transitions(
        rows["state"],
        -rows["reward"],
        rows["next_state"].fill_null(0),
        None,
        rows["ended"],
        is_last & ~rows["ended"],
    )


def test_a_trace_runs_across_files_and_blocks(tmp_path, monkeypatch):
    for index, part in enumerate(TABLE.iter_slices(150)):
        part.write_csv(tmp_path / f"part{index}.csv") if index % 2 else part.write_parquet(
            tmp_path / f"part{index}.pq"
        )
    monkeypatch.setattr(episodes, "_BLOCK_ROW_COUNT", 37)
    source = ctg.read_transitions(tmp_path / "part*", "state", **COLUMNS | {"action": None})
    assert_allclose(ctg.fit(METHOD, source).value, ctg.fit(METHOD, link_directly(TABLE)).value)


def test_shuffled_rows_are_ordered_by_time():
    shuffled = TABLE.sample(fraction=1, shuffle=True, seed=0)
    source = ctg.read_transitions(shuffled, "state", **COLUMNS | {"action": None})
    assert_allclose(ctg.fit(METHOD, source).value, ctg.fit(METHOD, link_directly(TABLE)).value)


@pytest.mark.parametrize("time", [None, False])
def test_an_export_date_does_not_inflate_the_rate_of_termination(time):
    panel = simulate_panel(20_000, 3, [0.05]).with_columns(state=0)
    source = ctg.read_transitions(panel, "state", reward="reward", episode="id", terminal="ended", time=time)
    value = -ctg.fit(ctg.LSTD(discount=0.99), source).value[0]
    assert value == pytest.approx(compute_panel_value([0.05], 0.99), rel=0.06)


def test_a_list_of_columns_gives_real_values():
    table = {"x": [0.5, 1.5, 2.5], "u": [0.1, 0.2, None], "c": [1, 2, None]}
    (rows,) = ctg.read_transitions(table, ["x"], action=["u"], cost="c")
    assert_array_equal(
        [rows.state, rows.action, rows.next_state], [[[0.5], [1.5]], [[0.1], [0.2]], [[1.5], [2.5]]]
    )


def test_one_name_needs_integers():
    with pytest.raises(ctg.InputError, match=r"row 2.*is not an integer"):
        list(ctg.read_transitions({"x": [0, 1.5], "c": [1, 2]}, "x", cost="c"))
