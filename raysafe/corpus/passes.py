"""A further pass over the ranges that a scan has found."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from raysafe.corpus.request import Request
from raysafe.progress import progress_bar
from raysafe.read.plan import FILE, TEXT_BYTES, Plan, Planned
from raysafe.tasks.mapping import for_size, task_bytes

T = TypeVar("T")


def over_plan(
    title: str, work: Callable[[Sequence[Planned]], T], plan: Plan, request: Request
) -> Iterator[T]:
    """`work`'s result for each task, in the order of the input."""
    text_bytes = plan.ranges[:, TEXT_BYTES]
    size = int(text_bytes.sum())
    if not size:
        return
    bounds = list(pairwise(plan.cuts(-(-size // task_bytes(size)), text_bytes, None)))
    stored_bytes = sum(plan.files[at].unread_bytes for at in np.unique(plan.ranges[:, FILE]))
    tasks = (plan.between(start, stop) for start, stop in bounds)
    results = for_size(request.mapper, stored_bytes)(work, tasks)
    with progress_bar(title, size, request.shows_progress) as advance:
        for (start, stop), result in zip(bounds, results, strict=True):
            advance(int(text_bytes[start:stop].sum()))
            yield result
