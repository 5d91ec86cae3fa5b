"""Run a function on each of many files, in tasks that are worth their cost."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from raysafe.corpus.request import Request
from raysafe.framing.text import Texts
from raysafe.stores.files import File
from raysafe.tasks.mapping import batched, for_size, task_bytes

T = TypeVar("T")
R = TypeVar("R")


def for_each_file(
    request: Request, work: Callable[[Texts, File, T], R], items: Sequence[tuple[File, T]]
) -> list[R]:
    """`work`'s results in the order of `items`, which pair each file with its argument."""
    size = sum(file.unread_bytes for file, _ in items)
    texts = Texts(request.location.store, request.options.for_tasks())
    mapper = for_size(request.mapper, size)
    tasks = batched(items, lambda item: item[0].unread_bytes, task_bytes(size))
    results = mapper(partial(_run, texts, work), tasks)
    return [result for of_task in results for result in of_task]


def _run(texts: Texts, work: Callable[..., R], task: list[tuple[File, Any]]) -> Sequence[R]:
    return texts.store.each(lambda item: work(texts, *item), task)
