"""The compiled loop of the nonlinear TD methods.

h is the fitted function, θ its parameters, and D = c + γh(x⁺) - h(x) the TD error. A rule gives the direction in
which D moves θ, from the *gradient* ∇h(x) and the *gradient difference* ∇h(x) - γ∇h(x⁺).
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from costtogo._utils.memory import check_memory
from costtogo.core.state import RunState
from costtogo.neural.networks import Tensor, unflatten_parameters
from costtogo.rules.inverse import SMALL_RELATIVE_RIDGE

#: A pytree that maps a state to its values. Its floating-point arrays are the parameters.
type ValueModule = Callable[[Tensor], Tensor]

_ADAM = optax.scale_by_adam(eps=1e-100)  # the costs may be in any units
_RIDGE_GROWTH = 4.0  # a ridge is raised once its feature's magnitude has doubled, as in the linear MSBE
_MIN_RIDGE = (
    1e-100  # a smaller feature counts as zero, since products of the covariance's entries would overflow
)
_MIN_SAMPLES_PER_FEATURE = 4  # with fewer, the regression's predictions are mostly noise
_STATE_COPY_COUNT = 3  # the declared arrays, and the input and the output of the compiled loop


class Row(NamedTuple):
    """One transition with what its update needs or, with a leading axis, a block of them."""

    state: Tensor
    action: Tensor
    cost: Tensor
    next_state: Tensor
    discount: Tensor  #: zero at termination
    is_continuation: Tensor  #: whether the row continues the trajectory of the previous one
    next_action_mask: Tensor  #: infinite for each action that the next state does not allow, else zero
    auxiliary_features: Tensor
    step_size: Tensor


class DirectionRule(Protocol):
    """A pytree that holds the rule's state."""

    def compute_direction(self, row: Row, gradient: Tensor, difference: Tensor) -> tuple[Tensor, Self]:
        """Return the direction, and the rule's next state."""


class TraceRule(NamedTuple):
    """The eligibility trace of the gradients."""

    trace: Tensor
    decay: Tensor

    @classmethod
    def declare_state(cls, state: RunState, parameter_count: int, decay: float) -> Self:
        return cls(state.declare_array("trace", parameter_count), np.array(float(decay)))

    def compute_direction(self, row: Row, gradient: Tensor, difference: Tensor) -> tuple[Tensor, Self]:
        trace = self.decay * (self.trace * row.is_continuation) + gradient
        return trace, self._replace(trace=trace)


class ResidualGradientRule(NamedTuple):
    """The row's own gradient difference."""

    def compute_direction(self, row: Row, gradient: Tensor, difference: Tensor) -> tuple[Tensor, Self]:
        return difference, self


class CountedBellmanRule(NamedTuple):
    """The mean gradient difference of the earlier visits to the state."""

    difference_sums: Tensor
    visit_counts: Tensor

    @classmethod
    def declare_state(cls, state: RunState, state_count: int, parameter_count: int) -> Self:
        number_count = _STATE_COPY_COUNT * state_count * parameter_count
        check_memory("the counts", number_count, "give auxiliary features")
        return cls(
            state.declare_array("difference_sums", (state_count, parameter_count)),
            state.declare_array("visit_counts", state_count),
        )

    def compute_direction(self, row: Row, gradient: Tensor, difference: Tensor) -> tuple[Tensor, Self]:
        mean = self.difference_sums[row.state] / self.visit_counts[row.state].clip(1)
        return mean, self._replace(
            difference_sums=jnp.asarray(self.difference_sums).at[row.state].add(difference),
            visit_counts=jnp.asarray(self.visit_counts).at[row.state].add(1),
        )


