"""Declared types that JSON has no notation for: times, decimals, binary and dictionaries."""

import decimal
import re
from collections.abc import Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from raysafe.decode import msgspec_types
from raysafe.decode.msgspec_types import Hint
from raysafe.decode.scalar_fields import Fitting, Node, Trail, Unfit, as_text, of_another_kind

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_DAY = 86_400
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # Of the years 1 and 9999, Python's limits.
_MOST_DAYS = 999_999_999  # In Python's timedelta.
_INT64 = -(2**63) + 1, 2**63 - 1  # The lowest value is pandas' NaT.
_ZONE = re.compile(r"[T ].*(Z|UTC|[-+]\d\d(:?\d\d)?)$")
_COUNT = re.compile(r"-?[0-9]{1,20}")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,9})?")


def reach(kind: pa.DataType) -> tuple[int, int]:
    """The lowest and highest count of a temporal type's unit."""
    if types.is_date32(kind):
        return _FIRST_DAY, _LAST_DAY
    day = _DAY * _PER_SECOND[getattr(kind, "unit", "ms")]
    low, high = _FIRST_DAY * day, (_LAST_DAY + 1) * day - 1
    if types.is_time(kind):
        low, high = 0, day - 1
    elif types.is_duration(kind):
        low, high = -_MOST_DAYS * day, _MOST_DAYS * day
    return max(low, _INT64[0]), min(high, _INT64[1])


def is_in_reach(array: pa.Array) -> bool:
    low, high = reach(array.type)
    found = pc.min_max(array.view(_storage(array.type))).as_py()
    return found["min"] is None or bool(low <= found["min"] and found["max"] <= high)


def _storage(kind: pa.DataType) -> pa.DataType:
    return pa.int32() if kind.bit_width == 32 else pa.int64()


