"""The terms of a temporal-difference update, computed by the learner's components."""

from costtogo._compiler.dispatch import inline
from costtogo._compiler.vectors import Vector
from costtogo._utils.types import FloatArray
from costtogo.features.lookup import get_vector
from costtogo.rules.operations import add_scaled, dot
from costtogo.rules.preconditioners import IDENTITY_PRECONDITIONER
from costtogo.rules.protocols import (
    LearnerState,
    Transition,
    accumulate_trace,
    add_target_features,
    add_with_rates,
    advance_schedule,
    evaluate_target,
    get_target_ratio,
    get_trace_coefficient,
)


@inline
def get_features(learner: LearnerState, transition: Transition) -> Vector:
    """Look up the features of the transition's state and action.

    Args:
        learner: The rule's first argument.
        transition: The rule's second argument.

    Returns:
        ψ
    """
    return get_vector(learner.features, transition.state, transition.action)


@inline
def get_eligibility(learner: LearnerState, transition: Transition) -> Vector:
    """Return what enters the trace: ψ, or the method's second features."""
    return get_vector(learner.eligibility, transition.state, transition.action)


@inline
def get_importance_ratio(learner: LearnerState, transition: Transition) -> float:
    """Look up the probability of the action under the evaluated policy, divided by that under the behaviour.

    Args:
        learner: The rule's first argument.
        transition: The rule's second argument.

    Returns:
        ρ, which is 1 unless a `Prediction` method has a `policy`.
    """
    return get_target_ratio(learner.target, transition)


@inline
def compute_next_value(learner: LearnerState, transition: Transition) -> float:
    """Compute the value of the next state. For `Control` methods it is that of the greedy action.

    Args:
        learner: The rule's first argument.
        transition: The rule's second argument.

    Returns:
        θ'ψ⁺
    """
    return evaluate_target(learner.target, learner, transition)


@inline
def compute_td_error(learner: LearnerState, transition: Transition) -> float:
    """Compute the temporal-difference error.

    Args:
        learner: The rule's first argument.
        transition: The rule's second argument.

    Returns:
        D = c + γθ'ψ⁺ - θ'ψ
    """
    backup = transition.cost + transition.discount * compute_next_value(learner, transition)
    return backup - dot(get_features(learner, transition), learner.theta)


@inline
def compute_trace_decay(learner: LearnerState, transition: Transition) -> float:
    """Return the factor of the trace at this transition: γλ, with off-policy corrections."""
    if not learner.lam:
        return 0.0
    return (
        learner.lam
        * transition.previous_discount
        * get_trace_coefficient(learner.target, learner, transition)
    )


@inline
def update_trace(learner: LearnerState, transition: Transition) -> Vector:
    """Apply ζ ← γλζ + ψ. Call it once per transition.

    Args:
        learner: The rule's first argument.
        transition: The rule's second argument.

    Returns:
        The new ζ.
    """
    decay = compute_trace_decay(learner, transition)
    return accumulate_trace(learner.trace, get_eligibility(learner, transition), decay, 1.0)


@inline
def advance_step_size(learner: LearnerState, transition: Transition) -> float:
    """Advance the step-size schedule, including its visit counts. Call it once per transition.

    Args:
        learner: The rule's first argument.
        transition: The rule's second argument.

    Returns:
        α, which is to be applied by `add_preconditioned`.
    """
    return advance_schedule(
        learner.preconditioner, get_eligibility(learner, transition), transition.step_index
    )


@inline
def add_preconditioned(learner: LearnerState, vector: Vector, scale: float, array: FloatArray) -> None:
    """Add scale·vector to `array`, each entry at the rate that the schedule gives its feature.

    Args:
        learner: The rule's first argument.
        vector: ψ or ζ.
        scale: Its factor, which usually includes α.
        array: `learner.theta`, or another array of that length.
    """
    add_with_rates(learner.preconditioner, vector, scale, array)


@inline
def add_next_features(learner: LearnerState, transition: Transition, scale: float, array: FloatArray) -> None:
    """Add scale·ψ⁺ to `array`, as `add_preconditioned` does.

    Args:
        learner: The rule's first argument.
        transition: The rule's second argument.
        scale: The factor of ψ⁺.
        array: `learner.theta`, or another array of that length.
    """
    add_target_features(learner.target, learner, transition, learner.preconditioner, scale, array)


@inline
def subtract_discounted_features(
    learner: LearnerState, transition: Transition, scale: float, array: FloatArray
) -> None:
    """Subtract scale·γψ⁺ from `array`, without preconditioning."""
    add_target_features(
        learner.target, learner, transition, IDENTITY_PRECONDITIONER, -scale * transition.discount, array
    )


@inline
def add_feature_difference(
    learner: LearnerState, transition: Transition, scale: float, array: FloatArray
) -> None:
    """Add scale·(ψ - γψ⁺) to `array`, without preconditioning."""
    add_scaled(get_features(learner, transition), scale, array)
    subtract_discounted_features(learner, transition, scale, array)
