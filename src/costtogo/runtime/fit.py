"""`fit`: any algorithm, on any source, for any number of runs."""

import contextlib
import math
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path

from costtogo._utils.arguments import check_integer
from costtogo._utils.progress import ProgressBar
from costtogo._utils.types import Seed
from costtogo.core.archives import lock_directory
from costtogo.core.protocols import Algorithm
from costtogo.core.results import CYCLING, MAX_ITERATIONS
from costtogo.errors import CostToGoWarning, InputError
from costtogo.runtime.checkpoints import check_resumable, prepare_checkpoint
from costtogo.runtime.job import Job
from costtogo.runtime.runs import RunResult, check_algorithm, draw_entropy
from costtogo.runtime.scheduler import schedule_runs
from costtogo.sources.conversion import SourceLike, as_source


def fit[R](
    algorithm: Algorithm[R],
    source: SourceLike,
    steps: int | None = None,
    runs: int | None = None,
    *,
    rng: Seed = None,
    executor: Executor | None = None,
    record: Iterable[int] = (),
    progress: bool | None = None,
    checkpoint: str | Path | None = None,
) -> R:
    """Run an algorithm on a simulator or a log.

    Args:
        algorithm: A method with its settings, such as `TD(discount=0.9)`.
        source: A simulator, `Transitions` or an iterable of them, a Gymnasium environment or a Minari data set.
        steps: The number of transitions in a run. By default, a log is read to its end.
        runs: The number of independent runs. If it is given, every array of the result has a leading axis of runs.
            A single run that fails raises an error; among several, each has its own `status`.
        rng: A seed or a NumPy generator. Run i depends only on this and on i.
        executor: Where to execute the runs. By default, on a thread for each core.
        record: The steps at which to keep the estimate, in `result.curve`.
        progress: Whether to show a progress bar. By default, on a terminal.
        checkpoint: A directory in which to save the runs. The same call then resumes an interrupted fit, with a
            bitwise identical result.

    Returns:
        A `ValueResult` for the temporal-difference methods, a `CriticResult` for the quadratic critics, and an
        `ActorResult` for the neural critics.

    >>> import costtogo as ctg
    >>> plant = ctg.LinearQuadratic(2, 1, 1, 1)
    >>> print(ctg.fit(ctg.ADHDP(), plant.simulator(), steps=30, rng=0).K.round(4))
    [[1.618]]
    """
    check_algorithm(algorithm)
    plan = algorithm.plan_runs(as_source(source), steps)
    run_count = 1 if runs is None else check_integer("runs", runs)
    job = Job(algorithm, plan, sort_recorded_steps(record, plan.step_count), draw_entropy(rng))
    learner_count = math.ceil(run_count / (plan.vectorized_runs or 1))
    total_steps = plan.step_count * learner_count if plan.step_count else None
    with contextlib.ExitStack() as stack:
        if checkpoint is not None:
            check_resumable(algorithm, plan)
            directory = Path(checkpoint).resolve()
            stack.enter_context(lock_directory(directory))
            job.entropy = prepare_checkpoint(
                directory, algorithm, plan, job.recorded_steps, job.entropy, rng is not None
            )
            job.checkpoint_directory = directory
        bar = stack.enter_context(ProgressBar(type(algorithm).__name__, total_steps, progress))
        run_results = schedule_runs(job, range(run_count), executor, bar)
    if runs is None and run_results[0].error:
        raise run_results[0].error
    for message in _collect_warnings(run_results):
        warnings.warn(message, CostToGoWarning, stacklevel=2)
    return job.make_result(run_results, has_run_axis=runs is not None)


def sort_recorded_steps(record: Iterable[int], step_count: int | None) -> list[int]:
    """Check the argument `record`, and return its distinct steps in order."""
    recorded_steps = sorted({check_integer("each step to record", step, 0) for step in record})
    if recorded_steps and step_count is not None and recorded_steps[-1] > step_count:
        raise InputError(f"cannot record at step {recorded_steps[-1]:,} of {step_count:,}")
    return recorded_steps


def _collect_warnings(run_results: list[RunResult]) -> Iterator[str]:
    run_count = len(run_results)
    errors = [result.error for result in run_results if result.error]
    if errors:
        yield f"{len(errors)} of {run_count} runs failed and hold NaN; see result.status. The first: {errors[0]}"
    statuses = [
        result.final["status"]
        for result in run_results
        if result.final["status"] in (CYCLING, MAX_ITERATIONS)
    ]
    if statuses:
        yield f"policy iteration did not converge in {len(statuses)} of {run_count} runs: it is {statuses[0]}"
