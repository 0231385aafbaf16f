import numpy as np
import scipy.signal
import scipy.stats
from numpy.testing import assert_allclose

from costtogo.core.batch_means import compute_half_width, estimate_long_run_covariance, scale_batch_errors


def test_equal_batches_give_scipys_t_interval():
    batch_means = np.random.default_rng(0).normal(size=12)
    errors = (batch_means - batch_means.mean()) / 12
    _, expected = scipy.stats.t.interval(0.9, 11, scale=scipy.stats.sem(batch_means))
    assert_allclose(compute_half_width(scale_batch_errors(errors), 0.9), expected)


def test_long_run_variance_of_an_autoregression():
    # For x⁺ = ax + w with unit noise, theory gives 1 / (1 - a)².
    series = scipy.signal.lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=(400_000, 1)), axis=0)
    assert_allclose(estimate_long_run_covariance(series), 4, rtol=0.1)
