import pytest

import costtogo as ctg


@pytest.mark.parametrize(
    ("method_class", "settings", "expected_message"),
    [
        (ctg.TD, {"discount": 1.5}, "discount must be"),
        (ctg.LSTD, {"discount": 0.9, "step": 0.1}, "no use for the setting 'step'"),
        (ctg.Sarsa, {"discount": 0.9, "intervals": True}, "no use for the setting 'intervals'"),
        (ctg.LSPI, {"discount": 0.9, "ridge": -1}, "ridge must be"),
    ],
)
def test_a_bad_or_unused_setting_is_refused(method_class, settings, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        method_class(**settings)
