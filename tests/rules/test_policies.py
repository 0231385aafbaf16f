import numpy as np
from numpy.testing import assert_allclose

import costtogo as ctg


def test_ties_are_broken_uniformly():
    online = ctg.Online(ctg.QLearning(discount=0.9), states=1, actions=4, rng=0)
    assert_allclose(np.bincount([online.act(0) for _ in range(4000)]) / 4000, 1 / 4, atol=0.03)
