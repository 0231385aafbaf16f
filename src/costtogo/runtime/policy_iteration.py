"""Approximate policy iteration around any evaluator."""

import warnings
from dataclasses import replace

import numpy as np

from costtogo._utils.arguments import check_integer, make_generator
from costtogo._utils.types import Array, Seed
from costtogo.algorithms.linear.q_evaluation import QEvaluation
from costtogo.algorithms.linear.result import ValueResult
from costtogo.core.results import CONVERGED, CYCLING, MAX_ITERATIONS
from costtogo.errors import CostToGoWarning, InputError
from costtogo.policies import Greedy, ValueBasedPolicy
from costtogo.runtime.fit import fit
from costtogo.sources.conversion import SourceLike, as_source

_THETA_TOLERANCE = 1e-6  # relative; closer parameters count as the same policy


def policy_iteration(
    evaluator: QEvaluation,
    source: SourceLike,
    steps: int | None = None,
    *,
    iterations: int = 20,
    improve: ValueBasedPolicy | None = None,
    rng: Seed = None,
) -> ValueResult:
    """Evaluate a policy, replace it by one that is greedy for its Q-function, and repeat until a policy recurs.

    It converges to the optimal policy if the evaluation is exact. Otherwise the status may be "cycling" or
    "capped", with a warning.

    Args:
        evaluator: A `QEvaluation`, an `LSTDQ` or a subclass. It holds the first policy.
        source: As for `fit`.
        steps: The number of transitions for each evaluation.
        iterations: The maximum number of evaluations.
        improve: An `EpsilonGreedy` or `Gibbs` policy, to use in place of the greedy one.
        rng: A seed or a NumPy generator.

    Returns:
        The last evaluation, with its `status` and the number of `iterations`.

    >>> import costtogo as ctg
    >>> mdp, discount, *_ = ctg.problems.chain_walk()
    >>> result = policy_iteration(ctg.LSTDQ([0, 0, 0, 0], discount=discount), mdp.simulator(), 5000, rng=0)
    >>> print(result.status, result.policy(range(4)))
    converged [1 1 0 0]
    """
    if not isinstance(evaluator, QEvaluation):
        raise InputError("evaluator must learn the Q-function of a given policy, as QEvaluation and LSTDQ do")
    source = as_source(source)
    seed = make_generator(rng).integers(2**63)  # common random numbers let the iteration converge
    policies: list[Array] = []
    status = MAX_ITERATIONS
    for _ in range(check_integer("iterations", iterations)):
        result = fit(evaluator, source, steps, rng=seed)
        # Real-valued states cannot be listed, so there the parameters represent the policy.
        policy = result.q.argmin(axis=1) if result.basis.state_count else result.theta
        is_repeat = [np.allclose(earlier, policy, rtol=_THETA_TOLERANCE, atol=0) for earlier in policies]
        policies.append(policy)
        if any(is_repeat):
            status = CONVERGED if is_repeat[-1] else CYCLING
            break
        # Without its own policy, a result does not keep all the earlier ones alive.
        values = replace(result, algorithm=replace(evaluator, policy=None))
        evaluator = replace(evaluator, policy=replace(improve or Greedy(), of=values))
    if status != CONVERGED:
        warnings.warn(f"policy iteration did not converge: it is {status}", CostToGoWarning, stacklevel=2)
    return replace(result, status=status, iterations=len(policies))
