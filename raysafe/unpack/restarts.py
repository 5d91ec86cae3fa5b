"""Unpack a series of members, note where that can restart, and restart there.

gzip, zstd, bz2 and xz files may hold many members, and each can be unpacked alone. Inside a gzip
member, so can a deflate block that starts on a byte, given the 32 KiB before it.
"""

import struct
import zlib
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np
from isal import igzip_lib
from zlib_ng import zlib_ng

from raysafe.stores.files import Restart
from raysafe.unpack.streams import CHUNK_BYTES

STEP_BYTES = 256 << 10  # Stored bytes are fed, searched and checksummed in steps of this size.
_HISTORY_BYTES = 32 << 10
_HEADER_BYTES = 320  # Holds the code lengths of a deflate block.
_PROBE = b"Is this a block?"
_PROBE_BLOCK = b"\x01" + struct.pack("<HH", len(_PROBE), ~len(_PROBE) & 0xFFFF) + _PROBE
_TRAILER_BYTES = 8
_LONG_MEMBER_BYTES = 128 << 10  # Longer than any of BGZF, whose next member is never far.
# For four code lengths of three bits each: their share of a complete code, in 128ths.
_SHARES: Any = sum(
    np.append(0, 64 >> np.arange(7))[np.arange(4096) >> at & 7] for at in (0, 3, 6, 9)
)


class GzipMember:
    """Unpacks one member, as the decompressors of `bz2` and `lzma` do.

    zlib-ng takes a quarter more time than isal, but its state can be copied. isal also fails on
    some headers that come in two steps.
    """

    def __init__(self) -> None:
        self._state: Any = zlib_ng.decompressobj(zlib_ng.MAX_WBITS | 16)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, most: int) -> bytes:
        state = self._state
        text = state.decompress(state.unconsumed_tail + data, most)
        self.eof, self.unused_data = state.eof, state.unused_data
        self.needs_input = not state.unconsumed_tail
        return bytes(text)

    def is_between_blocks(self) -> bool:
        """Whether the next byte starts a block. Only then does a copy take ours for one."""
        try:
            return bool(self._state.copy().decompress(_PROBE_BLOCK) == _PROBE)
        except zlib_ng.error:  # type: ignore[misc]
            return False


class Unpacker:
    """Unpacks a series of members or frames, and notes where that can restart.

    `restarts` gets the first restart point in each `spacing` bytes of the file.
    """

    def __init__(
        self, new: Callable[[], Any], codec: str, start: Restart, spacing: int | None
    ) -> None:
        self._new, self._codec, self._spacing = new, codec, spacing
        self._stored = self._member_start = start.stored
        self.text = self.verified = start.text  # Handed out; of that, what a member's end confirms.
        self.restarts = [start]
        self._member = None if start.history is None else _resumed(zlib.decompress(start.history))
        self._lacks_trailer, self._to_skip = self._member is not None, 0
        self._history = self._unused = b""

    def chunks(self, steps: Iterator[bytes]) -> Iterator[bytes]:
        for data in steps:
            while data := self._after_padding(data):
                if self._member is None:
                    self._member, self._member_start = self._new(), self._stored
                    if self._wants_restart():
                        self.restarts.append(Restart(self._stored, self.text))
                data = yield from self._search(data)
        if self._member is not None:
            raise EOFError("it ends before its end marker")

    def _after_padding(self, data: bytes) -> bytes:
        if self._member is not None:
            return data
        rest = data[self._to_skip :]
        self._to_skip -= len(data) - len(rest)
        if self._codec in ("gzip", "xz") and self._stored:
            rest = rest.lstrip(b"\0")
        self._stored += len(data) - len(rest)
        return rest

    def _wants_restart(self) -> bool:
        spacing = self._spacing
        return spacing is not None and self._stored // spacing > self.restarts[-1].stored // spacing

    def _search(self, data: bytes) -> Generator[bytes, None, bytes]:
        """Feed `data`, and pause at each likely block to test it. Returns what follows a member."""
        is_long = self._codec == "gzip" and self._stored - self._member_start > _LONG_MEMBER_BYTES
        fed = 0
        if is_long and self._wants_restart():
            for at in _likely_blocks(data):
                yield from self._feed(data[fed:at])
                fed = at
                if self._member is None:
                    return self._unused + data[fed:]
                if self._member.is_between_blocks():
                    self.restarts.append(
                        Restart(self._stored, self.text, zlib.compress(self._history))
                    )
                    break
        yield from self._feed(data[fed:])
        return self._unused if self._member is None else b""

    def _feed(self, data: bytes) -> Iterator[bytes]:
        member: Any = self._member
        self._stored += len(data)
        while True:
            out, data = member.decompress(data, CHUNK_BYTES), b""
            self.text += len(out)
            if self._spacing:
                self._history = (self._history + out[-_HISTORY_BYTES:])[-_HISTORY_BYTES:]
            yield out
            if member.eof:
                self._unused = member.unused_data
                self._stored -= len(self._unused)
                self._member, self.verified = None, self.text
                self._to_skip, self._lacks_trailer = _TRAILER_BYTES * self._lacks_trailer, False
                return
            if member.needs_input and len(out) < CHUNK_BYTES:
                return


def _resumed(history: bytes) -> Any:
    return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE, zdict=history)


def _trial(data: bytes, history: bytes) -> bytes | None:
    try:
        return bytes(_resumed(history).decompress(data))
    except igzip_lib.IsalError:  # type: ignore[misc]
        return None


def _likely_blocks(data: bytes) -> Iterator[int]:
    """Offsets that read as the header of a stored or a dynamic block (RFC 1951, 3.2.4 and 3.2.7).

    zlib's bindings do not report where blocks start, and testing every offset would take too long.
    """
    view = np.frombuffer(data, np.uint8)
    head = view[: max(len(view) - _HEADER_BYTES, 0)]
    if not len(head):
        return
    words = np.ndarray(len(view) - 7, "<u8", data, strides=(1,))  # Eight bytes from each offset.
    at = np.flatnonzero(head & 7 == 4)
    count = 4 + (words[at] >> np.uint64(13) & np.uint64(15))
    lengths = words[at + 2] >> np.uint64(1) & (np.uint64(1) << np.uint64(3) * count) - np.uint64(1)
    share = sum(
        _SHARES[(lengths >> np.uint64(bit)).astype(np.intp) & 4095] for bit in range(0, 60, 12)
    )
    zeros = np.flatnonzero(head == 0)
    size = words[zeros + 1]
    stored = zeros[(size ^ size >> np.uint64(16)) & np.uint64(0xFFFF) == 0xFFFF]
    for offset in np.union1d(at[share == 128], stored).tolist():
        if _trial(data[offset : offset + _HEADER_BYTES], bytes(_HISTORY_BYTES)) is not None:
            yield offset
