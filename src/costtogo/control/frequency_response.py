"""The frequency response of a linear system with delayed inputs.

A dead time is an index into the input taps and not a chain of states, so its cost is linear in its length.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from costtogo._utils.types import ComplexArray, FloatArray

_SLOW_POLE_RADIUS = 0.9  # the phase of a faster pole changes little between two frequencies of a grid


class DelaySystem(NamedTuple):
    """s⁺ = A s + Σₖ B[k] v[t-k],  output = C s + Σₖ D[k] v[t-k]."""

    A: FloatArray
    B: FloatArray  #: [lag, state, input]
    C: FloatArray
    D: FloatArray  #: [lag, output, input]


class FrequencyResponse(NamedTuple):
    response: ComplexArray  #: [frequency, output, input]
    #: The product of 1 - λ / z over the poles λ that are near or outside the unit circle. The other factors
    #: of det(I - A / z) do not encircle the origin, and would only make its phase harder to follow.
    characteristic: ComplexArray


def _apply_resolvent(
    left: ComplexArray, T: ComplexArray, right: ComplexArray, z: ComplexArray
) -> ComplexArray:
    """left (zI - T)⁻¹ right as [frequency, row, column], for an upper triangular T."""
    if len(left) > right.shape[1]:  # the work grows with the rows, so solve the transposed problem
        return _apply_resolvent(right.T[:, ::-1], T.T[::-1, ::-1].copy(), left.T[::-1], z).mT
    inverse_diagonal = 1 / (z - np.diag(T)[:, None])
    solution = np.empty((len(T), len(z), len(left)), complex)
    flat_solution = solution.reshape(len(T), -1)
    for j, column in enumerate(np.ascontiguousarray(T.T)):
        coupling = (column[:j] @ flat_solution[:j]).reshape(solution.shape[1:])
        solution[j] = (left[:, j] + coupling) * inverse_diagonal[j, :, None]
    return (flat_solution.T @ right).reshape(len(z), len(left), right.shape[1])


def compute_frequency_response(system: DelaySystem, z: ComplexArray) -> FrequencyResponse:
    """Evaluate `system` at the points `z` of the unit circle, by substitution on the Schur form of A."""
    T, unitary = scipy.linalg.schur(system.A.astype(complex), check_finite=False)
    lag_count, output_count, input_count = system.D.shape
    delays = np.vander(z.conj(), lag_count, increasing=True)
    response = (delays @ system.D.reshape(lag_count, -1)).reshape(len(z), output_count, input_count)
    lags, inputs = np.nonzero(system.B.any(axis=1))
    if len(lags):
        taps = unitary.conj().T @ system.B[lags, :, inputs].T
        terms = _apply_resolvent(system.C @ unitary, T, taps, z) * delays[:, None, lags]
        response += (terms.reshape(-1, len(lags)) @ np.eye(input_count)[inputs]).reshape(response.shape)
    poles = np.diag(T)
    slow_poles = poles[abs(poles) > _SLOW_POLE_RADIUS]
    return FrequencyResponse(response, (1 - np.outer(slow_poles, z.conj())).prod(axis=0))
