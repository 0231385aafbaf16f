"""Floating-point numbers with an unbounded exponent, for probabilities such as 1e-5000.

The number mantissa·2^exponent is stored as complex(mantissa, exponent), which NumPy and Numba both treat as a
scalar. Complex arithmetic has no meaning for it.
"""

import math

import numpy as np

from costtogo._compiler.dispatch import inline
from costtogo._utils.types import ComplexArray, FloatArray, IntArray

type Extended = complex
type ExtendedArray = ComplexArray

_ZERO_EXPONENT = -1e15  # below that of any non-zero number
_MAX_SHIFT = 128  # a term that is smaller by this many bits does not change a sum
_SHIFT_FACTORS = np.append(0.5 ** np.arange(_MAX_SHIFT), 0)
_MAX_EXPONENT = 2000  # beyond the range of float64


def to_extended(values: FloatArray) -> ExtendedArray:
    """Convert finite floats exactly."""
    mantissa, exponent = np.frexp(values)
    return mantissa + 1j * np.where(values == 0, _ZERO_EXPONENT, exponent)


def to_float(values: ExtendedArray) -> FloatArray:
    """Convert to floats, which may underflow to zero or overflow to infinity."""
    exponent = values.imag.clip(-_MAX_EXPONENT, _MAX_EXPONENT).astype(np.int32)
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(values.real, exponent)


def to_scaled_float(values: ExtendedArray, groups: IntArray) -> FloatArray:
    """Convert to floats, with a common factor for each group that makes its largest entry about 1."""
    max_exponent = np.full(groups.max() + 1, _ZERO_EXPONENT)
    np.maximum.at(max_exponent, groups, values.imag)
    return to_float(values - 1j * max_exponent[groups])


@inline
def add_extended(a: Extended, b: Extended) -> Extended:
    """Return a + b, not normalised."""
    exponent = max(a.imag, b.imag)
    a_factor = _SHIFT_FACTORS[np.uintp(min(exponent - a.imag, _MAX_SHIFT))]
    b_factor = _SHIFT_FACTORS[np.uintp(min(exponent - b.imag, _MAX_SHIFT))]
    return complex(a.real * a_factor + b.real * b_factor, exponent)


@inline
def add_product(total: Extended, a: Extended, b: Extended) -> Extended:
    """Return total + a·b, not normalised. The factors must be normalised."""
    return add_extended(total, complex(a.real * b.real, a.imag + b.imag))


@inline
def normalize_extended(a: Extended) -> Extended:
    """Return the same number with a mantissa whose magnitude is in [0.5, 1)."""
    mantissa, shift = math.frexp(a.real)
    return complex(mantissa, a.imag + shift if mantissa != 0 else _ZERO_EXPONENT)


@inline
def divide_extended(a: Extended, b: Extended) -> Extended:
    """Return a / b, normalised."""
    return normalize_extended(complex(a.real / b.real, a.imag - b.imag))
