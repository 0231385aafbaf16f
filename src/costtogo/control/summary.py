"""A design in words and tables, for the terminal and the report. All of its own text is in Windows-1252."""

import math
import textwrap

import numpy as np

from costtogo._utils.text import format_bullets, format_table
from costtogo.control.analysis import LoopAnalysis
from costtogo.control.outcome import DesignOutcome
from costtogo.control.simulation import SETTLING_BAND

type Table = list[list[object]]

_NEGLIGIBLE_ERROR = 0.005  # of a step or a peak; the simulation stops with about this much left
_DRAWN_QUANTILE = 0.9
_LINE_WIDTH = 100
_MAX_PRINTED_GAIN_COUNT = 12


def format_headline(outcome: DesignOutcome) -> str:
    """States what was checked, and no more."""
    if not outcome.trusted:
        return "NOT TRUSTED. Do not run this controller."
    peaks = outcome.verdict.drawn_peaks
    stable_count = np.isfinite(peaks).sum()
    stability = f"The loop is stable on {stable_count} of {len(peaks)} linear plants drawn to fit this log"
    if math.isinf(outcome.analysis.problem.max_sensitivity):
        return f"TRUSTED near the logged range. {stability}. Its margins were not checked."
    drawn_peak = np.quantile(peaks, _DRAWN_QUANTILE, method="inverted_cdf")
    margin = f"Its peak sensitivity is {outcome.peak_sensitivity:.2f} on the model"
    if math.isfinite(drawn_peak):
        margin += f", and at most {drawn_peak:.2f} on {_DRAWN_QUANTILE:.0%} of those plants"
    return f"TRUSTED near the logged range. {stability}. {margin}."


def _format_time(outcome: DesignOutcome, time: float) -> str:
    return f"{time:.4g} s" if outcome.model.dt else f"{time:.4g} samples"


def describe_controller(outcome: DesignOutcome) -> str:
    state_count = len(outcome.controller.A)
    if outcome.pid:
        kind = "PID"
    elif not state_count:
        kind = f"A gain without memory ({outcome.critic.upper()})"
    else:
        action = "with" if outcome.analysis.has_integral else "without"
        kind = f"State feedback ({outcome.critic.upper()}) {action} integral action, {state_count} states"
    period = _format_time(outcome, outcome.model.dt) if outcome.model.dt else "row of the log"
    return f"{kind}; run it every {period}"


def describe_costs(outcome: DesignOutcome) -> str:
    logged = f"; {outcome.logged_cost:.3g} in the log, with its test signals" if outcome.model.series else ""
    return f"Cost of a sample under the log's noise: {outcome.predicted_cost:.3g}{logged}"


def build_signal_table(outcome: DesignOutcome) -> Table:
    controller = outcome.controller
    horizon = outcome.free_run.horizon
    fits = {f"held-out fit over {horizon} steps" if horizon else "held-out fit": outcome.free_run.fit}
    if outcome.verdict.validation_fit is not None:
        fits["validation fit"] = outcome.verdict.validation_fit
    weights = np.diag(outcome.weights)
    values = np.r_[controller.y0, controller.u0, controller.d0]
    table: Table = [["", "operating point", "weight", *fits]]
    for index, name in enumerate(name for group in controller.names for name in group):
        row = [name, values[index], weights[index] if index < len(weights) else ""]
        for fit in fits.values():
            row.append(f"{fit[index]:.0%}".replace("nan%", "unknown") if index < len(fit) else "")
        table.append(row)
    return table


def build_gain_table(outcome: DesignOutcome) -> Table:
    controller = outcome.controller
    terms = [f"{name}[t]" for name in (*controller.names.outputs, *controller.names.disturbances)]
    gains = np.hstack([controller.D, controller.Dd, controller.C]).T
    rows: Table = [[term, *row] for term, row in zip(terms + controller.states, gains, strict=True)]
    return [["term", *controller.names.inputs], *rows]


def build_pid_table(outcome: DesignOutcome) -> Table:
    unit = "s" if outcome.model.dt else "samples"
    loops = outcome.pid
    table: Table = [
        ["input", *(loop.input for loop in loops)],
        ["controls", *(loop.output for loop in loops)],
    ]
    settings = {
        "gain Kp, both forms": [loop.kp for loop in loops],
        f"parallel form: Ki (1 / {unit})": [loop.ki for loop in loops],
        f"parallel form: Kd (× {unit})": [loop.kd for loop in loops],
        f"ISA form: Ti ({unit})": [loop.ti for loop in loops],
        f"ISA form: Td ({unit})": [loop.td for loop in loops],
        f"derivative filter Tf ({unit})": [loop.filter_time for loop in loops],
        "set-point weight b": [loop.set_point_weight for loop in loops],
    }
    for name, gains in zip(outcome.controller.names.disturbances, outcome.controller.Dd.T, strict=True):
        settings[f"feedforward from {name}"] = list(gains)
    return table + [[title, *(f"{value:z.4g}" for value in values)] for title, values in settings.items()]


