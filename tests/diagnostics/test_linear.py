"""The findings that a diagnosis prints."""

import numpy as np
import pytest

import costtogo as ctg
from costtogo.schedules import per_visit
from tests.diagnostics.problems import ONE_STATE, make_cycle

BAIRD = ctg.problems.baird()
BAIRD_SETTINGS = {"discount": BAIRD.discount, "policy": BAIRD.policy, "behaviour": BAIRD.behaviour}
# Every cost is zero, so there is no sample count to compute.
FREE_CYCLE = ctg.FiniteMDP(make_cycle(0.5).P, 0)


@pytest.mark.parametrize(
    ("method", "source", "expected_text"),
    [
        (
            ctg.TD(BAIRD.features, **BAIRD_SETTINGS),
            BAIRD.mdp,
            "no step size is small enough. Use LSTD or TDC.",
        ),
        (
            ctg.TDRC(BAIRD.features, shrink=1000, **BAIRD_SETTINGS),
            BAIRD.mdp,
            "Raise `ratio`, or lower `shrink`",
        ),
        (
            ctg.QEvaluation([[1, 0]], discount=0.99, lam=0.9, correction="none", step=0.01),
            ONE_STATE,
            "the default correction",
        ),
        (ctg.TD(discount=1), make_cycle(0.5), "No fixed point was found"),
        (ctg.TD(discount=0.9, step=per_visit()), FREE_CYCLE, "more slowly than 1/√n. Use g > 5,"),
        (ctg.TD(discount=0.9, step=0.1), FREE_CYCLE, "more slowly than 1/√n. Use the default step,"),
        (ctg.TD(discount=0.9999), FREE_CYCLE, "That is high"),
        (ctg.TD(np.ones((3, 3)), discount=0.9), FREE_CYCLE, "do not determine 2 directions"),
        (ctg.TD([[1, 1], [1, 1], [1, 1.01]], discount=0.9), FREE_CYCLE, "nearly collinear"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_finding_names_the_cause_or_the_remedy(method, source, expected_text):
    assert any(expected_text in finding for finding in ctg.diagnose(method, source).findings)
