"""How work is run as tasks: the map function, the size of a task, and how many are under way.

A stage that has much work is handed a *map function*, and does not know where its tasks run.
Python's own `map` runs them here, `pool.py` in local processes, and `ray_data/mapper.py` on Ray.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from raysafe.options import IN_PROCESS_BYTES

T = TypeVar("T")

# A map function gives the results in the order of the tasks, and raises an error in its turn.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

FILE_COST_BYTES = 64 << 10  # Opening a file costs about as much as parsing this many bytes.
_MIN_TASK_BYTES = 8 << 20
_USUAL_TASK_BYTES = 64 << 20
_MAX_TASK_BYTES = 1 << 30
_FEWEST_TASKS = 16
_PLENTY_TASKS = 1 << 14  # From here on, tasks grow: each one costs the driver time.


class Started(Protocol):
    """A task that is under way. A `concurrent.futures.Future` is one."""

    def result(self) -> Any: ...

    def cancel(self) -> object: ...


def task_bytes(total_bytes: int) -> int:
    """How much of an input of this size one task should take."""
    usual = min(max(total_bytes // _FEWEST_TASKS, _MIN_TASK_BYTES), _USUAL_TASK_BYTES)
    return min(max(total_bytes // _PLENTY_TASKS, usual), _MAX_TASK_BYTES)


def for_size(mapper: Mapper, total_bytes: int) -> Mapper:
    """The map function for so much input. A small input stays in this process."""
    return map if total_bytes <= IN_PROCESS_BYTES else mapper


def batched(
    items: Iterable[T],
    size_of: Callable[[T], int],
    most_bytes: int,
    must_follow: Callable[[T, T], bool] | None = None,
) -> Iterator[list[T]]:
    """Put small items together into tasks of at most `most_bytes`. A larger item stands alone.

    An item for which `must_follow(earlier, item)` is true stays in the task of the one before it.
    """
    task: list[T] = []
    size = 0
    for item in items:
        cost = max(size_of(item), FILE_COST_BYTES)
        is_full = bool(task) and size + cost > most_bytes
        if is_full and not (must_follow and must_follow(task[-1], item)):
            yield task
            task, size = [], 0
        task.append(item)
        size += cost
    if task:
        yield task


def bounded_map(
    start: Callable[[T], Started], tasks: Iterable[T], room: Callable[[], int]
) -> Iterator[Any]:
    """Yield the tasks' results in order, with at most `room()` tasks under way.

    Tasks whose results are no longer wanted, after an error or an early end, are cancelled.
    """
    pending: deque[Started] = deque()
    try:
        for task in tasks:
            pending.append(start(task))
            while len(pending) >= room():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for unwanted in pending:
            unwanted.cancel()
