"""The HTML report on an identified model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from costtogo._utils.types import Array, FloatArray, IntArray
from costtogo.identification.characteristics import LAG, RESONANCE
from costtogo.identification.results import IdentifiedPlant
from costtogo.identification.simulation import compute_drive, propagate_states
from costtogo.identification.state_space import StateSpace
from costtogo.identification.time_series import MEASURED, MISSING
from costtogo.reports.page import BLUE, GREY, ORANGE, RED, Section, render_figure, write_page

# The most that one figure shows.
_POINT_COUNT = 3000
_SIGNAL_COUNT = 8
_GRID_SIZE = 4  # outputs, and inputs
_SAMPLE_COUNT = 60
_BAND_LEVELS = (0.05, 0.95)
_BAND_TEXT = "The band holds the middle 90% of the plants that fit the log."


def _label_time_axes(model: IdentifiedPlant, axes: Array, prefix: str = "") -> float:
    """Label the axes, and return the length of a sample in their unit."""
    for ax in axes:
        ax.set_xlabel(prefix + ("seconds" if model.dt else "samples"))
    return model.dt or 1


def _thin_rows(row_count: int) -> IntArray:
    return np.arange(0, row_count, 1 + row_count // _POINT_COUNT)


def _get_grid_shape(model: IdentifiedPlant) -> tuple[int, int]:
    return min(len(model.names.outputs), _GRID_SIZE), min(len(model.names.inputs), _GRID_SIZE)


def _get_channel_title(model: IdentifiedPlant, output: int, source: int) -> str:
    return f"{model.names.inputs[source]} → {model.names.outputs[output]}"


def _draw_log(model: IdentifiedPlant, axes: Array) -> None:
    series = model.series
    assert series is not None
    scaling = model.scaling
    unit = _label_time_axes(model, axes[-1:])
    rows = _thin_rows(len(series))
    outputs = series.y[rows] * scaling.output_scale + scaling.output_center
    table = np.hstack([outputs, series.sources[rows] * scaling.source_scale + scaling.source_center])
    table[series.quality[rows] == MISSING] = np.nan
    dropped = np.flatnonzero(series.quality != MEASURED)
    dropped_times = dropped[:: 1 + len(dropped) // 300] * unit
    for index, (ax, name) in enumerate(zip(axes, model.names.outputs + model.names.sources, strict=False)):
        ax.plot(rows * unit, table[:, index], color=BLUE if index < series.output_count else GREY)
        ax.vlines(dropped_times, 0, 1, transform=ax.get_xaxis_transform(), color=RED, alpha=0.5, linewidth=1)
        ax.set_title(name)


def _draw_free_run(model: IdentifiedPlant, axes: Array) -> None:
    free_run = model.free_run
    rows = _thin_rows(len(free_run.measured))
    time = (free_run.rows[0] + rows) * _label_time_axes(model, axes[-1:])
    for output, ax in enumerate(axes):
        ax.plot(time, free_run.measured[rows, output], color=BLUE, label="measured")
        ax.plot(time, free_run.simulated[rows, output], color=ORANGE, label="simulated")
        ax.set_title(f"{model.names.outputs[output]}: fit {free_run.fit[output]:.0%}")
    axes[0].legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderpad=0)


def _list_systems(model: IdentifiedPlant) -> list[StateSpace]:
    """Return the nominal plant, and then plausible ones."""
    samples = model.plant.sample(_SAMPLE_COUNT, np.random.default_rng(model.seed))
    return [system.remove_noise_states() for system in (model.state_space, *samples)]


def _draw_band(ax: Axes, x: FloatArray, curves: FloatArray) -> None:
    """Draw the first curve, and a band for the others."""
    low, high = np.quantile(curves[1:], _BAND_LEVELS, axis=0)
    ax.fill_between(x, low, high, color=BLUE, alpha=0.25, linewidth=0)
    ax.plot(x, curves[0], color=BLUE)


def _choose_step_length(model: IdentifiedPlant) -> int:
    """Return the rows in which a stable plant settles, or an unstable one shows its growth."""
    time_constants = [mode.time_constant for mode in model.modes if mode.kind in (LAG, RESONANCE)]
    length = min(5 * max(time_constants, default=4), model.restart_interval or model.summary.row_count)
    return int(1.2 * model.dead_time.max() + max(length, 5))


def _simulate_step(system: StateSpace, source: int, row_count: int) -> FloatArray:
    sources = np.zeros((row_count + 1, system.source_count))
    sources[1:, source] = 1
    return propagate_states(system.A, compute_drive(system, sources) - system.offset)[
        1:, : system.output_count
    ]


def _draw_step_responses(model: IdentifiedPlant, axes: Array) -> None:
    grid = axes.reshape(_get_grid_shape(model))
    row_count = _choose_step_length(model)
    rows = _thin_rows(row_count)
    time = rows.astype(float) * _label_time_axes(model, grid[-1])
    systems = _list_systems(model)
    for source, column in enumerate(grid.T):
        responses = np.array([_simulate_step(system, source, row_count)[rows] for system in systems])
        for output, ax in enumerate(column):
            curves = responses[:, :, output] * model.gain_scale[output, source]
            limit = 3 * abs(curves[0]).max()  # a plausible plant may be unstable
            _draw_band(ax, time, np.nan_to_num(curves).clip(-limit, limit))
            ax.set_title(_get_channel_title(model, output, source))


def _draw_frequency_responses(model: IdentifiedPlant, axes: Array) -> None:
    output_count, input_count = _get_grid_shape(model)
    grid = axes.reshape(output_count, 2, input_count)
    frequencies = np.geomspace(1 / model.summary.row_count, 0.95 * np.pi, 200)  # a sampling zero is at π
    responses = np.array([system.compute_frequency_response(frequencies) for system in _list_systems(model)])
    x = frequencies / (2 * np.pi * (model.dt or 1))
    for output, source in np.ndindex(output_count, input_count):
        gain_ax, phase_ax = grid[output, :, source]
        response = responses[:, :, output, source] * model.gain_scale[output, source]
        _draw_band(gain_ax, x, 20 * np.log10(abs(response) + 1e-30))
        # The dead time turns the phase too fast to unwrap, so it is taken out and put back.
        delay_phase = -frequencies * model.dead_time[output, source]
        nominal_phase = np.unwrap(np.angle(response[0] * np.exp(-1j * delay_phase))) + delay_phase
        phases = np.degrees(nominal_phase + np.angle(response * response[0].conj()))
        is_shown = phases[0] > phases[0, 0] - 540
        _draw_band(phase_ax, x[is_shown], phases[:, is_shown])
        gain_ax.set(xscale="log", title=_get_channel_title(model, output, source), ylabel="dB")
        phase_ax.set(xscale="log", ylabel="degrees")
    for ax in grid[-1, 1]:
        ax.set_xlabel("Hz" if model.dt else "cycles per sample")
        ax.xaxis.set_major_formatter("{x:g}")


def _draw_residual_tests(model: IdentifiedPlant, axes: Array) -> None:
    test = model.residual_test
    output_count, input_count = _get_grid_shape(model)
    grid = axes.reshape(output_count, 1 + input_count)
    unit = _label_time_axes(model, grid[-1], "lag in ")
    for output, row in enumerate(grid):
        curves = [test.autocorrelation[:, output], *test.input_correlation[:, output].T]
        for ax, curve, name in zip(row, curves, ("its past", *model.names.inputs), strict=False):
            ax.axhspan(-test.bound, test.bound, color=GREY, alpha=0.25, linewidth=0)
            ax.plot((1 + np.arange(len(curve))) * unit, curve, color=BLUE, linewidth=0.8)
            ax.set_title(f"error of {model.names.outputs[output]} with {name}")


def _render_plots(
    model: IdentifiedPlant,
    draw: Callable[[IdentifiedPlant, Array], None],
    shape: tuple[int, int],
    height: float,
) -> str:
    return render_figure(partial(draw, model), *shape, height=height, sharex="col")


def build_model_sections(model: IdentifiedPlant) -> list[Section]:
    """Return the sections on the model and its validation, which a controller's report has too."""
    output_count, input_count = _get_grid_shape(model)
    sections = [
        Section(
            "The model",
            [
                f"{model.describe_origin()}. Intervals are 95%.",
                *model.describe(),
                f"The plots show the response to a unit step of each input. {_BAND_TEXT}",
            ],
            _render_plots(model, _draw_step_responses, (output_count, input_count), 1.8),
        ),
        Section(
            "Frequency response of the plant",
            [_BAND_TEXT],
            _render_plots(model, _draw_frequency_responses, (2 * output_count, input_count), 1.4),
        ),
    ]
    if len(model.free_run.measured):
        text = [
            f"The model, refitted without these rows, is run on their inputs alone. Fit: {model.describe_fit()}."
        ]
        shape = min(len(model.names.outputs), _SIGNAL_COUNT), 1
        sections.append(Section("Free-run fit", text, _render_plots(model, _draw_free_run, shape, 1.6)))
    text = [
        "The one-step prediction errors of a right model are correlated neither with past inputs nor with their own "
        "past. 99% of chance correlations lie in the grey band."
    ]
    sections.append(
        Section(
            "Residual tests",
            text,
            _render_plots(model, _draw_residual_tests, (output_count, 1 + input_count), 1.6),
        )
    )
    if model.series is None:
        return [*sections, Section("The log", ["A loaded model does not hold its log.", *model.notes])]
    shape = min(sum(map(len, model.names)), _SIGNAL_COUNT), 1
    text = ["Red lines mark rows that were left out.", *model.notes]
    return [*sections, Section("The log", text, _render_plots(model, _draw_log, shape, 1.15))]


def write_report(model: IdentifiedPlant, path: str | Path) -> None:
    title = f"A model of {', '.join(model.names.outputs)} from {', '.join(model.names.sources)}"
    write_page(path, title, model.verdict, model.trusted, model.problems, build_model_sections(model))
