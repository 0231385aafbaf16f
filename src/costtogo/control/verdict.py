"""Whether to trust a controller, and if not, the one most fundamental cause and its remedy."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.control.analysis import LoopAnalysis
from costtogo.control.experiment import Experiment, Goal, plan_experiment
from costtogo.control.loops import ClosedLoop, PlantResponses
from costtogo.control.notes import SMALL_SIGNAL_KINDS
from costtogo.control.problem import DesignProblem
from costtogo.control.tuning import MAX_TRUSTED_SENSITIVITY
from costtogo.control.weights import get_logged_range

_DRAWN_PEAK_FACTOR = 1.3  # a drawn plant's Ms may be this many times the limit; the tuning aims lower
_MIN_MARGIN_FRACTION = 0.8  # of the drawn plants; the tuning aims at 0.9
_MIN_STABLE_FRACTION = 0.9
_MIN_APPROXIMATE_STABLE_FRACTION = 0.7  # Gaussian draws of a noise filter stray where poles and zeros cancel
_MAX_GAIN_REVERSAL_FRACTION = 0.05  # a one-sided test of the sign
_MIN_SHIFTED_STABLE_FRACTION = 0.5  # under the other timing that the log allows
_RANGE_TOLERANCE = (
    0.1  # how far, as a fraction of a signal's logged range, the operating point may lie outside it
)
_MIN_VALIDATION_FIT = 0.5  # a fit on another log above this always passes
_VALIDATION_ERROR_FACTOR = 2.0  # a lower one passes if its error is within this factor of the held-out error
_ALIGNED_REMEDY = "If the rows are right, say so with --aligned (aligned=True)."


class Refusal(NamedTuple):
    diagnosis: str
    experiment: Experiment | None = None

    def __str__(self) -> str:
        return f"{self.diagnosis} {self.experiment}" if self.experiment else self.diagnosis


class DrawnLoops(NamedTuple):
    """A summary of the loop on plants drawn from one uncertain plant."""

    peaks: FloatArray  #: Ms of each; infinite if unstable
    gain_reversal_fraction: float

    @property
    def stable_fraction(self) -> float:
        return float(np.isfinite(self.peaks).mean())


@dataclass(frozen=True, eq=False)
class Verdict:
    """The checks of one law. The validation model has freedom that the design model lacks."""

    analysis: LoopAnalysis
    is_aligned: bool  #: the user vouches for the timing of the rows
    on_model: DrawnLoops
    on_validation_model: DrawnLoops
    on_shifted_model: DrawnLoops | None  #: if the log allows for another timing of the inputs
    validation_fit: FloatArray | None = None  #: the free-run fit on another log

    @property
    def _problem(self) -> DesignProblem:
        return self.analysis.problem

    @property
    def drawn_peaks(self) -> FloatArray:
        return np.r_[self.on_model.peaks, self.on_validation_model.peaks]

    @property
    def drawn_peak_limit(self) -> float:
        return _DRAWN_PEAK_FACTOR * max(self._problem.max_sensitivity, self.analysis.peak_sensitivity)

    @cached_property
    def refusal(self) -> Refusal | None:
        """The first failed check. Each check assumes that those before it have passed."""
        checks = (
            self._check_model,
            self._check_operating_point,
            self._check_margins,
            self._check_uncertainty,
            self._check_timing,
        )
        return next((refusal for check in checks for refusal in check()), None)

    def _make_refusal(self, diagnosis: str, goal: Goal) -> Refusal:
        return Refusal(diagnosis, plan_experiment(self._problem, goal))

    def _check_model(self) -> Iterator[Refusal]:
        model = self._problem.model
        timing = model.timing
        problems = [problem for problem in model.problems if not (timing and problem == timing.message)]
        if timing and timing.is_certain and not self.is_aligned:
            yield Refusal(f"{timing.message} {_ALIGNED_REMEDY}")
        if model.insignificant_inputs:
            yield self._make_refusal(problems[0], Goal.EXCITE_INPUTS)
        if problems:
            is_nonlinear = (
                model.nonlinearity is not None and model.nonlinearity.kind not in SMALL_SIGNAL_KINDS
            )
            yield self._make_refusal(
                problems[0], Goal.REDUCE_RANGE if is_nonlinear else Goal.REDUCE_UNCERTAINTY
            )
        if self.validation_fit is not None:
            held_out_error = 1 - model.free_run.fit
            least_fit = np.fmin(_MIN_VALIDATION_FIT, 1 - _VALIDATION_ERROR_FACTOR * held_out_error)
            for index in np.flatnonzero(~(self.validation_fit >= least_fit)):
                yield self._make_refusal(
                    f"The model does not carry over to the validation log: its free-run fit of "
                    f"{model.names.outputs[index]!r} is {self.validation_fit[index]:.0%} there, against "
                    f"{model.free_run.fit[index]:.0%} on held-out rows. The plant differs between the two logs; "
                    "log it under the conditions in which the controller will run.",
                    Goal.REPEAT,
                )

    def _check_operating_point(self) -> Iterator[Refusal]:
        controller = self.analysis.controller
        names = controller.names
        for name, value, low, high in zip(
            names.inputs, controller.u0, controller.low, controller.high, strict=True
        ):
            if not low <= value <= high:
                yield Refusal(
                    f"The operating point needs {name!r} at {value:.4g}, beyond its limits of {low:g} and {high:g}. "
                    "Choose another with --y0 or --u0."
                )
        for name, value, low, high in zip(
            [*names.outputs, *names.inputs],
            np.r_[controller.y0, controller.u0],
            *get_logged_range(self._problem.model),
            strict=True,
        ):
            if max(low - value, value - high) > _RANGE_TOLERANCE * (high - low):
                yield self._make_refusal(
                    f"The operating point is outside the log: it has {name!r} at {value:.4g}, and the log covers "
                    f"{low:.4g} to {high:.4g}. The plant may behave differently there. Choose another with --y0 or "
                    "--u0, or bring the plant to this one under its present control and log it there.",
                    Goal.REPEAT,
                )

    def _check_margins(self) -> Iterator[Refusal]:
        peak = self.analysis.peak_sensitivity
        limit = max(MAX_TRUSTED_SENSITIVITY, self._problem.max_sensitivity)
        if peak > limit:
            yield Refusal(
                f"The margins are too small: the least peak sensitivity that was found is {peak:.3g}, and at most "
                f"{limit:g} is trusted. An unstable pole with a dead time or an inverse response forces this, and so "
                "can --pid or --static. Shorten the dead time, measure another output, or use the full controller."
            )

    def _check_uncertainty(self) -> Iterator[Refusal]:
        reversal_fraction = max(
            self.on_model.gain_reversal_fraction, self.on_validation_model.gain_reversal_fraction
        )
        if self.analysis.has_integral and reversal_fraction > _MAX_GAIN_REVERSAL_FRACTION:
            yield self._make_refusal(
                f"The log leaves the steady gain too uncertain for integral action: its sign is reversed on "
                f"{reversal_fraction:.0%} of the plants that fit the log.",
                Goal.RESOLVE_STEADY_GAIN,
            )
        is_approximate = self._problem.model.plant.has_noise_filter
        least_on_model = _MIN_APPROXIMATE_STABLE_FRACTION if is_approximate else _MIN_STABLE_FRACTION
        fractions = self.on_model.stable_fraction, self.on_validation_model.stable_fraction
        if fractions[0] < least_on_model or fractions[1] < _MIN_STABLE_FRACTION:
            yield self._make_refusal(
                f"The log leaves the plant too uncertain: the loop is unstable on {1 - min(fractions):.0%} of the "
                "plants that fit it.",
                Goal.REDUCE_UNCERTAINTY,
            )
        margin_fraction = (self.drawn_peaks <= self.drawn_peak_limit).mean()
        if math.isfinite(self._problem.max_sensitivity) and margin_fraction < _MIN_MARGIN_FRACTION:
            yield self._make_refusal(
                f"The log leaves the margins too uncertain: the peak sensitivity exceeds {self.drawn_peak_limit:.2g} "
                f"on {1 - margin_fraction:.0%} of the plants that fit it.",
                Goal.REDUCE_UNCERTAINTY,
            )

    def _check_timing(self) -> Iterator[Refusal]:
        timing = self._problem.model.timing
        if (
            timing
            and self.on_shifted_model
            and self.on_shifted_model.stable_fraction < _MIN_SHIFTED_STABLE_FRACTION
        ):
            yield Refusal(
                f"{timing.message} The loop would be unstable under the other timing. {_ALIGNED_REMEDY}"
            )


def check_law(analysis: LoopAnalysis, is_aligned: bool) -> Verdict:
    """Close the loop on drawn plants. Those of the validation model are new, so the tuning has not seen them."""
    problem = analysis.problem
    model = problem.model

    def close_loops(plants: PlantResponses) -> DrawnLoops:
        loop = ClosedLoop(analysis.law, plants, problem.grid)
        return DrawnLoops(loop.peak_sensitivity, float(loop.has_steady_gain_reversal.mean()))

    on_validation_model = close_loops(problem.draw_responses(model.validation_plant))
    on_shifted_model = None
    if model.timing and not is_aligned:
        on_shifted_model = close_loops(problem.draw_responses(model.timing.plant))
    return Verdict(analysis, is_aligned, close_loops(problem.drawn), on_validation_model, on_shifted_model)
