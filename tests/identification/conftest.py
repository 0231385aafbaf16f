import pytest

import costtogo as ctg
from tests.references.plants import record_process


@pytest.fixture(scope="session")
def lag_log():
    """A log of 2 e^(-30 s) / (5 s + 1)."""
    return record_process([2], [5, 1], 30)


@pytest.fixture(scope="session")
def lag_model(lag_log):
    return ctg.identify_plant(*lag_log, dt=0.5, names=[["level"], ["valve"]])
