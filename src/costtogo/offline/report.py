"""The HTML reports of `evaluate` and `improve`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from costtogo._utils.types import Array, FloatArray, IntArray
from costtogo.offline.estimation.overlap import PROPENSITY_EDGES
from costtogo.offline.evaluation import Evaluation
from costtogo.offline.improvement import Improvement
from costtogo.offline.states import StateColumn
from costtogo.offline.summaries import ESTIMATE_TITLES, Evidence, find_most_visited
from costtogo.reports.page import BLUE, GREY, ORANGE, Section, render_figure, write_page

_PLOTTED_STATE_COUNT = 150
_LISTED_ROW_COUNT = 2000
_LISTED_FITTED_STATE_COUNT = 200
_TICK_COUNT = 15
_TICK_LENGTH = 14
_PANEL_COLUMN_COUNT = 3
_MAX_PANEL_COUNT = 12
_SAMPLE_ROW_COUNT = 20_000
_BIN_COUNT = 20
_MAX_SERIES_COUNT = 6


def _label_ticks(axes: Axes, labels: Sequence[object]) -> None:
    stride = 1 + len(labels) // _TICK_COUNT
    texts = [str(label)[:_TICK_LENGTH] for label in labels[::stride]]
    axes.set_xticks(np.arange(len(labels))[::stride], texts, rotation=30, ha="right")


def _draw_estimates(result: Evidence, quantity: str, panels: Sequence[Axes]) -> None:
    (axes,) = panels
    for index, (value, low, high) in enumerate(result.estimates.values()):
        color = GREY if index else BLUE
        axes.plot([low, high], [index, index], color=color, linewidth=2)
        axes.plot(value, index, "o", color=color)
        if np.isinf(high - low):
            axes.axhline(index, color=color, linestyle=":")
    if isinstance(result, Improvement):
        axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_yticks(range(len(result.estimates)), [ESTIMATE_TITLES[name] for name in result.estimates])
    axes.set(xlabel=quantity, ylim=(len(result.estimates) - 0.5, -0.5))


def _draw_calibration(result: Evidence, panels: Sequence[Axes]) -> None:
    by_step = result.calibration_by_step
    positions = np.arange(len(by_step))
    panels[0].errorbar(
        positions, by_step["logged"], by_step["half_width"], fmt="o", color=BLUE, markersize=3, label="logged"
    )
    panels[0].plot(
        positions,
        by_step["predicted"],
        "_",
        color=ORANGE,
        markersize=12,
        markeredgewidth=2,
        label="predicted",
    )
    panels[0].set_xticks(positions, by_step["step"].cast(str))
    panels[0].set(xlabel="step of the episode", ylabel="mean return from there")
    panels[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    by_value = result.calibration_by_value
    panels[1].plot(by_value["predicted"], by_value["predicted"], color=ORANGE)
    panels[1].errorbar(
        by_value["predicted"], by_value["logged"], by_value["half_width"], fmt="o", color=BLUE, markersize=3
    )
    panels[1].set(xlabel="predicted value, by decile", ylabel="mean logged return")


def _draw_overlap(result: Evidence, panels: Sequence[Axes]) -> None:
    (axes,) = panels
    labels = [f"up to {100 * edge:g}%" for edge in PROPENSITY_EDGES]
    axes.bar(labels, result.overlap.histogram, color=BLUE)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="the logged behaviour's probability of the policy's action", ylabel="rows")


def _make_evidence_sections(result: Evidence, quantity: str) -> list[Section]:
    height = 0.3 + 0.3 * len(result.estimates)
    estimates = render_figure(partial(_draw_estimates, result, quantity), 1, height=height)
    sections = [Section("Estimates", [], estimates, result.list_estimates())]
    if len(result.calibration_by_step):
        text = (
            "The model of the logged behaviour, beside the returns that followed in the log. If the state is Markov, "
            "they agree at every step. A censored return is completed by the model."
        )
        figure = render_figure(partial(_draw_calibration, result), 1, 2, height=2.4)
        sections.append(Section("Calibration", [text], figure))
    overlap = render_figure(partial(_draw_overlap, result), 1) if any(result.overlap.histogram) else ""
    return [*sections, Section("Overlap", [result.describe_overlap()], overlap)]


def _draw_table_values(result: Evaluation, panels: Sequence[Axes]) -> None:
    shown = find_most_visited(result.visits, _PLOTTED_STATE_COUNT)
    value = result.value[shown]
    positions = np.arange(len(shown))
    narrowest = np.nan_to_num((result.high - result.low)[shown].min(), posinf=0)
    margin = 0.3 * np.ptp(value) + narrowest + 1e-9 * (1 + abs(value).max())
    limits = (value.min() - margin, value.max() + margin)
    low, high = np.clip([result.low[shown], result.high[shown]], *limits)
    panels[0].vlines(positions, low, high, color=BLUE, alpha=0.35, linewidth=2)
    panels[0].plot(positions, value, "o", color=BLUE, markersize=3)
    panels[0].set(title=f"Value, with its {100 * result.level:g}% interval", ylim=limits)
    panels[1].bar(positions, result.visits[shown], color=GREY)
    panels[1].set(title="Visits", xlabel="state")
    _label_ticks(panels[1], [result.states[index] for index in shown])


def _draw_fitted_values(result: Evaluation, names: Sequence[str], panels: Sequence[Axes]) -> None:
    for axes, name in zip(panels, names, strict=False):
        column = result.values[name]
        positions = column if column.dtype.is_numeric() else column.rank("dense") - 1
        axes.plot(positions, result.value, ".", color=BLUE, markersize=2, alpha=0.5)
        if not column.dtype.is_numeric():
            _label_ticks(axes, column.unique().sort().to_list())
        axes.set_xlabel(name)
    for axes in panels[len(names) :]:
        axes.set_visible(False)
    panels[0].set_ylabel("value")


def _get_grid_shape(panel_count: int) -> tuple[int, int]:
    return -(-panel_count // _PANEL_COLUMN_COUNT), min(panel_count, _PANEL_COLUMN_COUNT)


def write_evaluation(result: Evaluation, path: str | Path) -> None:
    if result.is_tabular:
        figure = render_figure(
            partial(_draw_table_values, result), 2, height=2.2, sharex=True, height_ratios=[3, 1]
        )
        states = Section("The most visited states", [], figure, result.list_rows(_LISTED_ROW_COUNT))
    else:
        names = result.state_columns[:_MAX_PANEL_COUNT]
        draw = partial(_draw_fitted_values, result, names)
        figure = render_figure(draw, *_get_grid_shape(len(names)), height=2, sharey=True)
        states = Section(
            "The values of logged states", [], figure, result.list_rows(_LISTED_FITTED_STATE_COUNT)
        )
    sections = [
        *_make_evidence_sections(result, "value of an episode's start"),
        states,
        Section("Notes", result.notes),
    ]
    write_page(path, "The value of a policy", result.headline, result.trusted, result.reasons, sections)


def _bin_states(column: StateColumn, values: FloatArray) -> tuple[IntArray, Array]:
    """Return each row's bin, and the position of each bin on the axis."""
    if column.labels is not None:
        return values.astype(int), np.arange(len(column.labels))
    edges = np.unique(np.quantile(values, np.arange(1, _BIN_COUNT) / _BIN_COUNT))
    _, bins = np.unique(edges.searchsorted(values), return_inverse=True)
    return bins, np.bincount(bins, values) / np.bincount(bins)


