"""Decision trees as plain arrays, so that a saved policy holds no pickle."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from costtogo._compiler.dispatch import kernel
from costtogo._utils.types import Array, FloatArray, IntArray
from costtogo.core.schema import declare_record
from costtogo.errors import InputError

_NO_CHILD = -1  # as in scikit-learn


@kernel
def _find_nodes(
    matrix: FloatArray, columns: IntArray, thresholds: FloatArray, children: IntArray
) -> IntArray:
    nodes = np.empty(len(matrix), np.int32)
    for row in range(len(matrix)):
        node = 0
        while children[node, 0] != _NO_CHILD:
            is_left = np.float32(matrix[row, columns[node]]) <= thresholds[node]  # scikit-learn's precision
            node = children[node, 0] if is_left else children[node, 1]
        nodes[row] = node
    return nodes


@declare_record("offline.Tree", "columns", "thresholds", "children", "offsets")
@dataclass(frozen=True, eq=False)
class Tree:
    """A row goes to the left child of a node if its column, less that column's offset, is at most the threshold."""

    columns: IntArray
    thresholds: FloatArray
    children: IntArray  #: [node, 2]
    offsets: FloatArray  #: by column; single precision could not tell large values apart without them

    @property
    def is_leaf(self) -> Array:
        is_leaf: Array = self.children[:, 0] == _NO_CHILD
        return is_leaf

    @property
    def leaf_count(self) -> int:
        return int(self.is_leaf.sum())

    def _check_structure(self, column_count: int) -> None:
        """The kernel checks no bounds, and the arrays may come from a file."""
        node_count = len(self.children)
        parents = np.flatnonzero(~self.is_leaf)
        children = self.children[parents]
        if not (
            len(self.columns) == len(self.thresholds) == node_count
            and self.children.shape == (node_count, 2)
            and ((children > parents[:, None]) & (children < node_count)).all()
            and np.isin(self.columns[parents], np.arange(column_count)).all()
        ):
            raise InputError("the saved policy is damaged: one of its trees has an index out of range")

    def find_leaves(self, matrix: FloatArray) -> IntArray:
        """Return for each row the index of its leaf among the leaves."""
        self._check_structure(matrix.shape[1])
        nodes = _find_nodes(
            np.ascontiguousarray(matrix - self.offsets), self.columns, self.thresholds, self.children
        )
        return (self.is_leaf.cumsum(dtype=np.int32) - 1)[nodes]


def fit_tree(
    task: Literal["regression", "classification"],
    matrix: FloatArray,
    target: Array,
    max_leaf_count: int,
    min_leaf_row_count: int,
    min_split_gain: float = 0.0,
) -> Tree:
    """Grow a tree best split first. A split must lower the impurity, summed over rows, by `min_split_gain`."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    offsets = np.median(matrix, axis=0)
    estimator_class = DecisionTreeRegressor if task == "regression" else DecisionTreeClassifier
    estimator = estimator_class(
        max_leaf_nodes=max_leaf_count,
        min_samples_leaf=min_leaf_row_count,
        min_impurity_decrease=min_split_gain / len(matrix),
        random_state=0,
    )
    tree = estimator.fit(matrix - offsets, target).tree_
    children = np.column_stack([tree.children_left, tree.children_right])
    return Tree(np.array(tree.feature), np.array(tree.threshold), children, offsets)
