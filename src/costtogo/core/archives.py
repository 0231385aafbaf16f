"""The containers of saved data: .npz archives and labelled output directories."""

import contextlib
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from costtogo._utils.files import TEMPORARY_FILE_PATTERN, open_atomic, write_text
from costtogo._utils.types import Array, JSONObject
from costtogo.errors import CostToGoError, InputError

_PROGRAM = "costtogo"
_DAMAGE_ERRORS = (ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile, zlib.error)


def make_header(format_version: int, **content: object) -> JSONObject:
    """Make the JSON object that identifies a saved file and its format."""
    return {"program": _PROGRAM, "format": format_version, **content}


def parse_header(text: str | bytes, path: str | Path, latest_version: int) -> JSONObject:
    """Parse a header, and check that this release can read its format."""
    header = json.loads(text)
    if header["program"] != _PROGRAM:
        raise ValueError(f"program is {header['program']!r}")
    if header["format"] > latest_version:
        raise InputError(
            f"{path} has format {header['format']}, and this release reads up to {latest_version}; upgrade costtogo"
        )
    return header


@contextlib.contextmanager
def _report_damage(path: str | Path, description: str) -> Iterator[None]:
    try:
        yield
    except CostToGoError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except _DAMAGE_ERRORS as error:
        raise InputError(
            f"{path} is not {description} saved by costtogo, or it is truncated or damaged"
        ) from error


def write_archive(path: str | Path, arrays: Mapping[str, Array], *, is_compressed: bool = False) -> None:
    """Write an .npz file atomically, with no pickle."""
    save = np.savez_compressed if is_compressed else np.savez
    with open_atomic(path) as file:
        save(file, allow_pickle=False, **arrays)


@contextlib.contextmanager
def open_archive(path: str | Path, description: str) -> Iterator[Mapping[str, Array]]:
    """Yield the arrays of an .npz file. An error while they are used is reported as damage to the file."""
    with (
        _report_damage(path, description),
        open(path, "rb") as file,
        np.load(file, allow_pickle=False) as arrays,
    ):
        yield arrays


@contextlib.contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, hold it against other processes, and delete the temporary files of killed ones."""
    import filelock

    lock = filelock.FileLock(directory / ".lock", blocking=False)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"{directory} is in use by another running call; wait for it, or choose another directory"
        ) from None
    except OSError as error:
        raise InputError(f"cannot use the directory {directory}: {error.strerror or error}") from None
    try:
        for path in directory.glob(TEMPORARY_FILE_PATTERN):
            path.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def prepare_output_directory(
    directory: Path, kind: str, label: JSONObject, migrate: Callable[[JSONObject], JSONObject] | None = None
) -> JSONObject:
    """Label an empty directory with the file `<kind>.json`, or check that its label describes the same work.

    Args:
        directory: A directory that the caller has locked.
        kind: "sweep" or "checkpoint".
        label: A header whose entry `kind` identifies the work.
        migrate: Converts a label of an earlier format. The converted label replaces the stored one.

    Returns:
        The directory's label.
    """
    path = directory / f"{kind}.json"
    if not path.exists():
        if any(not entry.name.startswith(".") for entry in directory.iterdir()):
            raise InputError(f"{directory} holds other files; choose a new or empty directory")
        write_text(path, json.dumps(label, indent=1))
    with _report_damage(path, f"the label of a {kind}"):
        original = parse_header(path.read_bytes(), path, label["format"])
        stored = migrate(original) if migrate and original["format"] < label["format"] else original
        changed_keys = [
            key for key in label[kind] | stored[kind] if label[kind].get(key) != stored[kind].get(key)
        ]
    if changed_keys:
        raise InputError(
            f"{directory} holds a {kind} with a different {' and '.join(changed_keys)}; choose another directory"
        )
    if stored is not original:
        write_text(path, json.dumps(stored, indent=1))
    return stored
