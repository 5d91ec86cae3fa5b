"""A window is a few MiB of whole records in memory: unpacked, in UTF-8, one on each line."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from raysafe.framing.causes import Refusal

SPACE = b" \t\r\n"
OPENINGS, CLOSINGS = (b"[", b",", b":"), (b"]", b"}", b",")  # Around a value inside another.
NEAR_BYTES = 256  # How far to look for the neighbour of a line.


class Frame(NamedTuple):
    """An array or object that lies around a record in a document."""

    bracket: int  # The byte that opens it.
    steps: int  # How many keys of `record_path` lead to it.


Frames = tuple[Frame, ...]  # From the outermost to the innermost.


class Position(NamedTuple):
    """A place in a file's text."""

    offset: int
    line: int | None  # None if the lines before it were not counted.


class RangeStart(NamedTuple):
    """All that is needed to start reading at a record."""

    offset: int
    line: int | None
    frames: Frames


class Excerpt:
    """Text as it stands in the file, from `offset` on, which is in line `line`."""

    def __init__(self, offset: int, line: int, text: bytes) -> None:
        self.offset, self._line, self._text = offset, line, text

    def line_at(self, offset: int) -> int:
        return self._line + int(self._breaks.searchsorted(offset - self.offset))

    def after_space(self, offset: int) -> int:
        near = self._text[offset - self.offset : offset - self.offset + 16 * NEAR_BYTES]
        return offset + len(near) - len(near.lstrip(SPACE))

    @cached_property
    def _breaks(self) -> np.ndarray:
        if self._text.find(b"\n", 0, -1) < 0:  # Spares a long line an array of its own length.
            return np.flatnonzero([self._text.endswith(b"\n")]) + len(self._text) - 1
        return np.flatnonzero(np.frombuffer(self._text, np.uint8) == ord("\n"))


class Origins(NamedTuple):
    """Where the records came from, if they were cut out of larger values."""

    offsets: Sequence[int]  # For each record, where reading can start in order to get it.
    excerpts: Sequence[Excerpt]
    frames: Frames | None  # What is needed to start there. None: that cannot be done.
    is_document: bool  # The file has no lines to skip, so invalid JSON is damage.
    refused: Mapping[int, Refusal] = MappingProxyType({})  # By index, why a value has no rows.

    def line_at(self, offset: int) -> int:
        return self._excerpt(offset).line_at(offset)

    def position(self, index: int) -> Position:
        """Of a record's first byte."""
        excerpt = self._excerpt(self.offsets[index])
        offset = excerpt.after_space(self.offsets[index])
        return Position(offset, excerpt.line_at(offset))

    def between(self, start: int, stop: int) -> "Origins":
        refused = {at - start: why for at, why in self.refused.items() if start <= at < stop}
        return self._replace(offsets=self.offsets[start:stop], refused=refused)

    def _excerpt(self, offset: int) -> Excerpt:
        return self.excerpts[bisect_right(self.excerpts, offset, key=lambda e: e.offset) - 1]


class Window(NamedTuple):
    """Whole records in memory, one on each line.

    At most twice the size asked for, or else one record alone. Its lines are those of the file, or
    else records that were cut out of larger values. The methods hide which, and later stages ask
    them. They know a record by its index and by its `start` in `data`.
    """

    data: bytes
    offset: int
    size: int  # More than `len(data)` for a line that was too long to hold.
    origins: Origins | None = None
    before: bytes = b""  # The nearest bytes that are not white space, where they matter.
    after: bytes = b""

    @property
    def has_lines_of_file(self) -> bool:
        """Then a line may be blank, or hold several records. Or else each line is one record."""
        return self.origins is None

    @property
    def can_skip_invalid_json(self) -> bool:
        """In a document, invalid JSON is damage."""
        return self.origins is None or not self.origins.is_document

    @property
    def lies_in_a_container(self) -> bool:
        return self.origins is not None and bool(self.origins.frames)

    @property
    def can_start_ranges(self) -> bool:
        return self.origins is None or self.origins.frames is not None

    @property
    def refused(self) -> Mapping[int, Refusal]:
        """By index, the records that are bad whatever they hold."""
        return {} if self.origins is None else self.origins.refused

    @property
    def may_have_barred_records(self) -> bool:
        """Whether a line of valid JSON may yet be no row."""
        return self.after in CLOSINGS or bool(self.refused)

    def read_offsets(self, starts: np.ndarray) -> np.ndarray:
        """For each record, where reading can start in order to get it."""
        if self.origins is None:
            return starts + self.offset
        return np.array(self.origins.offsets, np.int64)

    def position(self, index: int, start: int, line: int | None) -> Position:
        """Of a record's first byte. `line` is its line, if the window's lines are the file's."""
        if self.origins is None:
            return Position(self.offset + start, line)
        position = self.origins.position(index)
        return Position(position.offset, None) if line is None else position

    def range_start(self, index: int, start: int, line: int | None) -> RangeStart:
        if self.origins is None:
            return RangeStart(self.offset + start, line, ())
        offset = self.origins.offsets[index]
        return RangeStart(offset, self.origins.line_at(offset), self.origins.frames or ())

    def position_inside(self, index: int, distance: int) -> Position:
        """Of a byte in a record of a document."""
        assert self.origins is not None
        offset = self.origins.position(index).offset + distance
        return Position(offset, self.origins.line_at(offset))


def halves(window: Window) -> tuple[Window, Window] | None:
    """Cut a window at a line end near its middle. None if it is one line."""
    data, origins = window.data, window.origins
    cut = data.find(b"\n", len(data) // 2, -1) + 1 or data.rfind(b"\n", 0, -1) + 1
    if not cut:
        return None
    first, second = cut_at(window, cut)
    if origins:
        count = data.count(b"\n", 0, cut)
        first = first._replace(origins=origins.between(0, count))
        second = second._replace(origins=origins.between(count, len(origins.offsets)))
    return first, second


def cut_at(window: Window, cut: int) -> tuple[Window, Window]:
    data = window.data
    first = Window(
        data[:cut],
        window.offset,
        cut,
        before=window.before,
        after=byte_after(data, cut) or window.after,
    )
    second = Window(
        data[cut:],
        window.offset + cut,
        window.size - cut,
        before=byte_before(data, cut) or window.before,
        after=window.after,
    )
    return first, second


def byte_before(data: bytes, at: int) -> bytes:
    return data[max(at - NEAR_BYTES, 0) : at].rstrip(SPACE)[-1:]


def byte_after(data: bytes, at: int) -> bytes:
    return data[at : at + NEAR_BYTES].lstrip(SPACE)[:1]


def count_byte(data: bytes, byte: bytes) -> int:
    """Quicker than `bytes.count` on a window, and it frees the GIL."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


@cache
def keep_freed_memory() -> None:
    """Once glibc has seen a block under 32 MiB freed, it keeps twice that for reuse (mallopt(3)).

    Otherwise each window and each of its lines faults its pages in anew, which adds a tenth to a
    third to the CPU time. A reused buffer would cover the window, but not what is made from it.
    """
    bytes(30 << 20)
