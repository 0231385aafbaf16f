import numpy as np
import pytest
from numpy.testing import assert_array_equal

from costtogo._utils import spool

ARRAYS = [np.arange(12.0).reshape(6, 2), np.arange(7, dtype=np.int32), np.arange(5) % 2 == 0]


@pytest.mark.parametrize("memory_bytes", [0, 100, 10_000], ids=["file", "both", "memory"])
@pytest.mark.parametrize(("start", "stop"), [(0, None), (2, 5), (3, 3)])
def test_stored_rows_are_loaded_unchanged(monkeypatch, memory_bytes, start, stop):
    monkeypatch.setattr(spool, "_MEMORY_BYTES", memory_bytes)
    storage = spool.Spool()
    handles = [storage.store_array(array) for array in ARRAYS]
    for handle, array in zip(handles, ARRAYS, strict=True):
        assert_array_equal(storage.load_rows(handle, start, stop), array[start:stop], strict=True)


def test_arrays_past_the_memory_budget_go_to_the_file(monkeypatch):
    monkeypatch.setattr(spool, "_MEMORY_BYTES", ARRAYS[0].nbytes)
    storage = spool.Spool()
    assert [isinstance(storage.store_array(array), spool.FileRegion) for array in ARRAYS] == [
        False,
        True,
        True,
    ]
