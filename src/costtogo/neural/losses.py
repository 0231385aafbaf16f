"""The losses of the critic and of the actor, on normalized samples. x is a state, u an input, and z = (x, u)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from costtogo.neural.networks import Network, Tensor, ValueNetwork
from costtogo.neural.normalization import Normalizer
from costtogo.neural.samples import Outcome, Samples

type Model = Callable[[Tensor, Tensor], Outcome]
type ControlLaw = Callable[[Tensor], Tensor]

# Tuned on the problems of benchmarks/neural.py.
_MIN_ERROR_SCALE = 0.3  # in mean costs; below this value, errors are absolute
_HUBER_MULTIPLE = 3  # of the batch's mean error; the loss is linear beyond it
_MAX_OVERSHOOT = 2  # in deviations of the input; how far the gradient may push the actor past a bound

_NORM_OFFSET = 1e-12  # the norm has no gradient at zero
_MAX_PREDICTED_STATE = 100  # in deviations; keeps the rollout of an unstable plant finite


class Objective(NamedTuple):
    """What a method optimizes. The four critics are the four combinations of the first two fields."""

    is_action_dependent: bool  #: whether the critic is Q(x, u), and not V(x)
    fits_gradient: bool  #: whether its gradient is fitted, and not its value
    discount: float
    horizon: int = 0  #: if positive there is no critic, and the actor minimizes the cost of this many steps

    @property
    def uses_model(self) -> bool:
        return self.fits_gradient or not self.is_action_dependent


def compute_input(actor: Network, normalizer: Normalizer, x: Tensor) -> Tensor:
    """Return the actor's output, clipped to the bounds."""
    return actor(x).clip(*normalizer.normalize_bounds())


def compute_state_value(objective: Objective, critic: ValueNetwork, policy: ControlLaw, x: Tensor) -> Tensor:
    """Return V(x), or Q(x, policy(x))."""
    if objective.is_action_dependent:
        return critic(x.__array_namespace__().concat([x, policy(x)], axis=-1))
    return critic(x)


def compute_critic_loss(
    critic: ValueNetwork,
    objective: Objective,
    target_critic: ValueNetwork,
    policy: ControlLaw,
    model: Model | None,
    batch: Samples,
) -> jax.Array:
    """Return the pseudo-Huber loss against one Bellman backup of `target_critic` (21, 32, 43, 54)."""

    def compute_error(sample: Samples) -> jax.Array:
        def compute_backup(point: Tensor) -> Tensor:
            if model is None:
                outcome = sample.outcome
            elif objective.is_action_dependent:
                outcome = model(*jnp.split(point, [len(sample.state)]))
            else:
                outcome = model(point, policy(point))
            next_value = compute_state_value(objective, target_critic, policy, outcome.next_state)
            return outcome.cost + objective.discount * outcome.not_terminated * next_value

        point = sample.state
        if objective.is_action_dependent:
            point = jnp.concatenate([sample.state, sample.action])
        # Errors are relative, since near the goal small differences in value determine the steady state.
        scale = _MIN_ERROR_SCALE + jax.lax.stop_gradient(critic.compute_excess(point))
        if objective.fits_gradient:
            residual = jax.grad(critic)(point) - jax.grad(compute_backup)(point)
            scale = scale**0.5
        else:
            residual = critic(point) - compute_backup(point)
        return jnp.linalg.norm((residual + _NORM_OFFSET).ravel()) / scale

    errors = jax.vmap(compute_error)(batch)
    # The few large errors at a discontinuity of the policy must not dominate.
    threshold = jax.lax.stop_gradient(_HUBER_MULTIPLE * errors.mean())
    return jnp.mean(jnp.sqrt(threshold**2 + errors**2))


@jax.custom_vjp
def _clip_straight_through(u: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Clip, but pass the gradient through, so that a saturated input can leave its bound or stay firmly at it."""
    return u.clip(low, high)


def _clip_forward(u: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    clipped = u.clip(low, high)
    return clipped, u - clipped


def _clip_backward(overshoot: Tensor, gradient: Tensor) -> tuple[Tensor, None, None]:
    is_winding_up = (jnp.abs(overshoot) > _MAX_OVERSHOOT) & (overshoot * gradient < 0)
    return jnp.where(is_winding_up, 0, gradient), None, None


_clip_straight_through.defvjp(_clip_forward, _clip_backward)


def compute_actor_loss(
    actor: Network,
    objective: Objective,
    critic: ValueNetwork | None,
    normalizer: Normalizer,
    model: Model | None,
    states: Tensor,
) -> jax.Array:
    """Return the cost-to-go of the actor's inputs by the critic (23, 35, 44, 57), or else by the model (4)."""

    def compute_clipped_input(x: Tensor) -> Tensor:
        return _clip_straight_through(actor(x), *normalizer.normalize_bounds())

    def simulate_step(carry: tuple[Tensor, Tensor], _: None) -> tuple[tuple[Tensor, Tensor], Tensor]:
        assert model is not None
        x, weight = carry
        outcome = model(x, compute_clipped_input(x))
        next_state = outcome.next_state.clip(-_MAX_PREDICTED_STATE, _MAX_PREDICTED_STATE)
        next_weight = weight * objective.discount * outcome.not_terminated
        return (next_state, next_weight), weight * outcome.cost

    def compute_cost_to_go(x: Tensor) -> Tensor:
        start: tuple[Tensor, Tensor] = (x, jnp.ones(()))
        if critic is None:
            _, discounted_costs = jax.lax.scan(simulate_step, start, length=objective.horizon)
            return discounted_costs.sum()
        if objective.is_action_dependent:
            return compute_state_value(objective, critic, compute_clipped_input, x)
        (next_state, weight), cost = simulate_step(start, None)
        return cost + weight * critic(next_state)

    # The cost-to-go grows about quadratically, and distant states must not dominate.
    return jnp.mean(jax.vmap(compute_cost_to_go)(states) / (1 + jnp.mean(states**2, axis=1)))
