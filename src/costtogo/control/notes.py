"""Findings about a controller that the user should know, and that do not make it untrusted."""

import itertools

import numpy as np
import scipy.signal
from numpy.typing import ArrayLike

from costtogo.control.analysis import LoopAnalysis
from costtogo.identification.model import PlantModel
from costtogo.identification.nonlinearity import DEAD_ZONE, HYSTERESIS

#: Nonlinearities that matter more, the smaller the input's moves are.
SMALL_SIGNAL_KINDS = (DEAD_ZONE, HYSTERESIS)

_OPERATING_POINT_TOLERANCE = 1e-3  # in scaled units
_NEGLIGIBLE_FEEDBACK = 0.05  # the peak of the complementary sensitivity
_MAX_SPECTRUM_ROW_COUNT = 100_000
_SEGMENT_LENGTH = (
    128  # of the input's spectrum; it resolves a resonance that rings for about this many samples
)


def _find_unexcited_frequency(analysis: LoopAnalysis) -> float | None:
    """The lowest frequency at which a model error that the log would not show can make the loop unstable.

    A model with k coefficients for each channel has a response of variance k / rows × noise spectrum / input
    spectrum (Ljung). The loop tolerates an additive error up to the inverse of its gain from noise to input.
    """
    series = analysis.problem.model.series
    if series is None or len(series) < 2 * _SEGMENT_LENGTH:
        return None
    u = series.u[series.get_usable_rows(0)][:_MAX_SPECTRUM_ROW_COUNT]
    length = min(_SEGMENT_LENGTH, len(u))
    frequencies, density = scipy.signal.welch(u, 2 * np.pi, "blackmanharris", length, axis=0)
    loop = analysis.loop
    grid = loop.grid.frequencies
    spectrum = np.array([np.interp(grid, frequencies, np.pi * column) for column in density.T]).T
    input_noise = np.square(abs(loop.noise_to_input[0])).sum(axis=2)
    is_unexcited = (length * input_noise > len(u) * spectrum).any(axis=1) & (grid > frequencies[1])
    return float(grid[is_unexcited.argmax()]) if is_unexcited.any() else None


def _list_two_level_inputs(model: PlantModel) -> list[str]:
    if model.series is None:
        return []
    u = model.series.u[model.series.get_usable_rows(0)]
    is_two_level = ((u == u.min(axis=0)) | (u == u.max(axis=0))).all(axis=0)
    return list(itertools.compress(model.names.inputs, is_two_level))


def list_notes(analysis: LoopAnalysis, y0: ArrayLike | None) -> list[str]:
    """The model's notes, and then the controller's."""
    problem = analysis.problem
    model = problem.model
    notes = list(model.notes)
    if y0 is not None:
        error = (analysis.controller.y0 - np.ravel(y0)) / model.scaling.output_scale
        if abs(error).max() > _OPERATING_POINT_TOLERANCE:
            notes.append(
                "The inputs cannot hold all the outputs at y0 at once; the nearest equilibrium is used."
            )
    if analysis.peak_sensitivity > problem.max_sensitivity:
        notes.append(
            f"No controller of this structure was found with a peak sensitivity of {problem.max_sensitivity:g}; "
            f"this one has {analysis.peak_sensitivity:.2f}."
        )
    if not analysis.has_integral and abs(1 - analysis.loop.loop_sensitivity).max() < _NEGLIGIBLE_FEEDBACK:
        notes.append(
            "The log shows almost no disturbance, so this controller uses almost no feedback. To reject loads, "
            "use --integral (integral=True)."
        )
    frequency = _find_unexcited_frequency(analysis) if model.summary.has_smooth_input else None
    if frequency:
        notes.append(
            f"The logged input hardly moves at periods below {2 * np.pi / frequency:.0f} samples, where the loop "
            "still acts. A resonance there would not show in the log, and could make the loop unstable. To rule "
            "it out, log a signal with sharp steps (costtogo excite)."
        )
    two_level_inputs = _list_two_level_inputs(model)
    if two_level_inputs:
        notes.append(
            f"Only two values of {', '.join(map(repr, two_level_inputs))} were logged, so saturation, a rate limit or "
            "a dead zone would not show. To check, log again with a smaller amplitude and pass it to --validate."
        )
    if analysis.has_integral and model.nonlinearity and model.nonlinearity.kind in SMALL_SIGNAL_KINDS:
        notes.append(
            "The verdict does not cover a limit cycle that integral action can cause with this nonlinearity."
        )
    return notes
