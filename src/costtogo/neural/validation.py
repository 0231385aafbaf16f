"""Check the fields of a single transition, before a learner changes anything."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_float_array
from costtogo._utils.types import FloatArray
from costtogo.core.transitions import as_state_array
from costtogo.errors import InputError


def check_index(name: str, value: ArrayLike | None, stop: int) -> int:
    """Return `value` as an int, if it is one integer from 0 to `stop` - 1."""
    index = value
    if not isinstance(value, int | np.integer | None):
        array = as_state_array(name, value)
        index = array.item() if array.size == 1 else None
    if not (isinstance(index, int | np.integer) and 0 <= index < stop):
        raise InputError(f"{name} must be an integer from 0 to {stop - 1}, but is {value!r}")
    return int(index)


def check_vector(name: str, value: ArrayLike | None, size: int) -> FloatArray:
    """Return `value` as a vector, if it holds `size` finite numbers. It may share the caller's memory."""
    vector = as_float_array(name, value).reshape(-1)
    if len(vector) != size or not np.isfinite(vector).all():
        raise InputError(f"{name} must be {size} finite number(s), but is {value!r}")
    return vector


def check_cost(value: ArrayLike) -> float:
    """Return `value` as a float, if it is one finite number."""
    if isinstance(value, float | Real) and math.isfinite(value):
        return float(value)
    return check_vector("cost", value, 1).item()


def check_flag(name: str, value: ArrayLike) -> bool:
    """Return `value` as a bool, if it is True or False, or 1 or 0."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    array = as_float_array(name, value)
    if array.size != 1 or array.item() not in (0, 1):
        raise InputError(f"{name} must be True or False, but is {value!r}")
    return bool(array.item())
