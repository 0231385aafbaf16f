"""Encode columns of labels as integers. A label is text, unless reading it as a number merges nothing."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from costtogo._utils.types import BoolArray, IntArray
from costtogo.errors import InputError
from costtogo.tables.columns import Column, format_cells
from costtogo.tables.numbers import CODE_PATTERN, ERROR_PATTERN

type Label = int | float | str
#: A row's label in each of several columns, as it is written. None is a missing label.
type RawLabel = tuple[str | None, ...]

# "NA", "none" and "bad" can be labels, unlike in a numeric column.
_MISSING_PATTERN = rf"^(|NaN|NaT|<NA>|{ERROR_PATTERN})$"
_MISSING_CAUSE = "is missing; fill it in, or remove its episode"
# Up to this length, labels that differ in case are usually meant to: a and A, mW and MW.
_MAX_CODE_LENGTH = 2


class EncodedLabels(NamedTuple):
    """The labels of one block. Row i has the label `raw_labels[codes[i]]`."""

    codes: IntArray
    raw_labels: list[RawLabel]
    source_name: str


class SortedLabels(NamedTuple):
    """The labels of all blocks. An encoder's code c stands for `labels[indices[c]]`."""

    indices: IntArray
    labels: list[tuple[Label, ...]]
    notes: list[str]


class Runs(NamedTuple):
    """Runs of equal cells: the first row of each, and a key that is the same in every block and format."""

    starts: IntArray
    keys: NDArray[np.int64]


def _format_labels(cells: pl.Series) -> pl.Series:
    """Convert cells to text without surrounding whitespace, and missing labels to null."""
    # Rounding a small negative number gives -0, which is not meant as a label of its own.
    text = format_cells(cells).str.strip_chars().str.replace(r"^-(0(\.0+)?)$", "${1}")
    return text.set(text.str.contains(_MISSING_PATTERN).fill_null(False), None)


def factorize_cells(cells: pl.Series) -> tuple[IntArray, pl.Series]:
    """Return the index of each cell among the distinct cells, and those cells as text."""
    integers = cells.cast(pl.Int64, strict=False) if cells.dtype.is_integer() else None
    if integers is not None and 0 < len(cells) == integers.count():
        values = integers.to_numpy()
        minimum = int(values.min())
        # For a narrow range, a lookup table is faster than hashing.
        if int(values.max()) - minimum < len(values):
            offsets = values - minimum
            is_present = np.bincount(offsets) > 0
            codes = (is_present.cumsum(dtype=np.int32) - 1).take(offsets)
            return codes, format_cells(pl.Series(np.flatnonzero(is_present) + minimum))
    text = format_cells(cells).fill_null("")
    distinct = text.unique(maintain_order=True)
    return text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).to_numpy(), distinct


def encode_labels(columns: Sequence[Column], is_required: BoolArray | bool = True) -> EncodedLabels:
    """Encode the combinations of labels in the rows of one block. A required row must not lack a label."""
    codes: IntArray = np.zeros(0, np.int32)
    labels_by_column: list[pl.Series] = []
    for column in columns:
        column_codes, distinct = factorize_cells(column.cells)
        labels = _format_labels(distinct)
        if labels.null_count():
            is_invalid = labels.is_null().to_numpy()[column_codes] & is_required
            if is_invalid.any():
                raise column.make_error(is_invalid, _MISSING_CAUSE)
        if labels_by_column:
            codes, pairs = factorize_cells(pl.Series(codes.astype(np.int64) * len(labels) + column_codes))
            earlier_codes, own_codes = np.divmod(pairs.cast(pl.Int64).to_numpy(), len(labels))
            labels_by_column = [earlier.gather(earlier_codes) for earlier in labels_by_column]
            labels = labels.gather(own_codes)
        else:
            codes = column_codes
        labels_by_column.append(labels)
    raw_labels = list(zip(*map(pl.Series.to_list, labels_by_column), strict=True))
    return EncodedLabels(codes, raw_labels, columns[0].source_name)


def find_runs(column: Column) -> Runs:
    """Find the runs of equal labels. The key of an integer is the integer, and that of any other label a hash."""
    cells = column.cells.rechunk()
    starts = np.flatnonzero(np.r_[len(cells) > 0, cells[1:].ne_missing(cells[:-1]).to_numpy()])
    run_cells = cells.gather(starts)
    keys = run_cells.cast(pl.Int64, strict=False)
    is_canonical = cells.dtype.is_integer() or keys.cast(pl.String).equals(format_cells(run_cells))
    if keys.null_count() or not is_canonical:
        labels = _format_labels(run_cells)
        if labels.null_count():
            raise column.select_rows(pl.Series(starts)).make_error(labels.is_null(), _MISSING_CAUSE)
        integers = labels.cast(pl.Int64, strict=False)
        keys = integers.zip_with(
            integers.cast(pl.String).eq_missing(labels), labels.hash().reinterpret(signed=True)
        )
    return Runs(starts, keys.to_numpy())


