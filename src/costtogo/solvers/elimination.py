"""Sparse Grassmann-Taksar-Heyman (GTH) elimination, which factorises I - P without a subtraction.

Eliminating state k redirects each path i → k → j to i → j. The pivot 1 - P[k, k] is computed as the sum of the
probabilities of leaving k. Every entry of the factors thus has a small relative error, however stiff the chain is.
"""

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from costtogo._compiler.dispatch import kernel
from costtogo._utils.memory import check_memory
from costtogo._utils.types import FloatArray, IntArray, SparseMatrix
from costtogo.errors import NoSolutionError
from costtogo.models.finite_outcomes import expand_row_offsets
from costtogo.solvers.extended_floats import (
    ExtendedArray,
    add_extended,
    add_product,
    divide_extended,
    normalize_extended,
    to_extended,
)

_MAX_UPDATE_COUNT = 2e10  # that of a dense chain with 3,900 states; about a minute
_NUMBERS_PER_ENTRY = 8  # two extended floats and an index, and the keys that locate the initial entries
_NO_STATE = -1


class GTHFactorization:
    """The factors of I - P, for a chain in which every state can reach termination.

    States are eliminated in reverse Cuthill-McKee order, and are numbered in that order. When state k is
    eliminated, it has transitions to or from the states neighbors[offsets[k]:offsets[k + 1]], in ascending order.

    Args:
        P: The transition matrix, with an empty diagonal.
        termination_probability: 1 minus the row sums of P, which the caller knows without that subtraction.
    """

    def __init__(self, P: SparseMatrix, termination_probability: FloatArray) -> None:
        state_count = P.shape[0]
        self._order = scipy.sparse.csgraph.reverse_cuthill_mckee(P)
        P = P[self._order][:, self._order]
        self._offsets, self._neighbors = _compute_fill_pattern(P)
        keys = expand_row_offsets(self._offsets) * state_count + self._neighbors

        def gather_entries(matrix: SparseMatrix) -> ExtendedArray:
            upper = scipy.sparse.triu(matrix, 1)
            entries = np.zeros(len(keys))
            entries[np.searchsorted(keys, upper.row.astype(np.int64) * state_count + upper.col)] = upper.data
            return to_extended(entries)

        self._outflow = gather_entries(P)  # from k to each neighbour
        self._inflow = gather_entries(P.T)  # from each neighbour to k
        self._pivots = to_extended(termination_probability[self._order])
        _eliminate_states(self._offsets, self._neighbors, self._outflow, self._inflow, self._pivots)

    def solve(self, b: FloatArray, is_transposed: bool = False) -> ExtendedArray:
        """Return (I - P)⁻¹b, or (I - P')⁻¹b."""
        lower, upper = (self._outflow, self._inflow) if is_transposed else (self._inflow, self._outflow)
        x = to_extended(b[self._order])
        _substitute_factors(self._offsets, self._neighbors, lower, upper, self._pivots, x)
        return x[np.argsort(self._order)]


def _compute_fill_pattern(P: SparseMatrix) -> tuple[IntArray, IntArray]:
    """Return the offsets and the neighbours, unless the elimination would take too long."""
    state_count = P.shape[0]
    lower = scipy.sparse.tril(P + P.T, -1, format="csr")
    graph = (lower.indptr.astype(np.int64), lower.indices.astype(np.int64))
    offsets = np.zeros(state_count + 1, np.int64)
    description = f"the exact elimination of this ill-conditioned chain of {state_count:,} states"
    remedy = "aggregate its states, or raise its smallest transition probabilities"
    if not _traverse_fill_pattern(*graph, offsets[1:], np.empty(0, np.int64)):
        raise NoSolutionError(f"{description} would take over {_MAX_UPDATE_COUNT:.0e} operations; {remedy}")
    offsets = np.cumsum(offsets)
    check_memory(description, _NUMBERS_PER_ENTRY * int(offsets[-1]), remedy)
    neighbors = np.empty(offsets[-1], np.int64)
    _traverse_fill_pattern(*graph, offsets[:-1].copy(), neighbors)
    return offsets, neighbors


@kernel
def _traverse_fill_pattern(
    row_offsets: IntArray, columns: IntArray, cursors: IntArray, neighbors: IntArray
) -> bool:
    """Advance cursors[k] for each neighbour of k, and store it there unless `neighbors` is empty.

    State i is a neighbour of each state on the paths of the elimination tree from its lower-numbered adjacent
    states, which are the row i of the input. Return False if counting shows that there are too many updates.
    """
    parent = np.full(len(cursors), _NO_STATE)
    last_neighbor = np.full(len(cursors), _NO_STATE)
    update_count = 0
    for i in range(len(cursors)):
        last_neighbor[i] = i
        for entry in range(row_offsets[i], row_offsets[i + 1]):
            k = columns[entry]
            while last_neighbor[k] != i:
                last_neighbor[k] = i
                if len(neighbors):
                    neighbors[cursors[k]] = i
                else:
                    update_count += 2 * cursors[k]
                cursors[k] += 1
                if parent[k] == _NO_STATE:
                    parent[k] = i
                k = parent[k]
        if update_count > _MAX_UPDATE_COUNT:
            return False
    return True


@kernel
def _eliminate_states(
    offsets: IntArray,
    neighbors: IntArray,
    outflow: ExtendedArray,
    inflow: ExtendedArray,
    pivots: ExtendedArray,
) -> None:
    """Turn the flows into the factors, divided by the pivots. `pivots` starts as the termination probabilities."""
    for k in range(len(pivots)):
        start = offsets[k]
        stop = offsets[k + 1]
        pivot = pivots[k]
        for entry in range(start, stop):
            pivot = add_extended(pivot, outflow[entry])
        termination_probability = divide_extended(pivots[k], pivot)
        pivots[k] = pivot
        for entry in range(start, stop):
            outflow[entry] = divide_extended(outflow[entry], pivot)
            inflow[entry] = normalize_extended(inflow[entry])
        for i_entry in range(start, stop):
            i = neighbors[i_entry]
            from_i = inflow[i_entry]
            to_i = outflow[i_entry]
            pivots[i] = add_product(pivots[i], from_i, termination_probability)
            ij_entry = offsets[i]
            for j_entry in range(i_entry + 1, stop):
                while neighbors[ij_entry] != neighbors[j_entry]:  # each later neighbour of k is one of i too
                    ij_entry += 1
                outflow[ij_entry] = add_product(outflow[ij_entry], from_i, outflow[j_entry])
                inflow[ij_entry] = add_product(inflow[ij_entry], inflow[j_entry], to_i)
                ij_entry += 1
        for entry in range(start, stop):
            inflow[entry] = divide_extended(inflow[entry], pivot)


@kernel
def _substitute_factors(
    offsets: IntArray,
    neighbors: IntArray,
    lower: ExtendedArray,
    upper: ExtendedArray,
    pivots: ExtendedArray,
    x: ExtendedArray,
) -> None:
    """Replace the right-hand side `x` by the solution, by forward and backward substitution."""
    for k in range(len(x)):
        x[k] = normalize_extended(x[k])
        for entry in range(offsets[k], offsets[k + 1]):
            x[neighbors[entry]] = add_product(x[neighbors[entry]], lower[entry], x[k])
    for k in range(len(x) - 1, -1, -1):
        total = divide_extended(x[k], pivots[k])
        for entry in range(offsets[k], offsets[k + 1]):
            total = add_product(total, upper[entry], x[neighbors[entry]])
        x[k] = normalize_extended(total)
