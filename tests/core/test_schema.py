import json
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import costtogo as ctg
from costtogo.core.schema import Decoder, Encoder, declare_record
from costtogo.core.spaces import Space

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
KEYS = st.text("abc", min_size=1, max_size=3)
VALUES = st.recursive(
    SCALARS, lambda items: st.lists(items) | st.tuples(items, items) | st.dictionaries(KEYS, items)
)


def round_trip(value):
    encoder = Encoder()
    text = json.dumps(encoder.encode_value(value), allow_nan=False)
    return Decoder(encoder.arrays).decode_node(json.loads(text))


@given(VALUES)
def test_containers_and_scalars_survive_a_round_trip(value):
    assert round_trip(value) == value


def test_a_sparse_matrix_survives_a_round_trip():
    matrix = scipy.sparse.random_array((4, 6), density=0.3, rng=0)
    assert np.array_equal(round_trip(matrix).toarray(), matrix.toarray())


def test_stored_keys_do_not_follow_python_names():
    assert Encoder().encode_value(Space(cardinality=3))["fields"]["count"] == 3


def test_a_class_with_an_undeclared_field_cannot_be_defined():
    with pytest.raises(TypeError, match="new_name"):

        @declare_record("Renamed", "old_name")
        @dataclass
        class Renamed:
            new_name: int = 0


def test_a_missing_field_is_an_error_and_not_a_default():
    tree = Encoder().encode_value(ctg.TD(discount=0.9, lam=0.5))
    del tree["fields"]["lam"]
    with pytest.raises(ctg.InputError, match="missing or unknown fields: lam"):
        Decoder({}).decode_node(tree)


def test_an_object_that_would_need_pickle_is_refused():
    with pytest.raises(ctg.InputError, match="cannot save"):
        Encoder().encode_value({"x": object()})