def _normalize_text(text: pl.Series) -> pl.Series:
    """Remove the differences that do not show on a screen, and the apostrophe that protects a formula."""
    return text.str.replace(r"^'([=+\-@])", "${1}").str.replace_all("\xa0", " ").str.normalize("NFC")


def _parse_label_numbers(text: pl.Series) -> list[int] | list[float] | None:
    """Parse the labels as integers, or else as floats. Return None if one of them is no number."""
    integers = text.str.replace(r"[.,]0*$", "").cast(pl.Int64, strict=False)
    if not integers.null_count() and not text.str.contains(r"^[-+]?0\d").any():
        return integers.to_list()
    floats = text.cast(pl.Float64, strict=False)
    if not floats.null_count() and floats.is_finite().all() and not text.str.contains(CODE_PATTERN).any():
        return floats.to_list()
    return None


def _check_near_duplicates(text: pl.Series) -> None:
    """Refuse labels that differ only in case, in a final period or in the width of their characters."""
    label = pl.col("label")
    compatible = label.str.normalize("NFKC")
    folded = compatible.str.to_lowercase().str.strip_chars_end(".")
    key = pl.when(label.str.len_chars() > _MAX_CODE_LENGTH).then(folded).otherwise(compatible)
    duplicates = text.unique().to_frame("label").filter(key.is_duplicated()).sort(key, label)["label"]
    if len(duplicates):
        raise InputError(
            f"the labels {duplicates[0]!r} and {duplicates[1]!r} may be the same; spell them alike, or rename one"
        )


def _convert_labels(source_by_raw_label: dict[str, str], notes: list[str]) -> dict[str, Label]:
    """Map the raw labels of one column to its final labels, given the source in which each first occurs."""
    raw_labels = list(source_by_raw_label)
    text = _normalize_text(pl.Series(raw_labels, dtype=pl.String))
    numbers = _parse_label_numbers(text)
    if numbers is not None:
        raw_labels_by_number = defaultdict[float, list[str]](list)
        for raw_label, number in zip(raw_labels, numbers, strict=True):
            raw_labels_by_number[number].append(raw_label)
        # One program writes 1 where another writes 1.0, but a file that has both may mean two labels.
        conflicts = [
            group
            for number, group in raw_labels_by_number.items()
            if len(group) > 1
            and (number % 1 or len({source_by_raw_label[label] for label in group}) < len(group))
        ]
        if not conflicts:
            return dict(zip(raw_labels, numbers, strict=True))
        first, second, *_ = sorted(conflicts[0])
        notes.append(f"The labels {first!r} and {second!r} are equal as numbers, and are kept distinct.")
    _check_near_duplicates(text)
    return dict(zip(raw_labels, text, strict=True))


class LabelEncoder:
    """Gives the labels of successive blocks common codes, from 1. A missing label has the code 0."""

    def __init__(self) -> None:
        self._codes: dict[RawLabel, int] = {}
        self._source_names: list[str] = []

    @property
    def label_count(self) -> int:
        """The number of distinct raw labels so far."""
        return len(self._codes)

    def add(self, encoded: EncodedLabels) -> IntArray:
        """Return the common code of each row of a block."""
        codes = [
            0 if None in label else self._codes.setdefault(label, len(self._codes) + 1)
            for label in encoded.raw_labels
        ]
        self._source_names += [encoded.source_name] * (len(self._codes) - len(self._source_names))
        return np.array(codes, np.int32).take(encoded.codes)

    def sort_labels(self) -> SortedLabels:
        """Convert and sort the labels, once all blocks are added."""
        notes: list[str] = []
        labels_by_column = []
        for raw_labels in zip(*self._codes, strict=True):
            # Built in reverse, so that a label keeps its first source.
            first_sources = dict(zip(reversed(raw_labels), reversed(self._source_names), strict=True))
            conversion = _convert_labels(first_sources, notes)
            labels_by_column.append([conversion[raw_label] for raw_label in raw_labels])
        labels = list(zip(*labels_by_column, strict=True))
        index_by_label = {label: index for index, label in enumerate(sorted(set(labels)))}
        indices = np.array([0, *(index_by_label[label] for label in labels)], np.int32)
        return SortedLabels(indices, list(index_by_label), notes)


def match_labels(column: Column, labels: Sequence[Label]) -> IntArray:
    """Return the index of each cell in `labels`, the final labels of one column, or -1 if it is not there."""
    encoded = encode_labels([column])
    text = _normalize_text(pl.Series([label for (label,) in encoded.raw_labels], dtype=pl.String))
    candidates: list[Label | None] = text.to_list()
    if not any(isinstance(label, str) for label in labels):
        integers = text.cast(pl.Int64, strict=False)
        floats = text.str.replace(",", ".").cast(pl.Float64, strict=False)
        candidates = [
            real if integer is None else integer for integer, real in zip(integers, floats, strict=True)
        ]
    index_by_label: dict[Label | None, int] = {label: index for index, label in enumerate(labels)}
    return np.array([index_by_label.get(label, -1) for label in candidates], np.int64).take(encoded.codes)
