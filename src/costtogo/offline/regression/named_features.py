"""The feature maps that `evaluate(features=...)` offers in place of a selected basis."""

from dataclasses import dataclass

import numpy as np

from costtogo._utils.arguments import check_choice
from costtogo._utils.types import FloatArray
from costtogo.errors import InputError
from costtogo.features import Features, Fourier, Polynomial, Tiles
from costtogo.offline.estimation.row_kernels import SparseRows
from costtogo.offline.log import DecisionLog
from costtogo.offline.regression.basis import Basis, Term

_POLYNOMIAL_DEGREES = {"linear": 1, "quadratic": 2, "cubic": 3}
_MAX_FEATURE_COUNT = 256
_FOURIER_FEATURE_COUNT = 100  # aimed at, with orders from 1 to 7
_MAX_FOURIER_ORDER = 7
_TILES_PER_TILING = 64  # aimed at, with 1 to 8 bins a column
_MAX_BIN_COUNT = 8
_TILING_COUNT = 4
_RIDGE = 1e-4  # only makes the Gram matrix invertible


@dataclass(frozen=True, eq=False)
class _MappedStates:
    features: Features
    center: FloatArray
    scale: FloatArray
    feature_count: int

    def encode_states(self, matrix: FloatArray) -> SparseRows:
        values = self.features((matrix - self.center) / self.scale)
        if isinstance(values, np.ndarray):
            return SparseRows(
                np.tile(np.arange(self.feature_count, dtype=np.int32), (len(matrix), 1)), values
            )
        shape = (len(matrix), -1)
        return SparseRows(values.indices.astype(np.int32).reshape(shape), values.data.reshape(shape))


def _make_feature_map(name: str, corners: FloatArray) -> Features:
    column_count = corners.shape[1]
    if name == "fourier":
        order = np.clip(_FOURIER_FEATURE_COUNT ** (1 / column_count) - 1, 1, _MAX_FOURIER_ORDER)
        return Fourier.covering(corners, order=int(order))
    if name == "tiles":
        bin_count = np.clip(round(_TILES_PER_TILING ** (1 / column_count), 6) - 1, 1, _MAX_BIN_COUNT)
        return Tiles.covering(corners, tilings=_TILING_COUNT, bins=int(bin_count))
    return Polynomial(_POLYNOMIAL_DEGREES[name])


def make_named_basis(log: DecisionLog, sample: FloatArray, name: str, action_count: int) -> Basis:
    """Return the features `name` of the standardised states, with separate coefficients for each action."""
    check_choice("features", name, (*_POLYNOMIAL_DEGREES, "fourier", "tiles"))
    center = sample.mean(axis=0)
    scale = np.where(np.ptp(sample, axis=0) > 0, sample.std(axis=0), 1)
    corners = np.vstack(
        [[block.state.min(axis=0), block.state.max(axis=0)] for block in log.iterate_blocks()]
    )
    features = _make_feature_map(name, (corners - center) / scale)
    feature_count = features(center[None] * 0).shape[1]
    if feature_count > _MAX_FEATURE_COUNT:
        raise InputError(
            f"{len(center)} columns give {feature_count:,} {name} features, and the limit is "
            f"{_MAX_FEATURE_COUNT}; try 'linear', or leave features out"
        )
    terms: list[Term] = [(), (_MappedStates(features, center, scale, feature_count),)]
    return Basis(
        action_terms=terms, other_terms=[], action_count=action_count, reference_action=0, ridge=_RIDGE
    )
