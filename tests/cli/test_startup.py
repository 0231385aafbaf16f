import subprocess
import sys


def test_the_command_line_starts_without_heavy_imports():
    program = "import sys, costtogo.cli; print({'numba', 'scipy', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
