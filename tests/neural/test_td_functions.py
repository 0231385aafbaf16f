import jax.numpy as jnp
import numpy as np
import pytest

import costtogo as ctg
from costtogo import neural
from tests.neural.helpers import MDP


@pytest.mark.parametrize(
    ("function", "initial", "expected_message"),
    [
        (lambda theta, state: theta, [1, 2], r"1 value\(s\) for a state, but gives 2"),
        (lambda theta, state: np.sin(theta), 1, r"write it with jax\.numpy"),
        (lambda theta, state: theta[state], np.zeros(5), "must cover the states 0 to 5"),
        (lambda theta, state: theta.sum(), [], "parameters to learn"),
    ],
)
def test_an_unusable_function_is_refused(function, initial, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.fit(neural.TD(function, initial), MDP.simulator(), 200)


def test_a_function_may_clip_its_index_explicitly():
    method = neural.TD(lambda theta, state: theta[jnp.minimum(state, 1)], np.zeros(2), step=0.01)
    values = ctg.fit(method, MDP.simulator(), 200, rng=0).value
    assert len(set(values[1:])) == 1


def test_a_default_network_beyond_the_memory_is_refused():
    with pytest.raises(ctg.InputError, match="GB of memory"):
        ctg.fit(neural.TD(width=10**6), MDP.simulator(), 200)
