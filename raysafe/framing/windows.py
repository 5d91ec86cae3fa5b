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

# The containers around a record in a document: each one's bracket, and the path's steps up to it.
Frames = tuple[tuple[int, int], ...]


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

    def place(self, index: int) -> tuple[int, int]:
        """The offset and the line of a record's first byte."""
        excerpt = self._excerpt(self.offsets[index])
        offset = excerpt.after_space(self.offsets[index])
        return offset, excerpt.line_at(offset)

    def between(self, start: int, stop: int) -> "Origins":
        refused = {at - start: why for at, why in self.refused.items() if start <= at < stop}
        return self._replace(offsets=self.offsets[start:stop], refused=refused)

    def _excerpt(self, offset: int) -> Excerpt:
        return self.excerpts[bisect_right(self.excerpts, offset, key=lambda e: e.offset) - 1]


class Window(NamedTuple):
    """Whole records in memory, one on each line.

    At most twice the size asked for, or else one record alone.
    """

    data: bytes
    offset: int
    size: int  # More than `len(data)` for a line that was too long to hold.
    origins: Origins | None = None
    before: bytes = b""  # The nearest bytes that are not white space, where they matter.
    after: bytes = b""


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
    data, offset, size, _, before, after = window
    first = Window(data[:cut], offset, cut, None, before, byte_after(data, cut) or after)
    return first, Window(
        data[cut:], offset + cut, size - cut, None, byte_before(data, cut) or before, after
    )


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
