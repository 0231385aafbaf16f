"""The sources of tables: paths, patterns, pipes and data frames."""

import glob
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import polars as pl
from numpy.typing import ArrayLike

from costtogo.errors import InputError


@runtime_checkable
class PandasFrame(Protocol):
    """The part of a pandas data frame that the reader uses. pandas is not a dependency, so its types are `Any`."""

    @property
    def index(self) -> Any: ...

    def items(self) -> Iterator[tuple[Hashable, Any]]: ...


type TableSource = (
    str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | Mapping[str, ArrayLike] | PandasFrame
)
type TableSources = TableSource | Sequence[TableSource]


class _PipeCopy(os.PathLike[str]):
    """A temporary copy of a pipe's content, which can be read repeatedly. It prints as the pipe's path."""

    def __init__(self, path: Path) -> None:
        self._name = str(path)
        descriptor, self._copy_path = tempfile.mkstemp(suffix="".join(path.suffixes))
        weakref.finalize(self, Path(self._copy_path).unlink, missing_ok=True)
        with open(descriptor, "wb") as copy, open(path, "rb") as pipe:
            shutil.copyfileobj(pipe, copy)

    def __fspath__(self) -> str:
        return self._copy_path

    def __str__(self) -> str:
        return self._name


def copy_if_pipe(source: TableSource) -> TableSource:
    """Return a source with the same content that can be read more than once."""
    if isinstance(source, str | os.PathLike) and Path(source).is_fifo():
        return _PipeCopy(Path(source))
    return source


def expand_sources(sources: TableSources) -> list[TableSource]:
    """List the sources, with each pattern such as logs/**/*.csv replaced by its files in natural order."""
    expanded: list[TableSource] = []
    source_list = [sources] if isinstance(sources, str) or not isinstance(sources, Sequence) else sources
    for source in source_list:
        if isinstance(source, str | Path) and not os.path.exists(source):
            expanded += _expand_pattern(Path(source)) or [source]
        else:
            expanded.append(copy_if_pipe(source))
    if not expanded:
        raise InputError("no log was given")
    return expanded


def _expand_pattern(pattern: Path) -> list[str]:
    """Match the files. Square brackets stand for themselves wherever a path with them exists."""
    root = next(filter(os.path.isdir, pattern.parents), pattern)
    relative_pattern = str(pattern.relative_to(root))
    for candidate in (relative_pattern.replace("[", "[[]"), relative_pattern):
        paths = [root / match for match in glob.glob(candidate, root_dir=root, recursive=True)]
        file_names = {str(path) for path in paths if path.is_file()}
        if file_names:
            return sorted(file_names, key=_make_natural_key)
    return []


def _make_natural_key(name: str) -> tuple[list[int | str], str]:
    """Make a sort key by which part2 precedes part10."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def get_source_name(source: TableSource) -> str:
    """Return the name by which messages refer to `source`."""
    return str(source) if isinstance(source, str | os.PathLike) else "the table"


def get_paths(sources: Sequence[TableSource]) -> list[Path]:
    """Return the paths of the sources that are files."""
    return [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
