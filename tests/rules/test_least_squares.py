"""Expected values come from the least-squares equations, summed and solved in plain NumPy."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.references.learning import (
    BEHAVIOUR,
    DISCOUNT,
    ELIGIBILITY,
    FEATURES,
    LAMBDA,
    POLICY,
    fit_theta,
    iterate_rows,
)

RIDGE = 0.5


@pytest.mark.parametrize("method_class", [ctg.LSTD, ctg.RecursiveLSTD])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("eligibility", [FEATURES, ELIGIBILITY], ids=["features", "galerkin"])
def test_off_policy_lstd_lambda(method_class, convert, eligibility):
    A = RIDGE * np.eye(11)
    b = trace = 0
    for row in iterate_rows():
        ratio = POLICY[row.state, row.action] / BEHAVIOUR[row.state, row.action]
        trace = ratio * (DISCOUNT * LAMBDA * trace * row.is_continued + eligibility[row.state])
        A = A + np.outer(trace, FEATURES[row.state] - row.discount * FEATURES[row.next_state])
        b = b + row.cost * trace
    settings = {"discount": DISCOUNT, "lam": LAMBDA, "ridge": RIDGE, "policy": POLICY, "behaviour": BEHAVIOUR}
    assert_allclose(
        fit_theta(method_class(convert(FEATURES), eligibility=convert(eligibility), **settings)),
        np.linalg.solve(A, b),
    )
