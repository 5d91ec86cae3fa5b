"""Cut line-delimited bytes into windows of whole lines.

A line belongs to the byte range that holds its first byte.
"""

from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

_SKIP_BYTES = 1 << 20


class Window(NamedTuple):
    """Whole lines: at most twice the size asked for, or else one line alone."""

    data: bytes
    offset: int
    size: int  # In the file. More than `len(data)` for a line that was too long to hold.
    origins: list[tuple[int, int]] | None = None  # Offset and line of rows put on one line each.


def line_windows(
    stream: IO[bytes], start: int, stop: int | None, size: int, hold: int
) -> Iterator[Window]:
    """The lines that begin in `start` to `stop`. Of a longer line only `hold` bytes are kept.

    `stream` stands one byte before `start`, or at 0.
    """
    offset = start - 1 + _skip_line(stream, stop and stop - start + 1) if start else 0
    while stop is None or offset < stop:
        data = stream.read(size if stop is None else min(size, stop - offset))
        if not data:
            return
        rest = b"" if data.endswith(b"\n") else stream.readline(hold)
        if len(rest) > size and (cut := data.rfind(b"\n") + 1):
            yield Window(data[:cut], offset, cut)
            data, offset = data[cut:], offset + cut
        dropped = _skip_line(stream) if len(rest) == hold and not rest.endswith(b"\n") else 0
        data += rest
        del rest
        yield Window(data, offset, len(data) + dropped)
        offset += len(data) + dropped


def halves(window: Window) -> tuple[Window, Window] | None:
    """Cut a window at a line end near its middle. None if it is one line."""
    data, offset, _, origins = window
    cut = data.find(b"\n", len(data) // 2, -1) + 1 or data.rfind(b"\n", 0, -1) + 1
    if not cut:
        return None
    lines = data.count(b"\n", 0, cut) if origins else 0
    return (
        Window(data[:cut], offset, cut, origins and origins[:lines]),
        Window(data[cut:], offset + cut, len(data) - cut, origins and origins[lines:]),
    )


def count_byte(data: bytes, byte: bytes) -> int:
    """Quicker than `bytes.count` on a window, and it frees the GIL."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


def _skip_line(stream: IO[bytes], most: int | None = None) -> int:
    """Pass the next newline, or at least `most` bytes. Returns the bytes passed."""
    passed = 0
    while most is None or passed < most:
        part = stream.readline(_SKIP_BYTES if most is None else min(_SKIP_BYTES, most - passed))
        passed += len(part)
        if not part or part.endswith(b"\n"):
            break
    return passed
