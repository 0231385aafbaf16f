"""Expected values come from each method's published recursion, written in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.references.learning import (
    DISCOUNT,
    FEATURES,
    INITIAL,
    LAMBDA,
    PAIR_FEATURES,
    SETTINGS,
    STEP_SIZE,
    fit_theta,
    iterate_rows,
)

RATIO = 2


@pytest.mark.parametrize("method_class", [ctg.GTD2, ctg.TDC, ctg.TDRC])
def test_gradient_td_prediction(method_class):
    theta = np.full(11, INITIAL)
    omega = np.zeros(11)
    trace = 0
    regularization = 1 if method_class is ctg.TDRC else 0
    for row in iterate_rows():
        features = FEATURES[row.state]
        next_features = FEATURES[row.next_state]
        trace = DISCOUNT * LAMBDA * trace * row.is_continued + features
        td_error = row.cost + (row.discount * next_features - features) @ theta
        main_term = omega @ features * features if method_class is ctg.GTD2 else td_error * trace
        theta = theta + STEP_SIZE * (
            main_term - row.discount * (1 - LAMBDA) * (omega @ trace) * next_features
        )
        omega = omega + RATIO * STEP_SIZE * (
            td_error * trace - omega @ features * features - regularization * omega
        )
    assert_allclose(fit_theta(method_class(FEATURES, lam=LAMBDA, ratio=RATIO, **SETTINGS)), theta)


def test_gq():
    theta = np.full(3, INITIAL)
    omega = np.zeros(3)
    for row in iterate_rows():
        features = PAIR_FEATURES[row.state, row.action]
        next_features = PAIR_FEATURES[row.next_state, (PAIR_FEATURES[row.next_state] @ theta).argmin()]
        td_error = row.cost + (row.discount * next_features - features) @ theta
        theta = theta + STEP_SIZE * (td_error * features - row.discount * (omega @ features) * next_features)
        omega = omega + RATIO * STEP_SIZE * (td_error - omega @ features) * features
    assert_allclose(fit_theta(ctg.GQ(PAIR_FEATURES, ratio=RATIO, **SETTINGS)), theta)
