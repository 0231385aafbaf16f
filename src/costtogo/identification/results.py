"""The results of identification, in the user's units: as numbers, as JSON and in words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costtogo._utils.json_values import to_json_value
from costtogo._utils.text import format_bullets
from costtogo._utils.types import FloatArray, IntArray, JSONObject
from costtogo.identification import description
from costtogo.identification.characteristics import Characteristics, Mode
from costtogo.identification.evidence import Evidence
from costtogo.identification.free_run import FreeRun
from costtogo.identification.log_summary import LogSummary
from costtogo.identification.nonlinearity import Nonlinearity
from costtogo.identification.residuals import ResidualTest
from costtogo.identification.simulation import (
    choose_restart_interval,
)
from costtogo.identification.state_space import StateSpace
from costtogo.identification.time_series import Scaling, SignalNames, TimeSeries
from costtogo.identification.timing import TimingDiagnosis
from costtogo.identification.uncertainty import UncertainPlant

_MAX_DESCRIBED_CHANNEL_COUNT = 16


@dataclass(frozen=True, eq=False, repr=False)
class IdentifiedPlant:
    """The fields and the derived quantities of a `PlantModel`.

    Intervals are 95%, and have the lower and the upper end in their first axis.
    """

    names: SignalNames
    dt: float | None  #: the sample time in seconds, if known
    scaling: Scaling  #: between the user's units and those of `plant`
    plant: UncertainPlant
    evidence: Evidence
    notes: list[str]  #: what was changed in the log, and findings that do not make the model untrusted
    fixed_dead_time: IntArray | None  #: [output, input], if the user gave it
    input_shift: int
    input_limits: FloatArray  #: the lower and the upper limit that were applied to the logged inputs
    arx_lag_counts: tuple[int, int]  #: past outputs and past inputs of the best ARX model
    seed: int  #: of the samples from which intervals are computed
    validation_fit: FloatArray | None  #: the free-run fit on the log passed to `validate`
    series: TimeSeries | None  #: the cleaned log; None in a loaded model

    @cached_property
    def characteristics(self) -> Characteristics:
        return Characteristics(self.plant, self.seed)

    @property
    def state_space(self) -> StateSpace:
        """The nominal plant in scaled units."""
        return self.plant.nominal

    @property
    def validation_plant(self) -> UncertainPlant:
        """The plant refitted with more freedom, on which controllers are judged."""
        return self.evidence.validation_plant

    @property
    def summary(self) -> LogSummary:
        """The range and the statistics of the log."""
        return self.evidence.summary

    @property
    def free_run(self) -> FreeRun:
        """The simulation of held-out rows."""
        return self.evidence.free_run

    @property
    def residual_test(self) -> ResidualTest:
        """The correlation of the prediction errors with past inputs."""
        return self.evidence.residual_test

    @property
    def insignificant_inputs(self) -> list[int]:
        """The indices of the inputs whose effect the log cannot tell from none."""
        return self.evidence.insignificant_inputs

    @property
    def timing(self) -> TimingDiagnosis | None:
        """Evidence that the inputs are logged a row off."""
        return self.evidence.timing

    @property
    def nonlinearity(self) -> Nonlinearity | None:
        """The clearest nonlinearity in the log."""
        return self.evidence.nonlinearity

    @property
    def problems(self) -> list[str]:
        """The reasons not to trust the model."""
        problems = self.evidence.list_problems(self.names)
        if self.validation_fit is not None and self.validation_fit.min() < 0:
            problems.append(
                f"The model cannot simulate the validation log: its fit is {self._describe_validation()}."
            )
        return problems

    def _describe_validation(self) -> str:
        fit = [] if self.validation_fit is None else self.validation_fit.tolist()
        return description.describe_fit(fit, self.names.outputs, self.restart_interval)

    @property
    def trusted(self) -> bool:
        """Whether the model passed all its checks."""
        return not self.problems

    @property
    def gain_scale(self) -> FloatArray:
        """The factors [output, source] from a scaled gain to one in the log's units."""
        return self.scaling.output_scale[:, None] / self.scaling.source_scale

    @property
    def steady_gain(self) -> FloatArray:
        """The steady gain [output, input] in the log's units; infinite for an integrator."""
        return (self.characteristics.steady_gain * self.gain_scale)[:, : len(self.names.inputs)]

    @property
    def steady_gain_interval(self) -> FloatArray:
        """The interval of `steady_gain`."""
        return (self.characteristics.steady_gain_interval * self.gain_scale)[:, :, : len(self.names.inputs)]

    @property
    def dead_time(self) -> IntArray:
        """The dead time [output, input] in samples; 0 if u[t] first shows in y[t+1]."""
        return self._source_dead_time[:, : len(self.names.inputs)]

    @property
    def dead_time_interval(self) -> IntArray:
        """The interval of `dead_time`."""
        return self._source_dead_time_interval[:, :, : len(self.names.inputs)]

    @property
    def _source_dead_time(self) -> IntArray:
        estimated = self.characteristics.dead_time
        if self.fixed_dead_time is None:
            return estimated
        return np.hstack([self.fixed_dead_time, estimated[:, len(self.names.inputs) :]])

    @property
    def _source_dead_time_interval(self) -> IntArray:
        lower, upper = self.evidence.delay_margins
        return np.maximum(self._source_dead_time + np.array([-lower, upper]), 0)

    @property
    def modes(self) -> list[Mode]:
        """The lags, resonances, integrators and unstable modes, slowest first."""
        return self.characteristics.modes

    @property
    def restart_interval(self) -> int | None:
        """The rows after which `compute_fit` restarts a model that is not stable; None for a stable one."""
        return choose_restart_interval(
            self.state_space, self.plant.row_count, self.characteristics.has_integrator
        )

    def describe(self) -> list[str]:
        """Return one line for each channel: its gain, its modes and its dead time."""
        gain = self.characteristics.steady_gain * self.gain_scale
        gain_interval = self.characteristics.steady_gain_interval * self.gain_scale
        dead_time_interval = self._source_dead_time_interval
        lines = []
        for output, source in list(np.ndindex(gain.shape))[:_MAX_DESCRIBED_CHANNEL_COUNT]:
            text = description.describe_channel(
                float(gain[output, source]),
                gain_interval[:, output, source].tolist(),
                int(self._source_dead_time[output, source]),
                dead_time_interval[:, output, source].tolist(),
                [mode for mode in self.modes if mode.channels[output, source]],
                self.dt,
            )
            lines.append(f"{self.names.sources[source]} -> {self.names.outputs[output]}: {text}")
        if gain.size > len(lines):
            lines.append(f"{gain.size - len(lines)} more channels are in the JSON output")
        return lines

    def to_dict(self) -> JSONObject:
        """Return the results as JSON values. An infinite or unknown number is None."""
        input_count = len(self.names.inputs)
        modes = [mode._asdict() | {"pole": [mode.pole.real, mode.pole.imag]} for mode in self.modes]
        results = {
            "trusted": self.trusted,
            "problems": self.problems,
            "notes": self.notes,
            **self.names._asdict(),
            "dt": self.dt,
            "row_count": self.summary.row_count,
            "structure": description.describe_structure(self.plant),
            "steady_gain": self.steady_gain,
            "steady_gain_interval": self.steady_gain_interval,
            "dead_time": self.dead_time,
            "dead_time_interval": self.dead_time_interval,
            "disturbance_gain": (self.characteristics.steady_gain * self.gain_scale)[:, input_count:],
            "disturbance_dead_time": self.characteristics.dead_time[:, input_count:],
            "modes": modes,
            "free_run_fit": self.free_run.fit,
            "free_run_horizon": self.free_run.horizon,
            "validation_fit": self.validation_fit,
            "residual_correlation": self.residual_test.peak_correlations,
            "nonlinearity": self.nonlinearity and self.nonlinearity.kind,
            "suggested_input_shift": self.input_shift - 1 if self.evidence.is_input_late else None,
        }
        return to_json_value(results)

    @property
    def verdict(self) -> str:
        """The headline of the printed model and of the report."""
        return (
            "TRUSTED: the model passed its checks within the logged range." if self.trusted else "NOT TRUSTED"
        )

    def describe_origin(self) -> str:
        """Return the structure of the model, and the rows that it was fitted to."""
        sample_time = f", {self.dt:.4g} s apart" if self.dt else ""
        return (
            f"{description.describe_structure(self.plant)}, from {self.summary.row_count:,} rows{sample_time}"
        )

    def describe_fit(self) -> str:
        """Return the held-out free-run fit of each output."""
        text = description.describe_fit(self.free_run.fit.tolist(), self.names.outputs, self.free_run.horizon)
        return (
            text
            if self.validation_fit is None
            else f"{text}; on the validation log: {self._describe_validation()}"
        )

    def __repr__(self) -> str:
        lines = [
            self.verdict,
            format_bullets(self.problems),
            f"Model: {self.describe_origin()}. Intervals are 95%.",
            format_bullets(self.describe()),
            f"Free-run fit on held-out rows: {self.describe_fit()}",
            "Notes:" if self.notes else "",
            format_bullets(self.notes),
        ]
        return "\n".join(line for line in lines if line)
