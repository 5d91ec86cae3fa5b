"""Run a typed msgspec decoder over a window's lines, and set aside the lines that it cannot judge.

The decoder accepts only lines that `exact.parse_line` accepts, with the same values.
"""

import io
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate
from operator import length_hint
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa

from raysafe.io.lines import Window
from raysafe.reader.bad_lines import BadLine, bad_line
from raysafe.reader.depth import too_deep_lines
from raysafe.reader.exact import NotARow, parse_line

_REFUSED = (msgspec.MsgspecError, RecursionError, UnicodeDecodeError)
_UNNAMEABLE = re.compile(r'["\\\x00-\x1f]')
_DIGITS = bytes(48 if 48 <= byte <= 57 else 32 for byte in range(256))
_DIGIT_STRIDE, _DIGIT_RUN = 64, b"0" * 60  # Finds integers near Python's 4,300 digits.
_INT64 = np.iinfo(np.int64)

Decode = Callable[[bytes], Any]

skim: Decode = msgspec.json.Decoder(msgspec.Raw).decode  # Checks the syntax, and builds nothing.
discard: Callable[[Iterator[Any]], object] = partial(deque, maxlen=0)


class Unsigned:
    """Stands for a uint64, whose upper bound msgspec cannot check."""

    __slots__ = ("value",)

    def __init__(self, value: int) -> None:
        self.value = value


def integer_between(low: int, high: int) -> Any:
    return Annotated[int, msgspec.Meta(ge=low, le=min(high, _INT64.max))]


def float_between(low: float, high: float) -> Any:
    return Annotated[float, msgspec.Meta(ge=low, le=high)]


def list_of(item: Any, size: int | None = None) -> Any:
    kind = list[item]
    return kind if size is None else Annotated[kind, msgspec.Meta(min_length=size, max_length=size)]


def can_name(key: str) -> bool:
    """msgspec has no way to declare a key that needs escapes."""
    return not _UNNAMEABLE.search(key)


def struct_type(fields: Sequence[tuple[str, Any, Any]], closed: bool) -> Any:
    """A struct over (key, type, default), whose attributes are `f0`, `f1` and so on."""
    return msgspec.defstruct(
        "Row",
        [(f"f{index}", kind, default) for index, (_, kind, default) in enumerate(fields)],
        rename={f"f{index}": field[0] for index, field in enumerate(fields)},
        forbid_unknown_fields=closed,
        gc=False,
    )


def decoder(kind: Any) -> Decode:
    return msgspec.json.Decoder(kind, dec_hook=_decode_custom).decode


def refuse(line: bytes) -> Any:
    """The decoder that accepts nothing."""
    raise msgspec.DecodeError


def _decode_custom(kind: type, value: Any) -> Unsigned:
    if kind is Unsigned and type(value) is int and 0 <= value < 2**64:
        return Unsigned(value)
    raise ValueError


def is_strict(line: bytes) -> bool:
    try:
        skim(line)
    except _REFUSED:
        return False
    return True


def is_utf8(data: bytes) -> bool:
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


class Lines:
    """A window's lines, with their places."""

    def __init__(self, window: Window, path: str, first_line: int | None, max_bytes: int) -> None:
        self._window, self._path, self._first_line = window, path, first_line
        self._max_bytes = max_bytes
        self.lines = io.BytesIO(window.data).readlines()
        self._pending = iter(self.lines)
        self._passed = self.lines
        if window.size > max_bytes:
            self._set_aside([i for i in range(len(self.lines)) if self._is_too_long(i)])

    def guard(self) -> None:
        """Call before a decoder that skips over values, since it checks little inside them."""
        data, lines = self._window.data, self.lines
        if not is_utf8(data):
            self._set_aside([i for i, line in enumerate(lines) if not is_utf8(line)])
        if _DIGIT_RUN in data[::_DIGIT_STRIDE].translate(_DIGITS):
            self._set_aside([i for i, line in enumerate(lines) if len(line) > 4000])
        self._set_aside(too_deep_lines(data, lines))

    def run(self, decode: Decode, consume: Callable[[Iterator[Any]], object]) -> int | None:
        """Hand decoded lines to `consume` until one is refused. Returns that line's index."""
        try:
            consume(map(decode, self._pending))
        except _REFUSED:
            return len(self.lines) - length_hint(self._pending) - 1
        return None

    def rewind(self) -> None:
        self._pending = iter(self._passed)

    def without(self, indices: list[int]) -> bytes:
        """The window's bytes, less the lines at these indices."""
        kept = self.lines.copy()
        for index in indices:
            kept[index] = b""
        return b"".join(kept)

    def parse(self, index: int, keep_float_text: bool = False) -> tuple[list[Any], int]:
        if self._is_too_long(index):
            raise NotARow(
                f"the row has {self.size(index):,} bytes, more than max_row_bytes="
                f"{self._max_bytes:,}. Raise that limit to read it"
            )
        return parse_line(self.lines[index], keep_float_text)

    def size(self, index: int) -> int:
        """The line's length in the file, without its line end."""
        line, dropped = self.lines[index], self._window.size - len(self._window.data)
        ending = 2 if line.endswith(b"\r\n") else line.endswith(b"\n")
        return len(line) + dropped - ending

    def line_number(self, index: int) -> int | None:
        if self._window.origins:
            return self._window.origins[index][1]
        return None if self._first_line is None else self._first_line + index

    def bad(self, index: int, cause: str) -> BadLine:
        origins = self._window.origins
        offset = origins[index][0] if origins else self._window.offset + self.starts[index]
        line = self.line_number(index)
        return bad_line(self._path, line, offset, self.size(index), cause, self.lines[index])

    @cached_property
    def starts(self) -> list[int]:
        """Each line's offset in the window."""
        return list(accumulate(map(len, self.lines), initial=0))

    def _is_too_long(self, index: int) -> bool:
        return self._window.size > self._max_bytes and self.size(index) > self._max_bytes

    def _set_aside(self, indices: list[int]) -> None:
        """Show the decoder an empty line in place of these, which it refuses."""
        if indices and self._passed is self.lines:
            done = len(self.lines) - length_hint(self._pending)
            self._passed = list(self.lines)
            self._pending = iter(self._passed)
            for _ in range(done):
                next(self._pending)
        for index in indices:
            self._passed[index] = b""
