"""One state, two actions of cost 1 and discount 0.99, so every Q-value is 100."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg

SIMULATOR = ctg.FiniteMDP(np.ones((1, 2, 1)), 1).simulator([[0.9, 0.1]])
SETTINGS = {"policy": [[1, 0]], "discount": 0.99, "lam": 0.9}


def test_the_uncorrected_off_policy_trace_diverges():
    with pytest.raises(ctg.DivergenceError):
        ctg.fit(ctg.QEvaluation(correction="none", step=0.01, **SETTINGS), SIMULATOR, 10_000, rng=0)


@pytest.mark.parametrize(
    "source", [SIMULATOR, SIMULATOR.sample(10**5, rng=0)], ids=["Retrace", "tree backup"]
)
def test_the_default_correction_converges(source):
    assert_allclose(ctg.fit(ctg.QEvaluation(**SETTINGS), source, 10**5, rng=0).q, 100, rtol=1e-3)
