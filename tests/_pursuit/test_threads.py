import multiprocessing
import threading

import numpy  # noqa: F401 (It loads the BLAS library whose threads are counted.)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from _pursuit.threads import map_parallel, serial_blas


@pytest.fixture(autouse=True)
def use_two_threads(monkeypatch):
    monkeypatch.setenv("PURSUIT_COLLAB_THREADS", "2")


def map_on_two_threads(function):
    """Map two items that finish only if different threads process them."""
    barrier = threading.Barrier(2, timeout=5)
    return sorted(map_parallel(lambda _: function(barrier.wait()), range(2)))


def get_blas_thread_count():
    return min(info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_map_parallel_uses_threads_after_a_fork():
    assert map_on_two_threads(int) == [0, 1]
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    context.Process(target=lambda: queue.put(map_on_two_threads(int)), daemon=True).start()
    assert queue.get(timeout=60) == [0, 1]


@pytest.mark.parametrize("fails_in_caller", [False, True])
def test_map_parallel_propagates_an_exception_and_stays_usable(fails_in_caller):
    caller = threading.get_ident()
    with pytest.raises(ZeroDivisionError):
        map_on_two_threads(lambda _: 1 / ((threading.get_ident() == caller) != fails_in_caller))
    assert map_on_two_threads(int) == [0, 1]


def test_nested_calls_return_results_in_order():
    results = map_parallel(lambda row: map_parallel(row.__add__, range(3)), range(0, 9, 3))
    assert results == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]


def test_map_parallel_works_during_interpreter_shutdown(python):
    code = """
import atexit
from _pursuit.threads import map_parallel
atexit.register(lambda: print(map_parallel(abs, [-1, -2])))
"""
    assert python("-c", code) == "[1, 2]\n"


def test_serial_blas_restores_the_thread_count_at_the_outermost_exit():
    with threadpool_limits(2, "blas"):
        with serial_blas:
            with serial_blas:
                assert get_blas_thread_count() == 1
            assert get_blas_thread_count() == 1
        assert get_blas_thread_count() == 2
