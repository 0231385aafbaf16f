"""Evidence that a plant is nonlinear over the logged range.

Each test adds a function of an input or an output to an input, and measures the fall of the prediction errors.
Any real plant fails a test of significance on a long log, so a finding must also be large.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.core.schema import declare_record
from costtogo.identification.free_run import FreeRun
from costtogo.identification.sensitivity import SourceSensitivity
from costtogo.identification.time_series import SignalNames
from costtogo.identification.uncertainty import to_z_score

DEAD_ZONE = "dead zone"
HYSTERESIS = "stiction or backlash"
INPUT_CURVATURE = "input curvature"
STATE_DEPENDENCE = "state dependence"

_MAX_SIGNAL_COUNT = 4  # inputs, and outputs, that are tested
_MIN_ROW_COUNT = 100
_MIN_Z_SCORE = 4.0
# Half-widths of a dead zone, as fractions of the input's range.
_DEAD_ZONE_WIDTHS = tuple(np.geomspace(0.005, 0.2, 9))
_HYSTERESIS_WIDTHS = (0.01, 0.02, 0.04, 0.08, 0.16)
# Inside a dead zone the gain falls by 100%; this range allows for a width between those tried.
_DEAD_ZONE_GAIN_LOSS = (0.4, 2.0)
_MIN_DEAD_ZONE_FRACTION = 0.02  # of the error variance
# A smooth nonlinearity is reported if it explains this fraction of the error variance, and distorts the input
# by this fraction of its standard deviation.
_MIN_EXPLAINED_FRACTION = 0.2
_MIN_DISTORTION = 0.1
# It dominates beyond either of these. Sensor noise can hide a large distortion from the one-step errors.
_DOMINANT_FRACTION = 0.5
_DOMINANT_DISTORTION = 0.3
# No linear model fits if a nonlinearity dominates, and the free-run fit is below this.
_POOR_FIT = 0.5
_POOR_RESTARTED_FIT = 0.8  # restarts from the log flatter a model


@declare_record("identification.nonlinearity", "kind", "message", "explained_fraction", "is_severe")
@dataclass(frozen=True)
class Nonlinearity:
    """The clearest nonlinearity that the log shows."""

    kind: str  #: "dead zone", "stiction or backlash", "input curvature" or "state dependence"
    message: str
    explained_fraction: float  #: of the variance of one output's prediction errors
    is_severe: bool  #: whether no linear model fits


class _Finding(NamedTuple):
    explained_fraction: float
    z_score: float
    is_large: bool
    is_dominant: bool
    kind: str
    description: str


def _test_terms(
    sensitivity: SourceSensitivity, source: int, terms: list[FloatArray]
) -> tuple[float, float, FloatArray]:
    """Return the explained fraction and the z-score for the output that gains most, and the terms' pooled weights."""
    directions = np.stack([sensitivity.compute_direction(source, term) for term in terms], axis=2)
    errors = sensitivity.errors
    grams = directions.transpose(1, 2, 0) @ directions.swapaxes(0, 1) + 1e-3 * np.eye(len(terms))
    moments = (directions * errors[:, :, None]).sum(axis=0)
    explained = (moments * np.linalg.solve(grams, moments[:, :, None])[:, :, 0]).sum(axis=1)
    fraction = float((explained / (np.square(errors).sum(axis=0) + 1)).max())
    z_score = to_z_score(fraction * sensitivity.sample.row_count, len(terms))
    return fraction, z_score, np.linalg.solve(grams.sum(axis=0), moments.sum(axis=0))


def _standardize_signal(signal: FloatArray) -> FloatArray:
    return ((signal - signal.mean()) / (signal.std() or 1)).clip(-3, 3)


def _test_smooth_terms(
    sensitivity: SourceSensitivity,
    source: int,
    signal: FloatArray,
    terms: list[FloatArray],
    kind: str,
    description: str,
) -> _Finding:
    """Test terms less their part that is linear in `signal`."""
    linear = np.column_stack([np.ones(len(signal)), signal])
    curved = np.transpose(terms) - linear @ np.linalg.lstsq(linear, np.transpose(terms))[0]
    fraction, z_score, weights = _test_terms(sensitivity, source, list(curved.T))
    distortion = float((curved @ weights).std())
    is_large = distortion > (_MIN_DISTORTION if fraction > _MIN_EXPLAINED_FRACTION else _DOMINANT_DISTORTION)
    is_dominant = fraction > _DOMINANT_FRACTION or distortion > _DOMINANT_DISTORTION
    return _Finding(fraction, z_score, is_large, is_dominant, kind, description)


def _apply_stiction(values: list[float], width: float) -> FloatArray:
    """The actuator jumps to its command once they differ by more than `width`."""

    def follow_command(held: float, value: float) -> float:
        return value if abs(value - held) > width else held

    return np.array(list(accumulate(values, follow_command)))


def _apply_backlash(values: list[float], width: float) -> FloatArray:
    """The actuator follows its command at a distance of up to `width`."""

    def follow_command(held: float, value: float) -> float:
        return min(max(held, value - width), value + width)

    return np.array(list(accumulate(values, follow_command)))


