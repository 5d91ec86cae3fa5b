"""A range is a part of a file that can be read alone. Cut files into ranges, and open them."""

import contextlib
import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from raysafe.errors import Damage
from raysafe.framing.cursor import Cursor
from raysafe.framing.cutting import document_windows
from raysafe.framing.documents import Document
from raysafe.framing.lines import line_windows, pass_to_line
from raysafe.framing.pages import Pages
from raysafe.framing.text import Entry, Form, Text, Texts
from raysafe.framing.windows import NEAR_BYTES, Frames, Window, cut_at, keep_freed_memory
from raysafe.options import Options
from raysafe.stores.files import File
from raysafe.stores.source import REQUEST_BYTES
from raysafe.stores.store import Store
from raysafe.unpack.codecs import codec_by_name
from raysafe.unpack.restarts import STEP_BYTES
from raysafe.unpack.streams import CHUNK_BYTES, chunks_of, skip

MAX_RANGE_BYTES = 64 << 20
_ALWAYS_HELD_BYTES = 64 << 20  # Of a too long line, so that it can be kept as a bad line.
_RANGES_AHEAD = 16
_COUNTED_BYTES = 2 << 30


class Range(NamedTuple):
    """The records whose first byte lies in `start` to `stop`.

    Before a scan, these count stored bytes, and a file that turns out not to be shared
    belongs whole to its first range. A scan gives ranges a `form` and the exact bounds of their
    text.
    """

    file: File
    start: int
    stop: int
    line: int | None = None  # The number of the line at `start`.
    form: Form | None = None
    frames: Frames = ()
    entry: Entry | None = None
    intact: int | None = None  # The text of a damaged file ends here.
    # Whether the scan took its first or last line for a value inside a larger row. It saw the
    # lines around them, which lie outside of the range.
    starts_inside: bool = False
    ends_inside: bool = False


def may_be_cut(file: File, options: Options) -> bool:
    """As far as can be told without opening it."""
    codec = options.compression or codec_by_name(file.name) or "none"
    return (
        codec == "none" and options.is_utf8 and not (file.member or file.is_stream or file.damage)
    )


