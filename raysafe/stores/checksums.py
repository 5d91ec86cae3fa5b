"""The checksums of stored bytes, taken while those bytes are read for something else."""

import io
import sys
from collections.abc import Callable
from typing import Any

import xxhash

from raysafe.stores.files import CHECKED_BYTES, CHECKSUM_BYTES


class Checksummer(io.RawIOBase):
    """A stream that hands on the bytes of another, and notes a checksum for each of their steps.

    Args:
        read_into: Reads the file from `offset` on.
        offset: Where the stream begins.
        start: The steps that begin from here on get a checksum.
    """

    def __init__(self, read_into: Callable[[Any], Any], offset: int, start: int) -> None:
        self._read_into, self._offset, self._start = read_into, offset, whole_steps(start)
        self._step, self._checksums = xxhash.xxh3_64(), bytearray()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = int(self._read_into(buffer))
        passed = min(max(self._start - self._offset, 0), count)
        data = memoryview(buffer).cast("B")[passed:count]
        self._offset += passed
        while data:
            part = data[: CHECKED_BYTES - self._offset % CHECKED_BYTES]
            self._step.update(part)
            self._offset, data = self._offset + len(part), data[len(part) :]
            if self._offset % CHECKED_BYTES == 0:
                self._checksums += self._step.digest()
                self._step.reset()
        return count

    def finish(self, stop: int | None) -> bytes:
        """The checksums of the steps that begin before `stop`, or of all. It reads what is left."""
        end = sys.maxsize if stop is None else whole_steps(stop)
        buffer = memoryview(bytearray(CHECKED_BYTES))
        while self._offset < end and self.readinto(buffer[: end - self._offset]):
            pass
        if self._offset > self._start and self._offset % CHECKED_BYTES:
            self._checksums += self._step.digest()
        return bytes(self._checksums[: (end - self._start) // CHECKED_BYTES * CHECKSUM_BYTES])


def digest_of(checksums: bytes) -> str:
    """One hash for all stored bytes of a file, from the checksums of its steps."""
    return xxhash.xxh3_64_hexdigest(checksums)


def whole_steps(size: int) -> int:
    return -(-size // CHECKED_BYTES) * CHECKED_BYTES
