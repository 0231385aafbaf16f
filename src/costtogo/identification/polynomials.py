"""Polynomials in the delay operator q⁻¹, and the filters that they define.

A monic polynomial is P = I - Σₖ pₖ Δᵏ q⁻¹, and is stored as the array [k, p, p] of the pₖ. In the lag basis,
Δ = q⁻¹, and they are ordinary lag coefficients. In the difference basis, Δ = 1 - q⁻¹: they multiply differences, which
stay far from collinear when a log is oversampled and all poles are near 1.
"""

import functools
import math

import numpy as np

from costtogo._compiler.dispatch import kernel
from costtogo._utils.types import BoolArray, ComplexArray, FloatArray

# Added at each step of a filter, so that a decaying response never becomes subnormal, which is slow.
_SUBNORMAL_GUARD = 1e-100


@kernel
def apply_inverse_filter(lag_coefficients: FloatArray, signals: FloatArray, is_start: BoolArray) -> None:
    """Run signals[t] += Σₖ lag_coefficients[k] signals[t-1-k] in place, from rest at each start.

    `signals` is [row, p, column]; the columns are filtered independently.
    """
    order, size, _ = lag_coefficients.shape
    row_count, _, column_count = signals.shape
    age = 0
    for t in range(row_count):
        if is_start[t]:
            age = 0
        for lag in range(min(order, age)):
            for i in range(size):
                current = signals[t, i]
                for j in range(size):
                    weight = lag_coefficients[lag, i, j]
                    past = signals[t - 1 - lag, j]
                    for column in range(column_count):
                        current[column] += weight * past[column] + _SUBNORMAL_GUARD
        age += 1


def apply_lowpass_filter(signal: FloatArray, pole: float, is_start: BoolArray) -> FloatArray:
    """Filter a vector by (1 - pole) / (1 - pole q⁻¹), from equilibrium at each start."""
    filtered = np.where(is_start, signal, (1 - pole) * signal)
    apply_inverse_filter(np.full((1, 1, 1), pole), filtered.reshape(-1, 1, 1), is_start)
    return filtered


@functools.cache
def get_basis_matrix(order: int, has_differences: bool = True) -> FloatArray:
    """Return M with Δᵏ = Σᵢ M[i, k] q⁻ⁱ. It is its own inverse."""
    entries = [[math.comb(k, i) * (-1.0) ** i for k in range(order)] for i in range(order)]
    return np.array(entries).reshape(order, order) if has_differences else np.eye(order)


def change_basis(coefficients: FloatArray, has_differences: bool = True) -> FloatArray:
    """Convert difference coefficients to lag coefficients, or back."""
    order = len(coefficients)
    flat = coefficients.reshape(order, math.prod(coefficients.shape[1:]))
    return (get_basis_matrix(order, has_differences) @ flat).reshape(coefficients.shape)


def compute_past_differences(signal: FloatArray, order: int) -> FloatArray:
    """Return Δᵏ signal[t-1] for k < order in a new last axis. The signal is zero before its first row."""
    differences = np.zeros((order, *signal.shape))
    differences[:1, 1:] = signal[:-1]
    for k in range(1, order):
        np.subtract(differences[k - 1, 1:], differences[k - 1, :-1], out=differences[k, 1:])
    return np.moveaxis(differences, 0, -1)


def compute_roots(coefficients: FloatArray, has_differences: bool = True) -> ComplexArray:
    """Return the roots of a monic polynomial, or of each in a batch."""
    *batch_shape, order, size, _ = coefficients.shape
    if order * size <= 1:
        return coefficients.reshape(*batch_shape, order).astype(complex)
    companion = np.zeros((*batch_shape, order * size, order * size))
    companion[..., size:, :] = np.eye((order - 1) * size, order * size)
    lags = get_basis_matrix(order, has_differences) @ coefficients.swapaxes(-3, -2)
    companion[..., :size, :] = lags.reshape(*batch_shape, size, -1)
    return np.linalg.eigvals(companion).astype(complex)


def compute_root_radius(coefficients: FloatArray, has_differences: bool = True) -> float:
    return float(abs(compute_roots(coefficients, has_differences)).max(initial=0))


def build_from_roots(roots: ComplexArray | FloatArray, size: int = 1) -> FloatArray:
    """Return the difference coefficients of the scalar polynomial with these roots, times the identity."""
    lag_coefficients = -np.atleast_1d(np.poly(roots)).real[1:]
    return change_basis(lag_coefficients[:, None, None] * np.eye(size))


def add_root(coefficients: FloatArray, root: float) -> FloatArray:
    """Multiply a monic polynomial by (1 - root q⁻¹)."""
    identity = np.eye(coefficients.shape[1])[None]
    lags = change_basis(coefficients)
    return change_basis(np.concatenate([lags, 0 * identity]) + root * np.concatenate([identity, -lags]))


def remove_root(coefficients: FloatArray, *, is_slowest: bool) -> FloatArray:
    """Remove the slowest or the fastest root of a scalar polynomial. A complex pair counts as a double root."""
    roots = compute_roots(coefficients)
    roots = roots[np.argsort(abs(1 - roots))]
    removed, *remaining = roots if is_slowest else roots[::-1]
    if removed.imag:
        remaining[0] = abs(removed) * np.sign(removed.real)
    return build_from_roots(np.array(remaining))


def limit_roots(coefficients: FloatArray, max_radius: float) -> FloatArray:
    """Move the roots of a polynomial that lie outside a circle to just inside it."""
    roots = compute_roots(coefficients)
    radius = abs(roots).max(initial=0)
    if radius <= max_radius:
        return coefficients
    target = max_radius**1.5
    if coefficients.shape[1] == 1:
        return build_from_roots(roots * target / np.maximum(abs(roots), target))
    factors = (target / radius) ** np.arange(1, len(coefficients) + 1)
    return change_basis(change_basis(coefficients) * factors[:, None, None])