def _format_fraction(value: float) -> str:
    return f"{value:z.0%}"


def _format_steady_error(error: float, size: float) -> str:
    return f"{error:.3g}" if abs(error) > _NEGLIGIBLE_ERROR * abs(size) else "0"


def build_set_point_table(outcome: DesignOutcome) -> Table:
    table: Table = [
        ["set-point step in", f"settling time ({SETTLING_BAND:.0%})", "overshoot", "steady-state error"]
    ]
    for output, settling_time, overshoot, error in outcome.set_point_responses:
        table.append(
            [
                output,
                _format_time(outcome, settling_time),
                _format_fraction(overshoot),
                _format_fraction(error),
            ]
        )
    return table


def build_load_table(outcome: DesignOutcome) -> Table:
    table: Table = [["load step on", "size", "output", "peak error", "recovery time", "steady-state error"]]
    for name, size, output, peak, recovery_time, error in outcome.load_responses:
        time = _format_time(outcome, recovery_time)
        table.append([name, f"{size:.3g}", output, f"{peak:.3g}", time, _format_steady_error(error, peak)])
    return table


def build_margin_table(outcome: DesignOutcome) -> Table:
    table: Table = [["margins at", "gain", "phase", "delay", "disk"]]
    for name, margins in zip(outcome.controller.names.inputs, outcome.margins, strict=True):
        has_crossover = math.isfinite(margins.phase)
        phase = f"{margins.phase:.0f}°" if has_crossover else "any"
        delay = (
            _format_time(outcome, margins.delay * outcome.analysis.sample_time) if has_crossover else "any"
        )
        gain = f"×{round(margins.gain_low, 2):g} to ×{margins.gain_high:.3g}"
        table.append([name, gain, phase, delay, f"{margins.disk:.2f}"])
    return table


def _build_comparison_row(
    outcome: DesignOutcome, title: str, analysis: LoopAnalysis, ratio: float
) -> list[object]:
    if not analysis.is_stable:
        return [title, "unstable", "", "", "", ""]
    steps = analysis.set_point_responses
    loads = analysis.load_responses
    return [
        title,
        f"×{ratio:.2f}" if math.isfinite(ratio) else "steady error",
        f"{analysis.peak_sensitivity:.2f}",
        _format_time(outcome, max((step.settling_time for step in steps), default=np.inf)),
        _format_fraction(max((step.overshoot for step in steps), default=0)),
        _format_time(outcome, max(load.recovery_time for load in loads)),
    ]


def build_comparison_table(outcome: DesignOutcome) -> Table:
    """Each figure is that of the worst loop."""
    table: Table = [["", "cost", "peak sensitivity", "settling time", "overshoot", "load recovery"]]
    table.append(_build_comparison_row(outcome, "this controller", outcome.analysis, 1))
    for title, ratio in outcome.cost_ratios.items():
        table.append(_build_comparison_row(outcome, title, outcome.alternatives[title], ratio))
    return table


def format_summary(outcome: DesignOutcome) -> str:
    controller = f"Controller: {describe_controller(outcome)}."
    if outcome.pid:
        controller += f"\n{format_table(build_pid_table(outcome))}"
    elif not outcome.controller.A.size and outcome.controller.D.size <= _MAX_PRINTED_GAIN_COUNT:
        controller += "\n  input = its operating point + the sum of gain × (term - its operating point)"
        controller += f"\n{format_table(build_gain_table(outcome))}"
    else:
        controller += "\n  --report, --json and --export give its coefficients."
    tables = [build_set_point_table(outcome), build_load_table(outcome), build_margin_table(outcome)]
    behavior = "\n\n".join(format_table(table) for table in tables if len(table) > 1)
    parts = [
        f"{textwrap.fill(format_headline(outcome), _LINE_WIDTH)}\n{format_bullets(outcome.reasons)}".rstrip(),
        f"Model:\n{format_bullets(outcome.model.describe())}",
        format_table(build_signal_table(outcome)),
        f"On the model, without input limits (peak sensitivity {outcome.peak_sensitivity:.2f}):\n{behavior}",
        controller,
    ]
    if outcome.alternatives:
        table = format_table(build_comparison_table(outcome))
        parts.append(f"Compared on the model, by the cost of set-point steps, load steps and noise:\n{table}")
    if outcome.notes:
        parts.append(f"Notes:\n{format_bullets(outcome.notes)}")
    return "\n\n".join(parts)
