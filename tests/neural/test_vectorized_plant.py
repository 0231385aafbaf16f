import numpy as np
import pytest

import costtogo as ctg
from costtogo import neural
from tests.neural.helpers import STARTS, compute_quadratic_cost


def test_a_plant_that_jax_cannot_trace_is_refused():
    plant = ctg.Plant(lambda x, u: np.sin(x), compute_quadratic_cost, STARTS)
    with pytest.raises(ctg.InputError, match=r"write them with jax\.numpy"):
        ctg.fit(neural.HDP(), plant, 200)


def test_a_plant_that_gives_nan_is_refused():
    plant = ctg.Plant(lambda x, u: (x + u) ** 0.5, compute_quadratic_cost, [[1.0]])
    with pytest.raises(ctg.InputError, match="NaN or infinity under random inputs"):
        ctg.fit(neural.HDP(), plant, 200)
