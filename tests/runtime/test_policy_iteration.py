from numpy.testing import assert_array_equal

import costtogo as ctg


def test_a_sampling_evaluator_reaches_the_exact_policy():
    mdp = ctg.problems.chain_walk().mdp
    result = ctg.policy_iteration(ctg.QEvaluation([0] * 4, discount=0.9), mdp.simulator(), 10**5, rng=0)
    assert result.status == "converged"
    assert_array_equal(result.policy(range(4)), ctg.solve(mdp, 0.9).policy)
