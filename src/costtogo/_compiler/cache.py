"""The disk cache of compiled kernels.

Numba's own cache notices edits only to a kernel's own file, shares an unlocked index between processes, and
raises errors for damaged files. This one keys on all imported sources and stores one verified file per entry.
"""

import contextlib
import functools
import hashlib
import pickle
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from costtogo._utils.files import open_atomic
from costtogo.errors import InputError

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT_PATTERN = re.compile(rb"^from (costtogo[\w.]*) import", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def _scan_module(module_name: str) -> tuple[bytes, list[str]]:
    """Return the digest of a module's source and the modules that it imports. A package stands for its files."""
    path = _SOURCE_ROOT.joinpath(*module_name.split("."))
    source_paths = sorted(path.glob("*.py")) if path.is_dir() else [path.with_suffix(".py")]
    source = b"".join(source_path.read_bytes() for source_path in source_paths)
    return hashlib.sha256(source).digest(), [name.decode() for name in _IMPORT_PATTERN.findall(source)]


def hash_sources(module_names: Iterable[str]) -> str:
    """Hash these modules of the package, and all of its modules that they import directly or indirectly."""
    digests: dict[str, bytes] = {}
    pending = list(module_names)
    while pending:
        name = pending.pop()
        if name not in digests:
            digests[name], imported_names = _scan_module(name)
            pending += imported_names
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()


class _EntryFiles:
    """Replaces Numba's index and data files. An entry that is missing or damaged is a cache miss."""

    def __init__(self, path_prefix: Path) -> None:
        self.path_prefix = path_prefix

    def _get_path(self, key: object) -> Path:
        digest = hashlib.sha256(repr((numba.__version__, key)).encode()).hexdigest()
        return Path(f"{self.path_prefix}.{digest[:16]}.nbc")

    def save(self, key: object, entry: object) -> None:
        content = dumps(entry)
        with open_atomic(self._get_path(key)) as file:
            file.write(hashlib.sha256(content).digest() + content)

    def load(self, key: object) -> object:
        try:
            stored = self._get_path(key).read_bytes()
        except OSError:
            return None
        content = stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() != stored[:_CHECKSUM_BYTES]:
            return None
        return pickle.loads(content)


class KernelCache(FunctionCache):
    """The cache of one kernel. The constructor raises RuntimeError if no cache directory is writable."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._cache_file = _EntryFiles(Path(self.cache_path, self._impl.filename_base))

    def save_overload(self, signature: object, compiled: object) -> None:
        with contextlib.suppress(OSError, InputError):  # the kernel runs without being cached
            super().save_overload(signature, compiled)
