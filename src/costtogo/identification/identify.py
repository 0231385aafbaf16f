"""From a plant log to a model."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_float_array, check_integer, check_positive, make_generator
from costtogo._utils.threads import limit_blas_threads
from costtogo._utils.types import FloatArray, IntArray, Seed
from costtogo.errors import InputError
from costtogo.identification.characteristics import Characteristics
from costtogo.identification.dead_time import DeadTimeScan, get_max_dead_time, scan_dead_times
from costtogo.identification.description import list_low_variance_notes
from costtogo.identification.evidence import Evidence, gather_evidence
from costtogo.identification.model import PlantModel
from costtogo.identification.moves import MAX_CHANNEL_ORDER, Constraints
from costtogo.identification.outliers import mask_impossible_outputs, remove_outliers
from costtogo.identification.preprocessing import (
    Signals,
    check_missing_cells,
    clip_inputs,
    collect_log,
    estimate_scaling,
    join_recordings,
    scale_table,
)
from costtogo.identification.selection import select_plant, select_search_window
from costtogo.identification.time_base import check_sample_time
from costtogo.identification.time_series import MEASURED, MISSING, Scaling, SignalNames, TimeSeries
from costtogo.identification.uncertainty import UncertainPlant

MAX_ORDER = 2 * MAX_CHANNEL_ORDER
_MIN_TIME_CONSTANT_COUNT = 5  # after which a step response is within 1% of its final value
_MIN_REPORTED_DRIFT = 0.1  # in standard deviations of the output


@limit_blas_threads()
def identify_plant(
    y: Signals,
    u: Signals,
    dt: float | None = None,
    time: Signals | None = None,
    disturbances: Signals | None = None,
    order: int | None = None,
    dead_time: ArrayLike | None = None,
    nonlinear: bool = False,
    *,
    input_shift: int = 0,
    low: ArrayLike = -np.inf,
    high: ArrayLike = np.inf,
    names: Sequence[Sequence[str]] | None = None,
    cost: Signals | None = None,
    rng: Seed = 0,
) -> PlantModel:
    """Identify a linear model from a plant log, and validate it.

    In row t, y[t] is measured and then u[t] is applied. The candidates are cases of

        A y[t] = Σⱼ Bⱼ/Fⱼ uⱼ[t - 1 - dead timeⱼ] + offset + trend + D⁻¹ C e[t],

    fitted by maximum likelihood. The estimate is consistent in open and in closed loop, if the inputs hold a
    signal that is independent of the noise.

    Args:
        y: The outputs [row, output], or a list of such recordings. NaN marks a missing value.
        u: The inputs, in the same form.
        dt: The sample time in seconds.
        time: Each row's time, in seconds or as datetime64. It gives the sample time and shows gaps.
        disturbances: Measured signals that act on the plant, but that a controller cannot set.
        order: The number of poles of each channel. By default it is chosen from the log.
        dead_time: In samples: one for all inputs, one for each, or [output, input]. By default it is estimated.
        nonlinear: Must be False: only linear models are available.
        input_shift: The input logged in row t acted in row t + input_shift.
        low: Each input's lower limit. Logged values beyond a limit are taken to have saturated.
        high: Each input's upper limit.
        names: The names of the outputs, of the inputs and, if any, of the disturbances.
        cost: A column that is put on the model's time base as `series.cost`, and not modelled.
        rng: The seed of the plausible plants from which intervals are computed.

    Returns:
        The model. Its `problems` say why it should not be trusted, if so.

    >>> import numpy as np, scipy.signal
    >>> u = np.random.default_rng(0).normal(size=500)
    >>> y = scipy.signal.lfilter([0] * 21 + [0.2], [1, -0.9], u)
    >>> model = identify_plant(y, u)
    >>> print(model.steady_gain.round(3), model.dead_time)
    [[2.]] [[20]]
    """
    if nonlinear:
        raise InputError("nonlinear must be False: this version identifies linear models only")
    dt = None if dt is None else check_positive("dt", dt)
    generator = make_generator(rng)
    log = collect_log(y, u, disturbances, cost, time, names)
    signal_names = log.names
    limits = _convert_limits(low, high, len(signal_names.inputs))
    max_shift = max(map(len, log.tables)) // 2
    input_shift = check_integer("input_shift", input_shift, -max_shift)
    if input_shift > max_shift:
        raise InputError(
            f"input_shift must be at most {max_shift}, half of the longest recording, but is {input_shift}"
        )
    notes: list[str] = []
    check_missing_cells(log, notes)
    clip_inputs(log, limits[0], limits[1], notes)
    table, is_separator, logged_dt = join_recordings(log, notes)
    if logged_dt:
        check_sample_time(logged_dt, dt, "dt")
    raw = scale_table(table, is_separator, estimate_scaling(table, signal_names)).shift_inputs(input_shift)
    del log, table

    constraints = Constraints(_check_order(order), _convert_dead_time(dead_time, raw))
    series, scan = _clean_series(raw, constraints, notes)
    selection = select_plant(series, scan, constraints)
    seed = int(generator.integers(2**31))
    characteristics = Characteristics(selection.plant, seed)
    evidence = gather_evidence(
        selection, constraints, signal_names, characteristics.has_integrator, generator
    )
    if (
        evidence.timing and input_shift * evidence.timing.input_shift < 0
    ):  # the user has decided the other way
        evidence = dataclasses.replace(evidence, timing=None)
    arx = selection.arx.structure
    return PlantModel(
        names=signal_names,
        dt=logged_dt or dt,
        scaling=series.scaling,
        plant=selection.plant,
        evidence=evidence,
        notes=notes + _list_findings(selection.plant, evidence, signal_names, series.scaling),
        fixed_dead_time=constraints.dead_time,
        input_shift=input_shift,
        input_limits=limits,
        arx_lag_counts=(arx.ar_order, max(channel.lag_count for channel in arx.channels)),
        seed=seed,
        validation_fit=None,
        series=series if selection.plant.has_extra_offsets else dataclasses.replace(series, recording=None),
    )


def _convert_limits(low: ArrayLike, high: ArrayLike, input_count: int) -> FloatArray:
    limits = np.empty((2, input_count))
    for index, (name, value) in enumerate((("low", low), ("high", high))):
        array = as_float_array(name, value).ravel()
        if array.size not in (1, input_count):
            raise InputError(f"{name} must have 1 or {input_count} entries, but has {array.size}")
        limits[index] = array
    if not (limits[0] < limits[1]).all():
        raise InputError(f"low must be below high for each input, but low={limits[0]} and high={limits[1]}")
    return limits


def _check_order(order: int | None) -> int | None:
    if order is not None and check_integer("order", order) > MAX_ORDER:
        raise InputError(f"order must be at most {MAX_ORDER}, but is {order}")
    return None if order is None else int(order)


def _convert_dead_time(dead_time: ArrayLike | None, series: TimeSeries) -> IntArray | None:
    if dead_time is None:
        return None
    shape = series.output_count, series.input_count
    array = as_float_array("dead_time", dead_time)
    if array.shape == (shape[0] * shape[1],):
        array = array.reshape(shape)
    if array.size != 1 and array.shape not in (shape, shape[1:]):
        raise InputError(
            f"dead_time must be one number, or have shape {shape[1:]} or {shape}, but has shape {array.shape}"
        )
    limit = 2 * get_max_dead_time(series)
    if not ((array == array.round()) & (array >= 0) & (array <= limit)).all():
        raise InputError(
            f"dead_time must hold integer numbers of samples from 0 to {limit} for this log, but is {dead_time}"
        )
    return np.broadcast_to(array.squeeze() if array.size == 1 else array, shape).astype(int)


def _clean_series(
    raw: TimeSeries, constraints: Constraints, notes: list[str]
) -> tuple[TimeSeries, DeadTimeScan]:
    """Glitches blur the dead times, and a response after an unknown dead time looks like a glitch. So alternate."""

    def scan_series(series: TimeSeries) -> DeadTimeScan:
        return scan_dead_times(select_search_window(series), constraints.dead_time)

    masked = mask_impossible_outputs(raw)
    scan = scan_series(masked)
    series = remove_outliers(raw, scan.dead_time)
    if not np.array_equal(series.quality, masked.quality):
        first_dead_time = scan.dead_time
        scan = scan_series(series)
        if abs(scan.dead_time - first_dead_time).max() > 1:
            series = remove_outliers(raw, scan.dead_time)
    is_complete = np.isfinite(raw.y).all(axis=1) & (raw.quality != MISSING)
    glitch_count = int((is_complete & (series.quality != MEASURED)).sum())
    if glitch_count:
        notes.append(
            f"Rows left out because an output spikes in a way that the plant cannot: {glitch_count}."
        )
    return series, scan


def _list_findings(
    plant: UncertainPlant, evidence: Evidence, names: SignalNames, scaling: Scaling
) -> list[str]:
    """Return the notes on the model."""
    notes = list_low_variance_notes(evidence.free_run, names.outputs)
    if plant.has_extra_offsets:
        notes.append(
            "The recordings differ in their offsets, as under different loads. The model has their mean."
        )
    if plant.drift.any():
        system = plant.nominal
        drift = np.linalg.lstsq(np.eye(system.state_count) - system.A, plant.drift)[0][: system.output_count]
        notes += [
            f"{name!r} drifts by {change * scale:.3g} over the log. The model has its middle value."
            for name, change, scale in zip(names.outputs, drift, scaling.output_scale, strict=True)
            if abs(change) > _MIN_REPORTED_DRIFT
        ]
    if evidence.nonlinearity and not evidence.nonlinearity.is_severe:
        notes.append(evidence.nonlinearity.message)
    if evidence.timing and evidence.is_input_late and not evidence.timing.is_certain:
        notes.append(evidence.timing.message)
    time_constant_count = (1 - abs(plant.nominal.compute_poles()).max()) * plant.row_count
    if time_constant_count < _MIN_TIME_CONSTANT_COUNT and evidence.free_run.horizon is None:
        notes.append(
            f"The log spans only {time_constant_count:.2g} of the slowest time constant, so the steady gains are "
            f"extrapolated and their intervals may be too narrow. Log at least {2 * _MIN_TIME_CONSTANT_COUNT}."
        )
    return notes
