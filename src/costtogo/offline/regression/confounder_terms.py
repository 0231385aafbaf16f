"""Terms for what the logged behaviour depends on. Without them, an action can stand in for the states that get it.

They are chosen from states and actions alone, so they can be fitted to the rows that measure a policy.
"""

import numpy as np

from costtogo._utils.types import FloatArray, IntArray
from costtogo.offline.log import DecisionBlock
from costtogo.offline.regression.basis import Leaves, Levels, Term
from costtogo.offline.regression.term_scores import ErrorSample
from costtogo.offline.regression.trees import fit_tree
from costtogo.offline.states import StateSpace

_TREE_ROW_COUNT = 20_000
_LEAF_COUNT = 8
_MIN_LEAF_ROW_COUNT = 20
_MIN_SPLIT_GAIN = 10.0  # a χ² of about 20
_STRATUM_COUNT = 20
_MIN_STRATA_Z_SCORE = 4.0


def _stratify_labels(column: int, label_count: int, matrix: FloatArray, actions: IntArray) -> Levels | None:
    """Group the labels by how often they get the most frequent action, if that differs between them."""
    codes = matrix[:, column].astype(np.int32)
    is_usual = actions == np.bincount(actions).argmax()
    residuals = is_usual - is_usual.mean()
    z_score, _ = ErrorSample(matrix, np.zeros_like(actions), residuals, 1).test_cells(codes)
    if z_score < _MIN_STRATA_Z_SCORE:
        return None
    rates = np.bincount(codes, residuals, label_count) / np.bincount(codes, minlength=label_count).clip(1)
    edges = np.quantile(rates[codes], np.arange(1, _STRATUM_COUNT) / _STRATUM_COUNT)
    return Levels(column, edges.searchsorted(rates))


def find_confounder_terms(space: StateSpace, sample: DecisionBlock) -> list[Term]:
    """Return the regions between which the behaviour changes, and strata of the columns that have many labels."""
    matrix = sample.state[sample.is_observed]
    actions = sample.action[sample.is_observed]
    stride = 1 + len(actions) // _TREE_ROW_COUNT
    tree = fit_tree(
        "classification",
        matrix[::stride],
        actions[::stride],
        _LEAF_COUNT,
        _MIN_LEAF_ROW_COUNT,
        _MIN_SPLIT_GAIN,
    )
    terms: list[Term] = [(Leaves(tree),)] if tree.leaf_count > 1 else []
    for index, column in enumerate(space.columns):
        label_count = len(column.labels or ())
        strata = (
            _stratify_labels(index, label_count, matrix, actions) if label_count > _STRATUM_COUNT else None
        )
        if strata:
            terms.append((strata,))
    return terms
