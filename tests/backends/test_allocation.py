import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from costtogo.backends.allocation import allocate_runs


@given(st.integers(1, 40), st.integers(0, 20_000))
def test_runs_do_not_share_memory(run_count, size):
    arrays = [
        state.declare_array("x", size, initial=index) for index, state in enumerate(allocate_runs(run_count))
    ]
    assert np.array_equal(arrays, np.outer(range(run_count), np.ones(size)))
