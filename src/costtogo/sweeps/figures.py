"""The figures of a sweep's report. Their data have the columns of `report.summarize_scores`."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes

from costtogo._utils.types import Array

MAX_LINE_COUNT = 10  # the number of colours in the palette
_MAX_MARKED_POINTS = 30
_MAX_BAND_FRACTION = 0.5  # of the mean; a wider band comes from one outlying run, and would hide the lines
_LOG_X_FRACTION = 0.2  # the x axis is logarithmic if the median is below this fraction of the maximum
_LOG_Y_RATIO = 30  # the y axis is logarithmic if the means span this ratio
_VISIBLE_RANGE_MULTIPLE = 2.5  # of the distance from the least mean to the median
_OUTLIER_MULTIPLE = 3  # of the top of that range; only means this far beyond it are left out of view
_MARGIN_FRACTION = 0.05


def _plot_lines(axes: Axes, lines: Mapping[str, pl.DataFrame], x: str, y: str) -> None:
    for index, (label, line) in enumerate(lines.items()):
        line = line.sort(x)
        colour = colormaps["tab10"](index)
        marker = "." if len(line) < _MAX_MARKED_POINTS else ""
        axes.plot(line[x], line[y], color=colour, label=label, marker=marker)
        if y == "mean":
            is_narrow = line["high"] - line["mean"] < _MAX_BAND_FRACTION * line["mean"].abs()
            is_shown = is_narrow.fill_null(False).to_list()
            axes.fill_between(
                line[x], line["low"], line["high"], is_shown, color=colour, alpha=0.2, linewidth=0
            )
    positions = np.unique(pl.concat(line[x] for line in lines.values()))
    if len(positions) > 2 and positions[0] > 0 and np.median(positions) < _LOG_X_FRACTION * positions[-1]:
        axes.set_xscale("log")
    axes.set_xlabel(x)


def _collect_finite_means(lines: Mapping[str, pl.DataFrame]) -> Array:
    means = np.concatenate([line["mean"] for line in lines.values()])
    return means[np.isfinite(means)]


def _exclude_outliers(axes: Axes, means: Array) -> None:
    """Limit the y axis if some settings are so bad that the others could not be told apart."""
    if not len(means):
        return
    visible_range = _VISIBLE_RANGE_MULTIPLE * (np.median(means) - means.min())
    top = means.min() + visible_range
    if visible_range and means.max() > top + _OUTLIER_MULTIPLE * abs(top):
        axes.set_ylim(means.min() - _MARGIN_FRACTION * visible_range, top)


def draw_sensitivity(grid: Array, lines: Mapping[str, pl.DataFrame], setting: str, measure: str) -> None:
    """Plot the mean score and the fraction of failed runs against one setting."""
    score_axes, failure_axes = grid
    _plot_lines(score_axes, lines, setting, "mean")
    _plot_lines(failure_axes, lines, setting, "failed_fraction")
    _exclude_outliers(score_axes, _collect_finite_means(lines))
    score_axes.set(title=f"Mean {measure} over the run")
    failure_axes.set(title="Fraction of runs that diverged or failed", ylim=(-0.03, 1.03))
    if len(lines) > 1:
        score_axes.figure.legend(*score_axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)


def draw_learning_curves(grid: Array, lines: Mapping[str, pl.DataFrame], measure: str) -> None:
    """Plot the mean score against the step."""
    (axes,) = grid
    _plot_lines(axes, lines, "steps", "mean")
    means = _collect_finite_means(lines)
    if len(means) and 0 < _LOG_Y_RATIO * means.min() < means.max():
        axes.set_yscale("log")
    axes.set(title=measure[0].upper() + measure[1:])
    axes.figure.legend(loc="outside right upper")
