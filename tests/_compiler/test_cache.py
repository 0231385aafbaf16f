import os
import subprocess
import sys
from pathlib import Path

import pytest

import costtogo

# A package of the same name, with the real compiler and two small modules, so that its sources can be edited.
KERNEL_SOURCE = """
from costtogo._compiler.dispatch import kernel
from costtogo.constants import OFFSET

@kernel
def add_offset(x):
    return x + OFFSET
"""
PROGRAM = "from costtogo.example import add_offset; print(add_offset(1), len(add_offset.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "costtogo"
    directory.mkdir()
    for name in ("_compiler", "_utils", "errors.py"):
        source = Path(costtogo.__file__).with_name(name)
        source.copy(directory / name)
    (directory / "__init__.py").touch()
    (directory / "example.py").write_text(KERNEL_SOURCE)
    (directory / "constants.py").write_text("OFFSET = 1")
    return directory


def run_kernel(package):
    """Return the kernel's result and its number of cache hits, in a new process."""
    environment = os.environ | {
        "PYTHONPATH": str(package.parent),
        "NUMBA_CACHE_DIR": str(package.parent / "cache"),
    }
    return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True).split()


def test_the_cache_hits_until_an_imported_module_changes(package):
    assert run_kernel(package) == ["2", "0"]
    assert run_kernel(package) == ["2", "1"]
    (package / "constants.py").write_text("OFFSET = 100")
    assert run_kernel(package) == ["101", "0"]


def test_a_damaged_entry_is_compiled_again(package):
    run_kernel(package)
    (entry,) = (package.parent / "cache").rglob("*.nbc")
    content = entry.read_bytes()
    for damaged in (b"", content[:-100] + bytes(100)):
        entry.write_bytes(damaged)
        assert run_kernel(package) == ["2", "0"]
    assert run_kernel(package) == ["2", "1"]


def test_an_entry_that_cannot_be_written_is_skipped(package):
    run_kernel(package)
    (entry,) = (package.parent / "cache").rglob("*.nbc")
    entry.unlink()
    entry.mkdir()  # unlike permissions, this stops the superuser too
    assert run_kernel(package) == ["2", "0"]
