"""Expected values come from each method's published recursion, written in plain NumPy."""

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
    INITIAL,
    LAMBDA,
    LOG,
    POLICY,
    SETTINGS,
    STEP_SIZE,
    fit_theta,
    iterate_rows,
)

ONE_ROW = ctg.Transitions([0], [2.0], [1], [0])
ONE_ROW_SETTINGS = {"discount": 0.5, "step": 0.1, "initial": [1, 1]}


def test_one_td_step():
    # By hand: D = 2 + 0.5·3 - 3, and θ = (1, 1) + 0.1·D·(1, 2).
    assert_allclose(ctg.fit(ctg.TD([[1, 2], [3, 0]], **ONE_ROW_SETTINGS), ONE_ROW).theta, [1.05, 1.1])


def test_one_q_learning_step():
    # By hand: the next values are 3 and 4, so D = 2 + 0.5·3 - 3.
    features = [[[1, 2], [0, 0]], [[3, 0], [0, 4]]]
    assert_allclose(ctg.fit(ctg.QLearning(features, **ONE_ROW_SETTINGS), ONE_ROW).theta, [1.05, 1.1])


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("eligibility", [FEATURES, ELIGIBILITY], ids=["features", "galerkin"])
def test_off_policy_td_lambda(convert, eligibility):
    theta = np.full(11, INITIAL)
    trace = 0
    for row in iterate_rows():
        ratio = POLICY[row.state, row.action] / BEHAVIOUR[row.state, row.action]
        trace = ratio * (DISCOUNT * LAMBDA * trace * row.is_continued + eligibility[row.state])
        td_error = row.cost + (row.discount * FEATURES[row.next_state] - FEATURES[row.state]) @ theta
        theta = theta + STEP_SIZE * td_error * trace
    method = ctg.TD(
        convert(FEATURES),
        lam=LAMBDA,
        eligibility=convert(eligibility),
        policy=POLICY,
        behaviour=BEHAVIOUR,
        **SETTINGS,
    )
    assert_allclose(fit_theta(method), theta)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_true_online_td_equals_the_online_lambda_return_algorithm(convert):
    episode = LOG[: np.argmax(LOG.terminated | LOG.truncated) + 1]
    assert len(episode) > 2
    thetas = [np.full(11, INITIAL)]
    for horizon in range(1, len(episode) + 1):
        next_values = [
            FEATURES[episode.next_state[t]] @ thetas[t] * ~episode.terminated[t] for t in range(horizon)
        ]
        returns = [next_values[-1]]
        for t in reversed(range(horizon)):
            returns.insert(
                0, episode.cost[t] + DISCOUNT * ((1 - LAMBDA) * next_values[t] + LAMBDA * returns[0])
            )
        theta = thetas[0]
        for state, lambda_return in zip(episode.state[:horizon], returns, strict=False):
            theta = theta + STEP_SIZE * (lambda_return - FEATURES[state] @ theta) * FEATURES[state]
        thetas.append(theta)
    assert_allclose(
        ctg.fit(ctg.TrueOnlineTD(convert(FEATURES), lam=LAMBDA, **SETTINGS), episode).theta, thetas[-1]
    )


def test_emphatic_td():
    theta = np.full(11, INITIAL)
    trace = follow_on = ratio = 0
    for row in iterate_rows():
        follow_on = 1 + DISCOUNT * ratio * follow_on * row.is_continued
        ratio = POLICY[row.state, row.action] / BEHAVIOUR[row.state, row.action]
        emphasis = LAMBDA + (1 - LAMBDA) * follow_on
        trace = ratio * (DISCOUNT * LAMBDA * trace * row.is_continued + emphasis * FEATURES[row.state])
        td_error = row.cost + (row.discount * FEATURES[row.next_state] - FEATURES[row.state]) @ theta
        theta = theta + STEP_SIZE * td_error * trace
    assert_allclose(
        fit_theta(ctg.EmphaticTD(FEATURES, lam=LAMBDA, policy=POLICY, behaviour=BEHAVIOUR, **SETTINGS)), theta
    )
