"""The error that remains because some features have not occurred yet. It is what limits a noise-free problem."""

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.diagnostics.steady_state import SteadyState

_COVERED_FRACTION = 0.99  # of the initial mean-square error
_GROWTH = 1.2  # of the number of samples in the search for the cover time


class FirstVisitModel:
    """Takes the first occurrence of each feature to be a Poisson event, before which its parameter cannot change."""

    def __init__(self, steady_state: SteadyState, root: FloatArray) -> None:
        initial_theta = steady_state.method.make_initial_theta(steady_state.problem)
        self._frequencies = steady_state.distribution.node_probability @ (steady_state.features != 0)
        self._squared_errors = np.diag(steady_state.gram) * (initial_theta - root) ** 2

    def compute_squared_error(self, sample_count: float) -> float:
        """Return the mean-square error of the values from the parameters that are still at their initial value."""
        return float(self._squared_errors @ np.exp(-sample_count * self._frequencies))

    def compute_cover_time(self) -> float:
        """Return the number of samples by which the features that matter have occurred."""
        threshold = (1 - _COVERED_FRACTION) * self._squared_errors.sum()
        sample_count = 1.0
        while self.compute_squared_error(sample_count) > threshold:
            sample_count *= _GROWTH
        return sample_count
