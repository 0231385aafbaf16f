"""Features in any form, bound to the states and actions of a source and checked against them."""

import dataclasses
import functools
import inspect
from annotationlib import Format
from collections.abc import Callable

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from costtogo._compiler.simd import copy_aligned
from costtogo._utils.arguments import as_finite_array, check_integer
from costtogo._utils.memory import check_memory
from costtogo._utils.types import Array, FloatArray, IntArray, Matrix, SparseMatrix
from costtogo.core.schema import declare_record
from costtogo.core.spaces import Space
from costtogo.core.state import RunState
from costtogo.errors import InputError
from costtogo.features.encoders import Encoder, EncoderSpec, IdentityEncoder
from costtogo.features.lookup import DenseTable, FeatureTable, OneHotTable, SparseTable
from costtogo.features.maps import Aggregation, Features, FeaturesLike, Function, Tabular

_MIN_SPARSITY = 8  # columns per active entry from which sparse kernels beat vectorised dense ones


def _has_action_parameter(function: Callable[..., ArrayLike]) -> bool:
    try:
        inspect.signature(function, annotation_format=Format.FORWARDREF).bind(0)
    except TypeError:
        return True
    except ValueError:  # a built-in function has no signature
        pass
    return False


def _call_function(features: Function, states: Array, *action: int) -> FloatArray:
    """Each output is copied, since the function may reuse its buffer."""
    if features.batched:
        output = features(states, *(np.full(len(states), index) for index in action))
        return as_finite_array("the features", output).copy()
    return as_finite_array(
        "the features", [np.array(features(state, *action), subok=True) for state in states]
    )


