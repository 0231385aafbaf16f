import datetime
import decimal

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.tables import frames
from tests.tables.helpers import read_labels, read_numbers

START = datetime.datetime(2024, 1, 2, 23, 59, 59)
OFFSETS = [datetime.timedelta(milliseconds=250 * index) for index in range(8)]


@pytest.fixture
def write_parquet(tmp_path):
    def write_columns(**columns):
        pl.DataFrame(columns).write_parquet(tmp_path / "log.parquet")
        return tmp_path / "log.parquet"

    return write_columns


@pytest.mark.parametrize(
    "times",
    [
        OFFSETS,
        [(START + offset).time() for offset in OFFSETS],
        pl.Series([START + offset for offset in OFFSETS]).dt.replace_time_zone("Asia/Tokyo"),
    ],
)
def test_typed_times_keep_their_fractions(write_parquet, times):
    assert_allclose(np.diff(ctg.read_log(write_parquet(time=times, a=range(8)), ["a"]).time), 0.25)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pl.Series([b"a", b"b"]), ["a", "b"]),
        (pl.Series(["a", "b"], dtype=pl.Categorical), ["a", "b"]),
        (pl.Series([1, 2], dtype=pl.Int128), [1, 2]),
        (pl.Series([2**63, 2**63 + 1], dtype=pl.UInt64), [str(2**63), str(2**63 + 1)]),
        (pl.Series([-128, 127] * 200, dtype=pl.Int8), [-128, 127] * 200),
        (pl.Series(["7", "007"]), ["7", "007"]),
    ],
)
def test_labels_of_every_type(write_parquet, cells, expected):
    assert read_labels(write_parquet(s=cells), "s") == expected


def test_decimal_type_is_numeric(write_parquet):
    assert read_numbers(write_parquet(a=[decimal.Decimal("1.250")]), ["a"]) == [[1.25]]


@pytest.mark.parametrize("cells", [[[1, 2]], [{"x": 1}], [b"\xff"]])
def test_other_types_are_refused(write_parquet, cells):
    with pytest.raises(ctg.InputError, match="column 'a' has the type"):
        read_numbers(write_parquet(a=cells), ["a"])


def test_blocks_of_every_source_keep_their_row_numbers(write_parquet, monkeypatch):
    monkeypatch.setattr(frames, "BLOCK_ROW_COUNT", 3)
    path = write_parquet(**{"^a*$": ["1"] * 7 + ["x"]})
    for source in (path, pl.read_parquet(path), pl.scan_parquet(path)):
        with pytest.raises(ctg.InputError, match=r"row 8.*'x' is not a number"):
            ctg.read_log(source, ["^a*$"])
