"""Expected values come from the recursion for action values, written in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.references.learning import (
    BEHAVIOUR,
    DISCOUNT,
    INITIAL,
    LAMBDA,
    PAIR_FEATURES,
    POLICY,
    SETTINGS,
    STEP_SIZE,
    fit_theta,
    iterate_rows,
)


def run_reference(compute_next_value, compute_trace_coefficient=lambda row, q: 1, skips_unknown_action=False):
    theta = np.full(3, INITIAL)
    trace = 0
    for row in iterate_rows():
        if skips_unknown_action and row.next_action is None:
            continue
        q = PAIR_FEATURES[row.state] @ theta
        next_value = compute_next_value(row, PAIR_FEATURES[row.next_state] @ theta)
        decay = DISCOUNT * LAMBDA * compute_trace_coefficient(row, q) * row.is_continued
        trace = decay * trace + PAIR_FEATURES[row.state, row.action]
        theta = theta + STEP_SIZE * (row.cost + row.discount * next_value - q[row.action]) * trace
    return theta


def compute_expected_value(row, next_q):
    return POLICY[row.next_state] @ next_q


@pytest.mark.parametrize(
    "method",
    [
        ctg.Sarsa(PAIR_FEATURES, lam=LAMBDA, **SETTINGS),
        ctg.QEvaluation(None, PAIR_FEATURES, lam=LAMBDA, **SETTINGS),
    ],
    ids=["Sarsa", "QEvaluation"],
)
def test_sampled_target(method):
    assert_allclose(
        fit_theta(method),
        run_reference(lambda row, next_q: next_q[row.next_action], skips_unknown_action=True),
    )


def test_greedy_target_cuts_the_trace_after_another_action():
    expected = run_reference(lambda row, next_q: next_q.min(), lambda row, q: row.action == q.argmin())
    assert_allclose(fit_theta(ctg.QLearning(PAIR_FEATURES, lam=LAMBDA, **SETTINGS)), expected)


def test_expected_sarsa():
    method = ctg.Sarsa(PAIR_FEATURES, lam=LAMBDA, expected=True, behaviour=POLICY, **SETTINGS)
    assert_allclose(fit_theta(method), run_reference(compute_expected_value))


@pytest.mark.parametrize(
    ("correction", "coefficients"),
    [("none", np.ones((5, 2))), ("retrace", np.minimum(1, POLICY / BEHAVIOUR)), ("tree-backup", POLICY)],
)
def test_trace_corrections(correction, coefficients):
    method = ctg.QEvaluation(
        POLICY, PAIR_FEATURES, lam=LAMBDA, correction=correction, behaviour=BEHAVIOUR, **SETTINGS
    )
    assert_allclose(
        fit_theta(method),
        run_reference(compute_expected_value, lambda row, q: coefficients[row.state, row.action]),
    )
