import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.solvers.linear_systems import ChainSystem, to_dense

# One chain for each method: a dense factorisation, an iteration, a banded and a sparse factorisation.
CHAINS = {
    "small": ctg.problems.garnet(20, rng=0).P,
    "dense": np.random.default_rng(0).dirichlet(np.ones(200), 200),
    "well mixed": ctg.problems.garnet(600, rng=0).P,
    "banded": ctg.problems.queue(600, service=[0.4]).P,
    "cycle": scipy.sparse.csr_array(np.roll(np.eye(600), 1, axis=1)),
}


@pytest.mark.parametrize("P", CHAINS.values(), ids=CHAINS)
@pytest.mark.parametrize("column_shape", [(), (3,)], ids=["vector", "matrix"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_solution_agrees_with_numpy(P, column_shape, is_transposed):
    b = np.random.default_rng(0).normal(size=(P.shape[0], *column_shape))
    expected = np.linalg.solve(np.eye(len(b)) - 0.999 * to_dense(P.T if is_transposed else P), b)
    assert_allclose(ChainSystem(P, 0.999).solve(b, is_transposed=is_transposed), expected, atol=1e-9)
