"""Feature maps. An array [s, d] or [s, a, d], a sparse matrix or a function is one too.

For a Q-function with features of the state alone, each action has its own copy of the parameters.
"""

from costtogo.features.maps import (
    Aggregation,
    Features,
    Fourier,
    Function,
    Polynomial,
    Quadratic,
    Radial,
    Tabular,
    Tiles,
)

__all__ = [
    "Aggregation",
    "Features",
    "Fourier",
    "Function",
    "Polynomial",
    "Quadratic",
    "Radial",
    "Tabular",
    "Tiles",
]
