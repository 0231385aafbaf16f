"""Families of observer-based control laws, for `tune_law`."""

import itertools
import math
from collections.abc import Callable
from functools import cache

import numpy as np
import scipy.linalg

from costtogo._utils.types import FloatArray
from costtogo.control.frequency_response import DelaySystem
from costtogo.control.observer import ObserverModel, find_disturbance_directions
from costtogo.control.plant import LinearPlant
from costtogo.control.regulator import StateFeedback
from costtogo.control.task import StepTask

_FACTOR_BASE = 4.0  # gains are solved for R times the powers of this, and interpolated between them
_MAX_FACTOR = 1e8
MIN_SENSOR_NOISE = 1e-4  # in scaled units; about the resolution of a 16-bit converter
_BIAS_RESPONSE_TIMES = (
    3.0  # a bias is estimated more slowly than the loop responds, so that the two do not interact
)
_LAGUERRE_ORDER = 6  # the cost falls by only a few percent beyond this
_LAGUERRE_TIME = 0.7  # the filter's time constant times the frequency of the sensitivity peak
_MAX_COEFFICIENT = 30.0


class GainPath:
    """The optimal state feedback as a continuous function of the logarithm of a factor on R."""

    def __init__(self, design_feedback: Callable[[float], StateFeedback]) -> None:
        self._design_feedback = cache(design_feedback)

    def interpolate_feedback(self, log_factor: float) -> StateFeedback:
        exponent, fraction = divmod(round(log_factor / math.log(_FACTOR_BASE), 12), 1)
        lower = self._design_feedback(_FACTOR_BASE**exponent)
        if not fraction:
            return lower
        upper = self._design_feedback(_FACTOR_BASE ** (exponent + 1))
        return StateFeedback(*(low + fraction * (high - low) for low, high in zip(lower, upper, strict=True)))


def _build_grid(*axes: list[float]) -> FloatArray:
    return np.log(list(itertools.product(*axes)))


def build_plain_observer(plant: LinearPlant, weights: FloatArray) -> ObserverModel:
    """The observer of the plant's own state, with no disturbance estimates."""
    return ObserverModel(plant, weights, np.empty((plant.input_count, 0)), np.empty((plant.output_count, 0)))


class OffsetFreeFamily:
    """LQG with estimates of constant disturbances.

    The parameters are the logarithms of a factor on R, of the drift of the loads, and of the ratio of white input
    noise to that drift. The ratio is about the time, in samples, that a load estimate takes when the filter is fast.
    """

    starts = _build_grid([1, 16, 1024], [1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1], [3, 100])
    bounds = np.log([[1 / _FACTOR_BASE, _MAX_FACTOR], [1e-8, 10], [0.1, 1e5]])

    def __init__(self, plant: LinearPlant, task: StepTask, gains: GainPath) -> None:
        self.observer = ObserverModel(plant, task.weights, *find_disturbance_directions(plant))
        self.task = task
        self.compute_filter_gain = cache(self._solve_filter)
        self._gains = gains

    def _solve_filter(self, log_drift: float, log_ratio: float) -> FloatArray:
        return self.observer.compute_filter_gain(
            state_covariance=self.observer.plant.compute_input_covariance(math.exp(log_drift + log_ratio)),
            sensor_covariance=np.diag(self.task.sensor_noise**2),
            load_drift=math.exp(log_drift),
            bias_time=_BIAS_RESPONSE_TIMES * self.task.response_time,
        )

    def build_law(self, parameters: FloatArray) -> DelaySystem:
        feedback = self._gains.interpolate_feedback(parameters[0])
        return self.observer.build_law(feedback, self.compute_filter_gain(*parameters[1:]))