def _draw_policy(result: Improvement, panels: Sequence[Axes]) -> None:
    log = result.log
    sample = log.sample_rows(_SAMPLE_ROW_COUNT)
    states = sample.state[sample.is_observed][:_SAMPLE_ROW_COUNT]
    actions = sample.action[sample.is_observed][:_SAMPLE_ROW_COUNT]
    matrix = states if log.state_matrix is None else log.state_matrix[states]
    chosen = result.policy.compute_actions(matrix).replace_strict(
        log.actions, range(len(log.actions)), default=-1
    )
    new_actions = np.where(chosen.to_numpy() < 0, actions, chosen.to_numpy())
    counts = np.bincount(np.append(new_actions, actions))
    shown = np.argsort(-counts, kind="stable")[:_MAX_SERIES_COUNT]
    shown = shown[-1:] if len(log.actions) == 2 else shown  # the other action is the complement
    columns = log.space.columns[:_MAX_PANEL_COUNT]
    for axes, column, values in zip(panels, columns, matrix.T, strict=False):
        bins, positions = _bin_states(column, values)
        row_counts = np.bincount(bins, minlength=len(positions))
        row_counts = np.where(row_counts > 0, row_counts, np.nan)
        for index, action in enumerate(shown):
            for series, name, face in [(new_actions, "new", f"C{index}"), (actions, "logged", "none")]:
                fractions = np.bincount(bins, series == action, len(positions)) / row_counts
                line = "" if column.labels is not None else {"new": "-", "logged": ":"}[name]
                label = f"{log.action_column} = {log.actions[action]}, {name}"
                axes.plot(
                    positions, fractions, f"o{line}", color=f"C{index}", mfc=face, markersize=4, label=label
                )
        if column.labels is not None:
            _label_ticks(axes, column.labels)
            axes.set_xlim(-0.5, len(column.labels) - 0.5)
        axes.set(xlabel=column.name, ylim=(-0.05, 1.05))
    for axes in panels[len(columns) :]:
        axes.set_visible(False)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_ylabel("rows with the action")
    figure = panels[0].get_figure(root=True)
    if figure:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=4)


def write_improvement(result: Improvement, path: str | Path) -> None:
    sections = _make_evidence_sections(result, "gain over the logged behaviour")
    if result.changed_fraction:
        shape = _get_grid_shape(min(len(result.log.state_columns), _MAX_PANEL_COUNT))
        figure = render_figure(partial(_draw_policy, result), *shape, height=2.4, sharey=True)
        text = (
            "The rules approximate the policy."
            if result.rules
            else "In the states not listed it acts as logged."
        )
        sections.insert(
            0,
            Section(
                "Where the policy departs from the log", [text], figure, result.list_rows(_LISTED_ROW_COUNT)
            ),
        )
    write_page(
        path,
        "A better policy",
        result.headline,
        result.trusted,
        result.reasons,
        [*sections, Section("Notes", result.notes)],
    )
