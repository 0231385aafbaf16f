"""Distribute groups of runs over threads or an executor."""

import contextlib
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Protocol

from costtogo._utils.executors import run_tasks
from costtogo._utils.progress import ProgressBar
from costtogo._utils.threads import get_cpu_count, limit_blas_threads
from costtogo.runtime.job import Job
from costtogo.runtime.runs import RunResult

# Enough tasks to balance the load, and few enough that their overhead does not matter.
_TASKS_PER_CPU = 16
_MIN_EXECUTOR_TASKS = 256


class TaskFunction[A, T](Protocol):
    def __call__(self, task: A, /, bar: ProgressBar | None = None) -> T:
        """Execute a task. `bar` is given only in the caller's process, where it can count steps and cancel."""


def execute_tasks[A, T](
    function: TaskFunction[A, T],
    tasks: Sequence[A],
    executor: Executor | None,
    bar: ProgressBar,
    *,
    count_steps: Callable[[A], int],
    on_result: Callable[[A, T], object],
) -> None:
    """Execute tasks in parallel.

    Args:
        function: Executes one task.
        tasks: Its arguments.
        executor: Where to execute them. By default, on a thread for each core.
        bar: Counts the steps. It is cancelled after an error, which stops the tasks on threads.
        count_steps: Gives the steps of a task in another process, which are counted when it finishes.
        on_result: Called on this thread with each task and its result, in order of completion.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(limit_blas_threads())
        pool = executor or stack.enter_context(ThreadPoolExecutor(get_cpu_count()))
        is_local = isinstance(pool, ThreadPoolExecutor)

        def record_result(task: A, result: T) -> None:
            on_result(task, result)
            if not is_local:
                bar.add_steps(count_steps(task))

        try:
            run_tasks(pool, partial(function, bar=bar if is_local else None), tasks, record_result)
        except BaseException:
            bar.is_cancelled = True
            raise


def split_runs(run_indices: range, group_size: int) -> list[range]:
    """Split runs into consecutive groups, of which only the last can be smaller than `group_size`."""
    return [run_indices[start : start + group_size] for start in range(0, len(run_indices), group_size)]


def _submit_runs[R](
    job: Job[R], run_indices: range, executor: Executor | None, bar: ProgressBar
) -> list[RunResult]:
    task_count = max(_MIN_EXECUTOR_TASKS if executor else 0, _TASKS_PER_CPU * get_cpu_count())
    groups = split_runs(run_indices, math.ceil(len(run_indices) / task_count))
    results: dict[range, list[RunResult]] = {}
    execute_tasks(
        job.execute_runs,
        groups,
        executor,
        bar,
        count_steps=lambda group: len(group) * (job.plan.step_count or 0),
        on_result=results.__setitem__,
    )
    return [result for group in groups for result in results[group]]


def schedule_runs[R](
    job: Job[R], run_indices: range, executor: Executor | None, bar: ProgressBar, *, is_serial: bool = False
) -> list[RunResult]:
    """Execute these runs, in parallel unless `is_serial` or the source cannot be shared."""
    runs_per_learner = job.plan.vectorized_runs or 1
    learner_indices = range(
        run_indices.start // runs_per_learner, math.ceil(run_indices.stop / runs_per_learner)
    )
    if is_serial or not job.plan.source.is_shareable or (len(learner_indices) == 1 and executor is None):
        results = job.execute_runs(learner_indices, bar)
    else:
        results = _submit_runs(job, learner_indices, executor, bar)
    if not job.plan.vectorized_runs:
        return results
    return [
        results[index // runs_per_learner - learner_indices.start].select_run(index % runs_per_learner)
        for index in run_indices
    ]
