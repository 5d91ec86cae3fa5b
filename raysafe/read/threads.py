"""Decode two windows at a time. pyarrow frees the GIL, and Ray leaves CPUs idle between tasks.

On two CPUs that saves an eighth to a quarter of a read's time.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 2


def threaded_map(
    work: Callable[[T], R], items: Iterable[T], gains: Callable[[T], bool]
) -> Iterator[R]:
    """An item that `gains` nothing from a thread is done here, while nothing else is held."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(_THREADS, "raysafe-decode") as pool:
        for item in items:
            if gains(item):
                done = [pending.popleft().result()] if len(pending) == _THREADS else []
                pending.append(pool.submit(work, item))
                yield from done
            else:
                yield from _results(pending)
                yield work(item)
        yield from _results(pending)


def _results(pending: deque[Future[R]]) -> Iterator[R]:
    while pending:
        yield pending.popleft().result()
