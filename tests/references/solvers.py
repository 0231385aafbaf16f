"""Random problems and exact reference solutions for the solvers. They share no code with the library."""

from fractions import Fraction

import numpy as np
import scipy.sparse
import scipy.special
from hypothesis import strategies as st

SEEDS = st.integers(0, 2**32)


def make_random_lq_problem(rng, n, m):
    """Return A, B, Q, R and N, with a positive definite cost and a spectral radius from 0.3 to 1.4."""
    A = rng.normal(size=(n, n))
    A *= rng.uniform(0.3, 1.4) / abs(np.linalg.eigvals(A)).max()
    factor = rng.normal(size=(n + m, n + m + 1))
    G = factor @ factor.T
    return A, rng.normal(size=(n, m)), G[:n, :n], G[n:, n:], G[:n, n:]


def solve_rational_system(P, termination_probability, b, is_transposed=False):
    """Solve (I - P)x = b exactly. The diagonal of P is replaced by the one that makes each row sum to 1."""
    matrix = -np.frompyfunc(Fraction, 1, 1)(P)
    np.fill_diagonal(matrix, 0)
    np.fill_diagonal(matrix, [Fraction(p) for p in termination_probability] - matrix.sum(axis=1))
    rows = np.column_stack([matrix.T if is_transposed else matrix, [Fraction(entry) for entry in b]])
    for k in range(len(rows)):
        pivot_row = rows[k] / rows[k, k]
        rows -= np.outer(rows[:, k], pivot_row)
        rows[k] = pivot_row
    return rows[:, -1].astype(float)


def make_stiff_chain(rng, state_count, max_exponent):
    """Return P and the termination probabilities of an irreducible chain with entries down to 10^-max_exponent."""
    is_edge = rng.random((state_count, state_count + 1)) < 0.3
    is_edge[:, :-1] |= np.roll(np.eye(state_count, dtype=bool), 1, axis=1)
    is_edge[0, -1] = True
    exponents = rng.uniform(0, max_exponent, is_edge.shape) * rng.integers(2, size=is_edge.shape)
    exponents[:, -1] = rng.uniform(max_exponent / 2, max_exponent, state_count)
    weights = is_edge * 10**-exponents
    weights /= weights.sum(axis=1, keepdims=True)
    return weights[:, :-1], weights[:, -1]


def make_majority_chain(player_count, mutation_rate=0.01):
    """Return the sparse P of a birth-death chain with two metastable ends, and its stationary distribution.

    The state is the number of players who chose 1. One player at a time follows the majority, or mutates.
    """
    count = np.arange(player_count + 1)
    choice_probability = 0.5 + np.sign(count - player_count / 2) * (1 - mutation_rate) / 2
    up = (1 - count / player_count) * choice_probability
    down = count / player_count * (1 - choice_probability)
    P = scipy.sparse.diags_array([down[1:], 1 - up - down, up[:-1]], offsets=[-1, 0, 1], format="csr")
    log_weights = np.cumsum(np.log([1, *(up[:-1] / down[1:])]))  # detailed balance
    return P, scipy.special.softmax(log_weights)
