import types

import pytest

from costtogo._utils import memory
from costtogo.errors import InputError

HOST_BYTES = 8_000_000_000


@pytest.fixture
def limit_path(monkeypatch, tmp_path):
    """The path of a container's limit file, on a host with HOST_BYTES of memory."""
    path = tmp_path / "memory.max"
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(total=HOST_BYTES))
    monkeypatch.setattr(memory, "_CGROUP_LIMIT_PATHS", (tmp_path / "absent", path))
    return path


@pytest.mark.parametrize(
    ("content", "expected"),
    [("1000000000\n", 1_000_000_000), ("9223372036854771712\n", HOST_BYTES), ("max\n", HOST_BYTES)],
    ids=["lower", "unlimited in cgroup v1", "unlimited in cgroup v2"],
)
def test_limit_is_the_lower_of_host_and_container(limit_path, content, expected):
    limit_path.write_text(content)
    assert memory.get_memory_limit() == expected


def test_request_is_rejected_above_half_of_the_limit(limit_path):
    limit_path.write_text("1000000000")
    memory.check_memory("the table", 0.49e9 / 8, "use fewer rows")
    with pytest.raises(InputError, match=r"the table would need 0.6 GB.*1.0 GB.*use fewer rows"):
        memory.check_memory("the table", 0.6e9 / 8, "use fewer rows")
