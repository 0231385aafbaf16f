"""Ordering and linking, seen through `read_decisions`. The expected values are those of the tidy table."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo._utils import spool
from costtogo.sources import episodes, row_store
from tests.references.decision_logs import COLUMNS, make_random_log, solve_counts

TABLE = make_random_log(3000, 300)
EXPECTED = solve_counts(TABLE, 0.9)


def evaluate_sources(sources, **options):
    return ctg.evaluate(ctg.read_decisions(sources, "state", **COLUMNS | options), 0.9)


def assert_note(result, text):
    assert any(text in note for note in result.notes), result.notes


def split_by_time(frame):
    return frame.sort("t").partition_by("t")


ARRANGEMENTS = {
    "sorted by time": lambda frame: frame.sort("t", "id"),
    "newest first": lambda frame: frame.reverse(),
    "shuffled": lambda frame: frame.sample(fraction=1, shuffle=True, seed=0),
    "doubled": lambda frame: pl.concat([frame, frame]),
    "files out of order": lambda frame: sorted(split_by_time(frame), key=lambda part: str(part["t"][0])),
    "files that overlap": lambda frame: [frame.filter(pl.col("t") < 6), frame.filter(pl.col("t") >= 4)],
    "rows dealt to files": lambda frame: [frame.gather_every(2), frame.gather_every(2, 1)],
    "flag on every row": lambda frame: frame.with_columns(pl.col("ended").max().over("id")),
    "flag on every row of monthly files": lambda frame: split_by_time(
        frame.with_columns(pl.col("ended").max().over("id"))
    ),
    "text names": lambda frame: frame.with_columns(pl.format("c{}", "id").alias("id")).reverse(),
    "months as a period": lambda frame: frame.rename({"t": "month"}).reverse(),
    "months as YYYYMM": lambda frame: frame.with_columns(
        t=202001 + pl.col("t") // 12 * 100 + pl.col("t") % 12
    ),
    "quarters as text": lambda frame: frame.select(
        pl.exclude("t"), quarter=pl.format("{}-Q{}", 2020 + pl.col("t") // 4, 1 + pl.col("t") % 4)
    ).reverse(),
    "ISO weeks": lambda frame: frame.select(
        pl.exclude("t"), week=(pl.date(2023, 11, 6) + pl.duration(weeks="t")).dt.strftime("%G-W%V")
    ).reverse(),
    "months as day/month/year": lambda frame: frame.select(
        pl.exclude("t"),
        month=pl.date(2020 + pl.col("t") // 12, 1 + pl.col("t") % 12, 1).dt.strftime("%d/%m/%Y"),
    ).reverse(),
    "yearly files with no times": lambda frame: [
        part.drop("t")
        for _, part in sorted(frame.group_by(pl.col("t").alias("year") // 6), key=lambda item: item[0])
    ],
    "calendar months": lambda frame: frame.with_columns(
        t=pl.date(2020 + pl.col("t") // 12, 1 + pl.col("t") % 12, 1)
    ),
    "business days": lambda frame: frame.with_columns(
        t=np.busday_offset("2024-01-01", frame["t"].to_numpy())
    ),
    "irregular times": lambda frame: frame.with_columns(
        t=np.random.default_rng(0).exponential(size=len(frame)).cumsum()
    ).reverse(),
}


@pytest.mark.parametrize("arrange", ARRANGEMENTS.values(), ids=ARRANGEMENTS)
def test_arrangement_does_not_change_the_values(arrange):
    result = evaluate_sources(arrange(TABLE))
    assert_allclose(result.value, EXPECTED)
    assert result.visits.sum() == len(TABLE)
    assert not any("new episodes" in note for note in result.notes)


def test_row_order_does_not_change_the_intervals():
    assert_allclose(evaluate_sources(TABLE.reverse()).start, evaluate_sources(TABLE).start)


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([2, 5, 200]), st.booleans(), st.booleans(), st.integers(1, 12))
def test_any_division_into_blocks_gives_the_same_values(
    seed, episode_count, is_interleaved, has_time, file_count
):
    table = make_random_log(1200, episode_count, seed)
    arranged = table.sort("t", maintain_order=True) if is_interleaved else table
    files = list(arranged.iter_slices(1 + len(table) // file_count))
    files[-1] = files[-1].cast({"id": pl.String})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "_MEMORY_BYTES", 1000)
        patch.setattr(row_store, "_MERGED_ROW_COUNT", 128)
        patch.setattr(episodes, "_BLOCK_ROW_COUNT", 100)
        result = evaluate_sources(files, time=None if has_time else False)
    assert_allclose(result.value, solve_counts(table, 0.9))


@pytest.mark.parametrize("name", ["newest first", "shuffled", "doubled", "files out of order"])
def test_disorder_without_times_is_refused(name):
    with pytest.raises(ctg.InputError, match=r"row \d+: the episode goes on after its terminal row.*--time"):
        evaluate_sources(ARRANGEMENTS[name](TABLE), time=False)


@pytest.mark.parametrize("split", [lambda frame: frame, split_by_time])
def test_rows_after_a_terminal_row_are_refused(split):
    extra_rows = TABLE.filter("ended").with_columns(pl.col("t") + 1)
    with pytest.raises(ctg.InputError, match="goes on after its terminal row"):
        evaluate_sources(split(pl.concat([TABLE, extra_rows])))


def test_different_rows_at_one_time_are_refused():
    with pytest.raises(ctg.InputError, match=r"row 3001: .* same episode and time as the table, row 1,"):
        evaluate_sources(pl.concat([TABLE, TABLE.head(1).with_columns(reward=9.0)]))


def test_a_row_before_a_gap_is_censored():
    is_absent = (pl.col("t") == 3) & (pl.col("id") % 3 == 0)
    table = TABLE.filter(~is_absent)
    segments = table.with_columns(id=2 * pl.col("id") + ((pl.col("t") > 3) & (pl.col("id") % 3 == 0)))
    log = ctg.read_decisions(table, "state", **COLUMNS)
    assert_allclose(ctg.evaluate(log, 0.9).value, solve_counts(segments, 0.9))
    assert log.episode_count == TABLE["id"].n_unique()
    assert_note(log, "Periods are missing")


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame, _: frame,
        lambda frame, _: frame.drop("t"),
        lambda frame, _: frame.sort("t"),
        lambda frame, rng: frame.with_columns(t=pl.Series(rng.exponential(size=len(frame))).cum_sum()),
    ],
    ids=["times restart", "no times", "interleaved", "irregular times"],
)
def test_files_that_number_their_episodes_afresh_are_not_joined(convert):
    other = make_random_log(3000, 300, seed=1)
    rng = np.random.default_rng(0)
    result = evaluate_sources([convert(TABLE, rng), convert(other, rng)])
    assert_allclose(
        result.value, solve_counts(pl.concat([TABLE, other.with_columns(pl.col("id") + 1000)]), 0.9)
    )
    assert_note(result, "taken as new episodes")


def test_a_name_is_a_new_episode_in_a_later_file_after_it_terminated():
    first = TABLE.filter(pl.col("id") % 2 == 0)
    log = ctg.read_decisions([first, first.with_columns(pl.col("t") + 100)], "state", **COLUMNS)
    assert log.episode_count == 2 * first["id"].n_unique()


def test_without_names_a_clock_may_restart_after_each_terminal_row():
    table = TABLE.filter(pl.col("id") % 2 == 0)
    assert_allclose(evaluate_sources(table, episode=None).value, solve_counts(table, 0.9))


def test_one_trajectory_is_sorted_by_its_time():
    table = make_random_log(500, 1).with_columns(ended=False)
    assert_allclose(evaluate_sources(table.reverse(), episode=None).value, solve_counts(table, 0.9))


def test_a_period_column_that_cycles_is_not_used():
    result = evaluate_sources(TABLE.with_columns(day=pl.col("t") % 7).drop("t"))
    assert_allclose(result.value, EXPECTED)
    assert_note(result, "'day' does not order the rows")


def test_a_missing_cost_at_the_end_of_a_file_is_refused_if_the_episode_goes_on():
    files = [{"s": [0, 1], "c": [1, np.nan], "e": [7, 7]}, {"s": [0], "c": [1.0], "e": [7]}]
    with pytest.raises(ctg.InputError, match="row 2, column 'c': the value is missing"):
        ctg.read_decisions(files, "s", cost="c", episode="e")


def test_a_last_row_with_no_cost_serves_only_as_a_successor():
    table = {"s": [0, 1, 1], "c": [1, 2, np.nan]}
    assert ctg.evaluate(ctg.read_decisions(table, "s", cost="c"), 0.5).visits.tolist() == [1, 1]
