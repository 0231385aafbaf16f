"""The checks of a chosen plant against its log."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from costtogo._utils.types import IntArray
from costtogo.core.schema import declare_record
from costtogo.identification.dead_time_uncertainty import find_ambiguous_periods, profile_dead_times
from costtogo.identification.fitting import EVIDENCE_ROW_COUNT, get_row_limit, select_common_sample
from costtogo.identification.free_run import FreeRun, simulate_held_out
from costtogo.identification.log_summary import LogSummary, summarize_log
from costtogo.identification.moves import Constraints
from costtogo.identification.nonlinearity import Nonlinearity, detect_nonlinearity
from costtogo.identification.residuals import ResidualTest, correlate_residuals
from costtogo.identification.selection import Selection
from costtogo.identification.sensitivity import SourceSensitivity
from costtogo.identification.structure import FittedModel
from costtogo.identification.time_series import SignalNames
from costtogo.identification.timing import TimingDiagnosis, detect_feedback, diagnose_timing
from costtogo.identification.uncertainty import UncertainPlant, compute_wald_statistic, to_z_score
from costtogo.identification.validation_plant import (
    enlarge_arx_structure,
    fit_enlarged_arx,
    fit_validation_plant,
)

_MIN_Z_SCORE = 3.0
# The chosen structure was picked from many, which inflates its statistics.
_MIN_SELECTED_Z_SCORE = 5.0


@declare_record(
    "identification.evidence",
    "summary",
    "validation_plant",
    "free_run",
    "residual_test",
    "insignificant_inputs",
    "timing",
    "nonlinearity",
    "delay_margins",
    "ambiguous_periods",
)
@dataclass(frozen=True)
class Evidence:
    """The results of all checks."""

    summary: LogSummary
    validation_plant: UncertainPlant
    free_run: FreeRun
    residual_test: ResidualTest
    insignificant_inputs: list[int]
    timing: TimingDiagnosis | None
    nonlinearity: Nonlinearity | None
    delay_margins: IntArray  #: how far each dead time may be lower and higher, as [2, output, source]
    #: For each input, the lag after which it repeats, if that makes its dead time ambiguous; else 0.
    ambiguous_periods: IntArray

    @property
    def is_input_late(self) -> bool:
        """Whether the outputs move in the same row as the inputs, and feedback is not the obvious cause."""
        is_explained = self.summary.has_feedback and not self.insignificant_inputs
        return bool(
            self.timing and self.timing.input_shift < 0 and (self.timing.is_certain or not is_explained)
        )

    def list_problems(self, names: SignalNames) -> list[str]:
        """Return the reasons not to trust the model, the most fundamental first."""
        problems = [
            f"{names.inputs[index]!r} does not measurably move the outputs: it varied too little, only followed "
            "the outputs or another input, or has no effect."
            for index in self.insignificant_inputs
        ]
        problems += [
            f"{name!r} repeats itself or its mirror image every {period} samples, so a dead time that is {period} "
            "samples longer fits as well, perhaps with the opposite gain. Use a random signal, or give --dead-time."
            for name, period in zip(names.inputs, self.ambiguous_periods, strict=True)
            if period
        ]
        if self.timing and self.timing.is_certain:
            problems.insert(0, self.timing.message)
        if self.nonlinearity and self.nonlinearity.is_severe:
            problems.append(self.nonlinearity.message)
        elif not self.free_run.is_explained_by_noise:
            worst = int(self.free_run.fit.argmin())
            problems.append(
                f"The model cannot simulate the log: the free-run fit of {names.outputs[worst]!r} on held-out rows "
                f"is {self.free_run.fit[worst]:.0%}, which noise does not explain. The plant is nonlinear over "
                "this range, or it changed during the log."
            )
        if self.residual_test.is_failed:
            output, source = self.residual_test.peak_channel
            problems.append(
                f"The model misses part of the response: {names.inputs[source]!r}, delayed by "
                f"{self.residual_test.peak_lag} samples, explains {self.residual_test.explained_fraction:.0%} of "
                f"the prediction error of {names.outputs[output]!r}. Check any order or dead time that was fixed."
            )
        return problems


def _find_insignificant_inputs(
    selection: Selection, enlarged_arx: FittedModel, has_feedback: bool
) -> list[int]:
    """Under feedback a lean model can mistake the controller for the plant, so only the enlarged one counts."""

    def is_significant(source: int) -> bool:
        if to_z_score(*compute_wald_statistic(enlarged_arx, source)) > _MIN_Z_SCORE:
            return True
        z_scores = [to_z_score(*compute_wald_statistic(model, source)) for model in selection.plant.models]
        is_found_by_scan = bool(selection.scan.z_score[:, source].max() > _MIN_Z_SCORE)
        return not has_feedback and (is_found_by_scan or max(z_scores) > _MIN_SELECTED_Z_SCORE)

    return [source for source in range(selection.series.input_count) if not is_significant(source)]


def gather_evidence(
    selection: Selection,
    constraints: Constraints,
    names: SignalNames,
    has_integrator: bool,
    rng: np.random.Generator,
) -> Evidence:
    """Run all checks."""
    plant, arx, series, _ = selection
    has_feedback = detect_feedback(series)
    enlarged_arx = fit_enlarged_arx(enlarge_arx_structure(arx, series), arx.structure.ar_order, series)
    residual_test = correlate_residuals(plant, series)
    free_run = simulate_held_out(plant, series, has_integrator, rng)
    row_limit = min(EVIDENCE_ROW_COUNT, *(get_row_limit(model.structure) for model in plant.models))
    sample = select_common_sample(series.select_window(row_limit), plant.models)
    sensitivities = [SourceSensitivity(model, sample) for model in plant.models]
    profile = profile_dead_times(plant, series, constraints)
    insignificant_inputs = _find_insignificant_inputs(selection, enlarged_arx, has_feedback)
    timing = diagnose_timing(plant, enlarged_arx, arx.structure.ar_order, series, has_feedback)
    if timing and insignificant_inputs and has_feedback:  # the feedback explains both
        timing = dataclasses.replace(timing, is_certain=False)
    return Evidence(
        summary=summarize_log(series, plant.nominal, has_feedback),
        validation_plant=fit_validation_plant(
            profile.latest_plant,
            enlarged_arx if profile.latest_plant is plant else None,
            residual_test,
            series,
        ),
        free_run=free_run,
        residual_test=residual_test,
        insignificant_inputs=insignificant_inputs,
        timing=timing,
        nonlinearity=detect_nonlinearity(sensitivities, names, free_run),
        delay_margins=profile.margins,
        ambiguous_periods=find_ambiguous_periods(plant, series, constraints),
    )
