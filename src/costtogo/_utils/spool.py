"""Storage of arrays for later passes: in memory at first, then in an anonymous temporary file."""

import io
import tempfile
import threading
import weakref
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import Array
from costtogo.errors import InputError

_MEMORY_BYTES = 2**26


class FileRegion(NamedTuple):
    """The location of an array in the temporary file."""

    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]


type SpoolHandle = Array | FileRegion


class Spool:
    """Stores arrays from one thread, and loads their rows from any."""

    def __init__(self) -> None:
        self._byte_count = 0
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> io.BufferedRandom:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.raw.close)
        return file

    def store_array(self, array: Array) -> SpoolHandle:
        """Store `array`, and return the handle that `load_rows` takes."""
        self._byte_count += array.nbytes
        if self._byte_count <= _MEMORY_BYTES:
            return array
        try:
            with self._lock:
                region = FileRegion(self._file.seek(0, io.SEEK_END), array.dtype, array.shape)
                self._file.write(array.reshape(-1).view(np.uint8).data)
                self._file.flush()
        except OSError as error:
            raise InputError(
                f"cannot write a temporary file: {error.strerror}; set TMPDIR to a directory with more free space"
            ) from None
        return region

    def load_rows(self, handle: SpoolHandle, start: int = 0, stop: int | None = None) -> Array:
        """Return the rows `start:stop` of a stored array."""
        if not isinstance(handle, FileRegion):
            return handle[start:stop]
        if stop is None:
            stop = handle.shape[0]
        rows = np.empty((stop - start, *handle.shape[1:]), handle.dtype)
        with self._lock:
            self._file.seek(handle.offset + start * rows[:1].nbytes)
            self._file.readinto(rows.reshape(-1).view(np.uint8).data)
        return rows
