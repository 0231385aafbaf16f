"""Run a sweep's tasks, and store the scores of each as one shard when it finishes."""

import io
import json
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from costtogo._utils.files import open_atomic
from costtogo._utils.memory import check_memory
from costtogo._utils.progress import ProgressBar
from costtogo._utils.threads import get_cpu_count
from costtogo._utils.types import Array, JSONValue
from costtogo.core.archives import (
    lock_directory,
    make_header,
    open_archive,
    prepare_output_directory,
    write_archive,
)
from costtogo.core.results import Result
from costtogo.core.state import RunState
from costtogo.runtime.job import Job
from costtogo.runtime.runs import draw_entropy
from costtogo.runtime.scheduler import execute_tasks, schedule_runs, split_runs
from costtogo.sweeps.report import write_report
from costtogo.sweeps.spec import Cell, Spec, SpecLike, read_spec
from costtogo.sweeps.trials import make_trial

SWEEP_FORMAT = 1
_SHARD_DIRECTORY = "parts"
_MAX_BATCH_NUMBERS = 2**23  # 64 MB; a task scores its runs in batches, and keeps only their scores
_CURVE_COPY_COUNT = 3  # the estimates are stacked twice, and then compared with the exact values


class Task(NamedTuple):
    """Some runs of one cell."""

    cell_index: int
    cell: Cell
    run_indices: range
    batch_size: int  #: the number of runs whose recorded estimates are in memory at once

    @property
    def shard_name(self) -> str:
        return f"{self.cell_index}-{self.run_indices.start}.npz"


def _plan_cell(spec: Spec, cell_index: int, cell: Cell) -> list[Task]:
    """Check a cell by starting one learner, and return its tasks."""
    trial = make_trial(cell, spec.seed)
    factory = trial.method.plan_runs(trial.source, spec.steps).factory
    estimate = factory.make_learner(np.random.SeedSequence(0), RunState()).make_nan_estimate(is_final=False)
    estimate_size = sum(map(np.size, estimate.values())) + trial.value_count
    numbers_per_run = _CURVE_COPY_COUNT * len(spec.record) * estimate_size
    check_memory(
        f"{len(spec.record):,} recorded estimates of {cell.method['name']} on {cell.problem['name']}",
        get_cpu_count() * numbers_per_run,
        "lower record, or use a smaller problem or fewer features",
    )
    batch_size = max(1, _MAX_BATCH_NUMBERS // numbers_per_run)
    return [Task(cell_index, cell, run_indices, batch_size) for run_indices in spec.list_run_groups()]


def _execute_task(
    step_count: int, recorded_steps: list[int], seed: int, task: Task, bar: ProgressBar | None = None
) -> dict[str, Array]:
    """Return the arrays of a shard. Every cell has the same seed, so run i has common random numbers."""
    trial = make_trial(task.cell, seed)
    plan = trial.method.plan_runs(trial.source, step_count)
    job = Job[Result](trial.method, plan, recorded_steps, draw_entropy(seed))
    scores = []
    statuses = []
    for run_indices in split_runs(task.run_indices, task.batch_size):
        curve = job.make_result(
            schedule_runs(job, run_indices, None, bar or ProgressBar(), is_serial=True)
        ).curve
        assert curve is not None
        with np.errstate(all="ignore"):  # an estimate that is about to diverge can overflow
            scores.append(trial.compute_scores(curve))
        statuses.append(curve.status)
    return {"score": np.vstack(scores), "status": np.vstack(statuses), "measure": np.array(trial.measure)}


def _execute_missing_tasks(
    spec: Spec, tasks: list[Task], shard_directory: Path, executor: Executor | None, progress: bool | None
) -> None:
    def count_steps(task: Task) -> int:
        return len(task.run_indices) * spec.steps

    missing_tasks = [task for task in tasks if not (shard_directory / task.shard_name).exists()]
    with ProgressBar("Sweep", sum(map(count_steps, missing_tasks)), progress) as bar:
        execute_tasks(
            partial(_execute_task, spec.steps, spec.record, spec.seed),
            missing_tasks,
            executor,
            bar,
            count_steps=count_steps,
            on_result=lambda task, arrays: write_archive(shard_directory / task.shard_name, arrays),
        )


def _make_setting_column(name: str, values: list[JSONValue]) -> pl.Series:
    """The column holds text, unless all its values are numbers."""
    if all(type(value) in (int, float, type(None)) for value in values):
        return pl.Series(name, values, strict=False)
    return pl.Series(
        name, [value if isinstance(value, str | None) else json.dumps(value) for value in values]
    )


def _tabulate_settings(cells: list[Cell]) -> pl.DataFrame:
    rows = [
        {"problem": cell.problem["name"], "method": cell.method["name"]}
        | {f"problem.{key}": value for key, value in cell.problem.items() if key != "name"}
        | {key: value for key, value in cell.method.items() if key != "name"}
        for cell in cells
    ]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [_make_setting_column(name, [row.get(name) for row in rows]) for name in names]
    return pl.DataFrame(columns).with_row_index("cell")


def _read_shard(spec: Spec, task: Task, shard_directory: Path) -> pl.DataFrame:
    row_count = len(task.run_indices) * len(spec.record)
    description = "a shard of a sweep (delete it to have it run again)"
    with open_archive(shard_directory / task.shard_name, description) as arrays:
        columns = {
            "cell": np.full(row_count, task.cell_index, np.uint32),
            "run": np.repeat(task.run_indices, len(spec.record)),
            "steps": np.tile(spec.record, len(task.run_indices)),
            "status": arrays["status"].reshape(row_count),
            "measure": arrays["measure"].item(),
            "score": arrays["score"].reshape(row_count),
        }
    return pl.DataFrame(columns)


def _write_table(table: pl.DataFrame, path: Path) -> None:
    content = io.BytesIO()  # Polars would report a full disk as an error of its own type
    table.write_parquet(content)
    with open_atomic(path) as file:
        file.write(content.getbuffer())


def sweep(
    spec: SpecLike, out: str | Path, *, executor: Executor | None = None, progress: bool | None = None
) -> pl.DataFrame:
    """Run every combination of the problems, methods and settings in a spec, on several seeds.

    Args:
        spec: A TOML file, or a dict of the same structure.
        out: The directory for results.parquet and report.html. If it holds an interrupted sweep with the same
            spec, only the missing tasks are run.
        executor: Where to execute the tasks. By default, on a thread for each core.
        progress: Whether to show a progress bar. By default, on a terminal.

    Returns:
        The table of results, with a row for each setting, run and recorded step.
    """
    checked_spec = read_spec(spec)
    cells = checked_spec.list_cells()
    # Every cell is checked before anything is run or written.
    tasks = [task for index, cell in enumerate(cells) for task in _plan_cell(checked_spec, index, cell)]
    label = make_header(SWEEP_FORMAT, sweep=checked_spec._asdict())
    output_directory = Path(out)
    shard_directory = output_directory / _SHARD_DIRECTORY
    with lock_directory(output_directory):
        prepare_output_directory(output_directory, "sweep", label)
        with lock_directory(shard_directory):
            prepare_output_directory(shard_directory, "sweep", label)
            _execute_missing_tasks(checked_spec, tasks, shard_directory, executor, progress)
            scores = pl.concat(_read_shard(checked_spec, task, shard_directory) for task in tasks)
        table = _tabulate_settings(cells).join(scores, on="cell", maintain_order="right")
        _write_table(table, output_directory / "results.parquet")
        write_report(table, output_directory / "report.html")
    return table
