"""The identified model: simulation, validation on other logs, and export."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array
from costtogo._utils.extras import import_optional
from costtogo._utils.types import FloatArray
from costtogo.core.schema import declare_record, save_record
from costtogo.errors import InputError, PoorDataError
from costtogo.identification.outliers import remove_outliers
from costtogo.identification.preprocessing import (
    Signals,
    check_missing_cells,
    clip_inputs,
    collect_log,
    join_recordings,
    scale_table,
)
from costtogo.identification.results import IdentifiedPlant
from costtogo.identification.simulation import (
    compute_rms,
    simulate_from_equilibrium,
    simulate_series,
)
from costtogo.identification.time_base import check_sample_time
from costtogo.identification.time_series import TimeSeries


@declare_record(
    "identification.plant_model",
    "names",
    "dt",
    "scaling",
    "plant",
    "evidence",
    "notes",
    "fixed_dead_time",
    "input_shift",
    "input_limits",
    "arx_lag_counts",
    "seed",
    "validation_fit",
    "series",
)
@dataclass(frozen=True, eq=False, repr=False)
class PlantModel(IdentifiedPlant):
    """A linear model of a plant, with its uncertainty and its validation. `identify_plant` makes one.

    Intervals are 95%, and have the lower and the upper end in their first axis.
    """

    def simulate(
        self, u: ArrayLike, disturbances: ArrayLike | None = None, *, initial_input: ArrayLike | None = None
    ) -> FloatArray:
        """Simulate the outputs without noise, starting from an equilibrium.

        Args:
            u: The inputs [row, input], timed as in the log that was fitted.
            disturbances: The measured disturbances [row, disturbance]; by default their mean in the log.
            initial_input: The constant input before the first row; by default the mean in the log. An
                integrator starts at the output's mean in the log.

        Returns:
            The outputs [row, output].
        """
        summary = self.summary
        inputs = _as_columns("u", u, len(self.names.inputs))
        measured = np.tile(summary.disturbance_mean, (len(inputs), 1))
        if disturbances is not None:
            measured = _as_columns("disturbances", disturbances, len(self.names.disturbances))
        if len(measured) != len(inputs):
            raise InputError(f"disturbances must have the {len(inputs)} rows of u, but has {len(measured)}")
        initial = np.r_[summary.input_mean, summary.disturbance_mean]
        if initial_input is not None:
            initial[: inputs.shape[1]] = _as_columns(
                "initial_input", [np.ravel(initial_input)], inputs.shape[1]
            )[0]
        # Row 0 is the equilibrium. A negative shift needs the inputs after the last row, which are held.
        table = np.vstack([initial, np.hstack([inputs, measured])])
        rows = np.arange(len(table))
        table[1:, : inputs.shape[1]] = table[
            (rows[1:] - self.input_shift).clip(0, len(inputs)), : inputs.shape[1]
        ]
        scaling = self.scaling
        output_mean = (summary.output_mean - scaling.output_center) / scaling.output_scale
        sources = (table - scaling.source_center) / scaling.source_scale
        outputs = simulate_from_equilibrium(
            self.state_space, sources, output_mean, self.restart_interval is None
        )
        return outputs[1:] * scaling.output_scale + scaling.output_center

    def compute_fit(
        self, y: Signals, u: Signals, disturbances: Signals | None = None, time: Signals | None = None
    ) -> FloatArray:
        """Compute the free-run fit on another log: 1 - |error| / |output - its mean|.

        Only the initial state of each recording is fitted, and its offset if those of the fitted recordings
        differed. A model that is not stable is restarted from the
        log after each `restart_interval`.

        Args:
            y: The outputs, as for `identify_plant`.
            u: The inputs.
            disturbances: The measured disturbances, if the model has any.
            time: Each row's time. The log is then resampled to the model's sample time if it is faster.

        Returns:
            The fit of each output: 1 is perfect, and 0 is no better than the mean.
        """
        series = self.prepare_log(y, u, disturbances, time)
        simulation = simulate_series(
            self.state_space, series, self.restart_interval, has_free_offset=self.plant.has_extra_offsets
        )
        measured = series.y[simulation.is_scored]
        if len(measured) < 2 or not np.ptp(measured, axis=0).all():
            raise PoorDataError(
                f"the fit needs outputs that vary, but one is constant in the {len(measured)} usable rows"
            )
        return 1 - compute_rms(measured - simulation.outputs[simulation.is_scored]) / measured.std(axis=0)

    def validate(
        self, y: Signals, u: Signals, disturbances: Signals | None = None, time: Signals | None = None
    ) -> PlantModel:
        """Return a copy that reports its fit on another log, and is not trusted if that is below 0.

        The arguments are those of `compute_fit`.
        """
        return dataclasses.replace(self, validation_fit=self.compute_fit(y, u, disturbances, time))

    def prepare_log(
        self, y: Signals, u: Signals, disturbances: Signals | None = None, time: Signals | None = None
    ) -> TimeSeries:
        """Clean and scale another log as the fitted one was. The arguments are those of `compute_fit`."""
        log = collect_log(y, u, disturbances, time=time)
        counts = tuple(map(len, log.names))
        expected = tuple(map(len, self.names))
        if counts != expected:
            raise InputError(
                f"the model has {expected} outputs, inputs and disturbances, but the log has {counts}"
            )
        log = dataclasses.replace(log, names=self.names)
        check_missing_cells(log, [])
        clip_inputs(log, self.input_limits[0], self.input_limits[1], [])
        table, is_separator, dt = join_recordings(log, [], self.dt)
        if dt:
            check_sample_time(dt, self.dt, "the model's sample time")
        series = scale_table(table, is_separator, self.scaling).shift_inputs(self.input_shift)
        return remove_outliers(series, self.characteristics.dead_time)

    def to_statespace(self) -> Any:
        """Convert to a python-control `StateSpace` in deviations from an equilibrium, in the log's units.

        Its inputs are the model's inputs and then its disturbances. Each sample of dead time is a state.
        """
        control = import_optional("control", "control")
        system = self.state_space.remove_noise_states().expand_delays()
        B = system.B / self.scaling.source_scale
        C = self.scaling.output_scale[:, None] * system.C
        # python-control reserves the dot for the signals of subsystems.
        inputs, outputs = (
            [name.replace(".", "_") for name in group] for group in (self.names.sources, self.names.outputs)
        )
        return control.ss(system.A, B, C, 0, self.dt or True, inputs=inputs, outputs=outputs)

    def save(self, path: str | Path) -> None:
        """Write the model, without its log, to a .npz file that `costtogo.load` reads."""
        save_record(dataclasses.replace(self, series=None), path)

    def report(self, path: str | Path) -> None:
        """Write a self-contained HTML page with the model, its frequency response and its validation."""
        from costtogo.identification.report import write_report  # Matplotlib is slow to import

        write_report(self, path)


def _as_columns(name: str, value: ArrayLike, column_count: int) -> FloatArray:
    array = as_finite_array(name, value)
    if array.ndim == 1 and column_count == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] != column_count or not len(array):
        raise InputError(f"{name} must have shape (rows, {column_count}), but has shape {array.shape}")
    return array
