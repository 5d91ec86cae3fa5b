"""A file's text, from the stored bytes through its archive, codec and encoding."""

import contextlib
import io
import sys
import zlib
from array import array
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

from raysafe.advice import argument
from raysafe.errors import Damage, DataError
from raysafe.framing import forms
from raysafe.framing.forms import Framing
from raysafe.messages import printable
from raysafe.options import Options
from raysafe.policies import OnBadFiles
from raysafe.stores.files import File, Restart, changed
from raysafe.stores.store import Store
from raysafe.stores.stored_bytes import StoredBytes, open_stored
from raysafe.unpack import codecs
from raysafe.unpack.archives import Archives
from raysafe.unpack.restarts import STEP_BYTES
from raysafe.unpack.streams import (
    BUFFER_BYTES,
    CHUNK_BYTES,
    buffered,
    chunks_of,
    limited,
    skip,
    stream_of,
)

HEAD_BYTES = 1 << 20  # Of a packed file, this much is held in order to tell its form.
GLANCE_BYTES = 16 << 20  # A file whose form takes more to tell is scanned by one task.


class Form(NamedTuple):
    """How a file holds its records."""

    codec: str | None = None
    framing: Framing = Framing.LINES
    is_sequence: bool = False
    is_seekable: bool = True  # Its stored bytes are its text, and can be read from anywhere.
    shows_at_a_glance: bool = True  # Its first `GLANCE_BYTES` tell its framing.

    @property
    def is_lines(self) -> bool:
        return self.framing is Framing.LINES

    @property
    def is_shared(self) -> bool:
        """Whether, before a scan, each range reads its own lines. Or else the first reads all."""
        return self.is_lines and self.is_seekable and self.shows_at_a_glance


class WayIn(NamedTuple):
    """The way into the middle of a compressed file, and how to tell that it is unchanged."""

    restart: Restart
    stop: int  # About where the needed bytes end.
    checksums: bytes  # Of each step, from the one that holds the restart point.


class Texts:
    """Opens the texts of one task's files.

    With `only_glances`, a framing that `GLANCE_BYTES` do not show is guessed from those. That is
    for a look at the first rows, which must not wait for the end of an array of 100 GB.
    """

    def __init__(self, store: Store, options: Options, only_glances: bool = False) -> None:
        self.store, self.options, self._only_glances = store, options, only_glances
        self._archives = Archives(store)

    @cached_property
    def _ahead(self) -> "Texts":
        """For a second look, with its own place in an archive that is read in one go."""
        return Texts(self.store, self.options)

    def source(self, file: File, start: int, stop: int) -> StoredBytes | None:
        """The first requests for a remote file are under way when this returns."""
        return None if file.member or file.damage else open_stored(self.store, file, start, stop)

    def stored(self, file: File, source: StoredBytes | None) -> io.BufferedReader:
        if file.damage:
            raise Damage(file.damage)
        return buffered(source) if source else self._archives.open(file)

    def codec(self, file: File, stored: io.BufferedReader) -> str | None:
        named = self.options.compression
        if named is None:
            return codecs.codec_of(stored.peek(64), file.name, self.options.encoding)
        return None if named == "none" else named

    @contextlib.contextmanager
    def open(self, file: File, expected_bytes: int) -> Iterator[io.BufferedReader]:
        """The text from its start. So many stored bytes are asked for at once."""
        with self.stored(file, self.source(file, 0, expected_bytes)) as stored:
            yield Text(self, file, stored, self.codec(file, stored)).stream

    def glance(self, file: File) -> Form:
        """The form as far as `GLANCE_BYTES` show it, for a range that does not start the file."""
        source = self.source(file, 0, BUFFER_BYTES)
        with self.stored(file, source) as stored:
            codec = self.codec(file, stored)
        form = Form(codec, is_seekable=self.is_seekable(source, codec))
        return self._from_start(file, form, GLANCE_BYTES)

    def form_of(self, file: File, text: "Text", form: Form, intact: int | None) -> Form:
        """With the framing that `text` shows, which is at its start and stays there."""
        head = text.stream.peek() if intact is None else b""
        if head.startswith(b"{"):  # For most files, what is in the buffer is enough.
            is_whole = form.is_seekable and len(head) == file.size
            if quick := self._from_head(file, form, head, is_whole):
                return quick
        if not form.is_seekable:  # Opening a plain file twice spares it a copy of all that follows.
            head = text.head()[:intact]
            if held := self._from_head(file, form, head, len(head) < HEAD_BYTES):
                return held
        most = min(intact or sys.maxsize, GLANCE_BYTES if self._only_glances else sys.maxsize)
        return self._from_start(file, form, most)

    def _from_head(self, file: File, form: Form, head: bytes, is_whole: bool) -> Form | None:
        """None if that takes more of the text."""
        verdict = self._verdict(file, lambda: [head], is_whole)
        return (
            _with_framing(file, form, head, verdict)
            if is_whole or verdict.extent <= len(head)
            else None
        )

    def _from_start(self, file: File, form: Form, most: int) -> Form:
        """By a second look at the text, of at most so many bytes."""
        head = bytearray()

        def text() -> Iterator[bytes]:
            is_first = not head
            for chunk in self._chunks(file, most):
                if is_first and len(head) < BUFFER_BYTES:
                    head.extend(chunk)
                yield chunk

        verdict = self._verdict(file, text, is_whole=most == sys.maxsize)
        return _with_framing(file, form, bytes(head) or next(text(), b""), verdict)

    def _verdict(self, file: File, text: forms.OpenText, is_whole: bool) -> forms.Verdict:
        """The suffix decides only what damage is called: no record is read of it either way."""
        name, options = codecs.strip_codec_suffix(file.name.lower()), self.options
        may_grow = file.may_grow(options.growing)
        keeps_whole_records = may_grow or options.on_bad_files is OnBadFiles.SALVAGE
        cut_is_a_bad_line = name.endswith((".jsonl", ".ndjson")) and not keeps_whole_records
        return forms.framing_of(text, options, cut_is_a_bad_line and is_whole)

    def _chunks(self, file: File, most: int) -> Iterator[bytes]:
        """Damage after the first byte ends them. Whoever reads that far meets it again."""
        has_begun = False
        with self._ahead.open(file, BUFFER_BYTES) as text:
            stream = limited(text, most)
            try:
                while chunk := stream.read1(BUFFER_BYTES):
                    has_begun = True
                    yield chunk
            except Damage:
                if not has_begun:
                    raise

    def is_seekable(self, source: StoredBytes | None, codec: str | None) -> bool:
        return source is not None and source.seekable() and not codec and self.options.is_utf8


