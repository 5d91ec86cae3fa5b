"""A file's text, from the stored bytes through its archive, codec and encoding."""

import io
import zlib
from array import array
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from raysafe.errors import Damage
from raysafe.framing import forms
from raysafe.io import codecs
from raysafe.io.archives import Archives
from raysafe.io.files import File, Restart, changed
from raysafe.io.restarts import STEP_BYTES
from raysafe.io.source import Source, open_source
from raysafe.io.store import Store
from raysafe.io.streams import (
    BUFFER_BYTES,
    CHUNK_BYTES,
    buffered,
    chunks_of,
    limited,
    skip,
    stream_of,
)
from raysafe.messages import printable
from raysafe.options import Options


class Form(NamedTuple):
    """How a file holds its records."""

    codec: str | None = None
    is_lines: bool = True
    is_sequence: bool = False
    is_seekable: bool = True  # Its stored bytes are its text, and can be read from anywhere.


class Entry(NamedTuple):
    """The way into the middle of a compressed file, and how to tell that it is unchanged."""

    restart: Restart
    stop: int  # About where the needed bytes end.
    checksums: bytes  # Of each step, from the one that holds the restart point.


class Texts:
    """Opens the texts of one task's files."""

    def __init__(self, store: Store, options: Options) -> None:
        self.store, self.options = store, options
        self._archives = Archives(store)

    def source(self, file: File, start: int, stop: int) -> Source | None:
        """The first requests for a remote file are under way when this returns."""
        return None if file.member or file.damage else open_source(self.store, file, start, stop)

    def stored(self, file: File, source: Source | None) -> io.BufferedReader:
        if file.damage:
            raise Damage(file.damage)
        return buffered(source) if source else self._archives.open(file)

    def codec(self, file: File, stored: io.BufferedReader) -> str | None:
        named = self.options.compression
        if named is None:
            return codecs.codec_of(stored.peek(64), file.name, self.options.encoding)
        return None if named == "none" else named

    def form(self, file: File) -> Form:
        """Every range of a file must come to the same answer, so each looks at the same bytes."""
        source = self.source(file, 0, BUFFER_BYTES)
        with self.stored(file, source) as stored:
            codec = self.codec(file, stored)
            head = _head(Text(self, file, stored, codec).stream)
        return self.form_of(file, head, Form(codec, is_seekable=self.is_seekable(source, codec)))

    def form_of(self, file: File, head: bytes, form: Form) -> Form:
        """With the framing that the first bytes of the text show."""
        if what := forms.foreign_format(head):
            raise Damage(f"{printable(file.name)} is {what}")
        is_sequence = head.lstrip(b"\xef\xbb\xbf").startswith(forms.SEPARATOR)
        head = _without_separators(head) if is_sequence else head
        is_lines = forms.starts_with_object_lines(head[:BUFFER_BYTES])
        is_lines = is_lines or forms.is_line_delimited(head, file.name, self.options)
        return form._replace(is_lines=is_lines, is_sequence=is_sequence)

    def is_seekable(self, source: Source | None, codec: str | None) -> bool:
        return source is not None and source.seekable() and not codec and self.options.is_utf8


def _head(stream: io.BufferedReader) -> bytes:
    """Damage further on is met again by whoever reads that far."""
    head = bytearray()
    try:
        while len(head) < forms.HEAD_BYTES:
            head += (data := stream.read1(forms.HEAD_BYTES - len(head)))
            if not data or forms.starts_with_object_lines(bytes(head[:BUFFER_BYTES])):
                break
    except Damage:
        if not head:
            raise
    return bytes(head)


def _inner_codec(unpacked: io.BufferedReader) -> str | None:
    """Firehose gzips what CloudWatch has gzipped already."""
    try:
        return codecs.codec_of(unpacked.peek(64), "")
    except Damage:  # The next read meets it again.
        return None


def _without_separators(data: bytes) -> bytes:
    """A tab is white space outside a string, and as invalid as the separator inside one."""
    return data.replace(forms.SEPARATOR, b"\t")


class Text:
    """`stream` gives UTF-8. With `spacing`, restart points and checksums are noted on the way."""

    def __init__(
        self,
        texts: Texts,
        file: File,
        stored: io.BufferedReader,
        codec: str | None,
        entry: Entry | None = None,
        spacing: int | None = None,
    ) -> None:
        self.restarts: list[Restart] = []
        self.checksums = array("I")
        stream, start = stored, entry.restart if entry else Restart()
        if codec:
            if entry or spacing:
                stream = stream_of(self._checked(stored, file, entry))
                skip(stream, start.stored % STEP_BYTES)
            unpacked = codecs.Unpacked(
                stream, codec, file.name, start, spacing, texts.options.growing
            )
            stream, self.restarts = unpacked.stream, unpacked.restarts
            if not start.stored and (inner := _inner_codec(stream)):
                stream = codecs.Unpacked(
                    stream, inner, file.name, is_growing=texts.options.growing
                ).stream
                self.restarts = []  # They are places in the inner packing, not in the text.
        if not texts.options.is_utf8:
            stream = codecs.transcoded(stream, texts.options.encoding, file.name)
        self.stream = stream

    def head(self) -> bytes:
        """The first bytes, which `stream` then gives once more."""
        head, rest = _head(self.stream), partial(self.stream.read1, CHUNK_BYTES)
        self.stream = stream_of(chain([head], iter(rest, b"")))
        return head

    def between(self, passed: int, size: int | None, is_sequence: bool) -> io.BufferedReader:
        """At most `size` bytes, after `passed` others."""
        skip(self.stream, passed)
        stream = self.stream if size is None else limited(self.stream, size)
        return stream_of(map(_without_separators, chunks_of(stream))) if is_sequence else stream

    def _checked(
        self, stored: io.BufferedReader, file: File, entry: Entry | None
    ) -> Iterator[bytes]:
        """A task that starts or stops midway never sees the codec's own checksum."""
        expected = iter(array("I", entry.checksums if entry else b""))
        for data in chunks_of(stored, STEP_BYTES):
            self.checksums.append(checksum := zlib.crc32(data))
            if next(expected, checksum) != checksum:
                raise changed(file)
            yield data
