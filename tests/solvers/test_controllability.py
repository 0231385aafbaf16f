"""The expected results follow from the Popov-Belevitch-Hautus test on triangular matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg

UNSTABLE_A = np.diag([2, 0.5])


@pytest.mark.parametrize(
    ("A", "B", "expected"),
    [
        ([[0, 1], [0, 0]], [0, 1], True),
        (
            np.diag(np.arange(1, 21) / 20),
            np.ones(20),
            True,
        ),  # its controllability matrix is numerically singular
        (2 * np.eye(2), [1, 0], False),
    ],
)
def test_is_controllable(A, B, expected):
    assert ctg.is_controllable(A, B) is expected


@pytest.mark.parametrize(
    ("B", "discount", "expected"), [([1, 0], 1, True), ([0, 1], 1, False), ([0, 1], 0.2, True)]
)
def test_is_stabilisable(B, discount, expected):
    assert ctg.is_stabilisable(UNSTABLE_A, B, discount) is expected


@pytest.mark.parametrize(("C", "expected"), [([[1, 0]], True), (np.diag([0, 1]), False)])
def test_is_detectable(C, expected):
    assert ctg.is_detectable(UNSTABLE_A, C) is expected


def test_uncontrollable_modes():
    assert_allclose(ctg.uncontrollable_modes([[0.7, 1], [0, 0.2]], [1, 0]), [0.2])


def test_unobservable_modes():
    assert_allclose(ctg.unobservable_modes([[0.7, 1], [0, 0.2]], [0, 1]), [0.7])
