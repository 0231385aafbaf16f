from dataclasses import replace

import numpy as np
import pytest

import costtogo as ctg
from costtogo.offline.regression.trees import fit_tree

MATRIX = np.random.default_rng(0).normal(size=(500, 2)) + [0, 1e9]


def test_leaves_separate_values_that_single_precision_cannot():
    target = MATRIX[:, 1] > 1e9
    leaves = fit_tree("classification", MATRIX, target, 2, 1).find_leaves(MATRIX)
    assert (leaves == target).all()


def test_an_index_out_of_range_is_refused():
    tree = fit_tree("regression", MATRIX, MATRIX[:, 0], 4, 1)
    with pytest.raises(ctg.InputError, match="damaged"):
        replace(tree, columns=tree.columns + 5).find_leaves(MATRIX)
