"""One pool of threads for all work on the cores. Kernels release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_this_thread = threading.local()


def thread_count() -> int:
    """All usable cores, unless NUMBA_NUM_THREADS says fewer."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(os.environ.get("NUMBA_NUM_THREADS") or usable or 1)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """The pool of this process. Each process needs its own, as threads do not survive a fork."""
    return ThreadPoolExecutor(
        thread_count(), initializer=setattr, initargs=(_this_thread, "pooled", True)
    )


def has_idle_cores() -> bool:
    """Whether work that starts here can be spread. In the pool, the other cores are taken."""
    return thread_count() > 1 and not getattr(_this_thread, "pooled", False)


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on all cores, with the results in order.

    A call from one of the pool's threads runs in that thread, since the cores are already busy.
    """
    if not has_idle_cores() or (isinstance(items, Sized) and len(items) == 1):
        return map(function, items)
    return ordered_map(_pool(os.getpid()), function, items, 4 * thread_count())


def run_all(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    return list(in_threads(function, list(items)))


def ordered_map(
    pool: ThreadPoolExecutor,
    function: Callable[[T], R],
    items: Iterable[T],
    ahead: int,
    *,
    finish: bool = True,
) -> Iterator[R]:
    """`pool.map` with at most `ahead` results waiting.

    Without `finish`, an error is raised at once, while other calls may still be running.
    """
    waiting: deque[Future[R]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        running = [future for future in waiting if not future.cancel()]
        if finish:
            wait(running)
