import numpy as np
import scipy.stats
from numpy.testing import assert_array_equal

from costtogo._compiler.random import draw_normals, draw_uniform, make_rng_state


def test_uniform_draws_are_those_of_numpys_sfc64():
    seed = np.random.SeedSequence(5)
    rng_state = make_rng_state(seed)
    with np.errstate(over="ignore"):
        draws = [draw_uniform(rng_state) for _ in range(20)]
    assert_array_equal(draws, np.random.Generator(np.random.SFC64(seed)).random(20))


def test_normal_draws_pass_the_kolmogorov_smirnov_test():
    draws = np.empty(3001)
    with np.errstate(over="ignore"):
        draw_normals(make_rng_state(np.random.SeedSequence(0)), draws, len(draws))
    assert scipy.stats.kstest(draws, "norm").pvalue > 0.01
