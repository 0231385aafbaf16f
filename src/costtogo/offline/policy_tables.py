"""Read a policy from a table of states, actions and perhaps probabilities."""

from collections.abc import Callable

import numpy as np
import scipy.sparse

from costtogo._utils.types import FloatArray, SparseMatrix
from costtogo.errors import InputError
from costtogo.offline.log import DecisionLog
from costtogo.offline.policies import DecisionPolicy, TablePolicy
from costtogo.offline.states import find_free_name
from costtogo.tables.labels import match_labels
from costtogo.tables.numbers import parse_finite_numbers
from costtogo.tables.options import DEFAULT_OPTIONS, ColumnSelection, ReadOptions
from costtogo.tables.reader import read_table
from costtogo.tables.sources import TableSource

_SUM_TOLERANCE = 0.011  # thirds written with two decimals sum to 0.99


def normalize_probabilities(
    probabilities: SparseMatrix, describe_state: Callable[[int], object]
) -> SparseMatrix:
    """Check that each row [state, action] is empty or a distribution, and scale it to sum to exactly 1."""
    totals = probabilities.sum(axis=1)
    is_invalid = ((probabilities < 0).sum(axis=1) > 0) | (
        (totals != 0) & ~(abs(totals - 1) <= _SUM_TOLERANCE)
    )
    if is_invalid.any():
        row = int(is_invalid.argmax())
        values = ", ".join(f"{value:g}" for value in probabilities[[row]].data)
        raise InputError(
            f"the policy's probabilities in state {describe_state(row)!r} are {values}; they must be "
            "non-negative and sum to 1"
        )
    normalized = scipy.sparse.diags_array(1 / np.where(totals == 0, 1, totals)) @ probabilities
    normalized.eliminate_zeros()
    return normalized


def read_table_policy(
    source: TableSource, log: DecisionLog, options: ReadOptions = DEFAULT_OPTIONS
) -> TablePolicy:
    names = [*log.state_columns, log.action_column]
    weight_name = find_free_name("probability", names)
    table = read_table(source, ColumnSelection(names, numeric=[weight_name], optional=[weight_name]), options)
    weights = parse_finite_numbers(table[weight_name]) if weight_name in table else np.ones(table.row_count)
    actions = match_labels(table[log.action_column], log.actions)
    is_unknown = (actions < 0) & (weights != 0)
    if is_unknown.any():
        raise table[log.action_column].make_error(is_unknown, "is an action that the log never shows")
    matrix = log.space.encode_block(table)
    rows = np.flatnonzero(np.isfinite(matrix).all(axis=1) & (weights != 0))
    if not len(rows):
        raise InputError("the policy table has none of the log's states")
    state_matrix, states = np.unique(matrix[rows], axis=0, return_inverse=True)
    shape = (len(state_matrix), len(log.actions))
    probabilities = scipy.sparse.csr_array((weights[rows], (states, actions[rows])), shape)
    return TablePolicy(
        space=log.space,
        action_column=log.action_column,
        actions=log.actions,
        state_matrix=state_matrix,
        probabilities=normalize_probabilities(
            probabilities, lambda row: log.space.list_states(state_matrix)[row]
        ),
    )


def read_policy(
    source: TableSource,
    log: DecisionLog,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> FloatArray | DecisionPolicy:
    """Read a policy for `evaluate`. In states that the table leaves out, it keeps the logged behaviour.

    Args:
        source: A file or a data frame with the log's state and action columns, and perhaps "probability".
        log: The log whose states and actions it names.
        separator: The separator of a text table, if it is not to be detected.
        decimal: The decimal mark, if it is not to be detected.
        sheet: The one sheet to read from a workbook.

    Returns:
        For a tabular log, probabilities [state, action] with rows of zeros for the states left out. For any
        other, a policy that matches states exactly.
    """
    policy = read_table_policy(source, log, ReadOptions(separator=separator, decimal=decimal, sheet=sheet))
    return policy if log.state_matrix is None else policy.compute_probabilities(log.state_matrix)
