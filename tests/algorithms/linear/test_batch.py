import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from costtogo.algorithms.linear import batch_learner
from tests.references.learning import split_log

LSTD = ctg.LSTD(discount=0.95, lam=0.9)
# Episodes 0 → 1 → 2 of cost 1, which are truncated in state 2.
TRUNCATED_LOG = ctg.Transitions([0, 1] * 500, 1, [1, 2] * 500, [0] * 1000, truncated=[False, True] * 500)


@pytest.fixture(scope="module", params=[3, 6], ids=["row sums", "block sums"])
def long_log(request):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(300_001, request.param))
    return ctg.Transitions(states[:-1], rng.normal(size=300_000), states[1:])


def test_partitions_give_the_solution_of_scipys_filter(long_log):
    traces = scipy.signal.lfilter([1], [1, -0.95 * 0.9], long_log.state, axis=0)
    expected = np.linalg.solve(
        traces.T @ (long_log.state - 0.95 * long_log.next_state), long_log.cost @ traces
    )
    assert_allclose(ctg.fit(LSTD, long_log).theta, expected, rtol=1e-9)


def test_partitions_do_not_depend_on_the_chunks(long_log):
    whole = ctg.fit(LSTD, long_log)
    chunked = ctg.fit(LSTD, split_log(long_log, 65_500), record=[65_536, 70_000])
    assert_array_equal([chunked.theta, *chunked.interval()], [whole.theta, *whole.interval()])


def test_partitions_give_the_intervals_of_one_pass(long_log, monkeypatch):
    partitioned = ctg.fit(LSTD, long_log).interval()
    monkeypatch.setattr(batch_learner, "PARTITION_ROWS", 2**20)
    assert_allclose(partitioned, ctg.fit(LSTD, long_log).interval())


@pytest.mark.parametrize("method_class", [ctg.LSTD, ctg.LSPI])
def test_a_state_that_is_never_left_has_the_value_zero(method_class):
    # As for TD, which never updates state 2: the values are 1 + 0.9·1, 1 and 0.
    assert_allclose(ctg.fit(method_class(discount=0.9), TRUNCATED_LOG).value, [1.9, 1, 0])


def test_values_that_depend_on_a_state_that_is_never_left_have_infinite_intervals():
    rows = np.random.default_rng(0).integers(3, size=3000)  # state 3 terminates at once
    log = ctg.Transitions(np.array([0, 1, 3])[rows], 1, np.array([1, 2, 3])[rows], terminated=rows == 2)
    with pytest.warns(ctg.CostToGoWarning, match="3 of 4 intervals"):
        _, high = ctg.fit(ctg.LSTD(discount=0.9), log).value_interval()
    assert_allclose(high, [np.inf, np.inf, np.inf, 1])


def test_equations_without_a_solution_are_refused():
    with pytest.raises(ctg.PoorDataError, match="no solution"):
        ctg.fit(ctg.LSTD(discount=1), ctg.problems.garnet(5, rng=0).simulator().sample(600, rng=0))
