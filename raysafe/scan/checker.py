"""Compile a shape into a decoder that accepts exactly the records that would not change it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from raysafe.decode import msgspec_types
from raysafe.decode.msgspec_types import Hint
from raysafe.decode.quick_pass import Decode, refuse
from raysafe.schema import shape as kind
from raysafe.schema.selection import Wanted
from raysafe.schema.shape import FLOAT_EXACT, Shape, conflicts


class _Outline(NamedTuple):
    """As much of a shape as its checker depends on. Equal outlines share a checker."""

    kinds: int
    keys: tuple[tuple[str, "_Outline"], ...] = ()
    item: "_Outline | None" = None
    is_closed: bool = True  # Other keys are refused.


_TEXT = _Outline(-1, is_closed=False)  # Takes any value.
_UNSEEN = _Outline(-2)  # A wanted key that no record has had. It takes none.


class Checker(NamedTuple):
    """A quick decoder that accepts only the records that would not change a shape."""

    decode: Decode = refuse
    skips: bool = False  # It passes over some values without looking inside.
    fields: int = 0


class _Nothing:
    """No value decodes to this type, not even null."""


def checker_for(shape: Shape, wanted: Wanted = None) -> Checker:
    """Keys that are not wanted are passed over."""
    return _compile(_outline(shape, wanted))


def _outline(shape: Shape, wanted: Wanted) -> _Outline:
    if shape.is_final:
        return _TEXT
    if shape.item is not None:
        return _Outline(shape.kinds, item=_outline(shape.item, wanted))
    if wanted is None or shape.kinds != kind.OBJECT:
        keys = [(key, _outline(inner, None)) for key, inner in shape.keys.items()]
        return _Outline(shape.kinds, tuple(keys))
    keys = [
        (key, _outline(shape.keys[key], inside) if key in shape.keys else _UNSEEN)
        for key, inside in wanted.items()
    ]
    return _Outline(shape.kinds, tuple(keys), is_closed=False)


@lru_cache(maxsize=64)
def _compile(outline: _Outline) -> Checker:
    closed = [each.is_closed for each in _walk(outline)]
    root = _object(outline) if outline.kinds == kind.OBJECT else _hint(outline)
    return Checker(msgspec_types.decoder(root), not all(closed), len(closed))


def _walk(outline: _Outline) -> Iterator[_Outline]:
    yield outline
    if outline.item is not None:
        yield from _walk(outline.item)
    for _, child in outline.keys:
        yield from _walk(child)


def _object(outline: _Outline) -> Hint:
    keys = [msgspec_types.Key(key, _hint(child)) for key, child in outline.keys]
    return msgspec_types.object_of(keys, outline.is_closed)


def _hint(outline: _Outline) -> Hint:
    kinds = outline.kinds
    if kinds < 0:
        return Hint(msgspec.Raw if outline == _TEXT else _Nothing)
    if kinds == kind.OBJECT:
        return _object(outline).or_null()
    if outline.item is not None:
        return msgspec_types.list_of(_hint(outline.item))
    if kinds & kind.UNSIGNED and not conflicts(kinds):
        return Hint(msgspec_types.Unsigned | None)
    scalars: Any = None
    if kinds & kind.NUMBER:
        scalars = _numbers(kinds & kind.NUMBER) | scalars
    if kinds & kind.STRING:
        scalars = str | scalars
    if kinds & kind.BOOL:
        scalars = bool | scalars
    return Hint(scalars)


def _numbers(kinds: int) -> Any:
    if conflicts(kinds):
        return int | float
    if kinds & kind.FLOAT:  # msgspec would round a wide integer into a plain float.
        return msgspec_types.integer_between(-FLOAT_EXACT, FLOAT_EXACT) | float
    reach = 2**63 if kinds & kind.WIDE else FLOAT_EXACT
    return msgspec_types.integer_between(-reach if kinds & kind.NEGATIVE else 0, reach)
