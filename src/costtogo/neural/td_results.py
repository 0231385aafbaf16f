"""The result of a nonlinear TD method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import jax
import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.types import FloatArray, IntArray, Matrix
from costtogo.algorithms.linear.result import ValueResult
from costtogo.core.protocols import Algorithm
from costtogo.core.schema import declare_record
from costtogo.errors import InputError
from costtogo.features.basis import Basis
from costtogo.neural.td_rules import ValueModule, compute_values


class FunctionAlgorithm(Algorithm["FunctionResult"], Protocol):
    """A method that fits a differentiable function."""

    discount: float

    def make_template(self, basis: Basis) -> ValueModule:
        """Return the function, with parameters of which only the shapes matter."""

    def compute_state_values(self, result: ValueResult, states: ArrayLike | None) -> FloatArray:
        """Reduce the result's Q-function to the greedy values of the states."""
        return result.q_at(states).min(axis=-1)


@declare_record("neural.FunctionResult")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FunctionResult(ValueResult):
    """A `ValueResult` whose `theta` is all parameters of the fitted function, as one vector. It has no intervals."""

    algorithm: FunctionAlgorithm

    def _compute_values(self, theta: FloatArray, matrix: Matrix, indices: IntArray | slice) -> FloatArray:
        basis = self.basis
        module = self.algorithm.make_template(basis)
        states = np.arange(basis.state_count)[indices] if basis.state_count else matrix
        with jax.enable_x64(True):
            values = [compute_values(module, row, states) for row in theta.reshape(-1, theta.shape[-1])]
        action_axis = (basis.action_count,) if basis.action_count else ()
        return np.array(values).reshape(*theta.shape[:-1], len(states), *action_axis)

    def _compute_interval(
        self, level: float, linear_map: Callable[[FloatArray], FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        raise InputError("nonlinear methods have no error bars; compare several runs, or use LSTD")
