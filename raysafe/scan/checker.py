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

# The kinds; the outlines of the keys or of the item; whether other keys are refused.
_Outline = tuple[int, Any, bool]
_TEXT: _Outline = (-1, None, False)
_UNSEEN: _Outline = (-2, None, True)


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
        return shape.kinds, _outline(shape.item, wanted), True
    if wanted is None or shape.kinds != kind.OBJECT:
        return shape.kinds, tuple([(k, _outline(s, None)) for k, s in shape.keys.items()]), True
    keys = (
        (k, _outline(shape.keys[k], w) if k in shape.keys else _UNSEEN) for k, w in wanted.items()
    )
    return shape.kinds, tuple(keys), False


@lru_cache(maxsize=64)
def _compile(outline: _Outline) -> Checker:
    closed = [is_closed for _, _, is_closed in _walk(outline)]
    root = _object(outline) if outline[0] == kind.OBJECT else _hint(outline)
    return Checker(msgspec_types.decoder(root), not all(closed), len(closed))


def _walk(outline: _Outline) -> Iterator[_Outline]:
    yield outline
    if outline[0] == kind.ARRAY:
        yield from _walk(outline[1])
    elif outline[0] == kind.OBJECT:
        for _, child in outline[1]:
            yield from _walk(child)


def _object(outline: _Outline) -> Hint:
    return msgspec_types.object_of(
        [(key, _hint(child), None) for key, child in outline[1]], outline[2]
    )


def _hint(outline: _Outline) -> Hint:
    kinds = outline[0]
    if kinds < 0:
        return Hint(msgspec.Raw if outline == _TEXT else _Nothing)
    if kinds == kind.OBJECT:
        return _object(outline).or_null()
    if kinds == kind.ARRAY:
        return msgspec_types.list_of(_hint(outline[1]))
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
