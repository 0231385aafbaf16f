import os
import threading
from pathlib import Path

import pytest

from costtogo.errors import InputError
from costtogo.tables.sources import expand_sources, get_source_name
from tests.tables.helpers import read_numbers


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("logs/**/*.csv", ["logs/a/b/x.csv", "logs/a/x.csv", "logs/x.csv"]),
        ("run[1]/*.csv", ["run[1]/part2.csv", "run[1]/part10.csv"]),
        ("run[1]/part[0-2].csv", ["run[1]/part2.csv"]),
        ("run[12]/*.csv", ["run1/x.csv"]),
        ("logs/*", ["logs/x.csv"]),
        ("absent*.csv", ["absent*.csv"]),
    ],
)
def test_pattern_gives_its_files_in_natural_order(tmp_path, monkeypatch, pattern, expected):
    monkeypatch.chdir(tmp_path)
    for name in ["logs/x", "logs/a/x", "logs/a/b/x", "run[1]/part2", "run[1]/part10", "run1/x"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(f"{name}.csv").touch()
    assert expand_sources(pattern) == expected


def test_pipe_is_read_whole_and_repeatedly(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    threading.Thread(target=path.write_text, args=["a\n" + "1\n" * 700_000], daemon=True).start()
    (source,) = expand_sources(expand_sources(path))
    assert get_source_name(source) == str(path)
    assert [len(read_numbers(source, ["a"])[0]) for _ in range(2)] == [700_000] * 2


def test_empty_list_is_refused():
    with pytest.raises(InputError, match="no log"):
        expand_sources([])
