"""Write a file completely or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from costtogo.errors import InputError

#: Matches the temporary files of `open_atomic`, which a killed process leaves behind.
TEMPORARY_FILE_PATTERN = ".*.part"


@contextlib.contextmanager
def open_atomic(path: str | Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path`, with its permissions, once the content is on disk."""
    path = Path(path).resolve()
    temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with open(temporary_path, "xb") as file:
            if path.is_file():
                shutil.copymode(path, temporary_path)  # before writing, so private content is never exposed
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()


def write_text(path: str | Path, text: str) -> None:
    """Write `text` atomically, as UTF-8."""
    with open_atomic(path) as file:
        file.write(text.encode())


def check_writable(path: Path | None, *input_paths: str | Path) -> None:
    """Raise an error before long work if `path` cannot be written, or would overwrite an input."""
    if path is None:
        return
    if path.is_dir() or not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"cannot write {path}: it is a directory, or its directory is missing or read-only")
    if path.exists() and any(Path(other).exists() and path.samefile(other) for other in input_paths):
        raise InputError(f"{path} is an input, and would be overwritten; choose another name")
