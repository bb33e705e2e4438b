"""A parallel map on a shared thread pool, and a limit on BLAS threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator, suppress
from functools import cache, cached_property
from typing import Any

from threadpoolctl import LibController, ThreadpoolController


def get_thread_count() -> int:
    """Return the thread limit per call: `PURSUIT_COLLAB_THREADS`, or the core count up to 8."""
    return max(1, int(os.environ.get("PURSUIT_COLLAB_THREADS", min(get_core_count(), 8))))


def get_core_count() -> int:
    """Return the number of cores that this process may use."""
    return os.process_cpu_count() or 1


@cache
def _get_pool(worker_count: int) -> tuple[ThreadPoolExecutor, threading.Lock]:
    return ThreadPoolExecutor(worker_count, "pursuit-collab"), threading.Lock()


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Return `function` of each of `items`, in order. Nested and concurrent calls run serially.

    The calling thread processes items too and waits only for those that a worker has started, so
    a worker that is never scheduled causes no delay. `Executor.map` would wait for it.
    """
    worker_count = get_thread_count() - 1 if len(items) > 1 else 0
    executor, lock = _get_pool(worker_count or 1)
    if not worker_count or not lock.acquire(blocking=False):
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    futures: list[Future[None]] = []
    pending_indices = iter(range(len(items)))

    def process_items() -> None:
        try:
            for index in pending_indices:
                results[index] = function(items[index])
        finally:
            deque(pending_indices, maxlen=0)  # After an exception, skip the remaining items.

    try:
        with suppress(RuntimeError):  # `submit` raises it during interpreter shutdown.
            for _ in range(min(worker_count, len(items) - 1)):
                futures.append(executor.submit(process_items))
        process_items()
    finally:
        lock.release()
        errors = [future.exception() for future in futures if not future.cancel()]
    for error in errors:
        if error is not None:
            raise error
    return results


class _SerialBlas(ContextDecorator):
    """Limits BLAS to one thread for as long as any thread is inside the context.

    On small matrices more threads give no speedup, and they busy-wait on cores that are needed.
    """

    def __init__(self) -> None:
        self.lock, self._depth = threading.Lock(), 0

    @cached_property
    def _libraries(self) -> list[LibController]:
        import scipy.linalg  # noqa: F401 # Kernels call its BLAS, which must be loaded first.

        return ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self.lock:
            if not self._depth:
                self._saved_counts = [library.get_num_threads() for library in self._libraries]
                for library in self._libraries:  # `ThreadpoolController.limit` is 3 times slower.
                    library.set_num_threads(1)
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self._depth -= 1
            if not self._depth:
                for library, count in zip(self._libraries, self._saved_counts):
                    library.set_num_threads(count)


def _reset_after_fork() -> None:
    _get_pool.cache_clear()
    serial_blas.lock = threading.Lock()


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_reset_after_fork)
