import sys
import types

import pytest

from costtogo._utils import extras
from costtogo.errors import InputError


def test_missing_module_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(ImportError, match=r"pip install 'costtogo\[gym\]'"):
        extras.import_optional("gymnasium", "gym")


def test_no_address_gives_no_executor():
    with extras.open_cluster(None) as executor:
        assert executor is None


def test_unreachable_scheduler_is_an_input_error(monkeypatch):
    def fail_to_connect(*arguments, **settings):
        raise OSError("timed out")

    monkeypatch.setitem(sys.modules, "distributed", types.SimpleNamespace(Client=fail_to_connect))
    with pytest.raises(InputError, match="cannot reach a Dask scheduler at example: timed out"):
        extras.open_cluster("example").__enter__()
