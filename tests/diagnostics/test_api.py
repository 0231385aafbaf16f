import pytest

import costtogo as ctg
from tests.diagnostics.problems import make_cycle


@pytest.mark.parametrize("algorithm", [ctg.TD, "TD", None])
def test_only_linear_methods_and_critics_are_accepted(algorithm):
    with pytest.raises(ctg.InputError, match="algorithm must be a linear method or a quadratic critic"):
        ctg.diagnose(algorithm, make_cycle(0.5))


def test_a_simulator_without_a_finite_model_is_refused():
    with pytest.raises(ctg.InputError, match="record a log first"):
        ctg.diagnose(ctg.QLearning(discount=0.9), ctg.problems.mountain_car())
