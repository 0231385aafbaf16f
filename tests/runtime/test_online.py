import numpy as np
import pytest
from numpy.testing import assert_array_equal

import costtogo as ctg
from tests.references.learning import feed_online

LOG = ctg.problems.garnet(5, 2, rng=0).simulator().sample(100, rng=0)


@pytest.mark.parametrize(
    "method", [ctg.TD(discount=0.8, lam=0.5), ctg.Sarsa(discount=0.8, lam=0.5), ctg.LSPI(discount=0.8)]
)
@pytest.mark.parametrize(
    "bad_row", [(5, 1, 0, 0), (0, np.nan, 0, 0), (0, 1, -1, 0), (0.5, 1, 0, 0), (0, "one", 0, 0)]
)
def test_a_refused_transition_changes_nothing(method, bad_row):
    online = feed_online(ctg.Online(method, states=5, actions=2), LOG[:50])
    with pytest.raises(ctg.InputError):
        online.update(*bad_row)
    assert_array_equal(feed_online(online, LOG[50:]).result().theta, ctg.fit(method, LOG).theta)


def test_real_states_in_a_reused_array_give_the_result_of_fit():
    states = np.random.default_rng(0).normal(size=(101, 3))
    method = ctg.TD(discount=0.8, lam=0.5, step=0.01)
    online = ctg.Online(method)
    buffer = np.empty((2, 3))
    for row in range(100):
        buffer[:] = states[row : row + 2]
        online.update(buffer[0], states[row, 0], buffer[1])
    assert_array_equal(
        online.result().theta, ctg.fit(method, ctg.Transitions(states[:-1], states[:-1, 0], states[1:])).theta
    )
