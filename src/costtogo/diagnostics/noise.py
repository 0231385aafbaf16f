"""The long-run covariance of a rule's residual at its fixed point: n times that of its mean over n samples."""

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.core.batch_means import estimate_long_run_covariance
from costtogo.diagnostics.distribution import TransitionDistribution
from costtogo.diagnostics.equations import LinearEquations, MeanEquations
from costtogo.solvers.chains import Resolvent, zero_columns

_SAMPLE_COUNT = 100_000  # gives 300 batches, and so a standard error of 7%
# A running mean inside an update weights sample k of n by log(n / k). Against the last three quarters of the
# updates, that weight has this mean product and this mean square.
_RUNNING_MEAN_PRODUCT = 1 - np.log(4) / 3
_RUNNING_MEAN_SQUARE = 2 - 2 * np.log(4) / 3


def _solve_poisson_equation(distribution: TransitionDistribution, terms: FloatArray) -> FloatArray:
    """Return, for each node, the expected sum of all later deviations of `terms` from their mean."""
    probability = distribution.node_probability
    node_means = distribution.average_by_node(terms)
    is_anchor = np.arange(len(probability)) == probability.argmax()
    chain = zero_columns(distribution.build_chain(), is_anchor)
    return Resolvent()(chain, node_means - probability @ node_means)


def _compute_innovations(distribution: TransitionDistribution, terms: FloatArray) -> FloatArray:
    """Return martingale differences whose sum differs from that of `terms` by a bounded amount."""
    future_sums = _solve_poisson_equation(distribution, terms)
    return terms + future_sums[distribution.next_node] - future_sums[distribution.node]


def compute_long_run_covariance(
    distribution: TransitionDistribution, terms: FloatArray, cost_sensitivity: FloatArray | None = None
) -> FloatArray:
    """Return the long-run covariance of a vector of mean zero.

    Args:
        distribution: The steady state.
        terms: The vector of each transition, at its mean cost.
        cost_sensitivity: Its derivative in the cost, if it has one.
    """
    if not distribution.is_merged:
        return estimate_long_run_covariance(terms)
    innovations = _compute_innovations(distribution, terms)
    covariance = (innovations.T * distribution.probability) @ innovations
    if cost_sensitivity is not None and distribution.cost_variance.any():
        weights = distribution.probability * distribution.cost_variance
        covariance += (cost_sensitivity.T * weights) @ cost_sensitivity
    return covariance


def _compute_trace_covariance(
    equations: LinearEquations, errors: FloatArray, offsets: FloatArray
) -> FloatArray:
    """Return the long-run covariance of ρ·error·ζ + offset, for a trace ζ that is random given the node.

    The expected sum of later terms is linear in ζ. So each innovation has the form a·ζ + b, with a scalar a and
    a vector b that depend only on the transition, and the result is exact.
    """
    distribution = equations.steady_state.distribution
    ratios = equations.steady_state.importance_ratios
    decay = equations.terms.trace_decay
    inputs = equations.trace_inputs
    weighted_errors = ratios * errors
    error_sums = Resolvent()(distribution.build_chain(decay), distribution.average_by_node(weighted_errors))
    a = weighted_errors + decay * error_sums[distribution.next_node] - error_sums[distribution.node]
    b = _compute_innovations(distribution, (inputs * error_sums[:, None])[distribution.next_node] + offsets)

    # E[a²ζζ'] by the adjoint of the recursion for ζζ', which avoids a matrix for each node.
    mean_squares = distribution.average_by_node(a**2 + distribution.cost_variance * ratios**2)
    square_sums = distribution.node_probability * Resolvent()(
        distribution.build_chain(decay**2), mean_squares
    )
    half_trace_term = ((equations.traces - inputs / 2).T * square_sums) @ inputs
    cross_term = (equations.directions.T * (distribution.probability * a)) @ b
    half = half_trace_term + cross_term
    return half + half.T + (b.T * distribution.probability) @ b


def _compute_covariance(equations: LinearEquations, errors: FloatArray, offsets: FloatArray) -> FloatArray:
    """Return the long-run covariance of ρ·error·v + offset."""
    distribution = equations.steady_state.distribution
    has_trace = equations.update.direction is None and equations.terms.trace_decay.any()
    if has_trace and distribution.is_merged:
        return _compute_trace_covariance(equations, errors, offsets)
    sensitivity = equations.directions * equations.steady_state.importance_ratios[:, None]
    return compute_long_run_covariance(distribution, sensitivity * errors[:, None] + offsets, sensitivity)


def _compute_estimation_noise(equations: LinearEquations, errors: FloatArray) -> FloatArray | None:
    """Return what each transition adds to later updates through a running mean, such as that of the cost."""
    steady_state = equations.steady_state
    if steady_state.method.is_average_cost:
        return -np.outer(steady_state.cost, steady_state.distribution.probability @ equations.directions)
    return equations.update.compute_estimation_noise(equations.terms, equations.directions, errors)


def compute_residual_noise(equations: LinearEquations, theta: FloatArray) -> FloatArray:
    """Return the long-run covariance of the residual at the fixed point `theta`."""
    steady_state = equations.steady_state
    if not equations.update.has_markov_trace and steady_state.distribution.is_merged:
        steady_state = steady_state.sample_rows(_SAMPLE_COUNT)
        equations = MeanEquations(steady_state, equations.terms.lam).fix_target(theta)
    errors = equations.compute_errors(theta)
    estimation_noise = _compute_estimation_noise(equations, errors)
    if estimation_noise is None:
        return _compute_covariance(equations, errors, np.zeros(len(theta)))
    if steady_state.method.is_batch:  # every sample has the same weight
        return _compute_covariance(equations, errors, estimation_noise)
    correlated_part = _compute_covariance(equations, errors, _RUNNING_MEAN_PRODUCT * estimation_noise)
    independent_part = compute_long_run_covariance(steady_state.distribution, estimation_noise)
    return correlated_part + (_RUNNING_MEAN_SQUARE - _RUNNING_MEAN_PRODUCT**2) * independent_part
