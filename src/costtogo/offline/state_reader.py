"""Parse the state columns of a log, and infer the kind of each."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from costtogo._utils.types import Array, FloatArray, IntArray
from costtogo.errors import InputError
from costtogo.offline.states import StateColumn, StateSpace
from costtogo.sources.row_store import Rows, RowStore
from costtogo.tables.columns import Block
from costtogo.tables.labels import EncodedLabels, Label, LabelEncoder, encode_labels
from costtogo.tables.numbers import is_real_valued, parse_finite_numbers

type ParsedColumn = FloatArray | EncodedLabels

_INSPECTED_ROW_COUNT = 4096
_MIN_UNIQUE_FRACTION = 0.99  # so few repeats among the inspected rows imply over 200,000 different integers
_MAX_FRACTIONAL_LABEL_COUNT = 20
_MAX_INTEGER_LABEL_COUNT = 50  # beside other columns: codes and grid coordinates have fewer, ages more
_SMALL_TABLE_STATE_COUNT = 1000
_MIN_ROWS_PER_STATE = 5  # for a large table of one column; each further column makes regression more useful
_MIN_INDEX_DENSITY = 0.5
_MIN_ROWS_PER_JOINT_STATE = 20
_AMPLE_ROWS_PER_STATE = 200  # a table this full is as accurate as a regression on its integer columns
_MAX_UNREPEATED_STATE_COUNT = 100_000
_MAX_DISTINCT_FRACTION = 0.9
_MAX_DENSE_KEY_COUNT = 2**22


def _shows_real_values(block: Block, name: str) -> bool:
    """Test the first rows for values that no whole log could make labels, which saves encoding them."""
    column = block.slice(0, _INSPECTED_ROW_COUNT)[name]
    distinct_count = column.cells.n_unique()
    is_unrepeated = distinct_count > _MIN_UNIQUE_FRACTION * _INSPECTED_ROW_COUNT
    has_only_integers = not column.cells.cast(pl.String).cast(pl.Int64, strict=False).has_nulls()
    if distinct_count <= _MAX_FRACTIONAL_LABEL_COUNT or (has_only_integers and not is_unrepeated):
        return False
    return is_real_valued(column) and (is_unrepeated or bool((parse_finite_numbers(column) % 1).any()))


def parse_state_columns(block: Block, is_real: Mapping[str, bool | None]) -> list[ParsedColumn]:
    """Parse each column as real values or as labels. `is_real` is None where the kind is to be inferred."""
    columns: list[ParsedColumn] = []
    for name, is_column_real in is_real.items():
        if is_column_real or (is_column_real is None and _shows_real_values(block, name)):
            columns.append(parse_finite_numbers(block[name]))
        else:
            columns.append(encode_labels([block[name]]))
    return columns


def _are_indices(labels: Sequence[Label]) -> bool:
    """Test whether sorted integers number some states from 0 or 1, in which case their order means little."""
    return float(labels[0]) >= 0 and len(labels) >= _MIN_INDEX_DENSITY * float(labels[-1])


def _convert_codes(lookup: Array, column: Array) -> Array:
    """Look up the codes of a block. A block that was parsed as real values stays as it is."""
    return column if column.dtype.kind == "f" else lookup.take(column)


class StateReader:
    """Merges the state columns of all blocks, and then settles their kinds and whether the log is tabular."""

    def __init__(self, is_real: Mapping[str, bool | None]) -> None:
        self.notes: list[str] = []
        self.space = StateSpace([])
        self.state_matrix: FloatArray | None = None
        self._is_real = dict(is_real)
        self._keys = {name: f"state_{index}" for index, name in enumerate(is_real)}
        self._encoders = {name: LabelEncoder() for name in is_real}
        self._row_count = 0
        self._joint_keys = np.zeros(0, np.int64)
        self._joint_indices: IntArray | None = None

    @property
    def _max_label_count(self) -> float:
        return max(_MAX_UNREPEATED_STATE_COUNT, _MAX_DISTINCT_FRACTION * self._row_count)

    def merge_columns(self, columns: Sequence[ParsedColumn]) -> Rows:
        rows: Rows = {}
        for (name, key), column in zip(self._keys.items(), columns, strict=True):
            if isinstance(column, EncodedLabels):
                rows[key] = self._encoders[name].add(column)
            else:
                rows[key] = column
                self._is_real[name] = True
        self._row_count += len(rows[key])
        for name, encoder in self._encoders.items():
            if encoder.label_count > self._max_label_count:
                raise InputError(
                    f"the state column {name!r} has {encoder.label_count:,} different labels in the first "
                    f"{self._row_count:,} rows, so hardly any occurs twice; leave it out, group its labels, "
                    "or if they are real values, name it in real= (--real)"
                )
        return rows

    def settle_kinds(self, store: RowStore) -> None:
        """Infer what the user left open, and convert the stored columns to real values or sorted label indices."""
        labels: dict[str, list[Label]] = {}
        for name, encoder in self._encoders.items():
            sorted_labels = encoder.sort_labels()
            labels[name] = [label for (label,) in sorted_labels.labels]
            self.notes += sorted_labels.notes
            indices = sorted_labels.indices.astype(np.min_scalar_type(len(labels[name])))
            store.convert_column(self._keys[name], partial(_convert_codes, indices))
        is_tabular = self._infer_kinds(store, labels)
        columns = []
        for name, key in self._keys.items():
            if self._is_real[name] and labels[name]:
                store.convert_column(key, partial(_convert_codes, _as_numbers(name, labels[name])))
            columns.append(StateColumn(name, None if self._is_real[name] else labels[name]))
        self.space = StateSpace(columns)
        if is_tabular:
            sizes = [len(column_labels) for column_labels in labels.values()]
            self.state_matrix = np.column_stack(np.unravel_index(self._joint_keys, sizes)).astype(float)
            if np.prod(sizes) <= _MAX_DENSE_KEY_COUNT:
                self._joint_indices = self._joint_keys.searchsorted(np.arange(np.prod(sizes))).astype(
                    np.int32
                )

    def _infer_kinds(self, store: RowStore, labels: Mapping[str, Sequence[Label]]) -> bool:
        """Set the kind of each open column, and return whether the log is tabular."""
        open_counts = {
            name: len(labels[name])
            for name, is_real in self._is_real.items()
            if is_real is None and not any(isinstance(label, str) for label in labels[name])
        }
        for name, count in open_counts.items():
            if count > _MAX_FRACTIONAL_LABEL_COUNT and (np.array(labels[name], float) % 1).any():
                self._is_real[name] = True
        wide_names = [name for name, count in open_counts.items() if count > _MAX_INTEGER_LABEL_COUNT]
        if not any(self._is_real.values()):
            sizes = [len(column_labels) for column_labels in labels.values()]
            if self._collect_joint_keys(store, sizes, self._get_max_state_count(labels, wide_names)):
                return True
        self._is_real |= dict.fromkeys(wide_names, True)
        return False

    def _get_max_state_count(self, labels: Mapping[str, Sequence[Label]], wide_names: list[str]) -> float:
        """Return the most distinct states for which a table is preferred to a regression."""
        if all(is_real is False for is_real in self._is_real.values()):
            return self._max_label_count
        if len(self._keys) == 1:
            if not wide_names or _are_indices(labels[wide_names[0]]):
                return np.inf
            return max(_SMALL_TABLE_STATE_COUNT, self._row_count / _MIN_ROWS_PER_STATE)
        if wide_names:
            return self._row_count / _AMPLE_ROWS_PER_STATE
        return max(_SMALL_TABLE_STATE_COUNT, self._row_count / _MIN_ROWS_PER_JOINT_STATE)

    def _collect_joint_keys(self, store: RowStore, sizes: list[int], max_count: float) -> bool:
        """Find the combinations of labels that occur. Return False as soon as there are more than `max_count`."""
        if len(sizes) == 1:
            self._joint_keys = np.arange(sizes[0])
            return sizes[0] <= max_count
        if np.prod(sizes, dtype=float) >= np.iinfo(np.int64).max:
            return False
        for rows in store.iterate_blocks(list(self._keys.values())):
            keys = pl.Series(np.ravel_multi_index(tuple(rows.values()), sizes)).unique().to_numpy()
            self._joint_keys = np.union1d(self._joint_keys, keys)
            if len(self._joint_keys) > max_count:
                return False
        return True

    def encode_states(self, rows: Rows) -> Array:
        """Return the state indices of converted rows, or their state matrix if the log is not tabular."""
        columns = [rows[key] for key in self._keys.values()]
        if self.state_matrix is None:
            return np.column_stack(columns).astype(float, copy=False)
        sizes = [len(column.labels or ()) for column in self.space.columns]
        keys = np.ravel_multi_index(columns, sizes) if len(columns) > 1 else columns[0]
        if self._joint_indices is None:
            return self._joint_keys.searchsorted(keys).astype(np.int32)
        return self._joint_indices.take(keys)


def _as_numbers(name: str, labels: Sequence[Label]) -> FloatArray:
    numbers = pl.Series(list(map(str, labels))).cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        raise InputError(
            f"the state column {name!r} holds real values, but also {labels[numbers.is_null().arg_max() or 0]!r}; "
            "correct that cell, or name the column in labels= (--labels)"
        )
    return numbers.to_numpy()
