"""Whether the inputs are logged in the right rows, and whether they respond to the outputs."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.core.schema import declare_record
from costtogo.errors import PoorDataError
from costtogo.identification.arx import get_max_lag_count, make_arx_structure
from costtogo.identification.fitting import EVIDENCE_ROW_COUNT, compute_errors, refit_plant
from costtogo.identification.prediction import build_regressors, select_sample
from costtogo.identification.structure import AR, FittedModel
from costtogo.identification.time_series import TimeSeries
from costtogo.identification.uncertainty import UncertainPlant, to_z_score
from costtogo.identification.validation_plant import fit_enlarged_arx

# Feedback: past outputs explain this fraction of an input's innovation variance, with this significance.
_MIN_FEEDBACK_FRACTION = 0.02
_MIN_Z_SCORE = 3.0
# Changes of the log-determinant under a shift, as fractions of the inputs' whole effect on it.
_PLAUSIBLE_LOSS = 0.5
_CERTAIN_GAIN = 20.0
# In open loop any gain from the input of the same row is evidence; this much of it matters.
_MIN_OPEN_LOOP_GAIN = 0.1
_CONVENTION = "Row t must hold the outputs measured at t and the input applied just after."


@declare_record("identification.timing", "input_shift", "is_certain", "plant")
@dataclass(frozen=True)
class TimingDiagnosis:
    """Evidence that the inputs are logged one row off."""

    input_shift: int  #: the value of `input_shift` that would correct the log
    is_certain: bool
    plant: UncertainPlant  #: the model of the shifted log

    @property
    def message(self) -> str:
        remedy = f"pass --input-shift {self.input_shift} (input_shift={self.input_shift})"
        if self.input_shift > 0:
            return (
                "The inputs seem to act one row late. That may be a real delay, or they are logged a row early. "
                f"{_CONVENTION} Check the logger against one input step of known timing; if it is off, {remedy}."
            )
        causes = "direct feedthrough, or an input that is not held between samples"
        if not self.is_certain:
            causes = "direct feedthrough, an input that is not held between samples, or feedback that dominates the log"
        return (
            f"The outputs move in the same row as the inputs. The inputs may be logged a row late; other possible "
            f"causes are {causes}. {_CONVENTION} If the plant responds within the row, {remedy}."
        )


def _remove_fit(targets: FloatArray, regressors: FloatArray) -> FloatArray:
    gram = regressors.T @ regressors
    gram += np.diag(1e-12 * np.diag(gram) + 1e-12)
    return targets - regressors @ np.linalg.solve(gram, regressors.T @ targets)


def detect_feedback(series: TimeSeries) -> bool:
    """Granger's test of whether past outputs help to predict an input."""
    series = series.select_window(EVIDENCE_ROW_COUNT)
    lag_count = get_max_lag_count(series)
    structure = make_arx_structure(series, min(lag_count, 3), np.zeros(series.source_count, int), lag_count)
    sample = select_sample(series, lag_count)
    rows = sample.rows[sample.is_scored]
    spare_count = len(rows) - structure.column_count
    if spare_count < 1:
        return False
    regressors = build_regressors(structure, series, rows)
    freedom = structure.blocks[AR].stop
    floor = 1e-10 * len(rows)
    with_outputs = np.square(_remove_fit(series.u[rows], regressors)).sum(axis=0) + floor
    without_outputs = np.square(_remove_fit(series.u[rows], regressors[:, freedom:])).sum(axis=0) + floor
    ratio = (without_outputs / with_outputs).max() - 1
    # Feedback without a test signal makes an input an exact function of the outputs of its own row.
    with_present = np.square(_remove_fit(series.u[rows], np.hstack([regressors, series.y[rows]]))).sum(axis=0)
    if spare_count > series.output_count and (with_present < 1e-8 * (with_outputs - floor)).any():
        return True
    return bool(ratio > _MIN_FEEDBACK_FRACTION and to_z_score(spare_count * ratio, freedom) > _MIN_Z_SCORE)


