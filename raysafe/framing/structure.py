"""Find the brackets and commas of JSON text with array operations, without parsing its values."""

import json
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from raysafe.advice import cure, field_name
from raysafe.blocks.fields import FieldPath

SEARCH_BYTES = 256 << 10  # Keeps the temporary arrays in the CPU's cache, however long the text is.
ARRAY, OBJECT, COMMA = b"[{,"
_FOLD = 0x20  # With this bit set, "[" and "]" become "{" and "}".
_CLOSE, _QUOTE, _BACKSLASH = b'}"\\'
_SHIFTS, _LAST_BIT = np.array([1, 2, 4, 8, 16, 32], np.uint64), np.uint64(63)
_DEEPER = np.zeros(256, np.int8)
_DEEPER[[ARRAY, OBJECT]], _DEEPER[[ARRAY + 2, OBJECT + 2]] = 1, -1
_TOKEN = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|([\[\]{}])')
_OUTLINED_BYTES = 1 << 20
_MANY_KEYS = 100


class Punctuation(NamedTuple):
    """Brackets and commas. Those of a top-level container have level 1."""

    offsets: np.ndarray
    chars: np.ndarray
    levels: np.ndarray
    broken_string: int | None  # The offset of a line break inside a string.


class Structure:
    """Takes text step by step, and carries over what is open between the steps."""

    def __init__(self, depth: int = 0) -> None:
        self.depth, self.in_string = depth, False
        self._is_escaped = False  # The next byte follows a backslash.

    def marks(self, data: bytes) -> Punctuation:
        view = np.frombuffer(data, np.uint8)
        inside = self._string_bits(data, view)
        folded = view | _FOLD
        wanted = _bits((folded == OBJECT) | (folded == _CLOSE) | (view == COMMA))
        at = _positions(wanted & ~inside)
        chars = view[at]
        deeper = _DEEPER[chars]
        depths = deeper.cumsum(dtype=np.int32) + self.depth
        self.depth = int(depths[-1]) if len(depths) else self.depth
        broken = None
        if b"\n" in data or b"\r" in data:
            breaks = _bits((view == ord("\n")) | (view == ord("\r"))) & inside
            broken = int(_positions(breaks)[0]) if breaks.any() else None
        return Punctuation(at, chars, depths + (deeper < 0), broken)

    def _string_bits(self, data: bytes, view: np.ndarray) -> np.ndarray:
        """One bit for each byte, set inside strings. On bits, this is 3x quicker than on bytes."""
        quotes = _bits(view == _QUOTE)
        if self._is_escaped or b"\\" in data:
            slashes = _bits(view == _BACKSLASH)
            escaped = _next_bits(slashes, self._is_escaped)
            if (_next_bits(slashes & escaped, False) & quotes).any() or data.endswith(b"\\"):
                # A backslash may itself be escaped.
                pending = b"\\" if self._is_escaped else b""
                data = (pending + data).replace(b"\\\\", b"  ")
                plain = np.frombuffer(data, np.uint8)[len(pending) :]
                escaped = _next_bits(_bits(plain == _BACKSLASH), self._is_escaped)
            quotes &= ~escaped
            self._is_escaped = data.endswith(b"\\")
        for shift in _SHIFTS:  # Each bit becomes the parity of the quotes up to it in its word.
            quotes ^= quotes << shift
        is_open = np.append(self.in_string, quotes >> _LAST_BIT > 0).cumsum() % 2 > 0
        self.in_string = bool(is_open[-1])
        return np.where(is_open[:-1], ~quotes, quotes)


def _bits(mask: np.ndarray) -> np.ndarray:
    packed = np.packbits(mask, bitorder="little")
    return np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")


def _next_bits(bits: np.ndarray, first: bool) -> np.ndarray:
    return np.asarray(bits << _SHIFTS[0] | np.append(np.uint64(first), bits[:-1] >> _LAST_BIT))


def _positions(bits: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little").view(bool))


def arrays_in(text: bytes, of_objects: bool = False) -> list[tuple[FieldPath, float]]:
    """The paths of the arrays in a value's first MiB, each with its share, largest first."""
    text = text[:_OUTLINED_BYTES]
    sizes: Counter[FieldPath] = Counter()
    open_values: list[tuple[FieldPath, int]] = []
    key = ""

    def close(end: int) -> None:
        path, start = open_values.pop()
        is_wanted = not of_objects or text[start + 1 : start + 256].lstrip().startswith(b"{")
        if text[start] == ARRAY and path and is_wanted:
            sizes[path] += end - start

    for token in _TOKEN.finditer(text):
        if token[2]:
            try:
                key = json.loads(token[1])
            except ValueError:
                key = "?"
        elif token[3] in (b"[", b"{"):
            path: FieldPath = ()
            if open_values:
                path, start = open_values[-1]
                if text[start] == OBJECT:
                    path = (*path, key)
                elif path:
                    path = (*path, None)
            open_values.append((path, token.start()))
        elif token[3] and open_values:
            close(token.end())
    while open_values:
        close(len(text))
    return [(path, size / len(text)) for path, size in sizes.most_common()]


def inner_rows_advice(text: bytes) -> str:
    """For a value that is mostly a container of objects: how to read these as the rows."""
    for path, share in arrays_in(text, of_objects=True)[:1]:
        if share > 0.5:
            advice = cure(record_path=field_name(path))
            return f"If the rows are the items of its array, pass {advice}"
    marks = Structure().marks(text[:_OUTLINED_BYTES])
    if text.lstrip()[:1] == b"{" and np.count_nonzero(marks.levels == 1) > _MANY_KEYS:
        return f"If its keys are ids and its values are the rows, pass {cure(key_column='id')}"
    return ""
