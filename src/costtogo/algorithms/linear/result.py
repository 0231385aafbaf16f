"""The result of a method with linear features."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.types import Array, FloatArray, IntArray, Matrix
from costtogo.core.batch_means import compute_half_width, compute_t_quantile
from costtogo.core.protocols import Algorithm
from costtogo.core.results import Result
from costtogo.core.schema import declare_record
from costtogo.core.spaces import Spaces
from costtogo.errors import CostToGoWarning, InputError
from costtogo.features.basis import Basis


class ValueAlgorithm(Algorithm["ValueResult"], Protocol):
    """A method that learns a value function or a Q-function."""

    discount: float

    def compute_state_values(self, result: ValueResult, states: ArrayLike | None) -> FloatArray:
        """Reduce the result's Q-function to the values of the states. By default they are the greedy ones."""
        return result.q_at(states).min(axis=-1)


@declare_record(
    "ValueResult",
    *("theta", "average_cost", "residual", "iterations", "extras", "centre", "deviations", "spaces", "basis"),
)
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ValueResult(Result):
    """The result of a temporal-difference method."""

    algorithm: ValueAlgorithm
    theta: FloatArray  #: the parameters
    average_cost: float | FloatArray | None = None  #: from the average-cost methods
    residual: float | FloatArray | None = (
        None  #: an estimate of the projected Bellman error, from the gradient methods
    )
    iterations: int | IntArray | None = None  #: of policy iteration
    extras: dict[str, Array] = field(default_factory=dict, repr=False)  #: the result fields of your own rule
    centre: FloatArray | None = field(default=None, repr=False)  #: of the intervals
    deviations: FloatArray | None = field(
        default=None, repr=False
    )  #: the scaled error of each batch of samples
    spaces: Spaces = field(repr=False)
    basis: Basis = field(repr=False)

    @classmethod
    def _from_estimates(cls, **estimates: Any) -> Self:
        """Entries that are not fields become `extras`."""
        names = {each.name for each in fields(cls)}
        extras = {name: value for name, value in estimates.items() if name not in names}
        return cls(extras=extras, **{name: value for name, value in estimates.items() if name in names})

    def _get_printed_fields(self) -> dict[str, object]:
        return super()._get_printed_fields() | self.extras

    def iterate_estimates(self) -> Iterator[FloatArray]:
        if self.basis.state_count:
            yield self.value
        yield self.theta
        if self.basis.state_count and self.basis.action_count:
            yield self.q

    def _select_states(self, states: ArrayLike | None) -> tuple[Matrix, IntArray | slice, tuple[int, ...]]:
        """Return the feature matrix of the states, their indices if they are discrete, and the shape of `states`."""
        basis = self.basis
        if basis.matrix is None:
            if states is None:
                raise InputError(
                    "the states are real-valued, so say which: use value_at(states) or q_at(states)"
                )
            rows, shape = basis.space.as_rows(states)
            return basis.compute_matrix(rows), slice(None), shape
        if states is None:
            return basis.matrix, slice(None), (basis.matrix.shape[0] // basis.rows_per_state,)
        indices = basis.to_index(states)
        matrix_rows = indices.reshape(-1, 1) * basis.rows_per_state + np.arange(basis.rows_per_state)
        return basis.matrix[matrix_rows.ravel()], indices.ravel(), indices.shape

    def _compute_values(self, theta: FloatArray, matrix: Matrix, indices: IntArray | slice) -> FloatArray:
        return self.basis.compute_values(theta, matrix)

    def _evaluate_function(
        self, theta: FloatArray, states: ArrayLike | None, masked_value: float = np.inf
    ) -> FloatArray:
        matrix, indices, shape = self._select_states(states)
        values = self._compute_values(theta, matrix, indices)
        action_axis = (self.basis.action_count,) if self.basis.action_count else ()
        if self.spaces.terminal is not None and self.spaces.terminal.any():
            is_terminal = self.spaces.terminal[indices]
            values = np.where(is_terminal[:, None] if action_axis else is_terminal, 0, values)
        if action_axis and self.spaces.allowed is not None:
            values = np.where(self.spaces.allowed[indices], values, masked_value)
        return values.reshape((*theta.shape[:-1], *shape, *action_axis))

    def q_at(self, states: ArrayLike | None) -> FloatArray:
        """Evaluate the Q-function.

        Args:
            states: One state, or rows of states.

        Returns:
            The values [..., action], which are infinite where an action is not allowed.
        """
        if not self.basis.action_count:
            raise InputError(
                f"{type(self.algorithm).__name__} learns the values of states; for q use QEvaluation"
            )
        return self._evaluate_function(self.theta, states)

    def value_at(self, states: ArrayLike | None) -> FloatArray:
        """Evaluate the value function. A Q-function gives that of the evaluated policy, or else of the greedy one.

        Args:
            states: One state, or rows of states.

        Returns:
            The value of each state.
        """
        if self.basis.action_count:
            return self.algorithm.compute_state_values(self, states)
        return self._evaluate_function(self.theta, states)

    @cached_property
    def value(self) -> FloatArray:
        """The values [s] of all states."""
        return self.value_at(None)

    @cached_property
    def q(self) -> FloatArray:
        """The values [s, a] of all states and actions."""
        return self.q_at(None)

    def policy(self, state: ArrayLike, allowed: ArrayLike | None = None) -> int | IntArray:
        """Choose the first action of least q.

        Args:
            state: One state, or rows of states.
            allowed: Which actions may be chosen, such as Gymnasium's `info["action_mask"]`.

        Returns:
            The action for each state, as the source labels it.
        """
        first_label = self.spaces.action.start[0] if self.spaces.action else 0
        q = self.q_at(state)
        if allowed is not None:
            q = np.where(allowed, np.minimum(q, np.finfo(float).max), np.inf)
        actions = q.argmin(axis=-1) + first_label
        return actions if actions.ndim else int(actions)

    def interval(self, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """Compute a confidence interval for each entry of theta.

        It is the batch-means interval of least squares on the same samples, so an estimate that has not
        converged can lie outside it. With features it covers the projected fixed point, not the true value.

        Args:
            level: The confidence level.

        Returns:
            (low, high). They are infinite, with a warning, where the run is too short to tell.
        """
        return self._compute_interval(level, lambda theta: theta)

    def value_interval(
        self, level: float = 0.95, states: ArrayLike | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Compute the same interval for values.

        Args:
            level: The confidence level.
            states: One state, or rows of states. By default, all.

        Returns:
            (low, high) for each state or, from a Q-function, for each state and action.
        """
        return self._compute_interval(
            level, lambda theta: self._evaluate_function(theta, states, masked_value=0)
        )

    def quantile(self, level: float) -> float:
        """Compute the half-width of an interval, in standard errors.

        Args:
            level: The confidence level.

        Returns:
            The quantile of Student's t distribution, or infinity if the run kept no interval statistics.
        """
        return np.inf if self.deviations is None else compute_t_quantile(self.deviations.shape[-2], level)

    def _compute_interval(
        self, level: float, linear_map: Callable[[FloatArray], FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        estimate = linear_map(self.theta)
        if self.deviations is None or self.centre is None:
            message = (
                "this run kept no error bars, so its intervals are infinite; use LSTD, or intervals=True"
            )
            warnings.warn(message, CostToGoWarning, stacklevel=3)
            return np.full(estimate.shape, -np.inf), np.full(estimate.shape, np.inf)
        is_unknown = np.isnan(self.deviations[..., 0, :])
        irrational_weights = np.sqrt(
            np.arange(2, is_unknown.shape[-1] + 2)
        )  # no sum of features cancels these
        is_unbounded = (linear_map(is_unknown * irrational_weights) != 0) | np.isnan(estimate)
        batch_errors = linear_map(np.nan_to_num(self.deviations))
        half_width = compute_half_width(batch_errors, level, batch_axis=self.theta.ndim - 1)
        if is_unbounded.any():
            message = (
                f"the run is too short to give {is_unbounded.sum()} of {is_unbounded.size} intervals, "
                "so they are infinite"
            )
            warnings.warn(message, CostToGoWarning, stacklevel=3)
        centre = linear_map(self.centre)
        return np.where(is_unbounded, -np.inf, centre - half_width), np.where(
            is_unbounded, np.inf, centre + half_width
        )
