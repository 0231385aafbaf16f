"""Reference results for the diagnostics, computed without the library."""

import numpy as np


def compute_lstd_covariance(P, cost, features, discount, lag_count=500):
    """Return A⁻¹ΣA⁻ᵀ for LSTD(0) on an aperiodic chain, with Σ summed from the autocovariances of ψD."""
    stationary = np.linalg.matrix_power(P, lag_count)[0]
    A = features.T @ (stationary[:, None] * (features - discount * P @ features))
    values = features @ np.linalg.solve(A, features.T @ (stationary * cost))
    td_errors = cost[:, None] + discount * values - values[:, None]
    pair_probabilities = stationary[:, None] * P
    noise = np.einsum("st,si,sj->ij", pair_probabilities * td_errors**2, features, features)
    mass_at_next_state = np.einsum("st,si->it", pair_probabilities * td_errors, features)
    later_mean = (P * td_errors).sum(axis=1)[:, None] * features
    for _ in range(lag_count):
        autocovariance = mass_at_next_state @ later_mean
        noise += autocovariance + autocovariance.T
        later_mean = P @ later_mean
    inverse = np.linalg.inv(A)
    return inverse @ noise @ inverse.T
