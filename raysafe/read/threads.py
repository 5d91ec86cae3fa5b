"""Decode several windows at a time. pyarrow frees the GIL, and Ray leaves CPUs idle between tasks.

On two CPUs that saves an eighth to a quarter of a read's time.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from typing import TypeVar

from raysafe.tasks.mapping import bounded_map

T = TypeVar("T")
R = TypeVar("R")


def threaded_map(
    work: Callable[[T], R], items: Iterable[T], gains: Callable[[T], bool], threads: int
) -> Iterator[R]:
    """An item that `gains` nothing from a thread is done here, while nothing else is held."""
    with ThreadPoolExecutor(threads, "raysafe-decode") as pool:

        def start(item: T) -> Future[R]:
            return pool.submit(work, item)

        for is_threaded, alike in groupby(items, gains):
            if is_threaded:
                yield from bounded_map(start, alike, lambda: threads + 1)
            else:
                yield from map(work, alike)
