"""Convert each form of `evaluate`'s argument `policy` to a function of the state matrix."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl
import scipy.sparse
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_float_array
from costtogo._utils.types import FloatArray
from costtogo.errors import InputError
from costtogo.offline.log import DecisionLog
from costtogo.offline.policies import DecisionPolicy, PolicyFunction
from costtogo.offline.policy_tables import normalize_probabilities, read_table_policy
from costtogo.tables.labels import Label
from costtogo.tables.sources import PandasFrame, TableSource

type PolicyArgument = DecisionPolicy | Callable[[pl.DataFrame], ArrayLike] | TableSource | ArrayLike


def _find_action_indices(log: DecisionLog, labels: Sequence[Label]) -> list[int]:
    """Return the index of each action in the log, or -1."""
    indices: dict[Label, int] = {str(action): index for index, action in enumerate(log.actions)}
    indices |= {action: index for index, action in enumerate(log.actions)}
    return [
        indices.get(label, indices.get(str(label).lower(), indices.get(str(label), -1))) for label in labels
    ]


def _convert_action_vector(log: DecisionLog, actions: list[Label]) -> FloatArray:
    indices = np.array(_find_action_indices(log, actions))
    is_unknown = indices < 0
    if is_unknown.any():
        if not all(isinstance(action, int) and 0 <= action < len(log.actions) for action in actions):
            raise InputError(
                f"policy must hold actions of the log or their indices, but holds {actions[is_unknown.argmax()]!r}"
            )
        indices = np.array(actions)
    return 1.0 * (indices[:, None] == np.arange(len(log.actions)))


def _convert_array(log: DecisionLog, value: ArrayLike, matrix: FloatArray) -> FloatArray:
    """Check one action or one distribution for each state, and turn rows of NaN into zeros."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError("policy must have the same number of probabilities in each state") from None
    shape = (len(matrix), len(log.actions))
    if array.shape == shape[:1]:
        return _convert_action_vector(log, array.tolist())
    if array.shape != shape:
        raise InputError(
            f"policy must give an action or {shape[1]} probabilities for each of {shape[0]:,} states, which is the "
            f"shape {shape[:1]} or {shape}, but gives {array.shape}"
        )
    probabilities = as_float_array("policy", array)
    probabilities = np.where(np.isnan(probabilities).all(axis=1, keepdims=True), 0, probabilities)
    normalized: FloatArray = normalize_probabilities(
        scipy.sparse.csr_array(probabilities), lambda row: log.space.list_states(matrix[[row]])[0]
    ).toarray()
    return normalized


def _call_function(
    log: DecisionLog, function: Callable[[pl.DataFrame], ArrayLike], matrix: FloatArray
) -> FloatArray:
    return _convert_array(log, function(log.space.make_frame(matrix)), matrix)


def _call_saved_policy(log: DecisionLog, policy: DecisionPolicy, matrix: FloatArray) -> FloatArray:
    """Apply a policy whose labels may be those of another log."""
    own_matrix = (
        matrix if policy.space == log.space else policy.space.encode_table(log.space.make_frame(matrix))
    )
    own_probabilities = policy.compute_probabilities(own_matrix)
    indices = np.array(_find_action_indices(log, policy.actions))
    is_unknown = (indices < 0) & own_probabilities.any(axis=0)
    if is_unknown.any():
        raise InputError(
            f"the policy takes the action {policy.actions[is_unknown.argmax()]!r}, which the log never shows"
        )
    probabilities = np.zeros((len(matrix), len(log.actions)))
    probabilities[:, indices[indices >= 0]] = own_probabilities[:, indices >= 0]
    return probabilities


def _convert_wide_frame(log: DecisionLog, frame: pl.DataFrame | PandasFrame) -> ArrayLike | None:
    """Return the entries of a frame that has one column for each action in place of the state columns."""
    columns = (
        frame.to_dict()
        if isinstance(frame, pl.DataFrame)
        else {str(title): cells for title, cells in frame.items()}
    )
    if len(columns) != len(log.actions) or {*log.state_columns, log.action_column} & columns.keys():
        return None
    indices = _find_action_indices(log, list(columns))
    array = np.column_stack([np.asarray(cells) for cells in columns.values()])
    is_named_by_action = sorted(indices) == list(range(len(indices)))
    return array[:, np.argsort(indices)] if is_named_by_action else array


def make_policy_function(log: DecisionLog, policy: PolicyArgument) -> PolicyFunction:
    if isinstance(policy, DecisionPolicy):
        return partial(_call_saved_policy, log, policy)
    if callable(policy):
        return partial(_call_function, log, policy)
    array: ArrayLike | None = None
    if isinstance(policy, pl.DataFrame | PandasFrame):
        array = _convert_wide_frame(log, policy)
        if array is None:
            return read_table_policy(policy, log).compute_probabilities
    elif isinstance(policy, str | os.PathLike | pl.LazyFrame | Mapping):
        return read_table_policy(policy, log).compute_probabilities
    else:
        array = policy
    if log.state_matrix is None:
        raise InputError(
            "policy must be a function of a frame of states, a table or a saved policy, since the log's states are "
            f"not tabulated, but is a {type(policy).__name__}"
        )
    return partial(_convert_array, log, array)
