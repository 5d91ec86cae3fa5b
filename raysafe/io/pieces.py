"""A piece is a byte range of a file. This module cuts files into pieces and opens them."""

import io
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from raysafe.io import codecs, framing
from raysafe.io.documents import document_windows
from raysafe.io.lines import Window, line_windows
from raysafe.io.source import REQUEST_BYTES, Source, open_source
from raysafe.io.store import File, Store
from raysafe.options import FormatOptions

MAX_RANGE_BYTES = 64 << 20
_MIN_RANGE_BYTES = 8 << 20
_RANGES_PER_FILE = 16
_BUFFER_BYTES = 64 << 10
_ALWAYS_HELD_BYTES = 64 << 20  # Of a too long line, so that it can be kept as a bad line.
_PIECES_AHEAD = 16
_COUNTED_BYTES = 2 << 30


class Piece(NamedTuple):
    """The lines that begin in `start` to `stop`, with what a scan found out about them."""

    file: File
    start: int
    stop: int
    line: int | None = None  # The number of the first line.
    rows: int | None = None
    is_lines: bool | None = None
    is_clean: bool = False  # No line is bad or needs a repair.
    odd_lines: np.ndarray | None = None  # The offsets of all lines that are not plain rows.


def codec_for(file: File, options: FormatOptions) -> str | None:
    if options.compression is None:
        return codecs.codec_of(file.path)
    return None if options.compression == "none" else options.compression


def can_split(file: File, options: FormatOptions) -> bool:
    return options.is_utf8 and codec_for(file, options) is None


def range_bytes(file: File, options: FormatOptions) -> int:
    """The length of a file's ranges. It depends on this file alone."""
    if not can_split(file, options):
        return max(file.size, 1)
    count = max(min(_RANGES_PER_FILE, file.size // _MIN_RANGE_BYTES), 1)
    count = max(count, -(-file.size // MAX_RANGE_BYTES))
    return max(-(-file.size // count), 1)


def cut(file: File, start: int, stop: int, step: int) -> list[Piece]:
    """Pieces of `step` bytes. An empty file has one too."""
    return [
        Piece(file, at, min(at + step, stop), 1 if at == 0 else None)
        for at in range(start, max(stop, 1), step)
    ]


def find_line(store: Store, file: File, options: FormatOptions, offset: int) -> int | None:
    """The line at an offset, for an error message. None if counting would take too long."""
    if offset > _COUNTED_BYTES:
        return None
    with open_source(store, file, 0, offset) as source:
        stream, line = _text(source, file, options), 1
        while data := stream.read(min(offset, REQUEST_BYTES)):
            line, offset = line + data.count(b"\n"), offset - len(data)
        return line


def _text(source: Source, file: File, options: FormatOptions) -> io.BufferedReader:
    stream: io.BufferedReader = io.BufferedReader(source, _BUFFER_BYTES)
    if codec := codec_for(file, options):
        stream = io.BufferedReader(codecs.decompressed(stream, codec, file.name), _BUFFER_BYTES)
    if not options.is_utf8:
        text = codecs.transcoded(stream, options.encoding, file.name)
        stream = io.BufferedReader(text, _BUFFER_BYTES)
    return stream


def open_pieces(
    store: Store, pieces: Iterable[Piece], options: FormatOptions
) -> Iterator["OpenPiece"]:
    """Open pieces in turn. The requests for the next few small, remote ones are under way."""
    waiting: deque[OpenPiece] = deque()
    ahead = 0
    for piece in pieces:
        waiting.append(OpenPiece(store, piece, options))
        ahead += piece.stop - piece.start
        while waiting and (store.is_local or len(waiting) > _PIECES_AHEAD or ahead > REQUEST_BYTES):
            ahead -= waiting[0].piece.stop - waiting[0].piece.start
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


class OpenPiece:
    """Yields a piece's windows, once."""

    def __init__(self, store: Store, piece: Piece, options: FormatOptions) -> None:
        self.piece, self._store, self._options = piece, store, options
        self.name = piece.file.name
        self.is_lines = piece.is_lines
        self._source = open_source(store, piece.file, max(piece.start - 1, 0), piece.stop)

    def windows(self, size: int) -> Iterator[Window]:
        """A file that is not line-delimited belongs whole to its first piece."""
        file, start, stop = self.piece[:3]
        hold = max(self._options.max_row_bytes + 2, _ALWAYS_HELD_BYTES)
        with self._source:
            stream = _text(self._source, file, self._options)
            if self.is_lines is None:
                self.is_lines = self._sniff(stream)
            if self.is_lines:
                end = stop if can_split(file, self._options) else None
                yield from line_windows(stream, start, end, size, hold)
            elif start == 0:
                yield from document_windows(stream, self.name, size, hold)

    def _sniff(self, stream: io.BufferedReader) -> bool:
        """Every piece of a file must come to the same answer, so each sees the same bytes."""
        if self.piece.start <= 1 and framing.starts_with_object_lines(stream.peek()):
            return True
        with open_source(self._store, self.piece.file, 0, _BUFFER_BYTES) as source:
            stream = _text(source, self.piece.file, self._options)
            return framing.starts_with_object_lines(stream.peek()) or framing.is_line_delimited(
                stream.read(framing.HEAD_BYTES), self._options.lines
            )
