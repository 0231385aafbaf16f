"""PID settings in the units of the log."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array
from costtogo._utils.json_values import to_json_value
from costtogo._utils.types import FloatArray, JSONObject
from costtogo.control.analysis import LoopAnalysis
from costtogo.control.linear import broadcast_vector
from costtogo.control.pid import DEFAULT_FILTER_RATIO, PIDLoops, compute_feedforward
from costtogo.control.problem import DesignProblem
from costtogo.errors import InputError


@dataclass(frozen=True)
class PIDSettings:
    """One loop: u = kp (b r - y) + ki ∫(r - y) dt - kd d/dt (y through a lag of `filter_time`).

    In ISA form the gain is `kp`, the integral time `ti` and the derivative time `td`. Times are in seconds if the
    sample time is known, and else in samples. The integral is a forward difference, and the filter a backward one.
    """

    input: str
    output: str  #: the one that it controls
    kp: float
    ti: float
    td: float
    filter_time: float
    set_point_weight: float  #: b
    tracking_time: float  #: of the anti-windup by back-calculation

    @property
    def ki(self) -> float:
        """The integral gain of the parallel form."""
        return self.kp / self.ti

    @property
    def kd(self) -> float:
        """The derivative gain of the parallel form."""
        return self.kp * self.td

    def to_dict(self) -> JSONObject:
        """The settings of both forms."""
        return dict(to_json_value(vars(self) | {"ki": self.ki, "kd": self.kd}))


def _get_gain_units(problem: DesignProblem, loops: PIDLoops) -> FloatArray:
    scaling = problem.model.scaling
    return np.asarray(scaling.input_scale / scaling.output_scale[loops.outputs])


def get_pid_settings(problem: DesignProblem, loops: PIDLoops) -> list[PIDSettings]:
    names = problem.model.names
    dt = problem.model.dt or 1.0
    gains = loops.gain * _get_gain_units(problem, loops)
    return [
        PIDSettings(
            input=name,
            output=names.outputs[loops.outputs[index]],
            kp=float(gains[index]),
            ti=float(dt * loops.integral_time[index]),
            td=float(dt * loops.derivative_time[index]),
            filter_time=float(dt * loops.filter_time[index]),
            set_point_weight=float(loops.set_point_weight[index]),
            tracking_time=float(dt * loops.tracking_time[index]),
        )
        for index, name in enumerate(names.inputs)
    ]


def check_pid_shape(output_count: int, input_count: int) -> None:
    if output_count < input_count:
        raise InputError(
            f"a PID for each input needs at least as many outputs as inputs, but there are {output_count} and "
            f"{input_count}; leave out an input, or name it as a measured disturbance"
        )


def build_user_loops(problem: DesignProblem, kp: ArrayLike, ti: ArrayLike, td: ArrayLike) -> PIDLoops:
    """Loops with ISA settings, in which the first input controls the first output, and so on."""
    m = problem.plant.input_count
    check_pid_shape(problem.plant.output_count, m)
    dt = problem.model.dt or 1.0
    gain = as_finite_array("kp", broadcast_vector("kp", kp, m))
    integral_time = broadcast_vector("ti", ti, m) / dt
    derivative_time = as_finite_array("td", broadcast_vector("td", td, m)) / dt
    if not ((integral_time > 0).all() and (derivative_time >= 0).all() and gain.all()):
        raise InputError(
            f"a PID needs kp other than 0, ti above 0 (inf for no integral action) and td of at least 0, "
            f"but kp={kp!r}, ti={ti!r} and td={td!r}"
        )
    filter_time = derivative_time / DEFAULT_FILTER_RATIO
    loops = PIDLoops(np.arange(m), gain, integral_time, derivative_time, filter_time, np.ones(m))
    return loops._replace(gain=gain / _get_gain_units(problem, loops))


def analyze_pid(problem: DesignProblem, loops: PIDLoops) -> LoopAnalysis:
    names = problem.model.names
    law = loops.build_law(compute_feedforward(problem.plant, loops.outputs), len(names.outputs))
    state_names = [f"integral for {name} (scaled)" for name in names.inputs]
    state_names += [f"filtered {names.outputs[output]} (scaled)" for output in loops.outputs]
    return LoopAnalysis(problem, law, bool(np.isfinite(loops.integral_time).all()), state_names)
