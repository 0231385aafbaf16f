import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg

N = np.arange(1, 6)


@pytest.mark.parametrize(
    ("schedule", "step_sizes"),
    [
        (ctg.schedules.power(0.6, 0.5), 0.5 / N**0.6),
        (ctg.schedules.power(0.75, 0.5, 2), 0.5 / (N / 2 + 0.5) ** 0.75),
        (ctg.schedules.rescaled_linear(0.9), 1 / (0.9 + 0.1 * N)),
    ],
)
def test_step_sizes_follow_the_documented_formula(schedule, step_sizes):
    # In one state with cost 1 and discount ½, a step multiplies the distance from the value 2 by 1 - α/2.
    result = ctg.fit(ctg.TD(discount=0.5, step=schedule), ctg.Transitions([0] * 5, 1, [0] * 5))
    assert_allclose(result.value, 2 - 2 * np.prod(1 - step_sizes / 2))
