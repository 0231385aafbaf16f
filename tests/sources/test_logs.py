import pytest
from numpy.testing import assert_array_equal

import costtogo as ctg
from tests.references.learning import get_class_name, split_log

LOG = ctg.problems.garnet(5, 2, rng=0).simulator().sample(20_000, rng=0)


def iterate_in_one_buffer(log, row_count):
    buffer = log[:row_count].copy()
    for chunk in split_log(log, row_count):
        for name, column in chunk.get_columns().items():
            getattr(buffer, name)[:] = column
        yield buffer


@pytest.mark.parametrize(
    "method", [ctg.Sarsa(discount=0.8, lam=0.5), ctg.LSPI(discount=0.8)], ids=get_class_name
)
def test_a_stream_may_reuse_its_arrays(method, monkeypatch):
    monkeypatch.setattr(
        "costtogo.sources.logs._STATE_LOOKAHEAD_ROWS", 5000
    )  # so that some chunks are not copied
    assert_array_equal(ctg.fit(method, iterate_in_one_buffer(LOG, 100)).theta, ctg.fit(method, LOG).theta)


def test_an_empty_log_is_refused():
    with pytest.raises(ctg.PoorDataError, match="no rows"):
        ctg.fit(ctg.TD(discount=0.8), [LOG[:0]])
