import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg

MASKED = np.ma.array([1, 2], mask=[False, True])


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        (([0, 1], [1, np.nan], [1, 0]), r"cost\[1\] is nan"),
        (([0, 1], [1, 2, 3], [1, 0]), "cost has shape"),
        (([[0.0, 1]], [1], [[1.0]]), "next_state has shape"),
        (([0, 1], MASKED, [1, 0]), r"cost\[1\] is nan"),
        ((MASKED, 1, [1, 0]), r"state\[1\] is nan"),
        (([MASKED], 1, [[1, 0]]), r"state\[0, 1\] is nan"),
        (
            ([0, 1], 1, [1, 0], None, np.ma.array([True, False], mask=[False, True])),
            "terminated must hold only",
        ),
    ],
)
def test_bad_columns_are_refused_by_name(columns, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.Transitions(*columns)


@pytest.mark.parametrize("name", ["state", "cost", "next_state", "action", "terminated", "truncated"])
def test_a_column_that_is_shortened_afterwards_is_refused(name):
    log = ctg.Transitions([0, 1, 0], 1, [1, 0, 1], [0, 0, 0])
    setattr(log, name, getattr(log, name)[:2])
    with pytest.raises(ctg.InputError, match="has shape"):
        ctg.fit(ctg.QLearning(discount=0.9), log)


def test_a_column_that_is_replaced_by_a_valid_one_is_used():
    log = ctg.Transitions([0], 1, [0], terminated=True)
    log.cost = [5]
    assert_allclose(ctg.fit(ctg.LSTD(discount=0.9), log).value, 5)
