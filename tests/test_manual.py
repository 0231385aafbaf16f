"""The manual's code and the examples run, and the API page is complete."""

import re
import runpy
import shlex
import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import costtogo as ctg

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}


def extract_code(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.S))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", sorted(page for page in PAGES if extract_code(page, "python")))
def test_the_code_in_the_manual_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(extract_code(page, "python"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the run is too short")
        runpy.run_path("page.py")


def test_the_engineers_commands_end_in_a_header(run_cli, tmp_path, monkeypatch):
    for program, *arguments in filter(None, map(shlex.split, extract_code("engineer.md", "sh").splitlines())):
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
        else:
            assert run_cli(*arguments)[0] == 0
    assert "heater_selftest" in (tmp_path / "heater.h").read_text()


@pytest.mark.parametrize("name", re.findall(r"\| `(\w+)\.py`", PAGES["teacher.md"]))
def test_an_example_draws_a_picture(name, tmp_path):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert plt.imread(tmp_path / f"{name}.png").std() > 0


def test_the_api_page_has_every_public_name():
    documented = set(re.findall(r"::: costtogo\.(\w+)", PAGES["api.md"])) | set(vars(ctg.errors))
    assert set(ctg.__all__) <= documented
