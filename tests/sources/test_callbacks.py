import pytest
from numpy.testing import assert_allclose

import costtogo as ctg


def fit_constant_outcome(outcome):
    simulator = ctg.Simulator(lambda state, action, rng: outcome, lambda rng: 0, states=1)
    return ctg.fit(ctg.LSTD(discount=0.9), simulator, 20)


@pytest.mark.parametrize(
    ("flags", "expected"), [((), 10), ((True,), 1), ((False, True), 10), ((True, True), 1)]
)
def test_the_flags_have_their_meanings_in_gymnasium(flags, expected):
    # A cost of 1 for ever is worth 1 / (1 - 0.9). Only termination ends it.
    assert_allclose(fit_constant_outcome((0, 1.0, *flags)).value, expected)


@pytest.mark.parametrize("outcome", [0, (0,), (0, 1.0, False, False, {})])
def test_another_outcome_is_refused(outcome):
    with pytest.raises(ctg.InputError, match="step must return"):
        fit_constant_outcome(outcome)
