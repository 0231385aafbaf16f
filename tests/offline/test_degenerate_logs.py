"""Any small or odd log gives a result that can be printed, or a deliberate error."""

import contextlib
import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import costtogo as ctg


@st.composite
def draw_tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    row_count = draw(st.sampled_from([1, 2, 7, 60, 400, 900]))
    table = {
        "label": rng.integers(draw(st.sampled_from([1, 3, 40])), size=row_count),
        "number": rng.normal(size=row_count) * draw(st.sampled_from([0, 1, 1e9])),
        "action": rng.integers(draw(st.sampled_from([1, 2, 30])), size=row_count),
        "cost": rng.normal(size=row_count) * draw(st.sampled_from([0, 1])) + draw(st.sampled_from([0, 1e6])),
        "id": np.arange(row_count) // draw(st.sampled_from([1, 3, 250, 1000])),
    }
    is_last = np.diff(table["id"], append=-1) != 0
    table["ended"] = is_last & (rng.random(row_count) < draw(st.sampled_from([0, 0.5, 1])))
    if draw(st.booleans()):
        table["cost"][is_last & ~table["ended"]] = np.nan
    return table


@settings(max_examples=80)
@given(
    draw_tables(),
    st.booleans(),
    st.sampled_from([0, 0.9, 1]),
    st.sampled_from([None, 1, 4]),
    st.integers(0, 2),
)
def test_no_other_exception_escapes(table, is_real, discount, horizon, job):
    options = {"state": ["label", "number"], "real": "number"} if is_real else {"state": "label"}
    with contextlib.suppress(ctg.CostToGoError):
        log = ctg.read_decisions(
            table, cost="cost", action="action", episode="id", terminal="ended", **options
        )
        if job == 2:
            result = ctg.improve(log, discount, horizon)
            result.get_action_probabilities(table)
        else:
            policy = (lambda states: [log.actions[-1]] * len(states)) if job else None
            result = ctg.evaluate(log, discount, policy, horizon)
        assert "doubly_robust" in json.dumps(result.to_dict(), allow_nan=False)
        assert str(result).startswith(result.headline)
        value, low, high = result.estimates["doubly_robust"]
        assert low <= value <= high
