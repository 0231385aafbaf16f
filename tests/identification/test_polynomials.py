import numpy as np
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from costtogo.identification.polynomials import (
    add_root,
    apply_inverse_filter,
    build_from_roots,
    change_basis,
    compute_root_radius,
    limit_roots,
    remove_root,
)

ROOTS = st.lists(st.floats(-1.5, 1.5), min_size=1, max_size=4).map(np.array)


@given(ROOTS, st.floats(-1, 1))
def test_adding_a_root_matches_numpy(roots, root):
    assert_allclose(
        -change_basis(add_root(build_from_roots(roots), root)).ravel(),
        np.poly([*roots, root])[1:],
        atol=1e-12,
    )


@given(ROOTS)
def test_limited_roots_lie_within_the_circle(roots):
    assert compute_root_radius(limit_roots(build_from_roots(roots), 0.9)) < 0.901


def test_the_slowest_root_is_removed():
    assert_allclose(
        remove_root(build_from_roots(np.array([0.2, 0.99, 0.5])), is_slowest=True),
        build_from_roots(np.array([0.2, 0.5])),
    )


def test_the_inverse_filter_matches_scipy_in_each_segment():
    signals = np.random.default_rng(0).normal(size=(40, 1, 3))
    expected = np.vstack(
        [scipy.signal.lfilter([1], [1, -1.2, 0.5], part, axis=0) for part in np.split(signals, 2)]
    )
    apply_inverse_filter(np.array([1.2, -0.5]).reshape(2, 1, 1), signals, np.arange(40) % 20 == 0)
    assert_allclose(signals, expected)
