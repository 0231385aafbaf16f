"""Shortcuts for the tests of the reader. Their expected values are those that they write into the files."""

import polars as pl

from costtogo.tables.columns import Column
from costtogo.tables.labels import LabelEncoder, encode_labels
from costtogo.tables.numbers import parse_numbers
from costtogo.tables.options import ColumnSelection, ReadOptions
from costtogo.tables.reader import read_blocks, read_table


def make_column(cells, title="x", source_name="log.csv", **attributes):
    cells = pl.Series(cells)
    return Column(title, cells, pl.int_range(2, len(cells) + 2, eager=True), source_name, **attributes)


def read_numbers(source, names, **options):
    table = read_table(source, ColumnSelection(names, numeric=names), ReadOptions(**options))
    return [parse_numbers(table[name]).tolist() for name in names]


def read_cells(source, names, numeric=()):
    table = read_table(source, ColumnSelection(names, numeric))
    return [table[name].cells.to_list() for name in names]


def convert_labels(columns):
    """Return the final label of each cell of several blocks of one column, and the notes."""
    encoder = LabelEncoder()
    codes = [code for column in columns for code in encoder.add(encode_labels([column]))]
    indices, labels, notes = encoder.sort_labels()
    return [labels[indices[code]][0] for code in codes], notes


def read_labels(source, name):
    return convert_labels([block[name] for block in read_blocks(source, ColumnSelection([name]))])[0]
