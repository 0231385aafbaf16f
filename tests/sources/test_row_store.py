import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from costtogo.sources import row_store
from costtogo.sources.row_store import RowStore, concatenate_rows, group_rows, sort_rows


def make_blocks(keys, block_count):
    indices = np.array_split(np.arange(len(keys)), block_count)
    return [{"key": keys[block], "position": block} for block in indices]


@given(st.integers(0, 99), st.sampled_from([1, 3, 500]), st.integers(1, 9))
def test_grouping_is_a_stable_sort(seed, key_count, block_count):
    keys = np.random.default_rng(seed).integers(-key_count, key_count, size=1000).view(np.uint64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_store, "_MERGED_ROW_COUNT", 128)
        rows = concatenate_rows(list(group_rows(RowStore(make_blocks(keys, block_count)), "key")))
    assert_array_equal(rows["position"], np.argsort(keys, kind="stable"))


def test_grouping_never_holds_a_long_episode_at_once(monkeypatch):
    monkeypatch.setattr(row_store, "_MERGED_ROW_COUNT", 256)
    keys = (np.arange(20_000) % 2).astype(np.uint64)
    assert max(len(rows["key"]) for rows in group_rows(RowStore(make_blocks(keys, 100)), "key")) <= 256


def test_sorting_orders_by_each_column_in_turn():
    keys = np.random.default_rng(0).integers(5, size=1000).astype(np.uint64)
    rows = concatenate_rows(list(sort_rows(reversed(make_blocks(keys, 7)), ["key", "position"])))
    assert_array_equal(rows["position"], np.argsort(keys, kind="stable"))
