"""The HTML report of a sweep."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import stdtrit

from costtogo.reports.page import Section, render_figure, write_page
from costtogo.sweeps.figures import MAX_LINE_COUNT, draw_learning_curves, draw_sensitivity

_RESULT_COLUMNS = ("cell", "method", "run", "steps", "status", "measure", "score")
_UPPER_QUANTILE = 0.975  # of a two-sided 95% interval
# These keep the page readable, and quick to write. The table of results is always complete.
_MAX_PROBLEM_COUNT = 50
_MAX_TABLE_ROWS = 2000
_MAX_CURVE_COUNT = 6
_MAX_SENSITIVITY_PLOTS = 3  # for each method


def summarize_scores(runs: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Group by `keys`, and give `mean`, its 95% interval from `low` to `high`, and `failed_fraction`.

    A failed run makes the mean and the interval NaN.
    """
    score = pl.col("score")
    groups = runs.group_by(keys, maintain_order=True).agg(
        mean=score.mean(),
        standard_error=score.std() / pl.len().sqrt(),
        run_count=pl.len(),
        failed_fraction=(~score.is_finite()).mean(),
    )
    degrees_of_freedom = np.maximum(groups["run_count"].to_numpy() - 1, 1)
    half_width = groups["standard_error"].fill_null(np.nan) * stdtrit(degrees_of_freedom, _UPPER_QUANTILE)
    return groups.with_columns(low=groups["mean"] - half_width, high=groups["mean"] + half_width)


def _format_settings(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{key} {value}" for key, value in settings.items() if value is not None)


def _summarize_cells(rows: pl.DataFrame, varied_settings: list[str]) -> pl.DataFrame:
    """Score each run by its mean over the recorded steps, and summarize the runs of each cell."""
    # A run has failed only if its last score has. Early on, the samples may just be too few for an estimate.
    score = pl.col("score")
    runs = rows.group_by("cell", "run", "method", *varied_settings, maintain_order=True).agg(
        score=pl.when(score.last().is_finite()).then(score.drop_nans().mean()).otherwise(np.nan)
    )
    cells = summarize_scores(runs, "cell", "method", *varied_settings)
    labels = [
        f"{cell['method']} {_format_settings({key: cell[key] for key in varied_settings})}"
        for cell in cells.iter_rows(named=True)
    ]
    return cells.with_columns(label=pl.Series(labels))


def _make_ranking_section(title: str, rows: pl.DataFrame, cells: pl.DataFrame, measure: str) -> Section:
    ranked = cells.sort("mean")
    rank_within_method = pl.int_range(pl.len()).over("method")
    plotted = ranked.sort(rank_within_method, maintain_order=True).head(_MAX_CURVE_COUNT)
    curves = {
        label: summarize_scores(rows.filter(cell=cell), "steps")
        for cell, label in plotted["cell", "label"].rows()
    }
    listed = ranked["label", "mean", "low", "high", "failed_fraction"].head(_MAX_TABLE_ROWS)
    table = [["setting", measure, "low", "high", "diverged or failed"]]
    table += [[*values, f"{failed_fraction:.0%}"] for *values, failed_fraction in listed.rows()]
    paragraphs = [
        "The best settings, by their mean over the recorded steps. Bands are 95% intervals of the mean over runs."
    ]
    if len(listed) < len(ranked):
        paragraphs.append(f"The table lists the best {len(listed):,} of {len(ranked):,} settings.")
    figure = render_figure(partial(draw_learning_curves, lines=curves, measure=measure), 1, height=3)
    return Section(title, paragraphs, figure, table)


def _select_best_lines(cells: pl.DataFrame, other_settings: list[str]) -> dict[str, pl.DataFrame]:
    """Make a line for each combination of `other_settings`, and keep those that reach the least means."""
    lines = cells.partition_by(other_settings) if other_settings else [cells]
    least_means = [line["mean"].fill_nan(np.inf).to_numpy().min() for line in lines]
    best_indices = sorted(np.argsort(least_means, stable=True)[:MAX_LINE_COUNT])
    return {
        _format_settings({key: lines[index][key][0] for key in other_settings}): lines[index]
        for index in best_indices
    }


def _iterate_sensitivity_sections(
    cells: pl.DataFrame, varied_settings: list[str], measure: str
) -> Iterator[Section]:
    """`cells` are those of one method. The numeric settings with the most values are plotted."""
    settings = [key for key in varied_settings if cells[key].n_unique() > 1]
    numeric_settings = [key for key in settings if cells[key].dtype.is_numeric()]
    numeric_settings.sort(key=lambda key: -cells[key].n_unique())
    for setting in numeric_settings[:_MAX_SENSITIVITY_PLOTS]:
        lines = _select_best_lines(cells.drop_nulls(setting), [key for key in settings if key != setting])
        draw = partial(draw_sensitivity, lines=lines, setting=setting, measure=measure)
        figure = render_figure(draw, 1, columns=2, height=3.2, width_ratios=[2, 1])
        yield Section(f"{cells['method'][0]}: sensitivity to {setting}", [], figure)


def _iterate_problem_sections(title: str, rows: pl.DataFrame, settings: list[str]) -> Iterator[Section]:
    """`rows` are those of one problem and one measure."""
    measure = rows["measure"][0]
    varied_settings = [key for key in settings if rows[key].n_unique() > 1]
    cells = _summarize_cells(rows, varied_settings)
    yield _make_ranking_section(title, rows, cells, measure)
    for method_cells in cells.partition_by("method"):
        yield from _iterate_sensitivity_sections(method_cells, varied_settings, measure)


def write_report(table: pl.DataFrame, path: str | Path) -> None:
    """Write the report of a sweep's table of results."""
    problem_settings = [key for key in table.columns if key.startswith("problem.")]
    settings = [key for key in table.columns if key not in (*_RESULT_COLUMNS, "problem", *problem_settings)]
    problems = table.partition_by("problem", *problem_settings, "measure")
    sections: list[Section] = []
    for rows in problems[:_MAX_PROBLEM_COUNT]:
        label = _format_settings({key.removeprefix("problem."): rows[key][0] for key in problem_settings})
        sections += _iterate_problem_sections(f"{rows['problem'][0]} {label}", rows, settings)
    final_scores = table.filter(steps=table["steps"].max())["score"]
    failed_count = (~final_scores.is_finite()).sum()
    verdict = (
        f"{table['cell'].n_unique():,} settings, {len(final_scores):,} runs; "
        f"{failed_count / len(final_scores):.1%} diverged or failed."
    )
    notes = []
    if len(problems) > _MAX_PROBLEM_COUNT:
        notes.append(
            f"This page shows {_MAX_PROBLEM_COUNT} of {len(problems):,} problems; results.parquet has all."
        )
    write_page(path, "A sweep", verdict, failed_count < len(final_scores), notes, sections)
