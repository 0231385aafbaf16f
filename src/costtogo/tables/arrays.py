"""Convert named arrays to Polars columns: pandas frames, mappings, and the variables of .mat and .npz files."""

import contextlib
import datetime
import math
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from costtogo._utils.types import Array
from costtogo.errors import InputError
from costtogo.tables.sources import PandasFrame

type NamedArray = tuple[str, Array | pl.Series]

_TEMPORAL_TYPES = (datetime.datetime, datetime.date, datetime.time, datetime.timedelta)
_MAX_INT64 = 2**63 - 1


def load_mat_variables(path: Path) -> dict[str, object]:
    """Load a .mat file, with its structs as dicts."""
    import scipy.io

    with open(path, "rb") as file:
        try:
            variables = scipy.io.loadmat(file, simplify_cells=True)
        except Exception:  # SciPy raises errors of a dozen types for a damaged file.
            raise InputError(
                "this is not a .mat file that can be read; in MATLAB, save it with '-v7'"
            ) from None
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def load_npz_variables(path: Path) -> dict[str, object]:
    """Load the arrays of an .npz file, except those that need pickle."""
    variables: dict[str, object] = {}
    with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
        for name in archive:
            with contextlib.suppress(ValueError):
                variables[name] = archive[name]
    return variables


def _convert_pandas_column(column: Any) -> Array:
    """Convert a pandas Series or Index, with None for its missing labels, and times in UTC."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return column.to_numpy()
    if column.dtype.kind in "mM":
        return column.to_numpy(f"{column.dtype.kind}8[ns]")
    return column.astype(object).to_numpy(na_value=None)


def list_pandas_columns(frame: PandasFrame) -> Iterator[NamedArray]:
    """List the columns of a pandas frame, then the levels of its index that have a name or hold times."""
    for title, column in frame.items():
        yield str(title), _convert_pandas_column(column)
    for level_number, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(level_number)
        is_column = any(title == name for title, _ in frame.items())
        if not is_column and (name is not None or level.dtype.kind in "mM"):
            yield "index.time" if name is None else str(name), _convert_pandas_column(level)


def list_columns(title: str, value: object) -> Iterator[NamedArray]:
    """List the columns of a variable. A struct s gives s.a and s.b, and a matrix X gives X_1 and X_2."""
    if isinstance(value, pl.Series):
        yield title, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from list_columns(f"{title}.{key}" if title else str(key), item)
    elif isinstance(value, list) and value and isinstance(value[0], Mapping):
        for number, item in enumerate(value, 1):
            yield from list_columns(f"{title}_{number}", item)
    else:
        # NumPy would convert a list of labels and numbers to text, and large integers to floats.
        array = np.array(value, object) if isinstance(value, list | tuple) else np.asanyarray(value)
        array = array if array.ndim == 1 else np.squeeze(array)
        if array.dtype.names:
            yield from list_columns(title, {name: array[name] for name in array.dtype.names})
        elif array.ndim == 1:
            yield title, array
        elif array.ndim == 2:
            columns = array.T if array.shape[0] >= array.shape[1] else array
            for number, column in enumerate(columns, 1):
                yield f"{title}_{number}", column


def _convert_objects(objects: list[object]) -> pl.Series:
    """Convert Python objects to their common type, or else to text. NaN is missing."""
    values = [None if isinstance(value, float) and math.isnan(value) else value for value in objects]
    present = [value for value in values if value is not None]
    types = set(map(type, present))
    if types <= {bool, np.bool_}:
        return pl.Series([None if value is None else bool(value) for value in values], dtype=pl.Boolean)
    if all(issubclass(kind, Integral) for kind in types):
        if abs(np.array(present, object)).max() <= _MAX_INT64:
            return pl.Series(values, dtype=pl.Int64, strict=False)
    elif all(issubclass(kind, Real) for kind in types):
        return pl.Series(np.array(values, float))
    elif len(types) == 1 and isinstance(present[0], _TEMPORAL_TYPES):
        return pl.Series(values)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def convert_array(title: str, array: Array | pl.Series) -> pl.Series:
    """Convert a one-dimensional array to a column of the same kind. Masked entries are missing."""
    if isinstance(array, pl.Series):
        return array
    data = np.ma.getdata(array)
    if data.dtype.kind in "cV":
        raise InputError(
            f"column {title!r} has the type {data.dtype}, but must hold real numbers, times or labels"
        )
    if data.dtype.kind == "O":
        cells = _convert_objects(data.tolist())
    elif data.dtype.kind in "mM" and np.datetime_data(data.dtype)[0] not in ("ms", "us", "ns"):
        is_date = data.dtype == "M8[D]"
        cells = pl.Series(data if is_date else data.astype(f"{data.dtype.kind}8[us]"))
    elif data.dtype == np.longdouble:
        cells = pl.Series(data.astype(float))
    else:
        cells = pl.Series(data)
    return cells.set(pl.Series(np.ma.getmaskarray(array)), None) if np.ma.is_masked(array) else cells