@declare_record(
    "Basis",
    *("features", "space", "actions"),
    renamed={"features": "stored_features", "actions": "action_count"},
    function_keys=("features",),
)
class Basis:
    """The feature vectors of a space. `action_count` is None for a function of the state alone.

    A *feature matrix* has `rows_per_state` rows for each state, and `width` columns. For a Q-function with one
    row per state, each action has its own block of `width` parameters.
    """

    def __init__(self, features: FeaturesLike, space: Space, action_count: int | None) -> None:
        if callable(features) and not isinstance(features, Features | Function):
            features = Function(features)
        self.features = features
        self.space = space
        self.state_count = space.cardinality  #: None for real-valued states
        self.action_count = action_count
        self.rows_per_state = 1
        self.width = 0  # unknown until the first features are computed
        self.is_tabular = isinstance(features, Tabular) or (features is None and bool(space.cardinality))
        self.matrix = self._make_matrix()  #: of all states, if they are finitely many
        sample = self.compute_matrix(space.get_example_row()) if self.matrix is None else self.matrix
        self.width = sample.shape[1]
        self.is_sparse = not isinstance(sample, np.ndarray)
        #: The mean number of stored entries in a row.
        self.active_count = max(1, round(sample.size / sample.shape[0]))
        block_count = (self.action_count or 1) if self.rows_per_state == 1 else 1
        self.action_offset = self.width if block_count > 1 else 0
        self.parameter_count = self.width * block_count
        if not self.parameter_count:
            raise InputError("features must have at least one column")
        check_memory(f"{self.parameter_count:,} parameters", 4 * self.parameter_count, "use fewer features")
        if isinstance(self.matrix, np.ndarray):
            self.matrix = copy_aligned(self.matrix).reshape(self.matrix.shape)

    def _make_matrix(self) -> Matrix | None:
        features = self.features
        if self.is_tabular:
            return self._make_identity(features if isinstance(features, Tabular) else Tabular())
        if not isinstance(features, Features | Function | None):
            return self._convert_array(features.matrix() if isinstance(features, Aggregation) else features)
        if self.state_count:
            return self.compute_matrix(self.space.to_label(np.arange(self.state_count)))
        return None

    def _make_identity(self, features: Tabular) -> SparseMatrix:
        if not self.state_count:
            raise InputError(
                "Tabular features need states of an integer type, but the states are real-valued"
            )
        self._set_state_count(check_integer("states", features.states or self.state_count))
        if self.action_count:
            action_count = check_integer("actions", features.actions or self.action_count)
            if action_count < self.action_count:
                raise InputError(
                    f"features has {action_count} actions, but the source has {self.action_count}"
                )
            self.action_count = action_count
            self.rows_per_state = action_count
        row_count = self.state_count * self.rows_per_state
        remedy = "number the states from 0 without gaps, or give features"
        check_memory(f"a table of {self.state_count:,} states", 6 * row_count, remedy)
        return scipy.sparse.eye_array(row_count, format="csr")

    def _set_state_count(self, state_count: int) -> None:
        """A log may miss the last states, so only there can features have more rows than the space has states."""
        expected = self.space.cardinality or 0
        if state_count < expected or (self.space.is_cardinality_known and state_count != expected):
            raise InputError(
                f"features has rows for {state_count} states, but the states run to {expected - 1}"
            )
        self.state_count = state_count

    def _convert_array(self, features: ArrayLike | SparseMatrix) -> Matrix:
        if not self.state_count:
            raise InputError(
                "an array of features needs states of an integer type; convert them, or give a feature map"
            )
        if scipy.sparse.issparse(features):
            matrix = scipy.sparse.csr_array(features, dtype=float, copy=True)
            try:
                matrix.check_format()
            except ValueError as error:
                raise InputError(f"features is not a valid sparse matrix: {error}") from None
            if matrix.ndim != 2:
                raise InputError(f"sparse features must have shape [s, d], but have shape {matrix.shape}")
            as_finite_array("features", matrix.data)
            self._set_state_count(matrix.shape[0])
            return matrix
        array = as_finite_array("features", features)
        if array.ndim == 3 and self.action_count:
            self.action_count = max(self.action_count, array.shape[1])
        matrix = self._flatten_actions(array)
        self._set_state_count(len(array))
        active_count = np.count_nonzero(matrix, axis=1).max()
        if matrix.shape[1] >= _MIN_SPARSITY * active_count or active_count == 1:
            return scipy.sparse.csr_array(matrix)
        return matrix

    def _flatten_actions(self, array: FloatArray) -> FloatArray:
        has_action_axis = array.ndim == 3 and array.shape[1] == (self.action_count or 1)
        if not (has_action_axis or array.ndim in (1, 2)) or not array.size:
            expected = f"[s, d] or [s, {self.action_count}, d]" if self.action_count else "[s, d]"
            raise InputError(f"features must have shape {expected}, but have shape {array.shape}")
        rows_per_state = array.shape[1] if has_action_axis else 1
        matrix = array.reshape(len(array) * rows_per_state, -1)
        if self.width and (rows_per_state, matrix.shape[1]) != (self.rows_per_state, self.width):
            raise InputError(
                f"the feature function must give the same number of features for every state: "
                f"it gave shape {(self.rows_per_state, self.width)}, and then {(rows_per_state, matrix.shape[1])}"
            )
        self.rows_per_state = rows_per_state
        return matrix

    @property
    def stored_features(self) -> FeaturesLike:
        """What a saved result holds. A function cannot be stored, but on finitely many states its values can."""
        if not isinstance(self.features, Function) or self.matrix is None:
            return self.features
        if self.rows_per_state == 1:
            return self.matrix
        return self.matrix.reshape(-1, self.rows_per_state, self.width)

    def compute_matrix(self, states: Array) -> Matrix:
        """Compute the feature matrix of rows of states, for a feature map, a function or the states themselves."""
        if isinstance(self.features, Features):
            return self.features(states)
        if not isinstance(self.features, Function):
            return states
        if self.action_count and _has_action_parameter(self.features.function):
            outputs = [_call_function(self.features, states, action) for action in range(self.action_count)]
            array = as_finite_array("the features", outputs)
            array = array.reshape(*array.shape[:2], -1).swapaxes(0, 1)
        else:
            array = _call_function(self.features, states)
        if array.shape[:1] != (len(states),):
            raise InputError(f"the feature function gave shape {array.shape} for {len(states)} states")
        return np.ascontiguousarray(self._flatten_actions(array))

    def to_index(self, labels: ArrayLike) -> IntArray:
        """Convert the source's labels of states to their indices."""
        return dataclasses.replace(self.space, cardinality=self.state_count).to_index(labels)

    def make_table(self, matrix: Matrix) -> FeatureTable:
        """View a feature matrix as the component that kernels read."""
        if self.is_tabular:
            return OneHotTable(self.rows_per_state)
        if isinstance(matrix, np.ndarray):
            return DenseTable(matrix.reshape(-1), self.width, self.rows_per_state, self.action_offset)
        row_offsets = np.asarray(matrix.indptr, np.int64)
        columns = np.asarray(matrix.indices, np.int64)
        return SparseTable(row_offsets, columns, matrix.data, self.rows_per_state, self.action_offset)

    @functools.cached_property
    def table(self) -> FeatureTable:
        """The table of all states. For real-valued states it holds one example, until the caller replaces it."""
        if self.matrix is None:
            return self.make_table(self.compute_matrix(self.space.get_example_row()))
        return self.make_table(self.matrix)

    def declare_encoder(self, state: RunState, state_count: int) -> tuple[Encoder, FeatureTable]:
        """Return an encoder of real-valued states, and a table with room for `state_count` of them.

        For a `Function`, Python computes the features and the encoder only copies them.
        """
        if isinstance(self.features, Features):
            spec = self.features.make_encoder(self.space.size)
        else:
            spec = EncoderSpec(IdentityEncoder(), self.width * self.rows_per_state)
        table = spec.declare_table(state, state_count, self.action_offset)
        if isinstance(table, DenseTable):
            table = table._replace(width=self.width, rows_per_state=self.rows_per_state)
        return spec.encoder, table

    @property
    def has_unit_scale(self) -> bool:
        """Whether the largest possible magnitude of every feature is known to be 1."""
        return self.features.has_unit_scale if isinstance(self.features, Features) else self.is_one_hot

    @functools.cached_property
    def is_one_hot(self) -> bool:
        """Whether each feature vector has at most one entry that is not zero, and that entry is 1."""
        if self.matrix is None:
            return self.is_sparse and self.active_count == 1
        if isinstance(self.matrix, np.ndarray):
            return False
        return bool(np.diff(self.matrix.indptr).max() <= 1 and (self.matrix.data == 1).all())

    def expand_actions(self, matrix: Matrix) -> Matrix:
        """Expand a feature matrix to a row for each state and action, and a column for each parameter."""
        if not (self.action_offset and self.action_count):
            return matrix
        blocks = scipy.sparse.kron(scipy.sparse.eye_array(self.action_count), matrix, format="csr")
        rows = blocks[np.arange(blocks.shape[0]).reshape(self.action_count, -1).T.ravel()]
        return rows if self.is_sparse else rows.toarray()

    def compute_values(self, theta: FloatArray, matrix: Matrix) -> FloatArray:
        """Return the values [..., state] or [..., state, action], for `theta` of shape [..., parameter]."""
        blocks = theta.reshape(-1, self.width)
        if self.is_sparse and matrix.size < self.width:  # a product with all blocks would first copy them
            values = np.array([matrix @ block for block in blocks])
        else:
            values = (matrix @ blocks.T).T
        if self.action_offset:
            return values.reshape(*theta.shape[:-1], -1, matrix.shape[0]).swapaxes(-1, -2)
        action_axis = (self.action_count,) if self.action_count else ()
        return values.reshape(*theta.shape[:-1], -1, *action_axis)
