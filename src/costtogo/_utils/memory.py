"""Refuse work that would exhaust the memory, before it starts."""

import contextlib
from pathlib import Path

from costtogo.errors import InputError

_BYTES_PER_NUMBER = 8
_UNCHECKED_BYTES = 2**27  # smaller requests skip the query, which costs more than they do
_USABLE_FRACTION = 0.5  # the rest is left for temporary arrays and other programs
#: A container's memory limit under cgroup v2 and v1.
_CGROUP_LIMIT_PATHS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def get_memory_limit() -> int:
    """Return the physical memory in bytes, or the container's limit if that is lower."""
    import psutil

    limit: int = psutil.virtual_memory().total
    for path in _CGROUP_LIMIT_PATHS:
        with contextlib.suppress(OSError, ValueError):  # the file is absent, or holds "max"
            limit = min(limit, int(path.read_text()))
    return limit


def check_memory(subject: str, number_count: float, remedy: str) -> None:
    """Raise `InputError` if `number_count` float64 values would need more than half of the memory."""
    byte_count = _BYTES_PER_NUMBER * number_count
    if byte_count <= _UNCHECKED_BYTES:
        return
    limit = get_memory_limit()
    if byte_count > _USABLE_FRACTION * limit:
        raise InputError(
            f"{subject} would need {byte_count / 1e9:,.1f} GB of memory, and the limit is half of the "
            f"{limit / 1e9:.1f} GB available; {remedy}"
        )