def cut(file: File, options: Options, most_bytes: int) -> list[Range]:
    """Ranges of equal length. An empty file has one too."""
    count = -(-file.size // most_bytes) if may_be_cut(file, options) else 1
    step = max(-(-file.size // max(count, 1)), 1)
    starts = range(0, max(file.size, 1), step)
    return [Range(file, at, min(at + step, file.size), None if at else 1) for at in starts]


def find_line(store: Store, file: File, options: Options, offset: int) -> int | None:
    """The line at an offset, for an error message. None if counting would take too long."""
    if offset > _COUNTED_BYTES:
        return None
    texts = Texts(store, options)
    with texts.stored(file, texts.source(file, 0, offset)) as stored:
        stream, line = Text(texts, file, stored, texts.codec(file, stored)).stream, 1
        while data := stream.read(min(offset, CHUNK_BYTES)):
            line, offset = line + data.count(b"\n"), offset - len(data)
        return line


def holds_nul(store: Store, file: File, options: Options) -> bool:
    """Whether the text has a NUL byte, as a crash leaves where data never reached the disk."""
    texts = Texts(store, options)
    with (
        contextlib.suppress(Damage),
        texts.stored(file, texts.source(file, 0, file.size)) as stored,
    ):
        stream = Text(texts, file, stored, texts.codec(file, stored)).stream
        return any(b"\0" in data for data in chunks_of(stream))
    return False


def packing_damage(store: Store, file: File, options: Options) -> Damage | None:
    """Unpacks the whole file to find it."""
    texts = Texts(store, options)
    try:
        with texts.stored(file, texts.source(file, 0, file.size)) as stored:
            skip(Text(texts, file, stored, texts.codec(file, stored)).stream, sys.maxsize)
    except Damage as damage:
        return damage
    return None


def open_ranges(
    store: Store, ranges: Iterable[Range], options: Options, only_glances: bool = False
) -> Iterator["OpenRange"]:
    """Open ranges in turn. The requests for the next few small, remote ones are under way."""
    keep_freed_memory()
    texts = Texts(store, options, only_glances)
    waiting: deque[OpenRange] = deque()
    ahead = 0
    for each in ranges:
        waiting.append(OpenRange(texts, each))
        ahead += each.stop - each.start
        while waiting and (store.is_local or len(waiting) > _RANGES_AHEAD or ahead > REQUEST_BYTES):
            ahead -= waiting[0].range.stop - waiting[0].range.start
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


class OpenRange:
    """Yields a range's windows, once. The attributes hold what has been learnt so far."""

    def __init__(self, texts: Texts, each: Range) -> None:
        self._texts, self._options = texts, texts.options
        self.range, self.file, self.name, self.form = each, each.file, each.file.name, each.form
        self.text: Text | None = None
        self.pages: Pages | None = None
        self.end = each.start  # Of the text.
        if each.entry:
            self._at = each.entry.restart.text
            first, last = each.entry.restart.stored // STEP_BYTES * STEP_BYTES, each.entry.stop
        elif each.form is None:
            self._at = first = max(each.start - NEAR_BYTES, 0)
            last = each.stop
        else:
            self._at = first = each.start if each.form.is_seekable else 0
            last = each.stop if each.form.is_seekable else each.file.size
        self._source = texts.source(each.file, first, last)

    def again(self, intact: int) -> "OpenRange":
        """For a damaged file: a second reading, which ends before the damage."""
        return OpenRange(self._texts, self.range._replace(intact=intact))

    def windows(self, size: int, spacing: int | None = None) -> Iterator[Window]:
        """With `spacing`, a compressed file gets restart points that far apart."""
        try:
            form = self._open(spacing)
            if self.text is not None:
                yield from self._windows(self.text, form, size)
        finally:
            if self._source:
                self._source.close()

    def _open(self, spacing: int | None) -> Form:
        texts, each, source = self._texts, self.range, self._source
        stored = texts.stored(each.file, source)
        self.file = file = source.file if source else each.file
        if each.form is None and each.start:
            with contextlib.suppress(Damage):  # The first range reports it.
                self.form = texts.glance(file)
            if self.form and self.form.is_shared:
                self.text = Text(texts, file, stored, None)
            return self.form or Form()
        codec = each.form.codec if each.form else texts.codec(file, stored)
        can_restart = source is not None and source.seekable() and self._options.is_utf8
        is_long = can_restart and spacing is not None and file.size > spacing
        self.text = Text(texts, file, stored, codec, each.entry, spacing if is_long else None)
        if self.form is None:
            self.form = Form(codec, is_seekable=texts.is_seekable(source, codec))
            self.form = texts.form_of(file, self.text, self.form, each.intact)
            if source and not self.form.is_shared:
                source.expect(file.size)
        return self.form

    def _windows(self, text: Text, form: Form, size: int) -> Iterator[Window]:
        each, options = self.range, self._options
        hold = max(options.max_row_bytes + 2, _ALWAYS_HELD_BYTES)
        start, stop, before = each.start, None, b"[" if each.starts_inside else b""
        if each.form:
            stream = text.between(start - self._at, each.stop - start, form.is_sequence)
        else:
            stream = text.between(0, each.intact, form.is_sequence)
            stop = each.stop if form.is_shared else None
            if start:
                start, before = pass_to_line(stream, self._at, start, each.stop)
        is_partial = options.growing or each.intact is not None
        if form.is_lines:
            windows = self._noting_end(
                line_windows(stream, start, stop, size, hold, before), is_partial
            )
            if options.has_inner_rows:
                self.pages = Pages(self.name, options, each.line or 1)
                windows = self.pages.windows(windows, size)
            yield from windows
        else:
            cursor = Cursor(stream, self.name, start, each.line or 1, len(each.frames), hold)
            document = Document(cursor, options, is_partial or each.form is not None)
            yield from document_windows(document.records(each.frames), size)
            self.end = cursor.end

    def _noting_end(self, windows: Iterator[Window], is_partial: bool) -> Iterator[Window]:
        for window in windows:
            data = window.data
            if is_partial and not data.endswith(b"\n") and window.size == len(data):
                cut = data.rfind(b"\n") + 1
                window = window if _is_whole(data[cut:]) else cut_at(window, cut)[0]
            self.end = window.offset + window.size
            if self.range.ends_inside and self.end == self.range.stop:
                window = window._replace(after=b"]")
            if window.size:
                yield window


def _is_whole(line: bytes) -> bool:
    """A last line without a line end is finished if it closes the object or array that it opens."""
    try:
        return isinstance(json.loads(line), dict | list)
    except (ValueError, RecursionError):
        return False
