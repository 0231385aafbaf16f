"""NumPy's SFC64 generator on a plain array, so that it is part of a run's state and a draw is inlined."""

import math

import numpy as np
from numpy.typing import NDArray

from costtogo._compiler.dispatch import inline
from costtogo._utils.types import FloatArray

type RngState = NDArray[np.uint64]


def make_rng_state(seed: np.random.SeedSequence) -> RngState:
    """Return the four words of a seeded generator."""
    return np.asarray(np.random.SFC64(seed).state["state"]["state"])


@inline
def draw_bits(rng_state: RngState) -> np.uint64:
    """Draw 64 random bits."""
    a = rng_state[0]
    b = rng_state[1]
    c = rng_state[2]
    counter = rng_state[3]
    word = a + b + counter
    rng_state[0] = b ^ (b >> np.uint64(11))
    rng_state[1] = c + (c << np.uint64(3))
    rng_state[2] = ((c << np.uint64(24)) | (c >> np.uint64(40))) + word
    rng_state[3] = counter + np.uint64(1)
    return word


@inline
def draw_uniform(rng_state: RngState) -> float:
    """Draw a number from [0, 1)."""
    return float(np.int64(draw_bits(rng_state) >> np.uint64(11))) * 2.0**-53


@inline
def draw_normals(rng_state: RngState, out: FloatArray, sample_count: int) -> None:
    """Fill `out[:sample_count]` with standard normal samples, by Marsaglia's polar method."""
    index = 0
    while index < sample_count:
        x = 2 * draw_uniform(rng_state) - 1
        y = 2 * draw_uniform(rng_state) - 1
        squared_radius = x * x + y * y
        if 0 < squared_radius < 1:
            factor = math.sqrt(-2 * math.log(squared_radius) / squared_radius)
            out[index] = x * factor
            out[min(index + 1, sample_count - 1)] = y * factor
            index += 2
