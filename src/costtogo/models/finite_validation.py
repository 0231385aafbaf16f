"""Validate the arguments of `FiniteMDP`, and convert them to its layout."""

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array, as_float_array
from costtogo._utils.memory import check_memory
from costtogo._utils.types import Array, BoolArray, FloatArray, Matrix
from costtogo.errors import InputError

type MatrixLike = ArrayLike | scipy.sparse.sparray | scipy.sparse.spmatrix

#: A dense transition matrix with at most this many entries stays dense, because its products are faster.
MAX_SMALL_ENTRY_COUNT = 10_000
_MAX_SPARSE_DENSITY = 0.1  # a larger matrix with fewer non-zeros is stored as a sparse matrix
_NUMBERS_PER_ENTRY = 6  # at the peak of construction: indices and values, in up to three copies
_SUM_TOLERANCE = 1e-5  # admits probabilities that were computed in float32


def check_model_size(state_count: int, action_count: int, outcome_count: int, remedy: str) -> None:
    """Raise an error before a sparse MDP with `outcome_count` outcomes for each pair exhausts the memory."""
    number_count = _NUMBERS_PER_ENTRY * state_count * action_count * (outcome_count + 1)
    check_memory(f"an MDP with {state_count:,} states and {action_count:,} actions", number_count, remedy)


def as_matrix_or_tensor(name: str, value: MatrixLike) -> Matrix:
    """Convert `value` to a float array, unless it is sparse."""
    return value if scipy.sparse.issparse(value) else as_float_array(name, value)


def get_mdp_shape(P: Matrix) -> tuple[int, int]:
    """Return the numbers of states and actions of P[s, a, s'] or P[s·actions + a, s']."""
    if 0 not in P.shape:
        if P.ndim == 3 and P.shape[0] == P.shape[2]:
            return P.shape[0], P.shape[1]
        if P.ndim == 2 and P.shape[0] % P.shape[1] == 0:
            return P.shape[1], P.shape[0] // P.shape[1]
    raise InputError(
        f"P must have shape [s, a, s'], but has shape {P.shape}; for P[a, s, s'] use from_mdptoolbox"
    )


def split_cost(
    cost: MatrixLike, shape: tuple[int, int], transition_shape: tuple[int, ...]
) -> tuple[FloatArray, Matrix | None]:
    """Return the costs [s, a] and None, or zeros and the costs [s·actions + a, s'] of the transitions."""
    state_count = shape[0]
    if scipy.sparse.issparse(cost):
        matrix = scipy.sparse.csr_array(cost, dtype=float)
        expected_shape = (state_count * shape[1], state_count)
        if matrix.shape != expected_shape:
            raise InputError(f"a sparse cost must have shape {expected_shape}, but has shape {matrix.shape}")
        as_finite_array("cost.data", matrix.data)
        return np.zeros(shape), matrix
    array = as_float_array("cost", cost)
    if array.shape == (state_count,):
        array = array[:, None]
    elif array.shape not in ((), shape):
        if array.shape not in ((*shape, state_count), transition_shape):
            raise InputError(
                f"cost must have shape {shape} or {(*shape, state_count)}, but has shape {array.shape}"
            )
        return np.zeros(shape), as_finite_array("cost", array).reshape(-1, state_count)
    return np.broadcast_to(array, shape), None


def as_unmasked_array(name: str, value: ArrayLike) -> Array:
    """Convert `value` to an array of its own dtype, which may have no way to mark a missing entry."""
    if np.ma.is_masked(value):
        raise InputError(f"{name} must have no missing entries, but {np.ma.count_masked(value)} are masked")
    return np.asarray(value)


def as_action_mask(allowed: ArrayLike | None, shape: tuple[int, int]) -> BoolArray:
    """Convert the argument `allowed` to a new Boolean array."""
    mask = np.ones(shape, bool) if allowed is None else as_unmasked_array("allowed", allowed).astype(bool)
    if mask.shape != shape:
        raise InputError(f"allowed must have shape {shape}, but has shape {mask.shape}")
    return mask


def as_state_mask(name: str, states: ArrayLike | None, state_count: int) -> BoolArray:
    """Convert state indices, or one Boolean for each state, to a new Boolean array."""
    if states is None:
        return np.zeros(state_count, bool)
    array = as_unmasked_array(name, states)
    if array.dtype == bool and array.shape == (state_count,):
        return array.copy()
    indices = np.arange(state_count)
    if array.dtype == bool or not np.isin(array, indices).all():
        raise InputError(
            f"{name} must be state indices from 0 to {state_count - 1}, or one Boolean for each state, "
            f"but is {array}"
        )
    return np.isin(indices, array)


def as_start_distribution(start: ArrayLike | None, is_terminal: BoolArray) -> FloatArray:
    """Convert the argument `start` to probabilities. The default is uniform on the non-terminal states."""
    state_count = len(is_terminal)
    if start is None:
        if is_terminal.all():
            raise InputError("every state is terminal; at least one must not be, or `start` must be given")
        start = ~is_terminal / (~is_terminal).sum()
    elif np.ndim(start) == 0:
        start = as_state_mask("start", np.atleast_1d(start), state_count)
    probabilities = as_finite_array("start", start)
    total = probabilities.sum()
    if probabilities.shape != (state_count,) or (probabilities < 0).any() or abs(total - 1) > _SUM_TOLERANCE:
        raise InputError(
            f"start must be one state, or {state_count} probabilities that sum to 1, but is {probabilities}"
        )
    return probabilities / total


def normalize_transitions(P: Matrix, is_active: BoolArray) -> Matrix:
    """Return a copy of P[s·actions + a, s'] whose rows sum to 1 where is_active[s, a], and are zero elsewhere."""
    is_active_row = is_active.ravel()
    if scipy.sparse.issparse(P):
        sparse = scipy.sparse.csr_array(P, dtype=float, copy=True)
        sparse.data[np.repeat(~is_active_row, np.diff(sparse.indptr))] = 0
        sparse.sum_duplicates()
        sparse.eliminate_zeros()
        sparse.data /= np.repeat(_check_row_sums(sparse, is_active), np.diff(sparse.indptr))
        return sparse
    if not is_active_row.all():
        P = np.where(is_active_row[:, None], P, 0)
    P = P / _check_row_sums(P, is_active)[:, None]
    if P.size > MAX_SMALL_ENTRY_COUNT and np.count_nonzero(P) < _MAX_SPARSE_DENSITY * P.size:
        return scipy.sparse.csr_array(P)
    return P


def _check_row_sums(P: Matrix, is_active: BoolArray) -> FloatArray:
    """Return the row sums, with 1 for inactive rows, if the active rows are probability distributions."""
    row_sums = np.where(is_active.ravel(), P @ np.ones(P.shape[1]), 1)
    is_invalid = ~(abs(row_sums - 1) < _SUM_TOLERANCE)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        defect = f"sums to {row_sums[row]:.6g}, not 1"
    elif P.min() < 0:
        row = int(np.flatnonzero((P < 0).sum(axis=1))[0])
        defect = "has a negative entry"
    else:
        return row_sums
    state, action = divmod(row, is_active.shape[1])
    raise InputError(f"the row P[{state}, {action}] (state {state}, action {action}) {defect}")
