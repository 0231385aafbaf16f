"""Stability margins, with the loop broken at one input at a time."""

from typing import NamedTuple

import numpy as np

from costtogo._utils.types import ComplexArray, FloatArray
from costtogo.control.loops import ClosedLoop

_MIN_SENSITIVITY = 1e-12  # rounding error; a smaller |S| says nothing about the loop's phase


class Margins(NamedTuple):
    """How much one input's loop can change before it is unstable."""

    gain_low: float  #: the input's gain may be multiplied by any factor between these two
    gain_high: float
    phase: float  #: degrees
    delay: float  #: samples
    disk: float  #: gain and phase may change together, within the disk (2 + δ) / (2 - δ) for |δ| below this


def _find_crossings(
    frequencies: FloatArray, loop: ComplexArray, level: FloatArray
) -> tuple[FloatArray, ComplexArray]:
    """The frequencies at which `level` crosses zero, and the loop's response there."""
    i = np.flatnonzero(level[:-1] * level[1:] < 0)
    fraction = level[i] / (level[i] - level[i + 1])
    return frequencies[i] + fraction * np.diff(frequencies)[i], loop[i] + fraction * np.diff(loop)[i]


def _compute_loop_margins(frequencies: FloatArray, sensitivity: ComplexArray) -> Margins:
    is_resolved = abs(sensitivity) > _MIN_SENSITIVITY
    frequencies = frequencies[is_resolved]
    loop = 1 / sensitivity[is_resolved] - 1
    real_axis_values = np.r_[_find_crossings(frequencies, loop, loop.imag)[1], loop[[0, -1]]].real
    critical_gains = -1 / real_axis_values[real_axis_values < 0]
    crossovers, unit_circle_values = _find_crossings(frequencies, loop, np.hypot(loop.real, loop.imag) - 1)
    phases = np.angle(-unit_circle_values)
    return Margins(
        gain_low=float(critical_gains[critical_gains < 1].max(initial=0)),
        gain_high=float(critical_gains[critical_gains > 1].min(initial=np.inf)),
        phase=float(np.degrees(abs(phases)).min(initial=np.inf)),
        delay=float((phases % (2 * np.pi) / crossovers).min(initial=np.inf)),
        disk=float(1 / abs(sensitivity - 0.5).max()),
    )


def compute_margins(loop: ClosedLoop) -> list[Margins]:
    """The margins of each input on the loop's first plant. An unstable loop has none."""
    sensitivities = loop.loop_sensitivity[0].T
    if not loop.is_stable[0]:
        return [Margins(1, 1, 0, 0, 0)] * len(sensitivities)
    return [_compute_loop_margins(loop.grid.frequencies, sensitivity) for sensitivity in sensitivities]
