import math
import pickle

import pytest

import costtogo as ctg
from tests.diagnostics.problems import CYCLE_FEATURES, ONE_STATE, make_cycle

DIVERGING = ctg.QEvaluation([[0, 1]], [[[1], [2]]], discount=0.9)


def test_the_text_starts_with_the_verdict():
    assert repr(ctg.diagnose(DIVERGING, ONE_STATE)).startswith("QEvaluation does not converge here.\n  - ")


def test_no_number_of_samples_suffices_without_convergence():
    assert ctg.diagnose(DIVERGING, ONE_STATE).samples_for(1) == math.inf


@pytest.mark.parametrize("error", [0, -1, math.nan])
def test_the_error_must_be_positive(error):
    with pytest.raises(ctg.InputError, match="error"):
        ctg.diagnose(DIVERGING, ONE_STATE).samples_for(error)


def test_a_pickled_diagnosis_gives_the_same_count():
    diagnosis = ctg.diagnose(ctg.LSTD(CYCLE_FEATURES, discount=0.9), make_cycle(0.5))
    expected = diagnosis.samples_for(0.5)
    assert pickle.loads(pickle.dumps(diagnosis)).samples_for(0.5) == expected
