"""The greedy policy of a fitted Q function, within the support of the log."""

from dataclasses import dataclass

import numpy as np

from costtogo._utils.types import BoolArray, FloatArray
from costtogo.core.schema import declare_record
from costtogo.offline.policies import DecisionPolicy
from costtogo.offline.regression.basis import Term, encode_terms, to_sparse_matrix
from costtogo.offline.regression.trees import Tree

_CHUNK_CELL_COUNT = 2**17  # rows times actions for which the margins of all batches are held at once
_RANGE_MARGIN = 0.1  # of a column's logged range; a state farther outside it keeps the logged behaviour


@declare_record("offline.ActionSupport", "tree", "frequencies", "is_supported", "low", "high")
@dataclass(frozen=True, eq=False)
class ActionSupport:
    """Regions of the states, and the actions that the log shows often enough in each."""

    tree: Tree
    frequencies: FloatArray  #: [leaf, action]
    is_supported: BoolArray  #: [leaf, action]
    low: FloatArray  #: the range of each column
    high: FloatArray

    def find_outliers(self, matrix: FloatArray) -> BoolArray:
        margin = _RANGE_MARGIN * (self.high - self.low)
        is_outlier: BoolArray = ((matrix < self.low - margin) | (matrix > self.high + margin)).any(axis=1)
        return is_outlier


@declare_record("offline.FittedPolicy", "terms", "coefficients", "margins", "support")
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class FittedPolicy(DecisionPolicy):
    """Takes the supported action with the least Q, where that beats the logged behaviour by a margin."""

    terms: list[Term]
    coefficients: FloatArray  #: of Q, up to a function of the state: [feature, action]
    margins: FloatArray  #: [feature, action, batch]; the margin is the norm of an advantage over the batches
    support: ActionSupport

    def _choose_actions(self, matrix: FloatArray) -> FloatArray:
        features = to_sparse_matrix(encode_terms(self.terms, matrix), len(self.coefficients))
        leaves = self.support.tree.find_leaves(matrix)
        q = features @ self.coefficients
        best = np.where(self.support.is_supported[leaves], q, np.inf).argmin(axis=1)
        choices = 1.0 * (best[:, None] == np.arange(len(self.actions)))
        changes = choices - self.support.frequencies[leaves]
        margins = (features @ self.margins.reshape(len(self.margins), -1)).reshape(*q.shape, -1)
        margin = np.linalg.norm(np.einsum("ra,rab->rb", changes, margins), axis=1)
        is_changed = ((changes * q).sum(axis=1) < -margin) & self.support.is_supported[leaves, best]
        choices[~is_changed | self.support.find_outliers(matrix)] = 0
        return choices

    def _compute_known_probabilities(self, matrix: FloatArray) -> FloatArray:
        chunk_count = min(1 + len(matrix) * len(self.actions) // _CHUNK_CELL_COUNT, len(matrix))
        return np.vstack([self._choose_actions(chunk) for chunk in np.array_split(matrix, chunk_count)])
