"""The distance of an estimate from the values that a method aims at."""

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.diagnostics.equations import MeanEquations
from costtogo.diagnostics.steady_state import SteadyState
from costtogo.errors import InputError
from costtogo.policies import ValueBasedPolicy
from costtogo.solvers.dynamic_programming import solve

_COMPARED_LAMBDAS = (0.0, 0.5, 0.8, 0.9, 1.0)


def compute_true_values(steady_state: SteadyState) -> FloatArray:
    """Solve the model for the value, or the Q-function, of each node."""
    if steady_state.mdp is None:
        raise InputError("the true values are known only from a model, not from a log")
    method = steady_state.method
    problem = steady_state.problem
    if steady_state.compute_mean_target(np.zeros(problem.parameter_count)).is_greedy:
        policy = None
    elif problem.settings.policy is None:
        policy = steady_state.get_behaviour()
    else:
        policy = problem.as_probabilities(problem.settings.policy)
    solution = solve(steady_state.mdp, "average" if method.is_average_cost else method.discount, policy)
    distribution = steady_state.distribution
    if method.learns_q_function:
        return solution.q[distribution.state, distribution.action]
    return solution.value[distribution.state]


def compute_distance(steady_state: SteadyState, theta: FloatArray, true_values: FloatArray) -> FloatArray:
    """Return the root-mean-square error of θ [..., parameter]. Relative values are compared up to a constant."""
    probability = steady_state.distribution.node_probability
    errors = theta @ steady_state.features.T - true_values
    if steady_state.method.is_average_cost:
        errors -= (errors @ probability)[..., None]
    return np.sqrt(errors**2 @ probability)


def compute_approximation_errors(steady_state: SteadyState, root: FloatArray | None) -> dict[float, float]:
    """Return the fixed point's distance from the true values for several λ. `root` is that for the method's λ."""
    method = steady_state.method
    policy = steady_state.problem.settings.policy
    follows_own_values = isinstance(policy, ValueBasedPolicy) and policy.of is None
    if steady_state.mdp is None or follows_own_values:
        return {}
    lambdas = {float(method.lam)}
    if "lam" not in method.unsupported_settings:
        lambdas.update(_COMPARED_LAMBDAS)
    if method.is_average_cost or steady_state.has_endless_horizon:
        lambdas.discard(1.0)
    roots = {
        lam: root if lam == method.lam else MeanEquations(steady_state, lam).find_root()
        for lam in sorted(lambdas)
    }
    found_roots = {lam: theta for lam, theta in roots.items() if theta is not None}
    if not found_roots:
        return {}
    true_values = compute_true_values(steady_state)
    return {
        lam: float(compute_distance(steady_state, theta, true_values)) for lam, theta in found_roots.items()
    }