class LoopShapingFamily:
    """An `OffsetFreeFamily` with a Laguerre filter from each change of the load estimate to the inputs.

    Detuning lowers the sensitivity peak by slowing the whole loop. The filter can flatten the peak alone, which
    costs far less where a dead time or an unstable pole makes the limit on Ms bind. Its coefficients follow
    the three parameters of the base family.
    """

    def __init__(self, base: OffsetFreeFamily, start: FloatArray, peak_frequency: float) -> None:
        self._base = base
        load_count = base.observer.loads.shape[1]
        pole = math.exp(-peak_frequency / _LAGUERRE_TIME)
        signs = (-pole) ** np.arange(_LAGUERRE_ORDER)
        first_column = np.r_[pole, (1 - pole**2) * signs[:-1]]
        self._A = np.kron(np.eye(load_count), np.tril(scipy.linalg.toeplitz(first_column)))
        # A load estimate changes by about 1 / response_time in a sample, so this makes the coefficients about 1.
        self._B = np.kron(np.eye(load_count), base.task.response_time * (1 - pole) * signs[:, None])
        coefficient_count = len(self._A)
        self.starts: FloatArray = np.pad([start, [0, *start[1:]]], [(0, 0), (0, coefficient_count)])
        coefficient_bounds = np.tile([-_MAX_COEFFICIENT, _MAX_COEFFICIENT], (coefficient_count, 1))
        self.bounds: FloatArray = np.vstack([base.bounds, coefficient_bounds])

    def build_law(self, parameters: FloatArray) -> DelaySystem:
        base_parameters, coefficients = np.split(parameters, [len(self._base.bounds)])
        observer = self._base.observer
        filter_gain = self._base.compute_filter_gain(*base_parameters[1:])
        load_gain = filter_gain[observer.plant.state_count :][: observer.loads.shape[1]]
        C = np.repeat(observer.loads, _LAGUERRE_ORDER, axis=1) * coefficients
        return observer.add_innovation_filter(
            self._base.build_law(base_parameters), self._A, self._B @ load_gain, C
        )


class LoopRecoveryFamily:
    """LQG without integral action, detuned for robustness.

    The parameters are the logarithms of a factor on R, of white input noise, which recovers the margins of state
    feedback (Doyle and Stein), and of added sensor noise relative to the innovation, which slows the filter.
    """

    starts = _build_grid([1, 4, 64, 4096], [1e-3, 1e-2, 0.1, 1, 10], [0.1, 3])
    bounds = np.log([[1 / _FACTOR_BASE**2, _MAX_FACTOR], [1e-5, 1e3], [1e-2, 1e3]])

    def __init__(self, observer: ObserverModel, gains: GainPath) -> None:
        self._observer = observer
        self._gains = gains
        self._compute_filter_gain = cache(self._solve_filter)

    def _solve_filter(self, input_noise: float, sensor_ratio: float) -> FloatArray:
        plant = self._observer.plant
        state_covariance = plant.E @ plant.noise_covariance @ plant.E.T + plant.compute_input_covariance(
            input_noise
        )
        sensor_covariance = plant.noise_covariance + MIN_SENSOR_NOISE**2 * np.eye(plant.output_count)
        return self._observer.compute_filter_gain(state_covariance, sensor_ratio**2 * sensor_covariance)

    def build_law(self, parameters: FloatArray) -> DelaySystem:
        filter_gain = self._compute_filter_gain(*np.exp(parameters[1:]))
        return self._observer.build_law(self._gains.interpolate_feedback(parameters[0]), filter_gain)


class InputWeightFamily:
    """The plant's own filter, which a static gain needs. The parameter is the logarithm of a factor on R."""

    starts = _build_grid([1 / 16, 1, 4, 64, 4096, 4**10])
    bounds = np.log([[1 / _FACTOR_BASE**4, _MAX_FACTOR]])

    def __init__(self, observer: ObserverModel, gains: GainPath) -> None:
        self._observer = observer
        self._gains = gains

    def build_law(self, parameters: FloatArray) -> DelaySystem:
        return self._observer.build_law(
            self._gains.interpolate_feedback(parameters[0]), self._observer.plant.E
        )
