"""The critics' sufficient statistics: regressions on z = (x, u) and on its quadratic features."""

import functools
import math

import numpy as np
import scipy.linalg

from costtogo._compiler.dispatch import kernel
from costtogo._utils.types import FloatArray, IntArray
from costtogo.core.state import RunState
from costtogo.errors import PoorDataError

_EXACT_RESIDUAL_FRACTION = 1e-26  # of the explained sum of squares; less is rounding error
_MIN_EXACT_ROWS_PER_REGRESSOR = 4
_MAX_NEGATIVE_EIGENVALUE = 0.25  # relative to the largest; a more negative one is not attributed to noise


@functools.cache
def _get_upper_triangle(size: int) -> tuple[IntArray, IntArray, FloatArray]:
    rows, columns = np.triu_indices(size)
    return rows, columns, np.where(rows == columns, 1.0, np.sqrt(2))


def compute_quadratic_features(samples: FloatArray) -> FloatArray:
    """Return φ(z) for each row z, such that z'Hz = φ(z)·pack_symmetric(H). No product appears twice."""
    rows, columns, weights = _get_upper_triangle(samples.shape[1])
    return samples[:, rows] * samples[:, columns] * weights


def pack_symmetric(matrices: FloatArray) -> FloatArray:
    """Return the upper triangles as vectors, with √2 on the off-diagonal entries so that norms are preserved."""
    rows, columns, weights = _get_upper_triangle(matrices.shape[-1])
    return matrices[..., rows, columns] * weights


def unpack_symmetric(vectors: FloatArray) -> FloatArray:
    """Invert `pack_symmetric`."""
    size = int(np.sqrt(2 * vectors.shape[-1]))
    rows, columns, weights = _get_upper_triangle(size)
    matrices = np.empty((*vectors.shape[:-1], size, size))
    matrices[..., rows, columns] = vectors / weights
    matrices[..., columns, rows] = vectors / weights
    return matrices


@kernel
def update_qr(factor: FloatArray, residual_squares: FloatArray, samples: FloatArray) -> None:
    """Add the rows [regressors, outputs], which are destroyed, to the factor R of their QR factorisation.

    Givens rotations give the same bits for any chunks, and do not square the condition number.
    """
    regressor_count, width = factor.shape
    for row in range(len(samples)):
        for pivot in range(regressor_count):
            if samples[row, pivot] == 0:
                continue
            upper = factor[pivot, pivot:]
            lower = samples[row, pivot:]
            norm = math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
            cosine = upper[0] / norm
            sine = lower[0] / norm
            for column in range(len(lower)):
                rotated = cosine * upper[column] + sine * lower[column]
                lower[column] = cosine * lower[column] - sine * upper[column]
                upper[column] = rotated
        for output in range(width - regressor_count):
            residual_squares[output] += samples[row, regressor_count + output] ** 2


class Regression:
    """Sufficient statistics for least squares. `subject` names what is learned, in error messages."""

    def __init__(
        self,
        subject: str,
        regressor_count: int,
        output_count: int,
        max_condition: float,
        state: RunState | None = None,
    ) -> None:
        state = state or RunState()
        self.subject = subject
        self.regressor_count = regressor_count
        self.max_condition = max_condition
        self._factor = state.declare_array("factor", (regressor_count, regressor_count + output_count))
        self._residual_squares = state.declare_array("residual_squares", output_count)
        self._row_count = state.declare_array("row_count", 1, np.int64)
        self._is_frozen = state.declare_array("is_frozen", 1, np.bool_)

    @property
    def is_frozen(self) -> bool:
        """Whether `freeze_if_exact` has found that more rows would change nothing."""
        return bool(self._is_frozen[0])

    def add(self, *columns: FloatArray) -> None:
        """Add rows, given as blocks of columns: the regressors, and then the outputs."""
        update_qr(self._factor, self._residual_squares, np.ascontiguousarray(np.hstack(columns)))
        self._row_count += len(columns[0])

    def freeze_if_exact(self) -> None:
        """Set `is_frozen` if the residuals are rounding error."""
        explained_squares = (self._factor[:, self.regressor_count :] ** 2).sum(axis=0)
        has_enough_rows = self._row_count[0] >= _MIN_EXACT_ROWS_PER_REGRESSOR * self.regressor_count
        self._is_frozen[0] = (
            has_enough_rows and (self._residual_squares <= _EXACT_RESIDUAL_FRACTION * explained_squares).all()
        )

    def estimate_relative_error(self) -> float:
        """Return the standard error of the fitted values relative to their size, for the worst output."""
        spare_count = self._row_count[0] - self.regressor_count
        if spare_count <= 0:
            return np.inf
        explained_squares = (self._factor[:, self.regressor_count :] ** 2).sum(axis=0)
        error_squares = self._residual_squares * self.regressor_count / spare_count
        return float(np.sqrt(error_squares / np.where(explained_squares, explained_squares, np.inf)).max())

    def solve(self) -> FloatArray:
        """Return the coefficients, with one row for each output."""
        size = self.regressor_count
        if self._row_count[0] < size:
            raise PoorDataError(
                f"learning {self.subject} takes at least {size} samples, not {self._row_count[0]}"
            )
        norms = np.linalg.norm(self._factor[:, :size], axis=0)
        triangle = self._factor[:, :size] / np.where(norms, norms, 1)
        reciprocal_condition, _ = scipy.linalg.lapack.dtrcon(triangle)
        if not reciprocal_condition * self.max_condition > 1:
            rank = np.linalg.matrix_rank(triangle, rtol=size / self.max_condition)
            raise PoorDataError(
                f"the samples are rank deficient for learning {self.subject}: they span {rank} of {size} directions. "
                "Add random exploration to every input, and start from varied states"
            )
        coefficients, _ = scipy.linalg.lapack.dtrtrs(triangle, self._factor[:, size:])
        return (coefficients / norms[:, None]).T


def project_to_psd(G: FloatArray, scale: FloatArray) -> FloatArray:
    """Remove the negative eigenvalues that noise leaves in a fitted cost matrix. `scale` is each variable's size."""
    units = np.outer(scale, scale)
    eigenvalues, eigenvectors = np.linalg.eigh(G * units)
    if eigenvalues[0] < -_MAX_NEGATIVE_EIGENVALUE * eigenvalues[-1] or eigenvalues[-1] <= 0:
        raise PoorDataError(
            "the costs are not a positive semidefinite quadratic of the states and inputs. If they are rewards, "
            "negate them; if they are noisy, give more samples, or give Q and R"
        )
    return (eigenvectors * eigenvalues.clip(0)) @ eigenvectors.T / units