def _is_confirmed_by_feedback(series: TimeSeries, shifted: TimeSeries, model: FittedModel) -> bool:
    """Under feedback an innovation of y[t] shows first in u[t]. If the input is logged early, it shows in u[t-1]."""
    sample = select_sample(shifted, model.structure.lag_count)
    rows = sample.rows[sample.is_scored]
    error_basis = np.linalg.qr(compute_errors([model], sample)[sample.is_scored])[0]
    regressors = build_regressors(model.structure, shifted, rows)
    excesses = []
    for inputs in (series.u[rows - 1], series.u[rows]):
        overlap = np.linalg.qr(_remove_fit(inputs, regressors))[0].T @ error_basis
        excesses.append(len(rows) * np.square(overlap).sum() - overlap.size)
        regressors = np.hstack([regressors, inputs])
    std = np.sqrt(2 * overlap.size)  # of a chi-square statistic
    return bool(excesses[0] < 2.5 * std and excesses[1] > 8 * std + 20)


def _remove_one_delay(plant: UncertainPlant, series: TimeSeries) -> UncertainPlant:
    """Refit the plant to the log shifted by one row, with one row less of dead time."""
    models = []
    for model in plant.models:
        channels = tuple(
            channel._replace(delay=max(channel.delay - (channel.source < series.input_count), 0))
            for channel in model.structure.channels
        )
        models.append(model.convert_to(dataclasses.replace(model.structure, channels=channels)))
    return refit_plant(models, series.shift_inputs(1), 3)


def diagnose_timing(
    plant: UncertainPlant, enlarged_arx: FittedModel, ar_order: int, series: TimeSeries, has_feedback: bool
) -> TimingDiagnosis | None:
    """Compare ARX models of the log as it is and shifted by a row either way. Give at most one diagnosis.

    Args:
        plant: The chosen plant.
        enlarged_arx: An ARX model with spare lags.
        ar_order: Its number of past outputs before it was enlarged.
        series: The log.
        has_feedback: Whether the inputs respond to the outputs.

    Returns:
        The diagnosis, or None if the rows look right or a dead time hides their timing.
    """
    channels = [channel for model in plant.models for channel in model.structure.channels]
    min_delay = min(channel.delay for channel in channels if channel.source < series.input_count)
    series = series.select_window(EVIDENCE_ROW_COUNT)

    def fit_arx(log: TimeSeries) -> FittedModel:
        return fit_enlarged_arx(enlarged_arx.structure, ar_order, log)

    if min_delay > 1:
        return None
    try:
        logged = fit_arx(series)
        without_inputs = dataclasses.replace(series, sources=np.hstack([0 * series.u, series.d]))
        effect = max(fit_arx(without_inputs).log_determinant - logged.log_determinant, 1e-9)
        late = fit_arx(series.shift_inputs(-1))
        gain = logged.log_determinant - late.log_determinant
        is_significant = (
            to_z_score(gain * late.row_count, series.u.shape[1] * series.output_count) > _MIN_Z_SCORE
        )
        is_large = gain > _PLAUSIBLE_LOSS * effect
        if (
            min_delay == 0
            and is_significant
            and (is_large or (gain > _MIN_OPEN_LOOP_GAIN and not has_feedback))
        ):
            is_certain = gain > _CERTAIN_GAIN * effect or (is_large and not has_feedback)
            return TimingDiagnosis(-1, is_certain, UncertainPlant((late,), late.noise_covariance))

        shifted = series.shift_inputs(1)
        early = fit_arx(shifted)
        is_plausible = early.log_determinant - logged.log_determinant < _PLAUSIBLE_LOSS * effect
        # An early input that responds to the output predicts it, and so seems to act without delay.
        if (
            is_plausible
            and (min_delay == 1 or has_feedback)
            and not _is_confirmed_by_feedback(series, shifted, early)
        ):
            return TimingDiagnosis(1, False, _remove_one_delay(plant, series))
    except PoorDataError:  # the shifted log has too few rows
        pass
    return None
