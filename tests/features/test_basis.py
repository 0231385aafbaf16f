"""Every form of the same features must give the values of the explicit array [s, a, d]."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.features import Aggregation, Function, Tiles

LOG = ctg.problems.garnet(6, 2, rng=0).simulator().sample(2000, rng=0)
REAL_LOG = ctg.Transitions(1.0 * LOG.state, LOG.cost, 1.0 * LOG.next_state, LOG.action)
GROUPS = np.eye(3)[np.arange(6) // 2]
PAIRS = np.stack([np.c_[GROUPS, 0 * GROUPS], np.c_[0 * GROUPS, GROUPS]], axis=1)
ROW_BUFFER = np.zeros(3)
BATCH_BUFFER = np.zeros((2000, 3))


def compute_into_row_buffer(state):
    ROW_BUFFER[:] = GROUPS[int(np.ravel(state)[0])]
    return ROW_BUFFER


def compute_into_batch_buffer(states):
    BATCH_BUFFER[: len(states)] = GROUPS[states[:, 0].astype(int)]
    return BATCH_BUFFER[: len(states)]


@pytest.fixture(scope="module")
def expected_q():
    return ctg.fit(ctg.LSPI(PAIRS, discount=0.9), LOG).q


@pytest.mark.parametrize(
    "features",
    [
        GROUPS,
        Aggregation([5, 5, 6, 6, 9, 9]),
        lambda s: GROUPS[s],
        lambda s, a: PAIRS[s, a],
        compute_into_row_buffer,
    ],
)
def test_forms_for_discrete_states(features, expected_q):
    assert_allclose(ctg.fit(ctg.LSPI(features, discount=0.9), LOG).q, expected_q)


@pytest.mark.parametrize(
    "features",
    [
        Tiles(0, 6, tilings=1, bins=3),
        compute_into_row_buffer,
        Function(lambda states: PAIRS[states[:, 0].astype(int)], batched=True),
        Function(compute_into_batch_buffer, batched=True),
    ],
)
def test_forms_for_real_states(features, expected_q):
    assert_allclose(ctg.fit(ctg.LSPI(features, discount=0.9), REAL_LOG).q_at(np.arange(6.0)), expected_q)


def test_a_function_whose_output_changes_shape_is_refused():
    features = Function(lambda states: np.ones((len(states), 2 if len(states) == 1 else 3)), batched=True)
    with pytest.raises(ctg.InputError, match="same number of features"):
        ctg.fit(ctg.LSPI(features, discount=0.9), REAL_LOG)
