"""Convert arguments to the arrays and numbers that the library expects, or raise an error that names them."""

from collections.abc import Collection
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.types import Array, FloatArray, Seed
from costtogo.errors import InputError


def fill_masked_entries(value: ArrayLike) -> Array:
    """Convert `value` to an array in which masked entries are NaN."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, list | tuple) and any(type(row) is np.ma.MaskedArray for row in value):
        value = np.ma.asarray(value)
    if np.ma.is_masked(value):
        return np.ma.asarray(value, dtype=np.float64).filled(np.nan)
    return np.asarray(value)


def as_float_array(name: str, value: ArrayLike | None) -> FloatArray:
    """Convert `value` to a C-ordered float64 array. It is copied only if it is not one already."""
    try:
        if value is None:
            raise TypeError("got None")
        array = fill_masked_entries(value)
        if array.dtype.kind == "c":
            raise TypeError("got complex values")
        return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None


def as_finite_array(name: str, value: ArrayLike | None) -> FloatArray:
    """Like `as_float_array`, but raise an error with the index of the first NaN or infinity."""
    array = as_float_array(name, value)
    entries = array.reshape(-1)
    with np.errstate(all="ignore"):
        has_finite_norm = np.isfinite(entries @ entries)  # one pass, and no temporary array
    if has_finite_norm or np.isfinite(entries).all():
        return array
    index = np.unravel_index(np.isfinite(entries).argmin(), array.shape)
    subscript = f"[{', '.join(map(str, index))}]" if index else ""
    raise InputError(f"{name}{subscript} is {array[index]}; every entry must be a finite number")


def as_matrix_batch(name: str, value: ArrayLike | None, row_count: int, column_count: int) -> FloatArray:
    """Convert `value` to shape (..., row_count, column_count).

    A vector is a row or a column if the matrix is one. Otherwise a scalar or a vector is a diagonal.
    """
    array = as_float_array(name, value)
    if array.ndim < 2 and min(row_count, column_count) == 1 and array.size == row_count * column_count:
        return array.reshape(row_count, column_count)
    if array.ndim == 0 and row_count == column_count:
        return np.diag(np.full(row_count, array))
    if array.ndim == 1 and row_count == column_count == len(array):
        return np.diag(array)
    if array.shape[-2:] != (row_count, column_count):
        raise InputError(f"{name} must have shape ({row_count}, {column_count}), but has shape {array.shape}")
    return array


def as_matrix(name: str, value: ArrayLike | None, row_count: int, column_count: int) -> FloatArray:
    """Like `as_matrix_batch`, for a single matrix with finite entries."""
    array = as_finite_array(name, as_matrix_batch(name, value, row_count, column_count))
    if array.ndim != 2:
        raise InputError(f"{name} must have shape ({row_count}, {column_count}), but has shape {array.shape}")
    return array


def check_range(name: str, value: object, low: float, high: float, brackets: str = "[]") -> float:
    """Return `value` as a float if it lies in the interval. `brackets` gives its closed ends, as in "(]"."""
    left = brackets[0]
    right = brackets[1]
    if isinstance(value, float | Real):
        number = float(value)
        is_above_low = number >= low if left == "[" else number > low
        is_below_high = number <= high if right == "]" else number < high
        if is_above_low and is_below_high:
            return number
    raise InputError(f"{name} must be a number in {left}{low:g}, {high:g}{right}, but is {value!r}")


def check_positive(name: str, value: object) -> float:
    """Return `value` as a float if it is positive and finite."""
    return check_range(name, value, 0, np.inf, "()")


def check_integer(name: str, value: object, minimum: int = 1) -> int:
    """Return `value` as an int if it is integral and at least `minimum`. A float such as 1e6 is accepted."""
    if isinstance(value, int | np.integer) and value >= minimum:
        return int(value)
    if isinstance(value, Real) and float(value).is_integer() and float(value) >= minimum:
        return int(float(value))
    raise InputError(f"{name} must be an integer of at least {minimum}, but is {value!r}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise an error that lists `choices` unless `value` is one of them."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, but is {value!r}")


def make_generator(rng: Seed) -> np.random.Generator:
    """Make a NumPy generator from the argument `rng`."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(f"rng must be a non-negative integer or a NumPy generator: {error}") from None
