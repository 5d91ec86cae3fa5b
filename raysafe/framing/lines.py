"""Cut line-delimited text into windows. A line belongs to the range that holds its first byte."""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

from raysafe.framing.windows import NEAR_BYTES, OPENINGS, Window, byte_after, byte_before, cut_at
from raysafe.unpack.streams import CHUNK_BYTES, stream_of

_CONTENT = re.compile(rb"[^ \t\r\n]")  # A line without any is blank, however long it is.


class LongLine(Exception):
    """A line that was not read to its end, since it is too long to be a row."""

    def __init__(self, offset: int, head: bytes) -> None:
        self.offset, self.head = offset, head


def pass_to_line(stream: io.BufferedReader, at: int, start: int, stop: int) -> tuple[int, bytes]:
    """Move from `at` to the first line from `start` on. Returns its offset, and the byte before."""
    near = stream.read(start - 1 - at)
    passed, tail = _skip_line(stream, stop - start + 1)
    return start - 1 + passed, byte_before(near + tail, len(near + tail))


def line_windows(
    stream: io.BufferedReader,
    offset: int,
    stop: int | None,
    size: int,
    hold: int,
    before: bytes,
    passes_long_lines: bool,
) -> Iterator[Window]:
    """The lines that begin in `offset` to `stop`.

    A line of more than `hold` bytes raises `LongLine`. With `passes_long_lines` it is read to its
    end instead, and only so many of its bytes are kept.
    """
    while stop is None or offset < stop:
        data = stream.read(size if stop is None else min(size, stop - offset))
        if not data:
            return
        rest = b"" if data.endswith(b"\n") else stream.readline(min(hold, size + NEAR_BYTES))
        if len(rest) > size and (cut := data.rfind(b"\n") + 1):
            whole = Window(data, offset, len(data), None, before, byte_after(rest, 0))
            first, second = cut_at(whole, cut)
            yield first
            data, offset, before = second.data, second.offset, second.before
        data, dropped, after = data + rest, 0, b""
        if not data.endswith(b"\n"):
            data = _with_more_of_line(data, stream, hold - len(rest))
        if not data.endswith(b"\n"):
            is_long = not passes_long_lines and len(data) >= hold and stream.peek(1)
            if is_long and _CONTENT.search(data):
                raise LongLine(offset, data[:CHUNK_BYTES])
            dropped = _skip_line(stream)[0]
        if _may_end_inside_a_value(data, before):
            after, stream = _next_byte(stream)
        yield Window(data, offset, len(data) + dropped, None, before, after)
        offset, before = offset + len(data) + dropped, byte_before(data, len(data)) or before


def _with_more_of_line(data: bytes, stream: io.BufferedReader, most: int) -> bytes:
    """A buffer that grows in place holds a long line once. Joining its parts takes three times."""
    line = io.BytesIO()
    line.write(data)
    while most > 0 and (part := stream.readline(min(most, CHUNK_BYTES))):
        most -= line.write(part)
        if part.endswith(b"\n"):
            break
    return line.getvalue()


def _next_byte(stream: io.BufferedReader) -> tuple[bytes, io.BufferedReader]:
    """The next byte that is not white space, and a stream that is still where this one was."""
    near = stream.peek(1)
    if near and len(near) < NEAR_BYTES and not byte_after(near, 0):  # Its buffer ends too soon.
        near = stream.read(NEAR_BYTES)
        stream = stream_of(chain([near], iter(partial(stream.read1, CHUNK_BYTES), b"")))
    return byte_after(near, 0), stream


def _may_end_inside_a_value(data: bytes, before: bytes) -> bool:
    tail = data[-NEAR_BYTES:]
    start = data.rfind(b"\n", 0, len(data) - len(tail) + len(tail.rstrip())) + 1
    return (byte_before(data, start) or before) in OPENINGS


def _skip_line(stream: io.BufferedReader, most: int | None = None) -> tuple[int, bytes]:
    """Pass the next newline, or `most` bytes. Returns how many were passed, and the last ones."""
    passed, data = 0, b""
    while most is None or passed < most:
        data = stream.readline(CHUNK_BYTES if most is None else min(CHUNK_BYTES, most - passed))
        passed += len(data)
        if not data or data.endswith(b"\n"):
            break
    return passed, data
