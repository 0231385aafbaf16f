"""Find the uncontrollable and unobservable modes of x⁺ = Ax + Bu, y = Cx, independently of the units."""

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_float_array, check_range
from costtogo._utils.matrices import as_plant_matrices
from costtogo._utils.types import ComplexArray, FloatArray

_RANK_TOLERANCE = 1e-10  # singular values of the scaled matrices below this are rounding errors
_EIGENVECTOR_TOLERANCE = 1e-13  # a left eigenvector with a smaller product with B is orthogonal to it
_UNIT_CIRCLE_TOLERANCE = 1e-12  # rounding moves a simple mode less far from the unit circle

#: Eigenvalues, which NumPy returns as real numbers if it can.
type Modes = FloatArray | ComplexArray


def _compute_state_scale(A: FloatArray, B: FloatArray) -> FloatArray:
    """Return how far the inputs could move each state if no terms cancelled: a natural unit for the state."""
    spectral_radius = abs(np.linalg.eigvals(abs(A))).max()
    normalized_A = abs(A) / (spectral_radius or 1.0)
    response = abs(B).sum(axis=1)
    scale = response
    for _ in range(len(A) - 1):
        response = normalized_A @ response
        scale = np.maximum(scale, response)
    return scale


def _normalize_columns(B: FloatArray) -> FloatArray:
    largest_entry = abs(B).max(axis=0)
    return B / np.where(largest_entry, largest_entry, 1)


def _find_controllable_basis(A: FloatArray, B: FloatArray) -> FloatArray:
    """Return an orthonormal basis of the controllable subspace, by the staircase algorithm."""
    basis = np.empty((len(A), 0))
    candidates = B
    threshold = _RANK_TOLERANCE
    while candidates.size and basis.shape[1] < len(A):
        for _ in range(2):  # Gram-Schmidt needs a second pass to stay orthogonal
            candidates = candidates - basis @ (basis.T @ candidates)
        directions, singular_values, _ = np.linalg.svd(candidates, full_matrices=False)
        directions = directions[:, singular_values > threshold]
        basis = np.hstack([basis, directions])
        candidates = A @ directions
        threshold = _RANK_TOLERANCE * float(abs(A).max())
    return basis


def compute_uncontrollable_block(A: FloatArray, B: FloatArray) -> FloatArray:
    """Return a square matrix whose eigenvalues are the uncontrollable modes of (A, B)."""
    state_scale = _compute_state_scale(A, B)
    is_connected = state_scale != 0
    disconnected_block = A[np.ix_(~is_connected, ~is_connected)]
    if not is_connected.any():
        return disconnected_block
    A = A[np.ix_(is_connected, is_connected)]

    # Rescale the inputs, and then the states.
    row_scale = state_scale[is_connected, None]
    B = _normalize_columns(B[is_connected] / row_scale) * row_scale
    state_scale = _compute_state_scale(A, B)
    A = A * state_scale / state_scale[:, None]
    B = _normalize_columns(B / state_scale[:, None])

    # The staircase handles repeated modes, whose eigenvectors are ill-conditioned.
    basis = _find_controllable_basis(A, B)
    complement = scipy.linalg.null_space(basis.T)
    staircase_block = complement.T @ A @ complement

    # The Popov-Belevitch-Hautus test finds the modes that rounding hides in a long staircase.
    modes, left_eigenvectors = np.linalg.eig(basis.T @ A.T @ basis)
    is_orthogonal = abs(left_eigenvectors.T @ basis.T @ B).max(axis=1) < _EIGENVECTOR_TOLERANCE
    return scipy.linalg.block_diag(disconnected_block, staircase_block, np.diag(modes[is_orthogonal]))


def select_unstable_modes(modes: Modes, discount: float = 1.0) -> Modes:
    """Return the modes λ with √discount·|λ| ≥ 1."""
    discount = check_range("discount", discount, 0, 1, "(]")
    return modes[np.sqrt(discount) * abs(modes) >= 1 - _UNIT_CIRCLE_TOLERANCE]


def uncontrollable_modes(A: ArrayLike, B: ArrayLike) -> Modes:
    """Find the eigenvalues of A that no feedback can move.

    Args:
        A: The (n, n) state matrix.
        B: The (n, m) input matrix.

    Returns:
        The uncontrollable modes, with their multiplicities.
    """
    return np.linalg.eigvals(compute_uncontrollable_block(*as_plant_matrices(A, B)))


def unobservable_modes(A: ArrayLike, C: ArrayLike) -> Modes:
    """Find the eigenvalues of A that do not appear in the output Cx.

    Args:
        A: The (n, n) state matrix.
        C: The (p, n) output matrix, or a state cost Q.

    Returns:
        The unobservable modes, with their multiplicities.
    """
    dual_plant = as_plant_matrices(as_float_array("A", A).T, as_float_array("C", C).T, "C transposed")
    return np.linalg.eigvals(compute_uncontrollable_block(*dual_plant))


def is_controllable(A: ArrayLike, B: ArrayLike) -> bool:
    """Test whether the inputs can steer any state to any other.

    Args:
        A: The (n, n) state matrix.
        B: The (n, m) input matrix.

    Returns:
        True if there is no uncontrollable mode.
    """
    return not uncontrollable_modes(A, B).size


def is_stabilisable(A: ArrayLike, B: ArrayLike, discount: float = 1.0) -> bool:
    """Test whether some gain K makes √discount·(A - BK) stable.

    Args:
        A: The (n, n) state matrix.
        B: The (n, m) input matrix.
        discount: The discount factor, in (0, 1].

    Returns:
        True if every uncontrollable mode of √discount·A is inside the unit circle.
    """
    return not select_unstable_modes(uncontrollable_modes(A, B), discount).size


def is_detectable(A: ArrayLike, C: ArrayLike, discount: float = 1.0) -> bool:
    """Test whether every unstable mode of √discount·A appears in the output Cx.

    Args:
        A: The (n, n) state matrix.
        C: The (p, n) output matrix, or a state cost Q.
        discount: The discount factor, in (0, 1].

    Returns:
        True if every unobservable mode of √discount·A is inside the unit circle.
    """
    return not select_unstable_modes(unobservable_modes(A, C), discount).size
