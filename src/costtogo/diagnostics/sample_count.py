"""How many samples a linear method needs to bring its values within a given error of their limit."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.diagnostics.linearization import Linearization
from costtogo.diagnostics.pilot import PilotRuns
from costtogo.diagnostics.transient import MAX_SAMPLE_COUNT, predict_errors

_REPORTED_ERROR = 0.01  # relative to the root mean square of the limit
_NEGLIGIBLE_BIAS = 0.01  # squared, as a fraction of the variance
_CONFIRMATION_FACTOR = (
    2.5  # pilot runs go on for this multiple of a count, to see the error stay below the target
)
_MAX_EXTRAPOLATION_FACTOR = (
    100  # pilot runs that are shorter than a count by more than this say little about it
)
_REFUTATION_FACTOR = (
    2  # by chance, the mean square of the fewest pilot runs is this much too large once in 25
)
_SLOPE_POINT_COUNT = 7  # the last measurements, which span a factor of 8 in samples
_MIN_DECAY_EXPONENT = (
    0.1  # a measured mean-square error that falls more slowly than n to this power has levelled off
)
_SMALLEST_ERROR = 1e-300  # stands in for a mean-square error of zero on a logarithmic scale

#: A number of samples, and the mean-square error of the values after them.
type ErrorPoint = tuple[float, float]


class _CachedIterable[T]:
    """Computes the items of an iterator on demand, and each only once."""

    def __init__(self, make_iterator: Callable[[], Iterator[T]]) -> None:
        self._make_iterator = make_iterator
        self._iterator: Iterator[T] | None = None
        self._items: list[T] = []

    def __iter__(self) -> Iterator[T]:
        yield from self._items
        self._iterator = self._iterator or self._make_iterator()
        for item in self._iterator:
            self._items.append(item)
            yield item

    def __reduce__(self) -> tuple[type, tuple[Callable[[], Iterator[T]]]]:
        return type(self), (self._make_iterator,)  # a generator cannot be pickled, so a copy starts again


def _take_logarithms(points: Sequence[ErrorPoint]) -> tuple[FloatArray, FloatArray]:
    logarithms = np.log(np.maximum(points, _SMALLEST_ERROR))
    return logarithms[:, 0], logarithms[:, 1]


def find_last_crossing(points: Sequence[ErrorPoint], squared_error: float) -> float:
    """Return the number of samples from which the error stays at most `squared_error`, or infinity if there is none."""
    above = [index for index, (_, error) in enumerate(points) if not error <= squared_error]
    if not points or above[-1:] == [len(points) - 1]:
        return math.inf
    if not above:
        return 1.0
    (count, error), (next_count, next_error) = points[above[-1] : above[-1] + 2]
    if math.isinf(error):
        return float(next_count)
    drop = math.log(error) - math.log(max(next_error, _SMALLEST_ERROR))
    return count * (next_count / count) ** (math.log(error / squared_error) / drop)


def extrapolate_crossing(points: Sequence[ErrorPoint], squared_error: float) -> float:
    """Return where the power law through the last points reaches `squared_error`, or infinity if it is flat."""
    log_counts, log_errors = _take_logarithms(points[-_SLOPE_POINT_COUNT:])
    if len(log_errors) < 2 or not np.isfinite(log_errors).all():
        return math.inf
    decay_exponent = -np.polyfit(log_counts, log_errors, 1)[0]
    if decay_exponent < _MIN_DECAY_EXPONENT:
        return math.inf
    with np.errstate(over="ignore"):
        return float(np.exp(log_counts[-1] + (log_errors[-1] - math.log(squared_error)) / decay_exponent))


class SampleCounter:
    """Predicts a count from the mean dynamics, and checks it by pilot runs as far as their budget reaches.

    Nothing is computed until a count is requested. The method must converge.
    """

    def __init__(self, linearization: Linearization) -> None:
        self._linearization = linearization
        self._pilot = PilotRuns(linearization.steady_state, linearization.theta)
        self._predictions = _CachedIterable(partial(predict_errors, linearization))
        self._measurements = _CachedIterable(self._pilot.iterate_errors)

    def predict_count(self, squared_error: float) -> float:
        """Return the count for a mean-square error according to the mean dynamics and their noise."""
        linearization = self._linearization
        has_error_floor = linearization.steps.is_constant and math.isinf(linearization.error_variance)
        points: list[ErrorPoint] = []
        for prediction in self._predictions:
            points.append((prediction.sample_count, prediction.squared_error))
            is_steady = has_error_floor and prediction.squared_bias < _NEGLIGIBLE_BIAS * prediction.variance
            if prediction.is_relaxed and (is_steady or prediction.squared_error <= squared_error):
                break
        count = find_last_crossing(points, squared_error)
        asymptotic_count = linearization.error_variance / squared_error
        if math.isinf(count) and points and asymptotic_count > points[-1][0]:
            return asymptotic_count
        return count

    def _is_prediction_refuted(self, measurement: ErrorPoint) -> bool:
        """Return whether the measured error is well above the predicted one."""
        sample_count, measured_error = measurement
        points: list[ErrorPoint] = []
        for prediction in self._predictions:
            points.append((prediction.sample_count, prediction.squared_error))
            if prediction.sample_count >= sample_count:
                break
        log_predicted_error = np.interp(math.log(sample_count), *_take_logarithms(points))
        return measured_error > _REFUTATION_FACTOR * math.exp(log_predicted_error)

    def _extrapolate_by_step_size(self, measurement: ErrorPoint, squared_error: float) -> float:
        """Return the count if the measured error is proportional to the step size.

        That holds for the bias from correlated samples, which the mean dynamics leave out.
        """
        sample_count, measured_error = measurement
        counts = np.geomspace(sample_count, MAX_SAMPLE_COUNT)
        step_sizes = np.array([self._linearization.steps.compute_common_step_size(count) for count in counts])
        errors = measured_error * (step_sizes / step_sizes[0]) ** 2
        return find_last_crossing(list(zip(counts.tolist(), errors.tolist(), strict=True)), squared_error)

    def estimate_count(self, error: float) -> float:
        """Return the number of samples from which the root-mean-square error stays at most `error`."""
        squared_error = max(error * error, _SMALLEST_ERROR)
        predicted_count = self.predict_count(squared_error)
        if predicted_count > _MAX_EXTRAPOLATION_FACTOR * self._pilot.max_sample_count:
            return predicted_count
        points: list[ErrorPoint] = []
        measured_count = math.inf
        for point in self._measurements:
            points.append(point)
            measured_count = find_last_crossing(points, squared_error)
            if point[0] >= _CONFIRMATION_FACTOR * max(measured_count, predicted_count):
                break
        if math.isfinite(measured_count):
            return measured_count
        least_count = max(predicted_count, points[-1][0])
        is_undetermined = self._linearization.method.is_batch and math.isinf(points[-1][1])
        if is_undetermined or not self._is_prediction_refuted(points[-1]):
            return least_count
        bias_count = self._extrapolate_by_step_size(points[-1], squared_error)
        return max(least_count, min(bias_count, extrapolate_crossing(points, squared_error)))

    def describe_count(self) -> Iterator[str]:
        """Yield the finding on the samples needed for a relative error of 1%, unless the limit is zero."""
        root = self._linearization.theta
        mean_square = root @ self._linearization.steady_state.compute_value_metric() @ root
        if mean_square <= 0:
            return
        count = self.estimate_count(_REPORTED_ERROR * math.sqrt(mean_square))
        goal = f"the values within {_REPORTED_ERROR:.0%} of their limit"
        if math.isfinite(count):
            yield f"About {count:.2g} samples bring {goal}."
        else:
            yield f"With these step sizes and this initial θ, no practical number of samples brings {goal}."
