from pathlib import Path

import pytest
from hypothesis import settings

from costtogo.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_directory():
    """The directory of measured data, which is not part of the project."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the measured data is absent")
    return directory


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """A function that runs the command line and returns its exit status, standard output and standard error."""

    def run_command(*arguments):
        monkeypatch.setattr("sys.argv", ["costtogo", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command
