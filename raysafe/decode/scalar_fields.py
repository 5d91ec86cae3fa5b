"""How JSON's own scalars, and JSON text, are decoded, checked and built into arrays."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import types

from raysafe.advice import option
from raysafe.blocks.fields import FieldPath, is_within
from raysafe.blocks.layout import bitmap_of, text_array
from raysafe.blocks.to_json import to_json
from raysafe.decode import msgspec_types
from raysafe.decode.msgspec_types import Hint
from raysafe.decode.syntax import FloatText
from raysafe.schema.rescued import Trail
from raysafe.schema.shape import FLOAT_EXACT

_FLOAT32_MAX = float(np.nextafter(2.0**128 - 2.0**103, 0))  # Up to here, rounding stays finite.
_QUOTED_INTEGER = re.compile(r"^-?[0-9]{1,20}\Z")
QUOTED_NUMBER = re.compile(r"^(-?[0-9]{1,400}(\.[0-9]+)?([eE][-+]?[0-9]{1,9})?|NaN|-?Infinity)\Z")
_KINDS = {str: "a string", bool: "a boolean", list: "an array", dict: "an object"}


class Unfit(ValueError):
    """Why a value does not fit a type."""


class Misfit(Exception):
    """A value does not fit its field; without a type, the schema has no such field."""

    def __init__(self, trail: Trail, value: Any, kind: pa.DataType | None, why: str = "") -> None:
        self.trail, self.value, self.kind, self.why = trail, value, kind, why


class Fitting:
    """What is remembered while the values of one window are checked."""

    def __init__(self, rescues_all: bool, rescued_fields: Container[FieldPath]) -> None:
        self._rescues_all, self._rescued_fields = rescues_all, rescued_fields
        self.rescued: list[Misfit] = []
        self.words: dict[Node, set[str]] = defaultdict(set)  # Of each dictionary field.

    def report(self, misfit: Misfit) -> None:
        path = tuple(step if isinstance(step, str) else None for step in misfit.trail)
        if not (self._rescues_all or is_within(path, self._rescued_fields)):
            raise misfit
        self.rescued.append(misfit)


class Node:
    """One field. The typed decoder and `conform` give values in the form that `build` takes."""

    hint: Hint
    wire_type: pa.DataType | None = None  # What pyarrow's parser may read it as.
    empty: Any = None
    needs_text = False  # `conform` must be given the value's own text.

    def __init__(self, kind: pa.DataType) -> None:
        self.kind = kind

    def conform(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        """Check a value from `json.loads`."""
        try:
            return self.empty if value is None else self._fit(value, text, trail, fitting)
        except Unfit as why:
            fitting.report(Misfit(trail, value, self.kind, str(why)))
            return self.empty

    def build(self, values: Sequence[Any]) -> pa.Array:
        """May raise `Unfit` for a value that only the typed decoder has seen."""
        return pa.array(values, self.kind)

    def _fit(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        raise NotImplementedError


def of_another_kind(value: Any) -> Unfit:
    return Unfit(f"it is {_KINDS.get(type(value), 'a number')}")


def as_text(value: Any) -> str:
    """A string, or a number as it was written."""
    if type(value) in (bool, list, dict):
        raise of_another_kind(value)
    return value if type(value) is str else getattr(value, "text", None) or to_json(value)


class JsonText(Node):
    """A field that takes any value, and keeps its JSON text."""

    hint = Hint(msgspec.Raw)
    empty = msgspec.Raw(b"")
    needs_text = True

    def _fit(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        return text.encode()

    def build(self, values: Sequence[Any]) -> pa.Array:
        texts = text_array(values)
        _, offsets, data = texts.buffers()
        starts = np.frombuffer(offsets, np.int64)
        valid = starts[1:] > starts[:-1]
        valid[valid] = np.frombuffer(data, np.uint8)[starts[:-1][valid]] != ord("n")  # null
        return pa.LargeStringArray.from_buffers(len(texts), offsets, data, bitmap_of(valid))


class Plain(Node):
    """Booleans and strings."""

    def __init__(self, kind: pa.DataType, is_declared: bool) -> None:
        super().__init__(kind)
        self.wire_type, self._type = kind, bool if types.is_boolean(kind) else str
        self.hint, self._takes_numbers = Hint(self._type | None), is_declared and self._type is str

    def _fit(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        if type(value) is not self._type and not self._takes_numbers:
            raise of_another_kind(value)
        return as_text(value) if self._takes_numbers else value


class Number(Node):
    """An integer or float field, which refuses a value that it cannot hold."""

    def __init__(self, kind: pa.DataType, is_declared: bool, takes_quoted: bool) -> None:
        super().__init__(kind)
        self._is_declared, self._takes_quoted = is_declared, takes_quoted
        self._is_float = types.is_floating(kind)
        self.wire_type = None if types.is_float32(kind) else kind
        self._high = 2**24 if types.is_float32(kind) else FLOAT_EXACT
        self._low = -self._high
        if not self._is_float:
            self._low = -(2 ** (kind.bit_width - 1)) if types.is_signed_integer(kind) else 0
            self._high = self._low + 2**kind.bit_width - 1
        hint = msgspec_types.integer_between(self._low, self._high)
        if self._is_float:
            is_short = types.is_float32(kind)
            hint |= msgspec_types.float_between(-_FLOAT32_MAX, _FLOAT32_MAX) if is_short else float
        if takes_quoted:
            hint |= msgspec_types.text_like(QUOTED_NUMBER if self._is_float else _QUOTED_INTEGER)
        self._is_wrapped = types.is_uint64(kind) and not takes_quoted
        self.hint = Hint((msgspec_types.Unsigned if self._is_wrapped else hint) | None)

    def _fit(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        return self._number(value)

    def _number(self, value: Any) -> int | float:
        if type(value) is str and QUOTED_NUMBER.match(value):
            if not self._takes_quoted:
                raise Unfit(
                    f"a number in quotes fits only a field that {option('schema_overrides')} names"
                )
            value = int(value) if value.lstrip("-").isdigit() else float(value)
        if isinstance(value, float):
            if self._is_float:
                if types.is_float32(self.kind) and _FLOAT32_MAX < abs(value) < np.inf:
                    raise Unfit("it is too large")
                return value
            if not (self._is_declared and _is_whole(value)):
                raise Unfit("it is written as a float")
            value = int(value)
        if type(value) is not int:
            raise of_another_kind(value)
        if not self._low <= value <= self._high:
            raise Unfit("it would be rounded" if self._is_float else "it is out of range")
        return value

    def build(self, values: Sequence[Any]) -> pa.Array:
        if self._is_wrapped:
            values = [getattr(value, "value", value) for value in values]
        elif self._takes_quoted:
            values = [self._number(value) if type(value) is str else value for value in values]
        return super().build(values)


def _is_whole(number: float) -> bool:
    """As written, that is: 3.0 is, but 3.00000000000000000001 is not."""
    if not (number.is_integer() and abs(number) < FLOAT_EXACT):
        return False
    return not isinstance(number, FloatText) or Decimal(number.text) == int(number)
