"""Group ranges into tasks, and run them here or through the caller's map function."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from raysafe.framing.ranges import MAX_RANGE_BYTES, StoredRange
from raysafe.options import IN_PROCESS_BYTES

T = TypeVar("T")

# Like `map`: results in order, errors raised in their turn.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_MIN_TASK_BYTES = 8 << 20
_MAX_TASK_BYTES = 1 << 30
_FEWEST_TASKS = 16
_PLENTY_TASKS = 1 << 14  # From here on, tasks grow: each one costs the driver time.
FILE_COST_BYTES = 64 << 10  # Opening a file costs about as much as parsing this many bytes.


def task_bytes(total_bytes: int) -> int:
    usual = min(max(total_bytes // _FEWEST_TASKS, _MIN_TASK_BYTES), MAX_RANGE_BYTES)
    return min(max(total_bytes // _PLENTY_TASKS, usual), _MAX_TASK_BYTES)


def for_size(mapper: Mapper, total_bytes: int) -> Mapper:
    """A small input stays in this process."""
    return map if total_bytes <= IN_PROCESS_BYTES else mapper


def run_tasks(
    work: Callable[[Sequence[StoredRange]], list[T]],
    ranges: Iterable[StoredRange],
    total_bytes: int,
    mapper: Mapper,
) -> Iterator[T]:
    """`work`'s result for each range, in order."""
    for results in for_size(mapper, total_bytes)(work, _tasks(ranges, task_bytes(total_bytes))):
        yield from results


def _tasks(ranges: Iterable[StoredRange], most_bytes: int) -> Iterator[list[StoredRange]]:
    task: list[StoredRange] = []
    size = 0
    for each in ranges:
        cost = max(each.stop - each.start, FILE_COST_BYTES)
        if task and size + cost > most_bytes and not each.file.follows_in_stream(task[-1].file):
            yield task
            task, size = [], 0
        task.append(each)
        size += cost
    if task:
        yield task
