"""The two compiled halves of a Bellman backup: the expectation and the minimisation."""

import numpy as np

from costtogo._compiler.dispatch import kernel
from costtogo._utils.types import FloatArray, IntArray


@kernel
def multiply_sparse_rows(
    row_offsets: IntArray,
    columns: IntArray,
    probabilities: FloatArray,
    value: FloatArray,
    out: FloatArray,
    first_row: int,
    stop_row: int,
) -> None:
    """Set out = P·value in the rows first_row:stop_row, for P in compressed sparse row form."""
    # Unsigned indices spare Numba's test for negative ones.
    for row in range(np.uintp(first_row), np.uintp(stop_row)):
        total = 0.0
        for entry in range(np.uintp(row_offsets[row]), np.uintp(row_offsets[row + np.uintp(1)])):
            total += probabilities[entry] * value[np.uintp(columns[entry])]
        out[row] = total


@kernel
def apply_backup(
    q: FloatArray,
    cost: FloatArray,
    discount: float,
    value: FloatArray,
    actions: IntArray,
    tie_tolerance: float,
) -> tuple[float, float, int]:
    """Set q = cost + discount·q and value = min q, and replace actions that are worse by `tie_tolerance`.

    Returns:
        The smallest and the largest change of a value, and the number of changed actions.
    """
    min_change = np.inf
    max_change = -np.inf
    changed_count = 0
    for state in range(len(q)):
        best_action = 0
        best_q = np.inf
        for action in range(q.shape[1]):
            action_q = cost[state, action] + discount * q[state, action]
            q[state, action] = action_q
            # Conditional expressions compile without branches, which would be mispredicted.
            best_action = action if action_q < best_q else best_action
            best_q = action_q if action_q < best_q else best_q
        if q.shape[1] > 1 and q[state, np.uintp(actions[state])] > best_q + tie_tolerance:
            actions[state] = best_action
            changed_count += 1
        change = best_q - value[state]
        value[state] = best_q
        min_change = change if change < min_change else min_change
        max_change = change if change > max_change else max_change
    return min_change, max_change, changed_count
