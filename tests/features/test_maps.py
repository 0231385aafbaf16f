"""Expected values come from each map's formula, in plain NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from costtogo.features import Fourier, Quadratic, Radial, Tiles

STATES = np.random.default_rng(0).uniform(-1, 3, (50, 2))


def test_fourier():
    frequencies = np.array(list(itertools.product(range(4), repeat=2)))
    assert_allclose(Fourier(-1, 3)(STATES), np.cos(np.pi * (STATES + 1) / 4 @ frequencies.T), atol=1e-12)


def test_quadratic():
    x, y = STATES.T
    assert_allclose(Quadratic()(STATES), np.c_[np.ones(50), x, y, x * x, x * y, y * y])


def test_radial():
    squared_distances = (((STATES[:, None] - STATES[:3]) / [1, 2]) ** 2).sum(axis=2)
    assert_allclose(Radial(STATES[:3], [1, 2])(STATES), np.exp(-0.5 * squared_distances))


def test_radial_is_accurate_far_into_its_tail():
    distances = np.linspace(0, 24, 500)
    assert_allclose(Radial([0], 1)(distances)[:, 0], np.exp(-0.5 * distances**2), rtol=1e-14)


@given(st.integers(1, 9), st.integers(1, 16), st.integers(1, 9), st.floats(-1e9, 1e9))
def test_each_tiling_has_one_active_tile_even_outside_the_bounds(
    state_size, tiling_count, bin_count, position
):
    rows = Tiles(0, 1, tiling_count, bin_count)(np.outer([0, 0.5, 1, position], np.ones(state_size)))
    assert_array_equal(
        rows.indices.reshape(4, -1) // (rows.shape[1] // tiling_count), [range(tiling_count)] * 4
    )


def test_tiles_overlap_less_with_distance():
    # The eight tilings are shifted by an eighth of a bin, so each quarter of a bin separates two more.
    rows = Tiles(0, 8, tilings=8, bins=8)([3.01, 3.26, 3.51, 4.01]).toarray()
    assert_array_equal(rows @ rows[0], [8, 6, 4, 0])


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max])
def test_unbounded_tiles_are_refused(bound):
    with pytest.raises(ctg.InputError, match="covering"):
        Tiles([-1, -bound], [1, bound])


def test_covering_takes_the_bounds_from_states():
    assert_array_equal(Tiles.covering(STATES).high, STATES.max(axis=0))


def test_too_many_tilings_are_refused():
    with pytest.raises(ctg.InputError, match="GB of memory"):
        Tiles(0, 1, tilings=10**9)([0.5])
