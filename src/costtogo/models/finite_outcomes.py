"""The possible transitions of a finite MDP."""

from typing import NamedTuple

import numpy as np

from costtogo._utils.types import BoolArray, FloatArray, IntArray


class Outcomes(NamedTuple):
    """Transitions in compressed sparse row form.

    The state-action pair with the index s·actions + a has the entries row_offsets[pair]:row_offsets[pair + 1].
    """

    row_offsets: IntArray
    next_state: IntArray
    probability: FloatArray
    cost: FloatArray
    terminated: BoolArray


def expand_row_offsets(row_offsets: IntArray) -> IntArray:
    """Return the row index of each entry of a compressed sparse row structure."""
    return np.repeat(np.arange(len(row_offsets) - 1), np.diff(row_offsets))