class RegressedBellmanRule(NamedTuple):
    """The gradient difference that recursive least squares predicts from the auxiliary features."""

    covariance: Tensor
    coefficients: Tensor
    ridges: Tensor  #: each follows its feature's largest square, and is zero until the feature occurs
    sample_count: Tensor

    @classmethod
    def declare_state(cls, state: RunState, feature_count: int, parameter_count: int) -> Self:
        number_count = _STATE_COPY_COUNT * feature_count * (feature_count + parameter_count)
        check_memory("the regression", number_count, "use fewer auxiliary features")
        return cls(
            state.declare_array("covariance", (feature_count, feature_count)),
            state.declare_array("coefficients", (feature_count, parameter_count)),
            state.declare_array("ridges", feature_count),
            state.declare_array("sample_count", 1, np.int64),
        )

    def _find_low_ridges(self, ridges: jax.Array) -> jax.Array:
        return ridges > _RIDGE_GROWTH * self.ridges + _MIN_RIDGE

    def _raise_first_low_ridge(self, ridges: jax.Array) -> Self:
        """Correct the solution by the Sherman-Morrison formula."""
        index = self._find_low_ridges(ridges).argmax()
        covariance = jnp.asarray(self.covariance)
        coefficients = jnp.asarray(self.coefficients)
        increase = ridges[index] - self.ridges[index]
        factor = 1 / (1 + increase * covariance[index, index])
        gain = increase * factor * covariance[:, index]
        # The feature's own row and column are scaled, since a subtraction there would cancel all their digits.
        own_row = factor * covariance[index]
        own_row = jnp.where(self.ridges[index] == 0, own_row.at[index].set(1 / increase), own_row)
        covariance -= jnp.outer(gain, covariance[index])
        own_coefficients = factor * coefficients[index]
        coefficients -= jnp.outer(gain, coefficients[index])
        return self._replace(
            covariance=covariance.at[index].set(own_row).at[:, index].set(own_row),
            coefficients=coefficients.at[index].set(own_coefficients),
            ridges=jnp.asarray(self.ridges).at[index].set(ridges[index]),
        )

    def compute_direction(self, row: Row, gradient: Tensor, difference: Tensor) -> tuple[Tensor, Self]:
        features = jnp.asarray(row.auxiliary_features)
        ridges = SMALL_RELATIVE_RIDGE * features**2
        rule = jax.lax.while_loop(
            lambda rule: rule._find_low_ridges(ridges).any(),
            lambda rule: rule._raise_first_low_ridge(ridges),
            self,
        )
        prediction = features @ rule.coefficients
        column = jnp.asarray(rule.covariance) @ features
        gain = column / (1 + features @ column)
        has_enough_samples = rule.sample_count >= _MIN_SAMPLES_PER_FEATURE * len(features)
        return jnp.where(has_enough_samples, prediction, 0), rule._replace(
            covariance=rule.covariance - jnp.outer(gain, column),
            coefficients=rule.coefficients + jnp.outer(gain, jnp.subtract(difference, prediction)),
            sample_count=rule.sample_count + 1,
        )


def evaluate_module(module: ValueModule, theta: Tensor, state: Tensor) -> jax.Array:
    """Return the values of one state as a vector, with `theta` in place of the module's parameters."""
    parameters, structure = eqx.partition(module, eqx.is_inexact_array)
    return jnp.ravel(eqx.combine(unflatten_parameters(parameters, theta), structure)(state))


@eqx.filter_jit
def compute_values(module: ValueModule, theta: Tensor, states: Tensor) -> jax.Array:
    """Return the values [state, action]. A function of the state alone has one action."""
    return jax.vmap(lambda state: evaluate_module(module, theta, state))(states)


class TDState(NamedTuple):
    theta: Tensor
    rule: DirectionRule
    adam_state: optax.ScaleByAdamState | None  #: None for plain gradient steps


@eqx.filter_jit
def run_on_block(module: ValueModule, initial_state: TDState, block: Row, row_count: Tensor) -> TDState:
    """Learn from the first `row_count` rows of `block`."""

    def compute_value(theta: Tensor, row: Row) -> jax.Array:
        return evaluate_module(module, theta, row.state)[row.action]

    def compute_next_value(theta: Tensor, row: Row) -> jax.Array:
        return (evaluate_module(module, theta, row.next_state) + row.next_action_mask).min()

    def learn_row(index: jax.Array, state: TDState) -> TDState:
        row = jax.tree.map(lambda column: column[index], block)
        value, gradient = jax.value_and_grad(compute_value)(state.theta, row)
        next_value, next_gradient = jax.value_and_grad(compute_next_value)(state.theta, row)
        direction, rule = state.rule.compute_direction(row, gradient, gradient - row.discount * next_gradient)
        change = (row.cost + row.discount * next_value - value) * direction
        adam_state = state.adam_state
        if adam_state is not None:
            change, adam_state = _ADAM.update(change, adam_state)
        return TDState(state.theta + row.step_size * change, rule, adam_state)

    return jax.lax.fori_loop(0, row_count, learn_row, initial_state)
