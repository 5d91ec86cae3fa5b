"""Between a binary stream and an iterator of its bytes."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

BUFFER_BYTES = 64 << 10
CHUNK_BYTES = 1 << 20


def chunks_of(stream: Any, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    return iter(partial(stream.read, size), b"")


def buffered(raw: Any) -> io.BufferedReader:
    return io.BufferedReader(raw, BUFFER_BYTES)


def stream_of(chunks: Iterator[bytes]) -> io.BufferedReader:
    return buffered(_Chunks(chunks))


def limited(stream: Any, size: int) -> io.BufferedReader:
    """The next `size` bytes of a stream, which is never asked for more."""
    return buffered(_Limited(stream, size))


def skip(stream: Any, size: int) -> None:
    while size > 0 and (data := stream.read(min(size, CHUNK_BYTES))):
        size -= len(data)


def move_to(stream: io.BufferedReader, offset: int) -> None:
    """For a stream that is at its start."""
    if stream.seekable():
        stream.seek(offset)
    else:
        skip(stream, offset)


class _Chunks(io.RawIOBase):
    """A stream that reads from an iterator of bytes."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._ready = memoryview(b"")
        self._failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._failure:  # A generator that has raised would go on as if at its end.
            raise self._failure
        try:
            ready = self._ready or memoryview(next(self._chunks, b""))
        except Exception as error:
            self._failure = error
            raise
        count = min(len(buffer), len(ready))
        buffer[:count], self._ready = ready[:count], ready[count:]
        return count


class _Limited(io.RawIOBase):
    """A stream of the next `size` bytes of another."""

    def __init__(self, stream: Any, size: int) -> None:
        self._stream, self._left = stream, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = int(self._stream.readinto(memoryview(buffer)[: self._left])) if self._left else 0
        self._left -= count
        return count
