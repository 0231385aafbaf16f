import numpy as np
import pytest

import costtogo as ctg
from costtogo.core.state import RunState, StateBlock


def test_a_block_has_a_run_axis():
    block = StateBlock(3)
    RunState(block, 1).make_scope("rule").declare_array("omega", (2, 9), initial=7)
    assert block.arrays["rule/omega"].sum(axis=(1, 2)).tolist() == [0, 7 * 18, 0]


def test_long_rows_start_on_a_cache_line():
    block = StateBlock(3)
    assert [RunState(block, index).declare_array("x", 13).ctypes.data % 64 for index in range(3)] == [0, 0, 0]


def test_scratch_arrays_are_not_stored():
    state = RunState()
    state.declare_array("kept")
    state.declare_array("work", is_scratch=True)
    assert list(state.get_arrays()) == ["kept"]


def test_a_name_cannot_be_declared_twice():
    state = RunState()
    state.declare_array("x")
    with pytest.raises(ctg.InputError, match="'x' is declared twice"):
        state.declare_array("x")


@pytest.mark.parametrize(
    ("stored", "expected_message"),
    [
        ({}, "no state array 'x'"),
        ({"x": np.zeros(1)}, r"expected float64\[2\]"),
        ({"x": np.zeros(2, int)}, "is int64"),
    ],
)
def test_restoring_refuses_a_missing_or_different_array(stored, expected_message):
    state = RunState()
    state.declare_array("x", 2)
    with pytest.raises(ctg.InputError, match=expected_message):
        state.restore_arrays(stored)
