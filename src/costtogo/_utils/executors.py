"""Run tasks on any executor. On a Dask cluster, also send large data once, and notice that no worker is left."""

import contextlib
import operator
import pickle
import queue
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from typing import TYPE_CHECKING

from costtogo.errors import CostToGoError, CostToGoWarning

if TYPE_CHECKING:
    import distributed

_POLL_SECONDS = 1.0
_NO_WORKER_WARNING_SECONDS = 5.0  # a worker that died is usually restarted sooner
#: Dask's own setting for how long a task may wait for a worker. Its default is no limit, and ours 30 s.
_NO_WORKER_TIMEOUT_KEY = "distributed.scheduler.no-workers-timeout"
_DEFAULT_NO_WORKER_TIMEOUT = "30s"
_MAX_INLINE_BYTES = 2**16  # sending this much with every task costs less than the scheduler's overhead


class WorkerError(CostToGoError, OSError):
    """The workers of a cluster or of a process pool died, or there are none."""


def _get_dask_client(executor: Executor) -> distributed.Client | None:
    if "distributed" not in sys.modules:
        return None
    from distributed.cfexecutor import ClientExecutor

    return executor._client if isinstance(executor, ClientExecutor) else None  # there is no public accessor


@contextlib.contextmanager
def report_worker_failures() -> Iterator[None]:
    """Convert the errors by which executors report the loss of workers to `WorkerError`."""
    try:
        yield
    except CancelledError as error:
        raise WorkerError("a task was cancelled, since the executor or its scheduler shut down") from error
    except Exception as error:
        if not _is_worker_death(error):
            raise
        raise WorkerError(
            "a worker died while it ran a task, most often for lack of memory; see the workers' logs, and give "
            f"them more memory or fewer threads ({type(error).__name__})"
        ) from error


def _is_worker_death(error: Exception) -> bool:
    if "distributed" not in sys.modules:
        return isinstance(error, BrokenExecutor)
    from distributed import KilledWorker

    return isinstance(error, BrokenExecutor | KilledWorker)


class _WorkerMonitor:
    """Warns, and later raises an error, while a Dask cluster has no workers."""

    def __init__(self, client: distributed.Client) -> None:
        import dask.config
        import dask.utils

        self._client = client
        timeout = dask.config.get(_NO_WORKER_TIMEOUT_KEY, None) or _DEFAULT_NO_WORKER_TIMEOUT
        self._timeout_seconds = dask.utils.parse_timedelta(timeout)
        self._absence_start_time: float | None = None
        self._has_warned = False

    def check_workers(self) -> None:
        if self._client.nthreads():
            self._absence_start_time = None
            return
        if self._absence_start_time is None:
            self._absence_start_time = time.monotonic()
        absence_seconds = time.monotonic() - self._absence_start_time
        if absence_seconds >= self._timeout_seconds:
            raise WorkerError(
                f"the Dask cluster has had no workers for {self._timeout_seconds:g} s; start some, or wait longer "
                f"by raising Dask's setting {_NO_WORKER_TIMEOUT_KEY}"
            )
        if absence_seconds >= _NO_WORKER_WARNING_SECONDS and not self._has_warned:
            self._has_warned = True
            message = f"the Dask cluster has no workers; waiting up to {self._timeout_seconds:g} s for one"
            warnings.warn(message, CostToGoWarning, stacklevel=2)


def _share_function(client: distributed.Client, function: object) -> object:
    """Return `function` or, if it holds much data, a Dask future of it, which each worker fetches once."""
    from distributed.protocol.pickle import dumps

    payload = dumps(function)
    if len(payload) <= _MAX_INLINE_BYTES:
        return function
    # Unlike scattered data, the result of a task needs no worker yet, and is computed again if its worker dies.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(pickle.loads, payload, pure=False)


def run_tasks[A, T](
    executor: Executor,
    function: Callable[[A], T],
    arguments: Sequence[A],
    on_result: Callable[[A, T], object],
) -> None:
    """Call `function` on each argument in parallel. After an error, the tasks that have not started are cancelled.

    Args:
        executor: Where to run the tasks.
        function: Takes one argument. Data that all tasks need belong in it, and not in the arguments.
        arguments: One for each task.
        on_result: Called on this thread with each argument and its result, in order of completion.
    """
    client = _get_dask_client(executor)
    monitor = _WorkerMonitor(client) if client else None
    shared_function = _share_function(client, function) if client else function
    pending: dict[Future[T], A] = {}
    completed = queue.SimpleQueue[Future[T]]()
    try:
        with report_worker_failures():
            for argument in arguments:
                future: Future[T] = executor.submit(operator.call, shared_function, argument)  # type: ignore[arg-type]
                pending[future] = argument
                future.add_done_callback(completed.put)
            while pending:
                try:
                    future = completed.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    if monitor:
                        monitor.check_workers()
                    continue
                on_result(pending.pop(future), future.result())
    finally:
        for future in pending:
            future.cancel()


def wait_for_worker(executor: Executor) -> None:
    """Run an empty task, which also makes an adaptive cluster start a worker."""
    run_tasks(executor, abs, [0], lambda argument, result: None)
