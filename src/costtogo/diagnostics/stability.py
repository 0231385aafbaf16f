"""What the matrix A of the linear dynamics dθ/dt = Aθ implies for a stochastic approximation."""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from costtogo._utils.types import FloatArray
from costtogo.schedules import Schedule

_STABILITY_MARGIN = 1e-13  # a real part below this fraction of the spectral radius is rounding error


class Stability(NamedTuple):
    is_stable: bool
    safe_step: float  #: half the largest constant step size for which the mean is stable
    min_step_gain: float  #: step sizes g/n give the rate 1/√n for g above this


def analyze_stability(A: FloatArray) -> Stability:
    """Compute the stability of the mean dynamics, and the step sizes that they allow."""
    eigenvalues = np.linalg.eigvals(A)
    if not len(A) or eigenvalues.real.max() >= -_STABILITY_MARGIN * abs(eigenvalues).max():
        return Stability(is_stable=False, safe_step=0.0, min_step_gain=math.inf)
    return Stability(
        is_stable=True,
        safe_step=float((-eigenvalues.real / abs(eigenvalues) ** 2).min()),
        min_step_gain=float(-0.5 / eigenvalues.real.max()),
    )


def compute_condition_number(A: FloatArray) -> float:
    """Return the condition number, which is infinite for an empty matrix."""
    return float(np.linalg.cond(A)) if len(A) else math.inf


def compute_least_correlation_eigenvalue(gram: FloatArray) -> float:
    """Return the least eigenvalue of a Gram matrix scaled to a unit diagonal, or zero if a column is zero."""
    norms = np.sqrt(np.diag(gram))
    if not norms.all():
        return 0.0
    return max(float(np.linalg.eigvalsh(gram / np.outer(norms, norms))[0]), 0.0)


def compute_iterate_covariance(schedule: Schedule, A: FloatArray, noise: FloatArray) -> FloatArray | None:
    """Return n times the covariance of the last iterate, or None if its error falls more slowly than 1/√n.

    For step sizes like g/n it is the X in (gA + I/2)X + X(gA + I/2)' + g²·noise = 0.
    """
    if schedule.exponent < 1:
        return None
    gain = schedule.initial * schedule.horizon
    if math.isinf(gain):  # the step size is constant
        return None
    shifted = gain * A + np.eye(len(A)) / 2
    if not analyze_stability(shifted).is_stable:
        return None
    return scipy.linalg.solve_continuous_lyapunov(shifted, -(gain**2) * noise)
