"""The feature maps of the library."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from costtogo._compiler.dispatch import compile_for
from costtogo._utils.arguments import as_finite_array, as_float_array, check_integer
from costtogo._utils.memory import check_memory
from costtogo._utils.threads import get_cpu_count, map_ordered
from costtogo._utils.types import FloatArray, Matrix, SparseMatrix
from costtogo.core.schema import declare_record
from costtogo.core.state import RunState
from costtogo.errors import InputError
from costtogo.features.encoders import (
    EncoderSpec,
    FourierEncoder,
    PolynomialEncoder,
    RadialEncoder,
    TileEncoder,
    encode_rows,
)
from costtogo.features.lookup import DenseTable

_MAX_TILE_COUNT = 2**20  # beyond this, tiles are hashed
_MIN_PARALLEL_ENTRIES = 2**20  # below this, starting threads costs more than it saves
_MAX_BOUND = 1e30  # environments give the largest float32 for "no bound"


class Features:
    """The base class of the compiled feature maps for real-valued states."""

    has_unit_scale: ClassVar[bool] = False  #: whether the largest possible magnitude of every feature is 1

    def make_encoder(self, state_size: int) -> EncoderSpec:
        """Make the compiled encoder for states with `state_size` entries."""
        raise NotImplementedError

    def __call__(self, states: ArrayLike) -> Matrix:
        """Compute the features.

        Args:
            states: Rows of states.

        Returns:
            A row of features for each state, as an array or a sparse array.
        """
        rows = np.atleast_1d(as_finite_array("states", states))
        rows = rows.reshape(len(rows), -1)
        spec = self.make_encoder(rows.shape[1])
        entry_count = len(rows) * (spec.active_count or spec.feature_count)
        check_memory("these features", entry_count, "encode fewer states at once")
        table = spec.declare_table(RunState(), len(rows))
        encode = compile_for(encode_rows, spec.encoder, table)
        thread_count = get_cpu_count() if entry_count > _MIN_PARALLEL_ENTRIES else 1
        # An encoder holds scratch arrays, so each thread needs its own.
        specs = [spec, *(self.make_encoder(rows.shape[1]) for _ in range(thread_count - 1))]
        spans = itertools.pairwise(len(rows) * index // thread_count for index in range(thread_count + 1))
        tasks = [
            partial(encode, own.encoder, rows, table, *span) for own, span in zip(specs, spans, strict=True)
        ]
        list(map_ordered(tasks))
        shape = (len(rows), spec.feature_count)
        if isinstance(table, DenseTable):
            return table.values.reshape(shape)
        return scipy.sparse.csr_array((table.values, table.columns, table.row_offsets), shape)


@declare_record("Tabular", "states", "actions")
@dataclass(frozen=True)
class Tabular:
    """One parameter for each state, or for each state and action.

    Args:
        states: The number of states. By default, that of the source.
        actions: The number of actions. By default, that of the source.
    """

    states: int | None = None
    actions: int | None = None


@declare_record("Aggregation", "groups")
@dataclass(frozen=True, eq=False)
class Aggregation:
    """One parameter for each group of states. For real-valued states, use `Tiles` with one tiling.

    Args:
        groups: The group of each state.
    """

    groups: ArrayLike

    def matrix(self) -> SparseMatrix:
        """Return the indicator matrix [state, group]."""
        _, columns = np.unique(np.ravel(self.groups), return_inverse=True)
        return scipy.sparse.csr_array((np.ones(len(columns)), columns, np.arange(len(columns) + 1)))


@dataclass(frozen=True)
class Function:
    """Features that a Python function computes.

    Args:
        function: f(state) returns d features, or a row of them for each action. f(state, action) returns d features.
        batched: Whether f takes rows of states, and not one state at a time.
    """

    function: Callable[..., ArrayLike]
    batched: bool = False

    def __call__(self, *arguments: ArrayLike) -> ArrayLike:
        return self.function(*arguments)


@declare_record("Polynomial", "degree")
@dataclass(frozen=True)
class Polynomial(Features):
    """All monomials of the state variables, the constant first.

    Args:
        degree: The highest total degree.

    >>> print(Polynomial(2)([[2, 3]]))
    [[1. 2. 3. 4. 6. 9.]]
    """

    degree: int

    def make_encoder(self, state_size: int) -> EncoderSpec:
        degree = check_integer("degree", self.degree, 0)
        feature_count = math.comb(state_size + degree, state_size)
        check_memory("this polynomial", 1000 * feature_count, "lower its degree")  # for the list of monomials
        by_degree = (itertools.combinations_with_replacement(range(state_size), k) for k in range(degree + 1))
        indices = {monomial: index for index, monomial in enumerate(itertools.chain(*by_degree))}
        parents = np.array([indices[monomial[:-1]] for monomial in indices])
        variables = np.array([monomial[-1] if monomial else 0 for monomial in indices])
        return EncoderSpec(PolynomialEncoder(parents, variables), feature_count)


@declare_record("Quadratic")
@dataclass(frozen=True)
class Quadratic(Polynomial):
    """The polynomial of degree two. It contains the value of any linear policy on a linear-quadratic plant."""

    degree: int = 2


def _broadcast_to_state(name: str, value: ArrayLike, state_size: int) -> FloatArray:
    array = as_float_array(name, value).ravel()
    if len(array) not in (1, state_size):
        raise InputError(f"{name} has {len(array)} entries, but a state has {state_size}")
    return np.full(state_size, array)


@declare_record("Radial", "centres", "width")
@dataclass(frozen=True, eq=False)
class Radial(Features):
    """The radial basis functions exp(-|x - centre|² / (2 width²)).

    Args:
        centres: One row for each feature.
        width: One number, or one for each state variable.
    """

    centres: ArrayLike
    width: ArrayLike

    has_unit_scale = True

    def make_encoder(self, state_size: int) -> EncoderSpec:
        centres = np.atleast_1d(as_finite_array("centres", self.centres))
        centres = centres.reshape(len(centres), -1)
        width = _broadcast_to_state("width", self.width, state_size)
        if centres.shape[1] != state_size:
            raise InputError(
                f"each centre needs {state_size} coordinates, but centres has shape {centres.shape}"
            )
        if not (width > 0).all():
            raise InputError(f"width must be positive, but is {width}")
        return EncoderSpec(RadialEncoder(centres.T.copy(), 1 / width), len(centres))


@dataclass(frozen=True, eq=False)
class _BoundedFeatures(Features):
    low: ArrayLike
    high: ArrayLike

    has_unit_scale = True

    def __post_init__(self) -> None:
        low, high = self._get_bounds(max(np.size(self.low), np.size(self.high)))
        if not (abs(np.r_[low, high]) < _MAX_BOUND).all():
            name = type(self).__name__
            raise InputError(
                f"{name} needs finite bounds; give some, or take them from data by {name}.covering(states)"
            )
        if not (low < high).all():
            raise InputError(f"each low must be below its high, but low is {low} and high is {high}")

    def _get_bounds(self, state_size: int) -> tuple[FloatArray, FloatArray]:
        return _broadcast_to_state("low", self.low, state_size), _broadcast_to_state(
            "high", self.high, state_size
        )

    @classmethod
    def covering(cls, states: ArrayLike, **settings: Any) -> Self:
        """Make the feature map with the bounds of some states.

        Args:
            states: Rows of states.
            **settings: The other arguments of the class.

        Returns:
            The feature map.
        """
        rows = as_finite_array("states", states)
        low = rows.min(axis=0)
        high = rows.max(axis=0)
        return cls(low, np.where(high > low, high, low + 1 + abs(low)), **settings)


@declare_record("Fourier", "low", "high", "order")
@dataclass(frozen=True, eq=False)
class Fourier(_BoundedFeatures):
    """The Fourier basis cos(π c·x), for x scaled to the unit box and every c in {0, ..., order}ⁿ.

    Args:
        low: The lower bound of each state variable.
        high: The upper bound of each state variable.
        order: The highest frequency along an axis.
    """

    order: int = 3

    def make_encoder(self, state_size: int) -> EncoderSpec:
        low, high = self._get_bounds(state_size)
        order = check_integer("order", self.order, 0)
        feature_count = (order + 1) ** state_size
        check_memory(
            "this Fourier basis", 100 * feature_count, "lower its order, or use Tiles"
        )  # a block of rows
        return EncoderSpec(
            FourierEncoder(low, 1 / (high - low), order, np.zeros(feature_count)), feature_count
        )


@declare_record("Tiles", "low", "high", "tilings", "bins")
@dataclass(frozen=True, eq=False)
class Tiles(_BoundedFeatures):
    """Tile coding: shifted grids, each with one active tile.

    A state outside the bounds falls in the nearest tile. Beyond about a million tiles in all, tiles are hashed
    and may share a parameter.

    Args:
        low: The lower bound of each state variable.
        high: The upper bound of each state variable.
        tilings: The number of grids.
        bins: The number of bins along each axis: one number, or one for each state variable.

    >>> print(Tiles(0, 1, tilings=4)([0.0, 1.0]).sum(axis=1))
    [4. 4.]
    """

    tilings: int = 8
    bins: ArrayLike = 8

    def make_encoder(self, state_size: int) -> EncoderSpec:
        low, high = self._get_bounds(state_size)
        tiling_count = check_integer("tilings", self.tilings)
        check_memory(
            f"{tiling_count:,} tilings", 100 * tiling_count * state_size, "use fewer"
        )  # a block of rows
        bins = _broadcast_to_state("bins", self.bins, state_size)
        bin_counts = np.array([check_integer("bins", value) for value in bins])
        cells_per_axis = bin_counts + 1 if tiling_count > 1 else bin_counts
        # Odd multiples keep the shifts off the diagonal, along which all tilings would generalise alike.
        offsets = (
            np.outer(2 * np.arange(state_size) + 1, np.arange(tiling_count)) % tiling_count / tiling_count
        )
        cell_count = math.prod(cells_per_axis.tolist())
        hash_size = 2 ** max((_MAX_TILE_COUNT // tiling_count).bit_length() - 1, 4)
        encoder = TileEncoder(
            low=low,
            bins_per_unit=bin_counts / (high - low),
            bin_counts=bin_counts,
            cells_per_axis=cells_per_axis,
            offsets=offsets,
            cells_per_tiling=min(cell_count, hash_size),
            is_hashed=cell_count > hash_size,
        )
        return EncoderSpec(encoder, tiling_count * encoder.cells_per_tiling, tiling_count)


#: An array [s, d] or [s, a, d], a sparse matrix, a feature map, a function, or None for the default.
type FeaturesLike = (
    ArrayLike | SparseMatrix | Features | Tabular | Aggregation | Callable[..., ArrayLike] | None
)
