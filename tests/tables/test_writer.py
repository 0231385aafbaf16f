import polars as pl

from costtogo.tables.writer import write_csv
from tests.tables.helpers import read_labels

LABELS = ["=1+1", "@x", "-3", "a,b", 'say "hi"', "Δ"]


def test_formulas_are_escaped(tmp_path):
    write_csv(tmp_path / "out.csv", pl.DataFrame({"=t": pl.Series(["=1+1", "-3"], dtype=pl.Categorical)}))
    assert (tmp_path / "out.csv").read_text() == "'=t\n'=1+1\n-3\n"


def test_labels_and_titles_are_read_back(tmp_path):
    write_csv(tmp_path / "out.csv", {"=s": LABELS, "n": range(len(LABELS))})
    assert read_labels(tmp_path / "out.csv", "=s") == LABELS


def test_text_that_is_not_ascii_gets_a_byte_order_mark(tmp_path):
    write_csv(tmp_path / "out.csv", {"s": ["a"] * 20_000 + ["Δ"]})
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
