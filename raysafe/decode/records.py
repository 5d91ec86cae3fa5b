"""A window's records, with their places. Blank lines are not records."""

import io
import re
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from raysafe.advice import cure, option
from raysafe.decode.syntax import CUT_SHORT, NotARow, Parsed, parse_line
from raysafe.framing.cursor import invalid_document
from raysafe.framing.documents import COMMA_AFTER_ROW
from raysafe.framing.structure import digging_advice
from raysafe.framing.windows import CLOSINGS, OPENINGS, SPACE, Window, byte_after, byte_before
from raysafe.messages import place

NOT_AN_OBJECT = "the row is not an object, but other rows are"
INNER_VALUE = "the line is a value inside a row that spans several lines"
INDENTED = (
    "indented JSON in a file that starts with one row a line. Its lines cannot be skipped one by "
    "one: put each row on one line, for example with `jq -c`"
)
_UNFINISHED = f", and is the last. If the file is still being written, pass {cure(growing=True)}"
_INDENTED_KEY = re.compile(rb'(?:\t| {2})\s*"(?:[^"\\]|\\.){0,200}"\s*:')
_STARTS_ODDLY = np.zeros(256, bool)
_STARTS_ODDLY[list(SPACE + b"".join(CLOSINGS))] = True


class BadLine(NamedTuple):
    """A line that is no row. `offset` counts bytes of the decompressed text."""

    file: str
    line: int | None
    offset: int
    size: int
    cause: str

    def __str__(self) -> str:
        return f"{place(self.file, self.line, None if self.line else self.offset)}: {self.cause}"


class Split(NamedTuple):
    texts: list[bytes]  # With their line ends.
    starts: np.ndarray  # In the window.
    lengths: np.ndarray
    positions: np.ndarray  # Among the window's lines.
    line_count: int
    barred: dict[int, str]  # Records that are bad whatever they hold, with the cause.


class Records:
    """The window is split only when something asks for its records."""

    def __init__(self, window: Window, name: str, first_line: int | None, max_bytes: int) -> None:
        self.window, self.name, self.max_bytes = window, name, max_bytes
        self._first_line = first_line

    def __len__(self) -> int:
        return len(self.split.texts)

    @cached_property
    def split(self) -> Split:
        data, origins = self.window.data, self.window.origins
        texts = io.BytesIO(data if data.lstrip(SPACE) else b"").readlines()
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        starts, positions = lengths.cumsum() - lengths, np.arange(len(texts))
        line_count = len(texts) or data.count(b"\n")
        odd = _STARTS_ODDLY[np.frombuffer(data, np.uint8)[starts]]
        closing: list[int] = []
        if odd.any() and not origins:
            longer = np.flatnonzero(odd & (lengths > 1)).tolist()
            firsts = [texts[at].lstrip(SPACE)[:1] for at in longer]
            kept = ~odd
            kept[list(compress(longer, firsts))] = True
            kept[-1] |= texts[-1] in CLOSINGS
            closing = [at for at, first in zip(longer, firsts, strict=True) if first in CLOSINGS]
            closing += [len(texts) - 1] * (texts[-1] in CLOSINGS)
            texts = list(compress(texts, kept.tolist()))
            starts, lengths, positions = starts[kept], lengths[kept], positions[kept]
        split = Split(texts, starts, lengths, positions, line_count, {})
        self._bar(split, positions.searchsorted(closing).tolist() if closing else [])
        return split

    def _bar(self, split: Split, closing: list[int]) -> None:
        window, texts = self.window, split.texts
        for index in [*closing, *[len(texts)] * (window.after in CLOSINGS)]:
            if index and self._is_inner(texts, index - 1):
                split.barred[index - 1] = INNER_VALUE
        if window.origins:
            split.barred.update(window.origins.refused)
        for index in range(len(texts)) if window.size > self.max_bytes else ():
            if (size := self._size(texts[index])) > self.max_bytes:
                advice = digging_advice(texts[index]) or "Raise that limit to read it"
                limit = f"the {self.max_bytes:,} of {option('max_row_bytes')}"
                split.barred[index] = f"the row has {size:,} bytes, more than {limit}. {advice}"

    def _is_inner(self, texts: list[bytes], index: int) -> bool:
        """A line before a closing one: valid JSON there may be the last item of a larger row."""
        previous = byte_before(texts[index - 1], len(texts[index - 1])) if index else None
        is_key = _INDENTED_KEY.match(texts[index]) or byte_after(texts[index], 0) in CLOSINGS
        return (previous or self.window.before) in OPENINGS and not is_key

    def parse(self, index: int, keep_float_text: bool = False) -> Parsed:
        """Raises `NotARow`, or `Damage` where that cannot be skipped."""
        origins, text = self.window.origins, self.split.texts[index]
        if cause := self.split.barred.get(index):
            raise NotARow(cause)
        try:
            return parse_line(text, keep_float_text, only_one=origins is not None)
        except NotARow as error:
            cause = str(error)
            if origins and origins.is_document and cause.startswith("invalid JSON"):
                at = origins.place(index)[0] + error.at
                if text.startswith(b","):
                    missing = text == b",\n" and origins.frames
                    cause = (
                        f"invalid JSON: {'a comma has no value' if missing else COMMA_AFTER_ROW}"
                    )
                cause = re.sub(r" at column \d+", "", cause.replace("the line", "a row"))
                where = place(self.name, origins.line_at(at), at)
                raise invalid_document(where, cause, origins.offsets[index]) from None
            if _INDENTED_KEY.match(text):
                raise NotARow(INDENTED) from None
            raise NotARow(
                cause + _UNFINISHED * (cause == CUT_SHORT and text[-1:] != b"\n")
            ) from None

    def size(self, index: int) -> int:
        """The record's length in the file, without its line end."""
        return self._size(self.split.texts[index])

    def _size(self, text: bytes) -> int:
        ending = 2 if text.endswith(b"\r\n") else text.endswith(b"\n")
        return len(text) + self.window.size - len(self.window.data) - ending

    def offsets(self) -> np.ndarray:
        """For each record, where reading can start in order to get it."""
        if self.window.origins:
            return np.array(self.window.origins.offsets, np.int64)
        return self.split.starts + self.window.offset

    def place(self, index: int) -> tuple[int, int | None]:
        """The record's offset and line."""
        origins, first = self.window.origins, self._first_line
        if origins:
            offset, line = origins.place(index)
            return offset, first and line
        offset = self.window.offset + int(self.split.starts[index])
        return offset, first and first + int(self.split.positions[index])

    def bad(self, index: int, cause: str) -> BadLine:
        offset, line = self.place(index)
        return BadLine(self.name, line, offset, self.size(index), cause)