def _test_hysteresis(sensitivity: SourceSensitivity, source: int, name: str) -> Iterator[_Finding]:
    series = sensitivity.sample.series
    signal = series.u[:, source]
    values = signal.tolist()
    for width in np.ptp(signal) * np.array(_HYSTERESIS_WIDTHS):
        description = (
            f"{name!r} does not follow changes below about {width * series.scaling.input_scale[source]:.1g}"
        )
        for apply_actuator in (_apply_stiction, _apply_backlash):
            fraction, z_score, (weight,) = _test_terms(
                sensitivity, source, [apply_actuator(values, width) - signal]
            )
            is_large = (
                _DEAD_ZONE_GAIN_LOSS[0] < weight < _DEAD_ZONE_GAIN_LOSS[1]
                and fraction > _MIN_DEAD_ZONE_FRACTION
            )
            yield _Finding(fraction, z_score, bool(is_large), False, HYSTERESIS, description)


def _test_input(sensitivity: SourceSensitivity, source: int, names: SignalNames) -> Iterator[_Finding]:
    series = sensitivity.sample.series
    name = names.inputs[source]
    signal = series.u[:, source]
    u = _standardize_signal(signal)
    if len(np.unique(signal)) > 2:  # any function of two levels is linear
        description = f"the effect of {name!r} is not proportional to it"
        yield _test_smooth_terms(sensitivity, source, u, [u**2, u**3], INPUT_CURVATURE, description)
        yield from _test_hysteresis(sensitivity, source, name)
        scale = series.scaling.input_scale[source]
        distance = signal + series.scaling.input_center[source] / scale  # from zero in the user's units
        for width in np.ptp(signal) * np.array(_DEAD_ZONE_WIDTHS):
            if (abs(distance) < width).any():
                fraction, z_score, (gain_loss,) = _test_terms(
                    sensitivity, source, [-distance.clip(-width, width)]
                )
                is_dead = _DEAD_ZONE_GAIN_LOSS[0] < gain_loss < _DEAD_ZONE_GAIN_LOSS[1]
                is_large = is_dead and fraction > _MIN_DEAD_ZONE_FRACTION
                description = f"{name!r} has a dead zone of about ±{width * scale:.1g} around 0"
                yield _Finding(
                    fraction, z_score, bool(is_large), fraction > _DOMINANT_FRACTION, DEAD_ZONE, description
                )
    for output in sensitivity.model.structure.outputs[:_MAX_SIGNAL_COUNT]:
        y = _standardize_signal(series.y[:, output])
        description = f"the dynamics change with the level of {names.outputs[output]!r}"
        yield _test_smooth_terms(
            sensitivity, source, y, [y**2, y**3, y**5 / 9, u * y], STATE_DEPENDENCE, description
        )


def detect_nonlinearity(
    sensitivities: Sequence[SourceSensitivity], names: SignalNames, free_run: FreeRun
) -> Nonlinearity | None:
    """Return the nonlinearity that explains most of the prediction errors, if it is significant and large."""
    findings = []
    for sensitivity in sensitivities[:_MAX_SIGNAL_COUNT]:
        if sensitivity.sample.row_count < _MIN_ROW_COUNT or sensitivity.model.is_exact:
            continue
        for source in range(min(len(names.inputs), _MAX_SIGNAL_COUNT)):
            candidates = list(_test_input(sensitivity, source, names))
            best_fraction = max(finding.explained_fraction for finding in candidates)
            # An actuator fault also takes up part of any other nonlinearity, so it must be the best explanation.
            findings += [
                f
                for f in candidates
                if f.kind not in (DEAD_ZONE, HYSTERESIS) or f.explained_fraction > 0.8 * best_fraction
            ]
    findings = [finding for finding in findings if finding.z_score > _MIN_Z_SCORE and finding.is_large]
    if not findings:
        return None
    best = max(findings)
    free_run_fit = free_run.fit
    worst_output = int(free_run_fit.argmin())
    poor_fit = _POOR_RESTARTED_FIT if free_run.horizon else _POOR_FIT
    is_severe = bool(best.is_dominant and free_run_fit[worst_output] < poor_fit)
    if is_severe:
        message = (
            f"No one linear model fits this log: {best.description}, and the free-run fit of "
            f"{names.outputs[worst_output]!r} on held-out rows is {free_run_fit[worst_output]:.0%}."
        )
    elif best.kind == DEAD_ZONE:
        message = (
            f"The plant is nonlinear: {best.description}. Small inputs do less than the model predicts, and "
            "integral action may cause a limit cycle. Compensate for the dead zone at the actuator."
        )
    elif best.kind == HYSTERESIS:
        message = (
            f"The plant is nonlinear: {best.description}, as with stiction or backlash. Integral action may cause a "
            "limit cycle. Service the actuator."
        )
    else:
        message = (
            f"The plant is nonlinear: {best.description}. The model is an average over the logged range."
        )
    return Nonlinearity(best.kind, message, best.explained_fraction, is_severe)
