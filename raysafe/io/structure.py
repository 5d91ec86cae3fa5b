"""Find the brackets and commas of JSON text with array operations, without parsing its values."""

import json
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from raysafe.messages import printable

STEP_BYTES = 256 << 10  # Keeps the temporary arrays in the CPU's cache, however long the text is.
ARRAY, OBJECT, COMMA = b"[{,"
_FOLD = 0x20  # With this bit set, "[" and "]" become "{" and "}".
_CLOSE, _QUOTE, _BACKSLASH, _LAST_BREAK = b'}"\\\r'
_DEEPER = np.zeros(256, np.int8)
_DEEPER[[ARRAY, OBJECT]], _DEEPER[[ARRAY + 2, OBJECT + 2]] = 1, -1
_TOKEN = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|([\[\]{}])')
_OUTLINED_BYTES = 1 << 20
_MANY_KEYS = 100


class Marks(NamedTuple):
    """Brackets and commas. Those of a top-level container have level 1."""

    offsets: np.ndarray
    chars: np.ndarray
    levels: np.ndarray
    broken_string: int | None  # The offset of a line break inside a string.


class Structure:
    """Takes text step by step, and carries over what is open between the steps."""

    def __init__(self, depth: int = 0) -> None:
        self.depth, self.in_string = depth, False
        self._escape = b""

    def marks(self, data: bytes) -> Marks:
        padded = b"  " + self._escape + data
        view = np.frombuffer(padded, np.uint8)
        folded = view | _FOLD
        wanted = (folded == OBJECT) | (folded == _CLOSE) | (view == _QUOTE) | (view == COMMA)
        has_breaks = b"\n" in data or b"\r" in data
        at = np.flatnonzero(
            wanted | (view == ord("\n")) | (view == _LAST_BREAK) if has_breaks else wanted
        )
        chars = view[at]
        quotes = chars == _QUOTE
        shift = len(padded) - len(data)
        if b"\\" in padded:
            escaped = quotes & (view[at - 1] == _BACKSLASH)
            if padded.endswith(b"\\") or (view[at[escaped] - 2] == _BACKSLASH).any():
                padded = padded.replace(b"\\\\", b"  ")  # A backslash that is itself escaped.
                escaped &= np.frombuffer(padded, np.uint8)[at - 1] == _BACKSLASH
            quotes &= ~escaped
        self._escape = b"\\" if padded.endswith(b"\\") else b""
        inside = np.logical_xor.accumulate(quotes) ^ self.in_string
        self.in_string = bool(inside[-1]) if len(inside) else self.in_string
        broken = at[inside & (chars <= _LAST_BREAK)][:1] if has_breaks else at[:0]
        kept = np.flatnonzero(~inside & (chars > _QUOTE))
        chars = chars[kept]
        deeper = _DEEPER[chars]
        depths = deeper.cumsum(dtype=np.int32) + self.depth
        self.depth = int(depths[-1]) if len(depths) else self.depth
        first_broken = int(broken[0]) - shift if len(broken) else None
        return Marks(at[kept] - shift, chars, depths + (deeper < 0), first_broken)


def arrays_in(text: bytes, of_objects: bool = False) -> list[tuple[str, float]]:
    """The paths of the arrays in a value's first MiB, each with its share of that, largest first."""
    text = text[:_OUTLINED_BYTES]
    sizes: Counter[str] = Counter()
    open_values: list[tuple[str, int]] = []
    key = ""

    def close(end: int) -> None:
        path, start = open_values.pop()
        is_wanted = not of_objects or text[start + 1 : start + 256].lstrip().startswith(b"{")
        if text[start] == ARRAY and path and is_wanted:
            sizes[path.removeprefix(".")] += end - start

    for token in _TOKEN.finditer(text):
        if token[2]:
            try:
                key = json.loads(token[1])
            except ValueError:
                key = "?"
        elif token[3] in (b"[", b"{"):
            path, start = open_values[-1] if open_values else ("", None)
            step = (
                "" if start is None else f".{key}" if text[start] == OBJECT else "[]" * bool(path)
            )
            open_values.append((path + step, token.start()))
        elif token[3] and open_values:
            close(token.end())
    while open_values:
        close(len(text))
    return [(path, size / len(text)) for path, size in sizes.most_common()]


def digging_advice(text: bytes) -> str:
    """For a value that is mostly a container of objects: how to read these as the rows."""
    for path, share in arrays_in(text, of_objects=True)[:1]:
        if share > 0.5:
            return f"If the rows are the items of its array, pass record_path={printable(json.dumps(path, ensure_ascii=False))}"
    marks = Structure().marks(text[:_OUTLINED_BYTES])
    if text.lstrip()[:1] == b"{" and np.count_nonzero(marks.levels == 1) > _MANY_KEYS:
        return 'If its keys are ids and its values are the rows, pass key_column="id"'
    return ""
