"""A sweep's spec, and the cells of its grid. A spec holds names and numbers, never code."""

import itertools
import json
import math
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from costtogo._utils.arguments import check_choice, check_integer
from costtogo._utils.memory import check_memory
from costtogo._utils.types import JSONObject, JSONValue
from costtogo.errors import InputError
from costtogo.runtime.fit import sort_recorded_steps
from costtogo.runtime.scheduler import split_runs
from costtogo.tables.decoding import decode_text

_DEFAULT_RUN_COUNT = 30
_DEFAULT_RECORD_COUNT = 20
_MAX_CELL_COUNT = 10**5
_MAX_TASK_COUNT = 10**6
# A task is long enough to hide its overhead, and short enough to lose little in a crash. These two numbers
# determine the files in an output directory, so changing one needs a new format.
_MAX_STEPS_PER_TASK = 2 * 10**7
_MAX_RUNS_PER_TASK = 100
_NUMBERS_PER_ROW = 20  # of the table of results, with the copies that the report makes
_SIZE_REMEDY = "try fewer values, runs or recorded steps, or split the sweep"

type SpecLike = str | Path | Mapping[str, object]


class Cell(NamedTuple):
    """One point of the grid. Each field is {"name": ..., setting: value, ...}."""

    problem: JSONObject
    method: JSONObject


class Spec(NamedTuple):
    """A checked spec. Its fields are named after the keys of a spec, and of an output directory's label."""

    steps: int
    runs: int
    seed: int
    record: list[int]
    problem: list[JSONObject]
    method: list[JSONObject]

    def list_cells(self) -> list[Cell]:
        problems = [point for entry in self.problem for point in _expand_grid(entry)]
        methods = [point for entry in self.method for point in _expand_grid(entry)]
        return list(itertools.starmap(Cell, itertools.product(problems, methods)))

    def list_run_groups(self) -> list[range]:
        """Split a cell's runs into those of its tasks."""
        return split_runs(range(self.runs), _count_runs_per_task(self.steps))


def _count_runs_per_task(step_count: int) -> int:
    return min(max(_MAX_STEPS_PER_TASK // step_count, 1), _MAX_RUNS_PER_TASK)


def _list_values(key: str, value: JSONValue) -> list[JSONValue]:
    """A list gives the values to try. Under a key in capitals, a list of lists of numbers is one matrix."""
    if not isinstance(value, list):
        return [value]
    if not value:
        raise InputError(f"the list of values for {key!r} is empty")
    first = value[0]
    is_matrix = (
        key.isupper() and isinstance(first, list) and not any(isinstance(item, list) for item in first)
    )
    return [value] if is_matrix else value


def _expand_grid(entry: JSONObject) -> Iterator[JSONObject]:
    for values in itertools.product(*itertools.starmap(_list_values, entry.items())):
        yield dict(zip(entry, values, strict=True))


def _count_points(entries: list[JSONObject]) -> int:
    return sum(math.prod(len(_list_values(*item)) for item in entry.items()) for entry in entries)


def _get_entries(document: JSONObject, key: str) -> list[JSONObject]:
    value = document.get(key)
    entries: list[JSONValue] = value if isinstance(value, list) else [value]
    if not entries or not all(isinstance(entry, dict) and "name" in entry for entry in entries):
        raise InputError(f"the spec needs at least one [[{key}]], and each needs a name")
    return entries


def _convert_to_list(value: object) -> JSONValue:
    """Convert the values of a dict that `json` does not know."""
    if isinstance(value, range):
        check_memory(repr(value), _NUMBERS_PER_ROW * len(value), _SIZE_REMEDY)
        return list(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{value!r} is not a name, a number, a list or a table")


def _load_document(source: SpecLike) -> JSONObject:
    try:
        if isinstance(source, Mapping):
            document = dict(source)
        else:
            document = tomllib.loads(decode_text(Path(source).read_bytes()))
        return json.loads(json.dumps(document, default=_convert_to_list, allow_nan=False))
    except (OSError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"cannot read the spec: {error}") from None


def _check_size(cell_count: int, run_count: int, step_count: int, record_count: int) -> None:
    row_count = cell_count * run_count * record_count
    subject = f"the table of {cell_count:,} settings, {run_count:,} runs and {record_count:,} recorded steps"
    check_memory(subject, _NUMBERS_PER_ROW * row_count, _SIZE_REMEDY)
    task_count = cell_count * math.ceil(run_count / _count_runs_per_task(step_count))
    if cell_count > _MAX_CELL_COUNT or task_count > _MAX_TASK_COUNT:
        raise InputError(
            f"the sweep has {cell_count:,} settings and {task_count:,} tasks, and the limits are "
            f"{_MAX_CELL_COUNT:,} and {_MAX_TASK_COUNT:,}; {_SIZE_REMEDY}"
        )


def read_spec(source: SpecLike) -> Spec:
    """Read and check a TOML file, or a dict of the same structure."""
    document = _load_document(source)
    for key in document:
        check_choice("each key of the spec", key, Spec._fields)
    step_count = check_integer("steps", document.get("steps"))
    run_count = check_integer("runs", document.get("runs", _DEFAULT_RUN_COUNT))
    seed = check_integer("seed", document.get("seed", 0), 0)
    problems = _get_entries(document, "problem")
    methods = _get_entries(document, "method")
    record = document.get("record", _DEFAULT_RECORD_COUNT)
    is_listed = isinstance(record, list)
    record_count = len(record) + 1 if is_listed else min(check_integer("record", record), step_count)
    _check_size(_count_points(problems) * _count_points(methods), run_count, step_count, record_count)
    if not is_listed:
        record = np.linspace(0, step_count, record_count + 1, dtype=float)[1:-1].round()
    recorded_steps = sort_recorded_steps([*record, step_count], step_count)
    return Spec(step_count, run_count, seed, recorded_steps, problems, methods)
