"""Wrap a user's function or class so that Ray sees Arrow tables on both sides of it."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import pyarrow as pa

from raysafe.batches.exchange import Exchange
from raysafe.batches.rows import RowExchange
from raysafe.errors import OptionError

_AWAITED_ROWS = 16  # At a time.

Function = Callable[..., Any]


def wrap(fn: Function, exchange: Exchange | RowExchange) -> Function:
    """A function for a function and a class for a class, under the same name."""
    if not callable(fn):
        raise OptionError(f"fn must be a function or a class, not {type(fn).__name__}.")
    name = getattr(fn, "__name__", type(fn).__name__)
    if not inspect.isclass(fn):

        def function(table: pa.Table, /, *args: Any, **kwargs: Any) -> Iterator[pa.Table]:
            yield from _call(lambda given: fn(given, *args, **kwargs), exchange, table)

        function.__name__ = function.__qualname__ = name
        return function

    def construct(self: Any, /, *args: Any, **kwargs: Any) -> None:
        self.inner = fn(*args, **kwargs)

    def call(self: Any, table: pa.Table, /, *args: Any, **kwargs: Any) -> Iterator[pa.Table]:
        yield from _call(lambda given: self.inner(given, *args, **kwargs), exchange, table)

    async def call_async(
        self: Any, table: pa.Table, /, *args: Any, **kwargs: Any
    ) -> AsyncIterator[pa.Table]:
        async for block in _call_async(
            lambda given: self.inner(given, *args, **kwargs), exchange, table
        ):
            yield block

    is_async = inspect.iscoroutinefunction(fn.__call__) or inspect.isasyncgenfunction(fn.__call__)
    return type(name, (), {"__init__": construct, "__call__": call_async if is_async else call})


def _call(fn: Function, exchange: Exchange | RowExchange, table: pa.Table) -> Iterator[pa.Table]:
    if isinstance(exchange, RowExchange):
        for part in exchange.parts(table):
            yield from part.tables(map(fn, part.rows))
        return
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
    return [row async for row in result] if inspect.isasyncgen(result) else await result


async def _awaited(result: Any) -> AsyncIterator[Any]:
    yield await result
