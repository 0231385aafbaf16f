"""The mean field of a linear method: the drift of its parameters."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array
from costtogo._utils.types import FloatArray
from costtogo.algorithms.linear.method import LinearMethod
from costtogo.diagnostics.equations import MeanEquations
from costtogo.diagnostics.steady_state import SteadyState
from costtogo.diagnostics.steps import MeanSteps
from costtogo.diagnostics.true_values import compute_distance, compute_true_values
from costtogo.errors import InputError
from costtogo.models.finite import FiniteMDP
from costtogo.sources.conversion import SourceLike

_RELATIVE_TOLERANCE = 1e-8  # of the integration in `flow`
_ABSOLUTE_TOLERANCE = 1e-10


class MeanField:
    """f(θ), the mean of a method's update without its step size, under the source's behaviour.

    Call it with θ. It is exact for a `FiniteMDP` or its simulator, and estimated for a log.

    Args:
        method: A method with linear features. Your own rule needs the method `get_mean_update`.
        source: A `FiniteMDP`, its simulator with a fixed behaviour, or a log.
        merge: Whether to treat a log of finitely many states as a Markov chain, and merge its equal transitions.
            With False, the traces are those of the log's own rows.

    >>> import costtogo as ctg
    >>> field = MeanField(ctg.MatrixQ(discount=0.5, boost=1), ctg.FiniteMDP([[[1], [1]]], [[1, 2]]))
    >>> print(field([0, 0]), field.flow([0, 0], [50]).round(3))
    [1. 2.] [[2. 3.]]
    """

    def __init__(self, method: LinearMethod, source: FiniteMDP | SourceLike, merge: bool = True) -> None:
        if not isinstance(method, LinearMethod):
            raise InputError(f"method must have linear features, like TD(discount=0.9), but is {method!r}")
        self._steady_state = SteadyState(method, source, merge)
        self._equations = MeanEquations(self._steady_state, method.lam)
        self._steps = MeanSteps(self._steady_state)

    def _as_theta(self, theta: ArrayLike) -> FloatArray:
        array = as_finite_array("theta", theta)
        size = self._steady_state.parameter_count
        if array.shape not in ((), (1,), (size,)):
            raise InputError(f"theta must be one number or {size}, but has shape {array.shape}")
        return np.full(size, array)

    def __call__(self, theta: ArrayLike) -> FloatArray:
        """Evaluate the mean update.

        Args:
            theta: One number, or one for each parameter.

        Returns:
            f(θ). It includes a rule's matrix gain and a per-visit schedule, but not the default step's scaling.
        """
        theta = self._as_theta(theta)
        equations = self._equations.fix_target(theta)
        gain = equations.update.compute_gain(equations.terms, equations.compute_jacobian(theta))
        return self._steps.scale_gain(gain) @ equations.compute_residual(theta)

    def flow(self, theta: ArrayLike, times: ArrayLike) -> FloatArray:
        """Solve dθ/dt = f(θ).

        Args:
            theta: θ at time 0.
            times: Increasing times that are not negative.

        Returns:
            θ, with a row for each time.
        """
        from scipy.integrate import solve_ivp

        start = self._as_theta(theta)
        times = np.atleast_1d(as_finite_array("times", times))
        if times.ndim != 1 or not times.size or times[0] < 0 or (np.diff(times) <= 0).any():
            raise InputError(f"times must be increasing and not negative, but is {times}")
        if times[-1] == 0:
            return start[None]
        solution = solve_ivp(
            lambda _, point: self(point),
            (0, times[-1]),
            start,
            method="LSODA",
            t_eval=times,
            rtol=_RELATIVE_TOLERANCE,
            atol=_ABSOLUTE_TOLERANCE,
        )
        return solution.y.T

    def fixed_point(self) -> FloatArray | None:
        """Find a θ at which the mean update is zero, by policy iteration where the target is greedy.

        Returns:
            θ, or None if none was found.
        """
        return self._equations.find_root()

    @cached_property
    def _true_values(self) -> FloatArray:
        return compute_true_values(self._steady_state)

    def distance(self, theta: ArrayLike) -> FloatArray:
        """Compute the distance from the true values or Q-function. It needs a model.

        Args:
            theta: The parameters, along the last axis.

        Returns:
            The root-mean-square error over the steady state.
        """
        array = as_finite_array("theta", theta)
        size = self._steady_state.parameter_count
        if array.shape[-1:] != (size,):
            raise InputError(f"theta must have a last axis of length {size}, but has shape {array.shape}")
        return compute_distance(self._steady_state, array, self._true_values)
