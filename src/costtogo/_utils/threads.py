"""Thread pools, and the threads of BLAS."""

import collections
import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import scipy.linalg  # noqa: F401  (threadpoolctl finds only a BLAS that is loaded)
import threadpoolctl

_MAX_PENDING_REMOTE_TASKS = 16
_blas_limit_lock = threading.Lock()


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    return os.process_cpu_count() or 1


def map_ordered[T](tasks: Iterable[Callable[[], T]], executor: Executor | None = None) -> Iterator[T]:
    """Run `tasks` in parallel and yield their results in order. Few are pending at once, which bounds the memory."""
    tasks = iter(tasks)
    first_tasks = list(itertools.islice(tasks, 2))
    if len(first_tasks) < 2 and not executor:
        yield from (task() for task in first_tasks)
        return
    max_pending_count = _MAX_PENDING_REMOTE_TASKS if executor else get_cpu_count()
    pending = collections.deque[Future[T]]()
    with contextlib.nullcontext(executor) if executor else ThreadPoolExecutor(get_cpu_count()) as pool:
        try:
            for task in itertools.chain(first_tasks, tasks):
                pending.append(pool.submit(task))
                if len(pending) > max_pending_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


@functools.cache
def _get_blas_controller() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run BLAS on one thread, which is faster on small matrices and under our own thread pools.

    The limit is process-wide, and threadpoolctl lets only the thread that set it restore it. So only the first
    caller sets it: enter this before starting worker threads.
    """
    if not _blas_limit_lock.acquire(blocking=False):
        yield
        return
    try:
        with _get_blas_controller().limit(limits=1):
            yield
    finally:
        _blas_limit_lock.release()
