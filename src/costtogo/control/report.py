"""The report on a controller."""

import contextlib
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axis import Axis

from costtogo._utils.types import Array, FloatArray
from costtogo.algorithms.critics.recursion import compute_greedy_gain, compute_value_matrix
from costtogo.control import summary
from costtogo.control.analysis import LoopAnalysis
from costtogo.control.loops import ClosedLoop, compute_plant_responses
from costtogo.control.outcome import DesignOutcome
from costtogo.control.problem import draw_plants
from costtogo.control.regulator import RegulatorProblem
from costtogo.errors import CostToGoError
from costtogo.identification.report import build_model_sections
from costtogo.reports.page import BLUE, GREY, ORANGE, RED, Section, render_figure, write_page

_MAX_SIGNAL_COUNT = 4  # of each kind, in a figure
_MAX_POINT_COUNT = 1500  # in a curve
_MIN_SAMPLE_COUNT = 20
_PLOTTED_SETTLING_TIMES = 2
_MIN_PLOTTED_SENSITIVITY = 0.03
_MAX_SWEEP_COUNT = 1000
_MAX_SWEEP_STATE_COUNT = 100  # a sweep is cubic in this
_SWEEP_TOLERANCE = 1e-6
_COLORS = (BLUE, ORANGE, RED, GREY)


def _count_plotted_samples(analysis: LoopAnalysis) -> int:
    times = [response.settling_time for response in analysis.set_point_responses]
    times += [response.recovery_time for response in analysis.load_responses]
    return max(
        round(_PLOTTED_SETTLING_TIMES * max(times, default=0) / analysis.sample_time), _MIN_SAMPLE_COUNT
    )


def _plot_steps(outcome: DesignOutcome, runs: list[tuple[int, int, str]], axes: Array) -> None:
    """Each run is (its index in the analysis's steps, the output to show, a title), and takes a row of two axes."""
    analysis = outcome.analysis
    controller = outcome.controller
    sample_count = _count_plotted_samples(analysis)
    shown = slice(None, None, 1 + sample_count // _MAX_POINT_COUNT)
    time = analysis.sample_time * np.arange(sample_count)[shown]
    response = analysis.simulate_steps(sample_count, has_limits=True)
    others = {
        title: other.simulate_steps(sample_count, has_limits=True)
        for title, other in outcome.alternatives.items()
        if other.is_stable
    }
    for (run, output, title), (output_axes, input_axes) in zip(runs, axes.reshape(-1, 2), strict=True):
        y0 = controller.y0[output]
        output_axes.axhline(y0 + analysis.steps[0][run, output], color=GREY, linestyle=":")
        output_axes.plot(time, y0 + response.y[shown, run, output], color=BLUE, label="this controller")
        for color, (label, other) in zip(_COLORS[1:], others.items(), strict=False):
            output_axes.plot(time, y0 + other.y[shown, run, output], color=color, label=label)
        low, high = output_axes.get_ylim()
        band = y0 + analysis.compute_response_band(run, sample_count, has_limits=True)[:, shown, output]
        output_axes.fill_between(
            time, *band.clip(2 * low - high, 2 * high - low), color=BLUE, alpha=0.2, linewidth=0
        )
        output_axes.set_title(f"{controller.names.outputs[output]} after {title}")
        for index, color in zip(range(len(controller.u0)), _COLORS, strict=False):
            u = controller.u0[index] + response.u[shown, run, index]
            input_axes.step(time, u, where="post", color=color, label=controller.names.inputs[index])
            for limit in (controller.low[index], controller.high[index]):
                if np.isclose(u, limit).any():
                    input_axes.axhline(limit, color=color, linestyle="--", linewidth=0.8)
        input_axes.set_title("Inputs")
    if others:
        axes[0].legend()
    axes[1].legend()
    for last_axes in axes[-2:]:
        last_axes.set_xlabel("seconds" if controller.dt else "samples")


def _render_steps(outcome: DesignOutcome, runs: list[tuple[int, int, str]]) -> str:
    runs = runs[:_MAX_SIGNAL_COUNT]
    return render_figure(partial(_plot_steps, outcome, runs), len(runs), 2, 2.0, sharex=True) if runs else ""


def _build_response_sections(outcome: DesignOutcome) -> list[Section]:
    names = outcome.controller.names
    set_point_runs = []
    for response in outcome.set_point_responses:
        index = names.outputs.index(response.output)
        set_point_runs.append((index, index, "a step in its set point"))
    load_runs = [
        (
            len(names.outputs) + index,
            names.outputs.index(load.output),
            f"a load of {load.size:.3g} on {load.input}",
        )
        for index, load in enumerate(outcome.load_responses)
    ]
    explanation = (
        "The plots apply the input limits, and a dashed line marks one that is reached. The band holds the middle "
        "90% of the responses of plants that fit the log. The table is for the model without limits."
    )
    sections = [
        Section(
            "Set-point response",
            [explanation],
            _render_steps(outcome, set_point_runs),
            summary.build_set_point_table(outcome),
        ),
        Section(
            "Load response",
            ["A constant is added to one input of the plant."],
            _render_steps(outcome, load_runs),
            summary.build_load_table(outcome),
        ),
    ]
    if outcome.alternatives:
        text = "The cost is that of set-point steps, load steps and noise on the model. The rest is of the worst loop."
        sections.append(Section("Comparison", [text], rows=summary.build_comparison_table(outcome)))
    return sections


def _plot_sensitivity(outcome: DesignOutcome, axes: Array) -> None:
    analysis = outcome.analysis
    problem = analysis.problem
    plants = draw_plants(problem.model.validation_plant, problem.plant.input_count, np.random.default_rng(0))
    drawn = ClosedLoop(analysis.law, compute_plant_responses(plants, problem.grid), problem.grid)
    band = np.quantile(abs(drawn.loop_sensitivity), [0.05, 0.95], axis=0)
    frequencies = analysis.loop.grid.frequencies / analysis.sample_time
    sensitivity = analysis.loop.loop_sensitivity[0]
    has_changed = abs(sensitivity - sensitivity[0]).max(axis=1) > _MIN_PLOTTED_SENSITIVITY
    for index, input_axes in enumerate(axes):
        input_axes.fill_between(
            problem.grid.frequencies / analysis.sample_time,
            *band[..., index],
            color=BLUE,
            alpha=0.2,
            linewidth=0,
        )
        input_axes.loglog(frequencies, abs(sensitivity[:, index]), color=BLUE, label="sensitivity |S|")
        input_axes.loglog(
            frequencies, abs(1 - sensitivity[:, index]), color=ORANGE, label="complementary |T|"
        )
        if np.isfinite(problem.max_sensitivity):
            input_axes.axhline(
                problem.max_sensitivity, color=RED, linestyle="--", linewidth=0.8, label="limit on |S|"
            )
        input_axes.set_title(f"Loop broken at {outcome.controller.names.inputs[index]}")
        input_axes.set_xlim(min(frequencies[has_changed.argmax()], frequencies[-1] / 100), frequencies[-1])
        input_axes.set_ylim(_MIN_PLOTTED_SENSITIVITY, 2 * max(abs(sensitivity).max(), 2))
        _format_log_axis(input_axes.xaxis)
        _format_log_axis(input_axes.yaxis)
    axes[0].legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 1), borderpad=0)
    axes[-1].set_xlabel("radians per second" if outcome.controller.dt else "radians per sample")


