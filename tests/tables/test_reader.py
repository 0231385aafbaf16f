import bz2
import gzip
import io
import lzma
import pickle
import subprocess
import sys
import zipfile
from compression import zstd

import numpy as np
import polars as pl
import pytest
import scipy.io

from costtogo.errors import InputError
from costtogo.tables.columns import concatenate_blocks
from costtogo.tables.numbers import parse_numbers
from costtogo.tables.options import ColumnSelection, ReadOptions
from costtogo.tables.reader import read_lazy_blocks, read_table
from tests.tables.helpers import read_numbers

VALUES = np.arange(100.0)
FRAME = pl.DataFrame({"a": VALUES})
SELECTION = ColumnSelection(["a"], numeric=["a"])


def write_zip(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("log.csv", FRAME.write_csv())


def make_compressed_writer(module):
    return lambda file: file.write(module.compress(FRAME.write_csv().encode()))


WRITERS = {
    "csv.gz": make_compressed_writer(gzip),
    "csv.bz2": make_compressed_writer(bz2),
    "csv.xz": make_compressed_writer(lzma),
    "csv.zst": make_compressed_writer(zstd),
    "zip": write_zip,
    "parquet": FRAME.write_parquet,
    "xlsx": FRAME.write_excel,
    "npz": lambda file: np.savez(file, a=VALUES),
    "mat": lambda file: scipy.io.savemat(file, {"a": VALUES}),
}


def make_content(suffix):
    file = io.BytesIO()
    WRITERS[suffix](file)
    return file.getvalue()


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_blocks_that_can_be_pickled(write_file, suffix):
    (lazy_block,) = read_lazy_blocks(write_file(make_content(suffix), f"log.{suffix.upper()}"), SELECTION)
    assert pickle.loads(pickle.dumps(lazy_block))()["a"].cells.to_list() == VALUES.tolist()


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("fraction", [0, 0.1, 0.6])
def test_truncated_file_is_refused(write_file, suffix, fraction):
    content = make_content(suffix)
    with pytest.raises(InputError, match=f"log.{suffix}: "):
        read_numbers(write_file(content[: int(fraction * len(content))], f"log.{suffix}"), ["a"])


@pytest.mark.parametrize("suffix", WRITERS)
def test_missing_file_is_refused(tmp_path, suffix):
    with pytest.raises(InputError, match="No such file"):
        read_numbers(tmp_path / f"log.{suffix}", ["a"])


def test_unknown_source_type_is_refused():
    with pytest.raises(InputError, match="its type is int"):
        read_numbers(7, ["a"])


@pytest.mark.parametrize(
    "options", [{"separator": "ab"}, {"decimal": ";"}, {"time_unit": "ticks"}, {"time_unit": 0}]
)
def test_invalid_option_is_refused(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} is .*, but must be"):
        ReadOptions(**options)


@pytest.mark.parametrize("step", [1, -1])
def test_blocks_of_numbers_and_of_text_can_be_joined(write_file, step):
    blocks = [read_table({"a": [0.5]}, SELECTION), read_table(write_file("a;b\n1,5;0\n"), SELECTION)]
    assert parse_numbers(concatenate_blocks(blocks[::step])["a"]).tolist() == [0.5, 1.5][::step]


def test_read_after_a_fork_is_refused_instead_of_hanging(write_file):
    program = """
import os, signal, sys
import costtogo as ctg
ctg.read_log(sys.argv[1], ["a"])
if os.fork() == 0:
    signal.alarm(60)
    ctg.read_log(sys.argv[1], ["a"])
os.wait()
"""
    completed = subprocess.run(
        [sys.executable, "-c", program, write_file("a\n1\n")], capture_output=True, text=True
    )
    assert "CostToGoError: cannot read" in completed.stderr
    assert "'spawn'" in completed.stderr
