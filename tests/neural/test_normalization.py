import numpy as np

from costtogo.neural.normalization import Normalizer, compute_column_scales
from costtogo.neural.samples import as_samples
from tests.neural.helpers import make_real_log


def test_a_column_that_is_constant_to_rounding_has_scale_one():
    rows = np.array([[0.1 + 0.2, 0.0, -2.0], [0.3, 0.0, 2.0]])
    np.testing.assert_array_equal(compute_column_scales(rows), [1, 1, 2])


def test_normalized_samples_have_mean_zero_and_unit_scale():
    log = make_real_log(100)
    log.state = 1e6 + 50 * log.state
    samples = as_samples(log)
    normalized = Normalizer.from_samples(samples, np.array([-1.0]), np.array([1.0])).normalize_samples(
        samples
    )
    columns = np.c_[normalized.state, normalized.action]
    np.testing.assert_allclose(columns.mean(axis=0), 0, atol=1e-9)
    np.testing.assert_allclose([*columns.std(axis=0), abs(normalized.outcome.cost).mean()], 1)
