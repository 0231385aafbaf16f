"""Expected values come from Watkins' algorithm with step size 1/visits, written in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.references.learning import DISCOUNT, LOG, fit_theta, iterate_rows


@pytest.fixture
def watkins_q():
    q = np.zeros((5, 2))
    visits = np.zeros((5, 2))
    for row in iterate_rows():
        pair = (row.state, row.action)
        visits[pair] += 1
        q[pair] += (row.cost + row.discount * q[row.next_state].min() - q[pair]) / visits[pair]
    return q


def test_tabular_matrix_gain_is_watkins_algorithm(watkins_q):
    assert_allclose(fit_theta(ctg.MatrixQ(discount=DISCOUNT, boost=1)), watkins_q.ravel())


def test_per_visit_schedule_is_watkins_algorithm(watkins_q):
    assert_allclose(
        fit_theta(ctg.QLearning(discount=DISCOUNT, step=ctg.schedules.per_visit())), watkins_q.ravel()
    )


def test_matrix_gain_does_not_depend_on_units(watkins_q):
    features = np.diag(10.0 ** np.arange(-5, 5)).reshape(5, 2, 10)
    assert_allclose(
        ctg.fit(ctg.MatrixQ(features, discount=DISCOUNT, boost=1), LOG).q[:4], watkins_q[:4], atol=1e-4
    )
