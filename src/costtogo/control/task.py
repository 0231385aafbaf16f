"""The task that a controller with integral action is tuned for: set-point steps, load steps and sensor noise.

The load steps stand for the plant's disturbances. Under the log's own noise model, a slow disturbance would
be cheaper to ignore than to reject, since the input that rejects it would count as a cost for ever.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.control.equilibrium import Equilibria, compute_set_point_targets, get_output_weights
from costtogo.control.loops import ClosedLoop
from costtogo.control.plant import LinearPlant

# The load step over the input's standard deviation: a test signal is chosen to exceed the plant's own loads.
_LOAD_FRACTION = 0.4
# A loop settles in about four response times, and steps are taken to be several settling times apart.
_RESPONSE_TIMES_BETWEEN_STEPS = 20
_MIN_STEP_INTERVAL = 200  # samples; added, since a fast loop is not disturbed more often for being fast


@dataclass(frozen=True, eq=False)
class StepTask:
    """One step in each set point, one in the load on each input, and noise for the time between steps."""

    weights: FloatArray  #: of (y, u)
    set_point_sizes: FloatArray
    set_points: Equilibria  #: the steady state after each step, in its column
    loads: FloatArray  #: [input, step]
    sensor_noise: FloatArray  #: standard deviations
    response_time: float = 1.0  #: in samples

    @classmethod
    def from_log(
        cls,
        plant: LinearPlant,
        weights: FloatArray,
        output_std: FloatArray,
        input_std: FloatArray,
        sensor_noise: FloatArray,
    ) -> Self:
        """A set point steps by its output's standard deviation, or as far as those of the inputs can hold it."""
        unit_steps = compute_set_point_targets(plant, weights)
        input_demand = (abs(unit_steps.u) * output_std / input_std[:, None]).max(axis=0)
        sizes = output_std / np.maximum(input_demand, 1)
        return cls(
            weights,
            sizes,
            unit_steps.combine_columns(np.diag(sizes)),
            np.diag(_LOAD_FRACTION * input_std),
            sensor_noise,
        )

    def with_response_time(self, optimal_loop: ClosedLoop) -> Self:
        """Take the response time from a loop: its integrated squared output error over the first sample's."""
        p = len(self.set_points.y)
        first_error = np.trace(self.set_points.y.T @ self.weights[:p, :p] @ self.set_points.y)
        if not first_error:  # the inputs cannot move the steady outputs
            return self
        total_error = self._compute_set_point_cost(optimal_loop, get_output_weights(self.weights, p))
        return replace(self, response_time=max(total_error / first_error, 1.0))

    def _compute_set_point_cost(self, loop: ClosedLoop, weights: FloatArray) -> float:
        return loop.compute_set_point_cost(weights, self.set_points.y, self.set_points.u)

    def compute_cost(self, loop: ClosedLoop) -> float:
        """The total cost on the loop's first plant."""
        load_cost = loop.compute_load_cost(self.weights, self.loads)
        noise_cost = loop.compute_sensor_noise_cost(self.weights, self.sensor_noise)
        interval = _MIN_STEP_INTERVAL + _RESPONSE_TIMES_BETWEEN_STEPS * self.response_time
        return float(self._compute_set_point_cost(loop, self.weights) + load_cost + interval * noise_cost)
