import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl

from costtogo._utils import threads


def get_blas_thread_counts():
    return {
        library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"
    }


def test_results_keep_the_order_of_the_tasks():
    second_has_run = threading.Event()
    tasks = [functools.partial(second_has_run.wait, 10), second_has_run.set]
    with ThreadPoolExecutor(2) as executor:
        assert list(threads.map_ordered(tasks, executor)) == [True, None]


def test_tasks_are_consumed_lazily():
    indices = iter(range(10_000))
    results = threads.map_ordered(functools.partial(int, index) for index in indices)
    next(results)
    results.close()
    assert next(indices) <= threads.get_cpu_count() + 1


def test_error_of_a_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(threads.map_ordered([int, lambda: 1 / 0, int]))


def test_blas_limit_is_restored_after_nested_use_in_another_thread():
    def enter_limit():
        with threads.limit_blas_threads():
            pass

    with threadpoolctl.threadpool_limits(2, user_api="blas"):
        initial_counts = get_blas_thread_counts()
        with threads.limit_blas_threads(), ThreadPoolExecutor(1) as executor:
            executor.submit(enter_limit).result()
            assert get_blas_thread_counts() <= {1}
        assert get_blas_thread_counts() == initial_counts