def _format_log_axis(axis: Axis) -> None:
    """The default labels need mathtext, which the page's style turns off."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def _compute_sweep_errors(analysis: LoopAnalysis) -> FloatArray:
    """The relative distance of the gain from its limit after each sweep of the greedy recursion."""
    regulator = RegulatorProblem(analysis.problem.plant, analysis.problem.weights)
    n = regulator.state_count
    cost = regulator.build_cost()
    errors: list[float] = []
    if n <= _MAX_SWEEP_STATE_COUNT:
        with contextlib.suppress(CostToGoError):
            limit = regulator.solve(cost)[0]
            P = np.zeros((n, n))
            while (
                limit.any() and len(errors) < _MAX_SWEEP_COUNT and min(errors, default=1) > _SWEEP_TOLERANCE
            ):
                H = cost + regulator.transition.T @ P @ regulator.transition
                K = compute_greedy_gain(H, n)
                P = compute_value_matrix(H, K)
                errors.append(float(np.linalg.norm(K - limit) / np.linalg.norm(limit)))
    return np.maximum(errors, np.finfo(float).eps)


def _plot_poles(outcome: DesignOutcome, errors: FloatArray, axes: Array) -> None:
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 200))
    axes[0].plot(circle.real, circle.imag, color=GREY)
    axes[0].scatter(outcome.poles.real, outcome.poles.imag, marker="x", color=BLUE)
    axes[0].set(title="Closed-loop poles", aspect="equal", xlabel="real part", ylabel="imaginary part")
    for error_axes in axes[1:]:
        error_axes.semilogy(np.arange(len(errors)) + 1, errors, color=BLUE)
        error_axes.set(
            title="The greedy recursion on the model", xlabel="sweeps", ylabel="relative error of the gain"
        )
        _format_log_axis(error_axes.yaxis)


def write_report(outcome: DesignOutcome, path: str | Path) -> None:
    names = outcome.controller.names
    input_count = min(len(names.inputs), _MAX_SIGNAL_COUNT)
    errors = np.empty(0) if outcome.pid else _compute_sweep_errors(outcome.analysis)
    if outcome.pid:
        law = "u = Kp (b r - y) + Ki ∫(r - y) dt - Kd d/dt (y through a lag Tf)."
        coefficients = summary.build_pid_table(outcome)
    else:
        law = "Each input is its operating point plus the sum of gain × (term - its operating point)."
        coefficients = summary.build_gain_table(outcome)
    sections = [
        Section("Operating point", outcome.notes, rows=summary.build_signal_table(outcome)),
        *_build_response_sections(outcome),
        Section(
            "Sensitivity and margins",
            [
                "The peak of |S| is the inverse of the loop's distance from instability. The band holds the middle 90% "
                "of |S| on plants that fit the log. The table says how far gain, phase or delay may change."
            ],
            render_figure(partial(_plot_sensitivity, outcome), input_count, height=2.2, sharex=True),
            summary.build_margin_table(outcome),
        ),
        *build_model_sections(outcome.model),
        Section(
            "Poles",
            ["The loop is stable if every pole is inside the circle."],
            render_figure(partial(_plot_poles, outcome, errors), 1, 2 if len(errors) else 1, 3),
        ),
        Section(
            "The controller",
            [f"{summary.describe_controller(outcome)}. {law}", f"{summary.describe_costs(outcome)}."],
            rows=coefficients,
        ),
    ]
    title = f"A controller of {', '.join(names.outputs)} by {', '.join(names.inputs)}"
    write_page(path, title, summary.format_headline(outcome), outcome.trusted, outcome.reasons, sections)
