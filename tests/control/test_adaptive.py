import pytest

import costtogo as ctg
from tests.references.control import run_gain_change


def test_the_gain_follows_a_halved_input_gain():
    adaptive = ctg.AdaptiveController(0.9, 1, 5, exploration=0.5, forgetting=0.99, low=-9, high=9)
    *gains, peak = run_gain_change(adaptive, seed=0)
    assert gains == pytest.approx([ctg.dlqr(1.2, b, 1, 5).K.item() for b in (1, 0.5)], rel=0.2)
    assert peak < 10


def test_a_large_deviation_restores_the_initial_gain():
    adaptive = ctg.AdaptiveController(0.1, 1, 1, exploration=1, low=-3, high=3)
    y = 0.0
    for _ in range(60):
        y = 0.9 * y + adaptive.act(y).item()
        adaptive.observe(y)
    assert not adaptive.reasons
    assert adaptive.act(100.0) == -3
    assert adaptive.K == 0.1


def test_observe_needs_an_act_before_it():
    with pytest.raises(ctg.InputError, match="call act"):
        ctg.AdaptiveController(0.1, 1, 1, exploration=1).observe(0)
