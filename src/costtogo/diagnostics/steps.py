"""The step size that each parameter gets on average."""

import math

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.diagnostics.steady_state import SteadyState


class MeanSteps:
    """A method's schedule, and the rate at which each parameter follows it in the long run.

    Attributes:
        schedule: The schedule that the method follows.
        explicit_rates: The rates of a per-visit schedule that is not the default. They count as part of the rule.
        default_rates: The rates of the default step. They count as part of the step size.
    """

    def __init__(self, steady_state: SteadyState) -> None:
        method = steady_state.method
        self.schedule = steady_state.update.get_schedule() or method.get_schedule(steady_state.problem)
        counted = steady_state.features if method.eligibility is None else steady_state.eligibility
        squares = counted**2
        self._mean_squares = steady_state.distribution.node_probability @ squares
        is_visited = self._mean_squares > 0
        visit_rates = 1 / np.where(is_visited, self._mean_squares, 1)

        self.explicit_rates = np.ones(steady_state.parameter_count)
        self.default_rates = np.ones(steady_state.parameter_count)
        if method.is_batch:
            return
        if self.schedule.per_visit and method.has_default_step():
            self.default_rates = visit_rates
        elif self.schedule.per_visit:
            self.explicit_rates = np.where(is_visited, visit_rates, 0)
        elif method.has_default_step():
            max_squares = np.where(is_visited, squares.max(axis=0), 1)
            if steady_state.problem.second_basis.has_unit_scale:
                max_squares = np.maximum(max_squares, 1)
            mean_squared_norm = (self._mean_squares / max_squares).sum()
            self.default_rates = 1 / (max_squares * (mean_squared_norm or 1.0))

    def scale_gain(self, gain: FloatArray) -> FloatArray:
        """Apply `explicit_rates` to a rule's gain matrix."""
        return self.explicit_rates[:, None] * gain

    @property
    def is_constant(self) -> bool:
        """Whether the step size never decays."""
        return self.schedule.exponent == 0 or math.isinf(self.schedule.horizon)

    def compute_step_sizes(self, sample_count: float) -> FloatArray:
        """Return the step size of each parameter after `sample_count` samples, with its rate."""
        schedule = self.schedule
        if schedule.per_visit:
            visit_counts = sample_count * self._mean_squares
            return schedule.initial * (1 + visit_counts / schedule.horizon) ** -schedule.exponent
        return (
            self.default_rates
            * schedule.initial
            * (1 + sample_count / schedule.horizon) ** -schedule.exponent
        )

    def compute_common_step_size(self, sample_count: float) -> float:
        """Return the mean step size without the rates."""
        step_sizes = self.compute_step_sizes(sample_count)
        return float(
            np.mean(
                step_sizes * self._mean_squares
                if self.schedule.per_visit
                else step_sizes / self.default_rates
            )
        )
