import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import costtogo as ctg

TRUTH = np.arange(5.0)


@pytest.fixture(scope="module")
def result():
    return ctg.fit(
        ctg.LSTD(discount=0.8),
        ctg.problems.garnet(5, rng=0).simulator(),
        900,
        runs=3,
        rng=0,
        record=[300, 900],
    )


def test_the_learning_curve_is_the_median_error(result):
    ax = ctg.plots.learning_curve(result, TRUTH, Figure().subplots())
    errors = np.sqrt(((result.curve.value - TRUTH) ** 2).mean(axis=2))
    assert_allclose(ax.lines[0].get_ydata(), np.median(errors, axis=0))


def test_the_plotted_values_are_the_medians(result):
    ax = ctg.plots.value_against_truth(result, TRUTH, Figure().subplots())
    assert_allclose(list(ax.lines[1].get_ydata()), np.median(result.value, axis=0))
