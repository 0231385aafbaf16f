"""The coverage of the intervals of linear methods. The true parameters come from `project`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.diagnostics.problems import CYCLE_FEATURES, make_cycle

SLOW_CYCLE = make_cycle(0.02)
PROJECTION = ctg.project(SLOW_CYCLE, CYCLE_FEATURES, discount=0.9)
RUN_COUNT = 1000
COVERAGE_TOLERANCE = 0.025  # 3.6 standard errors of a fraction of 0.95 in RUN_COUNT runs


def compute_coverage(interval, expected):
    low, high = interval
    return np.mean((low < expected) & (expected < high), axis=0)


@pytest.fixture(scope="module", params=[ctg.LSTD, ctg.TD, ctg.RecursiveLSTD, ctg.MSTD])
def result_and_limit(request):
    method = request.param(CYCLE_FEATURES, discount=0.9)
    limit = PROJECTION.mstd_theta if request.param is ctg.MSTD else PROJECTION.theta
    return ctg.fit(method, SLOW_CYCLE.simulator(), 20_000, RUN_COUNT, rng=0), limit


def test_parameter_intervals_cover_on_a_slowly_mixing_chain(result_and_limit):
    result, limit = result_and_limit
    assert_allclose(compute_coverage(result.interval(), limit), 0.95, atol=COVERAGE_TOLERANCE)


def test_value_intervals_cover_on_a_slowly_mixing_chain(result_and_limit):
    result, limit = result_and_limit
    assert_allclose(
        compute_coverage(result.value_interval(), CYCLE_FEATURES @ limit), 0.95, atol=COVERAGE_TOLERANCE
    )


def test_a_short_run_gets_no_narrow_interval():
    result = ctg.fit(ctg.LSTD(CYCLE_FEATURES, discount=0.9), SLOW_CYCLE.simulator(), 300, 200, rng=0)
    with pytest.warns(ctg.CostToGoWarning, match="too short"):
        interval = result.interval()
    assert compute_coverage(interval, PROJECTION.theta).mean() > 0.93
