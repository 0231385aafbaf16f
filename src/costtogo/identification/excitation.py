"""Test signals for identification experiments."""

import math

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array, check_integer, make_generator
from costtogo._utils.memory import check_memory
from costtogo._utils.types import FloatArray, Seed
from costtogo.errors import InputError

_MIN_INTERVAL_COUNT = 4


def excitation(
    rows: int, amplitude: ArrayLike, hold: int = 1, centre: ArrayLike = 0.0, *, rng: Seed = 0
) -> FloatArray:
    """Generate an independent random binary signal for each input.

    Two levels put the most power within given limits, and each is used equally often.

    Args:
        rows: The number of samples.
        amplitude: For each input, its distance from `centre`.
        hold: The number of samples after which a signal may switch.
        centre: The mean of all inputs, or of each.
        rng: The seed.

    Returns:
        The signals, as [row, input].

    >>> print(excitation(4, amplitude=10, centre=50).mean())
    50.0
    """
    amplitudes = np.atleast_1d(as_finite_array("amplitude", amplitude))
    centres = as_finite_array("centre", centre).ravel()
    if (amplitudes <= 0).any() or amplitudes.ndim > 1:
        raise InputError(f"amplitude must be one positive number for each input, but is {amplitudes}")
    if len(centres) not in (1, len(amplitudes)):
        raise InputError(f"centre must have 1 or {len(amplitudes)} entries, but has {len(centres)}")
    rows = check_integer("rows", rows)
    hold = check_integer("hold", hold)
    interval_count = math.ceil(rows / hold)
    if interval_count < _MIN_INTERVAL_COUNT:
        raise InputError(
            f"rows={rows} with hold={hold} gives too few switches; use more rows or a shorter hold"
        )
    check_memory("this signal", 8 * rows * len(amplitudes), "use fewer rows")
    balanced = np.outer((-1.0) ** np.arange(interval_count), np.ones(len(amplitudes)))
    signs = make_generator(rng).permuted(balanced, axis=0)
    return centres + amplitudes * np.repeat(signs, hold, axis=0)[:rows]
