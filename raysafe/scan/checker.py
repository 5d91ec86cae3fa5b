"""Compile a shape into a decoder that accepts exactly the records that would not change it."""

from collections.abc import Iterator
from functools import lru_cache, reduce
from operator import or_
from typing import Any, NamedTuple

import msgspec

from raysafe.decode import msgspec_types
from raysafe.decode.msgspec_types import REQUIRED, Hint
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
    has_null: bool = False
    always: frozenset[str] = frozenset()  # An object that lacks one of these keys is refused.


_ANY_KINDS = -1
_UNSEEN = _Outline(0)  # A wanted key that no record has had. It takes no value.


class Checker(NamedTuple):
    """A quick decoder that accepts only the records that would not change a shape."""

    decode: Decode = refuse
    skips: bool = False  # It passes over some values without looking inside.
    fields: int = 0


class _Nothing:
    """No value decodes to this type, not even null."""


class _AnyObject(msgspec.Struct, gc=False):
    """Every object decodes to this type, and nothing inside it is built."""


_ANYTHING_BUT_NULL = _AnyObject | list[msgspec.Raw] | str | int | float | bool


def checker_for(shape: Shape, wanted: Wanted = None) -> Checker:
    """Keys that are not wanted are passed over."""
    return _compile(_outline(shape, wanted))


def _outline(shape: Shape, wanted: Wanted) -> _Outline:
    if shape.is_final:
        return _Outline(_ANY_KINDS, is_closed=False, has_null=shape.has_null)
    outline = _Outline(shape.kinds, has_null=shape.has_null, always=frozenset(shape.always or ()))
    if shape.item is not None:
        return outline._replace(item=_outline(shape.item, wanted))
    if wanted is None or shape.kinds != kind.OBJECT:
        keys = [(key, _outline(inner, None)) for key, inner in shape.keys.items()]
        return outline._replace(keys=tuple(keys))
    keys = [
        (key, _outline(shape.keys[key], inside) if key in shape.keys else _UNSEEN)
        for key, inside in wanted.items()
    ]
    return outline._replace(keys=tuple(keys), is_closed=False)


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
    keys = [
        msgspec_types.Key(key, _hint(child), REQUIRED if key in outline.always else None)
        for key, child in outline.keys
    ]
    return msgspec_types.object_of(keys, outline.is_closed)


def _hint(outline: _Outline) -> Hint:
    if outline.kinds == _ANY_KINDS:
        return Hint(msgspec.Raw if outline.has_null else _ANYTHING_BUT_NULL)
    if not outline.kinds:
        return Hint(None if outline.has_null else _Nothing)
    if outline.kinds == kind.OBJECT:
        hint = _object(outline)
    elif outline.item is not None:
        hint = msgspec_types.list_of(_hint(outline.item))
    else:
        hint = Hint(_scalars(outline.kinds))
    return hint.or_null() if outline.has_null else hint


def _scalars(kinds: int) -> Any:
    if kinds & kind.UNSIGNED and not conflicts(kinds):
        return msgspec_types.Unsigned
    scalars = [_numbers(kinds & kind.NUMBER)] if kinds & kind.NUMBER else []
    scalars += [hint for bit, hint in ((kind.STRING, str), (kind.BOOL, bool)) if kinds & bit]
    return reduce(or_, scalars)


def _numbers(kinds: int) -> Any:
    if conflicts(kinds):
        return int | float
    if kinds & kind.FLOAT:  # msgspec would round a wide integer into a plain float.
        return msgspec_types.integer_between(-FLOAT_EXACT, FLOAT_EXACT) | float
    reach = 2**63 if kinds & kind.WIDE else FLOAT_EXACT
    return msgspec_types.integer_between(-reach if kinds & kind.NEGATIVE else 0, reach)