class Temporal(Node):
    """Takes ISO 8601 strings, and integers in the type's unit. `takes_quoted`: also in quotes."""

    def __init__(self, kind: pa.DataType, takes_quoted: bool) -> None:
        super().__init__(kind)
        self._unit, self._takes_quoted = getattr(kind, "unit", None), takes_quoted
        self.hint = Hint(msgspec_types.integer_between(*reach(kind)) | str | None)
        if types.is_date(kind) or (types.is_timestamp(kind) and self._unit != "ns"):
            self.wire_type = pa.large_string()

    def _fit(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        if isinstance(value, float):
            why = "a number must be whole, and count the type's unit"
            if types.is_timestamp(self.kind):
                why += ". For seconds with a fraction, try timestamp[us, epoch=s]"
            raise Unfit(why)
        value = self._unquoted(value)
        if type(value) not in (int, str):
            raise of_another_kind(value)
        low, high = reach(self.kind)
        if type(value) is int and not low <= value <= high:
            raise Unfit(self._why_out_of_reach(value))
        try:
            self.build([value])
        except Unfit:
            if type(value) is int:
                raise
            raise Unfit(self._why_not_text(value)) from None
        return value

    def build(self, values: Sequence[Any]) -> pa.Array:
        if self._takes_quoted:
            values = list(map(self._unquoted, values))
        counts = [value if type(value) is int else None for value in values]
        array = pa.array(counts, _storage(self.kind)).view(self.kind)
        if types.is_date64(self.kind) and any(n % (_DAY * 1000) for n in filter(None, counts)):
            raise Unfit("it must count the milliseconds of whole days")
        texts = pa.array([v if type(v) is str else None for v in values], pa.large_string())
        try:
            if texts.null_count < len(texts):
                array = pc.coalesce(self._parsed(texts), array)
        except pa.ArrowException:
            raise Unfit from None
        if not is_in_reach(array):
            raise Unfit
        return array

    def _unquoted(self, value: Any) -> Any:
        """journald and OpenTelemetry put their counts in quotes."""
        if not (self._takes_quoted and type(value) is str and _COUNT.fullmatch(value)):
            return value
        if not _INT64[0] <= (count := int(value)) <= _INT64[1]:
            raise Unfit("it is out of range")
        return count

    def _parsed(self, texts: pa.Array) -> pa.Array:
        kind = self.kind
        if types.is_duration(kind):
            raise Unfit
        if types.is_time(kind):
            dated = pc.utf8_replace_slice(texts, 0, 0, "1970-01-01T")
            return dated.cast(pa.timestamp(self._unit)).cast(kind)
        if types.is_date(kind):
            return texts.cast(kind)
        times = pc.replace_substring(texts, " UTC", "Z").cast(kind)  # As BigQuery exports them.
        if self._unit == "ns":  # Some versions of Arrow overflow in silence.
            written = pc.utf8_slice_codeunits(texts, 0, 4).cast(pa.int64())
            apart = pc.abs(pc.subtract(pc.year(times.view(pa.timestamp("ns"))), written))
            if pc.max(apart).as_py() > 1:
                raise Unfit
        return times

    def _why_out_of_reach(self, count: int) -> str:
        if types.is_time(self.kind):
            return "it lies outside of one day"
        if types.is_duration(self.kind) or self._unit == "ns":
            return "it is out of range"
        why = "it lies outside the years 1 to 9999"
        fitting = (unit for unit, n in _PER_SECOND.items() if abs(count) // n < 200 * 365 * _DAY)
        unit = next(fitting, None)
        return f"{why}. It looks like {_UNIT_NAMES[unit]}: try timestamp[{unit}]" if unit else why

    def _why_not_text(self, text: str) -> str:
        if types.is_duration(self.kind):
            return "a duration is an integer in the type's unit"
        zone = getattr(self.kind, "tz", None)
        if types.is_timestamp(self.kind) and re.match(r"\d{4}-\d\d-\d\d", text):
            if _ZONE.search(text) and not zone:
                zoned = f"timestamp[{self._unit}, tz=UTC]"
                return f"it has an offset, but the type has no zone. Try {zoned}"
            if zone and not _ZONE.search(text):
                return "it has no offset, but the type has a zone"
        digits = re.search(r"\.(\d+)", text)
        if digits and self._unit and 10 ** len(digits[1]) > _PER_SECOND[self._unit]:
            return f"it has more digits than {_UNIT_NAMES[self._unit]} do"
        return "it is no such time in ISO 8601, or is out of range"


class EpochSeconds(Node):
    """A timestamp from seconds with a fraction, in quotes or not. It reads their digits.

    A float would not do: near today it has room for less than seven decimals.
    """

    hint = Hint(msgspec.Raw)
    empty = msgspec.Raw(b"null")
    needs_text = True

    def __init__(self, kind: pa.DataType) -> None:
        super().__init__(kind)
        self._low, self._high = reach(kind)
        self._digits = len(str(_PER_SECOND[kind.unit])) - 1
        self._context = decimal.Context(30, traps=[decimal.Inexact, decimal.InvalidOperation])

    def _fit(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        self._count(text)
        return text.encode()

    def build(self, values: Sequence[Any]) -> pa.Array:
        counts = [self._count(bytes(value).decode(errors="replace")) for value in values]
        return pa.array(counts, pa.int64()).view(self.kind)

    def _count(self, text: str) -> int | None:
        if text == "null":
            return None
        if not _DECIMAL.fullmatch(number := text.strip('"')):
            raise Unfit("it is not a number of seconds")
        try:
            scaled = self._context.scaleb(decimal.Decimal(number), self._digits)
            count = int(self._context.quantize(scaled, 1))
        except decimal.Inexact:
            raise Unfit(f"it has more digits than {_UNIT_NAMES[self.kind.unit]} do") from None
        except decimal.InvalidOperation:
            raise Unfit("it is out of range") from None
        if not self._low <= count <= self._high:
            raise Unfit("it is out of range")
        return count


class Decimal(Node):
    """Python converts each value, since Arrow's cast of a long text overflows in silence."""

    hint = Hint(int | str | None)

    def __init__(self, kind: pa.DataType) -> None:
        super().__init__(kind)
        self._step = decimal.Decimal(1).scaleb(-kind.scale)
        self._context = decimal.Context(
            kind.precision, traps=[decimal.Inexact, decimal.InvalidOperation]
        )

    def _fit(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        self._unscaled(text := as_text(value))
        return text

    def _unscaled(self, text: str) -> int:
        if not _DECIMAL.fullmatch(text):
            raise Unfit("it is not a decimal number")
        try:
            number = self._context.quantize(decimal.Decimal(text), self._step)
        except decimal.Inexact:
            raise Unfit("it would be rounded") from None
        except decimal.InvalidOperation:
            raise Unfit("it has too many digits") from None
        return int(self._context.scaleb(number, self.kind.scale))

    def build(self, values: Sequence[Any]) -> pa.Array:
        width = self.kind.byte_width
        numbers = (None if value is None else self._unscaled(str(value)) for value in values)
        packed = [n if n is None else n.to_bytes(width, "little", signed=True) for n in numbers]
        return pa.array(packed, pa.binary(width)).view(self.kind)


class Binary(Node):
    """A field of bytes, from JSON strings."""

    hint = Hint(str | None)
    wire_type = pa.large_string()

    def _fit(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        if type(value) is not str:
            raise of_another_kind(value)
        return value


class Dictionary(Node):
    """A field of strings that are stored once each, up to as many as its index can count."""

    hint = Hint(str | None)

    def __init__(self, kind: pa.DataType) -> None:
        super().__init__(kind)
        self._room = 2 ** (kind.index_type.bit_width - types.is_signed_integer(kind.index_type))

    def _fit(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        word, words = as_text(value), fitting.words[self]
        if word not in words and len(words) >= self._room:
            raise Unfit(f"its index has room for only {self._room:,} distinct values")
        words.add(word)
        return word

    def build(self, values: Sequence[Any]) -> pa.Array:
        encoded = pa.array(values, pa.large_string()).dictionary_encode()
        if len(encoded.dictionary) > self._room:
            raise Unfit
        indices = encoded.indices.cast(self.kind.index_type)
        return pa.DictionaryArray.from_arrays(
            indices, encoded.dictionary, ordered=self.kind.ordered
        )
