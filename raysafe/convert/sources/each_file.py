"""Run a function on each of many files, in tasks that are worth their cost."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from raysafe.corpus.request import Request
from raysafe.framing.text import Texts
from raysafe.tasks.mapping import batched, for_size, task_bytes

K = TypeVar("K")
R = TypeVar("R")


def for_each_file(
    request: Request, work: Callable[..., R], calls: Mapping[K, tuple[Any, ...]]
) -> dict[K, R]:
    """The results of `work(texts, file, ...)`, under the keys that `calls` gives its arguments."""
    size = sum(call[0].unread_bytes for call in calls.values())
    texts = Texts(request.location.store, request.options.for_tasks())
    tasks = batched(calls.values(), lambda call: call[0].unread_bytes, task_bytes(size))
    results = for_size(request.mapper, size)(partial(_run, texts, work), tasks)
    return dict(zip(calls, chain.from_iterable(results), strict=True))


def _run(texts: Texts, work: Callable[..., R], task: list[tuple[Any, ...]]) -> Sequence[R]:
    return texts.store.each(lambda call: work(texts, *call), task)
