import numpy as np
from numpy.testing import assert_allclose

import costtogo as ctg


def test_polyak_average_is_the_mean_of_the_last_three_quarters():
    # With step size 1 and no discount the iterate is the last cost. Every fourth iterate is sampled.
    log = ctg.Transitions([0] * 64, np.arange(64), [0] * 64)
    assert_allclose(ctg.fit(ctg.TD(discount=0, step=1, average=True), log).value, np.arange(19, 64, 4).mean())
