"""Wrap a user's function or class so that Ray sees Arrow tables on both sides of it."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import pyarrow as pa

from raysafe.blocks.absence import OF_READ, marks_of
from raysafe.blocks.copy import combine_chunks
from raysafe.errors import OptionError
from raysafe.schema.lost_marks import Watch
from raysafe.udf.agreement import stacked
from raysafe.udf.exchange import Exchange
from raysafe.udf.groups import GroupExchange
from raysafe.udf.rows import RowExchange, RowStep, snapshot
from raysafe.udf.seals import Seals

_AWAITED_ROWS = 16  # An async function is awaited for so many rows at a time.

Function = Callable[..., Any]
AnyExchange = Exchange | RowExchange | GroupExchange


def wrap(
    fn: Function,
    exchange: AnyExchange,
    watch: Callable[[], Watch] = Watch,
    seals: Seals = Seals(),  # noqa: B008
) -> Function:
    """A function for a function and a class for a class, under the same name.

    `watch` is called in the task, and says which fields must not have lost their marks.
    """
    if not callable(fn):
        raise OptionError(f"fn must be a function or a class, not {type(fn).__name__}.")
    name = getattr(fn, "__name__", type(fn).__name__)

    def run(inner: Function, table: pa.Table) -> Iterator[pa.Table]:
        watched = watch()
        if not isinstance(exchange, GroupExchange):  # Its blocks were checked before the shuffle.
            watched.check(table)
            table = seals.checked(table)
        results, step = _call(inner, exchange, table), seals.in_task()
        if _is_filter(exchange) and OF_READ in marks_of(table.schema).values():
            yield from map(watched.vouched, results)  # Those marks hold for any of the rows.
            return
        for block in stacked(map(step.noted, results), exchange.max_block_bytes):
            if isinstance(exchange, GroupExchange):  # Ray is slow over many small chunks.
                block = combine_chunks(block)
            yield step.sealed(watched.vouched(step.agreement.admit(block)))

    if not inspect.isclass(fn):
        if _is_async(fn) or _is_async(type(fn).__call__):
            raise OptionError(
                f"{name} is an async function, which Ray runs only in an actor. Pass a class "
                "with `async def __call__`."
            )

        def function(table: pa.Table, /, *args: Any, **kwargs: Any) -> Iterator[pa.Table]:
            yield from run(lambda given: fn(given, *args, **kwargs), table)

        function.__name__ = function.__qualname__ = name
        return function

    def construct(self: Any, /, *args: Any, **kwargs: Any) -> None:
        self.inner = fn(*args, **kwargs)

    def call(self: Any, table: pa.Table, /, *args: Any, **kwargs: Any) -> Iterator[pa.Table]:
        yield from run(lambda given: self.inner(given, *args, **kwargs), table)

    async def call_async(
        self: Any, table: pa.Table, /, *args: Any, **kwargs: Any
    ) -> AsyncIterator[pa.Table]:
        assert not isinstance(exchange, GroupExchange)
        watched = watch()
        watched.check(table)
        table, step = seals.checked(table), seals.in_task()
        blocks = _call_async(lambda given: self.inner(given, *args, **kwargs), exchange, table)
        async for block in blocks:
            yield step.sealed(watched.vouched(step.agreement.admit(step.noted(block))))

    is_async = _is_async(fn.__call__)
    if is_async and isinstance(exchange, GroupExchange):
        raise OptionError("map_groups cannot run an async function.")
    return type(name, (), {"__init__": construct, "__call__": call_async if is_async else call})


def _is_filter(exchange: AnyExchange) -> bool:
    return isinstance(exchange, RowExchange) and exchange.step is RowStep.FILTER


def _is_async(fn: Function) -> bool:
    return inspect.iscoroutinefunction(fn) or inspect.isasyncgenfunction(fn)


def _call(fn: Function, exchange: AnyExchange, table: pa.Table) -> Iterator[pa.Table]:
    if isinstance(exchange, GroupExchange):
        for group in exchange.groups(table):
            yield from _call(fn, exchange.inner, group)
    elif isinstance(exchange, RowExchange):
        for part in exchange.parts(table):
            yield from part.tables(map(fn, part.rows))
    else:
        batch, take_back = exchange.hand_over(table)
        result = fn(batch)
        outputs = result if isinstance(result, Iterator) else [result]
        for output in outputs:
            yield from take_back(output)


async def _call_async(
    fn: Function, exchange: Exchange | RowExchange, table: pa.Table
) -> AsyncIterator[pa.Table]:
    if isinstance(exchange, RowExchange):
        for part in exchange.parts(table):
            results: list[Any] = []
            for at in range(0, len(part.rows), _AWAITED_ROWS):
                rows = part.rows[at : at + _AWAITED_ROWS]
                results += await asyncio.gather(*(_whole(fn(row)) for row in rows))
            for block in part.tables(results):
                yield block
        return
    batch, take_back = exchange.hand_over(table)
    result = fn(batch)
    async for output in result if inspect.isasyncgen(result) else _awaited(result):
        for block in take_back(output):
            yield block


async def _whole(result: Any) -> Any:
    return [snapshot(row) async for row in result] if inspect.isasyncgen(result) else await result


async def _awaited(result: Any) -> AsyncIterator[Any]:
    yield await result
