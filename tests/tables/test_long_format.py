import numpy as np
import pytest
from numpy.testing import assert_array_equal

import costtogo as ctg


def test_each_tag_becomes_a_column(write_file):
    rows = [
        f"{tag},2024-01-01 00:00:0{i},{sign * i},Good\n"
        for tag, sign in [("a", 1), ("b", -1)]
        for i in range(3)
    ]
    log = ctg.read_log(write_file("TagName,Timestamp,Value,Quality\n" + "".join(rows)), ["b", "a"])
    assert_array_equal(log.signals, [[0, 0], [-1, 1], [-2, 2]])
    assert_array_equal(np.diff(log.time), 1)
    assert "each tag in 'TagName'" in log.notes[1]


def test_tags_are_aligned_within_half_a_step():
    source = {"tag": list("ababa"), "time": [0, 0.1, 1, 1.1, 2], "value": [1, 2, 3, 4, 5]}
    assert_array_equal(ctg.read_log(source, ["a", "b"]).signals, [[1, 2], [3, 4], [5, np.nan]])


def test_text_of_another_tag_does_not_matter():
    source = {"tag": ["a", "mode"], "time": [0, 0], "value": ["1.5", "AUTO"]}
    assert_array_equal(ctg.read_log(source, ["a"]).signals, [[1.5]])


def test_unknown_tag_is_refused():
    with pytest.raises(ctg.InputError, match=r"no column 'b'\. The columns are: 'a'"):
        ctg.read_log({"tag": ["a"], "time": [0], "value": [1]}, ["b"])


def test_time_column_is_required():
    with pytest.raises(ctg.InputError, match="needs a time column"):
        ctg.read_log({"tag": ["a"], "value": [1]}, ["a"])
