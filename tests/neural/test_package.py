import subprocess
import sys

from costtogo import neural
from costtogo.core.schema import find_record_class


def test_without_jax_the_core_imports_and_the_package_names_its_extra():
    code = "import sys; sys.modules['jax'] = None; import costtogo as c; c.train, c.sweep; print('core'); c.neural"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.stdout == "core\n"
    assert "costtogo[neural]" in process.stderr


def test_every_method_has_its_own_record():
    for method_class in neural.METHODS:
        assert find_record_class(f"neural.{method_class.__name__}") is method_class
