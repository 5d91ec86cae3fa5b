"""Group pieces into jobs, and run them here or through the caller's map function."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from raysafe.io.pieces import MAX_RANGE_BYTES, Piece

T = TypeVar("T")

# Like `map`: results in order, errors raised in their turn.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

IN_PROCESS_BYTES = 64 << 20
_MIN_JOB_BYTES = 8 << 20
_MAX_JOB_BYTES = 1 << 30
_FEWEST_JOBS = 16
_PLENTY_JOBS = 1 << 14  # From here on, jobs grow: each one costs the driver a Ray task.
FILE_COST_BYTES = 64 << 10  # Opening a file costs about as much as parsing this many bytes.


def job_bytes(total_bytes: int) -> int:
    usual = min(max(total_bytes // _FEWEST_JOBS, _MIN_JOB_BYTES), MAX_RANGE_BYTES)
    return min(max(total_bytes // _PLENTY_JOBS, usual), _MAX_JOB_BYTES)


def run_jobs(
    work: Callable[[Sequence[Piece]], list[T]],
    pieces: Iterable[Piece],
    total_bytes: int,
    mapper: Mapper,
) -> Iterator[T]:
    """`work`'s result for each piece, in order. A small input stays in this process."""
    run = map if total_bytes <= IN_PROCESS_BYTES else mapper
    for results in run(work, _jobs(pieces, job_bytes(total_bytes))):
        yield from results


def _jobs(pieces: Iterable[Piece], most_bytes: int) -> Iterator[list[Piece]]:
    job: list[Piece] = []
    size = 0
    for piece in pieces:
        cost = max(piece.stop - piece.start, FILE_COST_BYTES)
        if job and size + cost > most_bytes:
            yield job
            job, size = [], 0
        job.append(piece)
        size += cost
    if job:
        yield job