def _with_framing(file: File, form: Form, head: bytes, verdict: forms.Verdict) -> Form:
    if head.startswith(b"PAR1\x15"):  # No option may skip it, since it is sound and has rows.
        raise DataError(
            f"{printable(file.name)} is a Parquet file, not JSON. Read it with "
            f"raysafe.read_parquet, or leave it out with {argument('exclude')}."
        )
    if what := forms.foreign_format(head[:BUFFER_BYTES]):
        raise Damage(f"{printable(file.name)} is {what}")
    is_sequence = head.lstrip(b"\xef\xbb\xbf").startswith(forms.SEPARATOR)
    at_a_glance = verdict.extent <= GLANCE_BYTES
    return Form(form.codec, verdict.framing, is_sequence, form.is_seekable, at_a_glance)


def _head(stream: io.BufferedReader) -> bytes:
    """Damage further on is met again by whoever reads that far."""
    head = bytearray()
    try:
        while len(head) < HEAD_BYTES and (data := stream.read1(HEAD_BYTES - len(head))):
            head += data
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
    """A file's bytes, unpacked and decoded.

    `stream` gives UTF-8. With `spacing`, restart points and checksums are noted on the way.
    """

    def __init__(
        self,
        texts: Texts,
        file: File,
        stored: io.BufferedReader,
        codec: str | None,
        entry: WayIn | None = None,
        spacing: int | None = None,
    ) -> None:
        self.restarts: list[Restart] = []
        self.checksums = array("I")
        stream, start = stored, entry.restart if entry else Restart()
        if codec:
            if entry or spacing:
                stream = stream_of(self._checked(stored, file, entry))
                skip(stream, start.stored % STEP_BYTES)
            may_grow = file.may_grow(texts.options.growing)
            unpacked = codecs.Unpacked(stream, codec, file.name, start, spacing, may_grow)
            stream, self.restarts = unpacked.stream, unpacked.restarts
            if not start.stored and (inner := _inner_codec(stream)):
                stream = codecs.Unpacked(stream, inner, file.name, is_growing=may_grow).stream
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
        self, stored: io.BufferedReader, file: File, entry: WayIn | None
    ) -> Iterator[bytes]:
        """A task that starts or stops midway never sees the codec's own checksum."""
        expected = iter(array("I", entry.checksums if entry else b""))
        for data in chunks_of(stored, STEP_BYTES):
            self.checksums.append(checksum := zlib.crc32(data))
            if next(expected, checksum) != checksum:
                raise changed(file)
            yield data
