"""A range is a part of a file that can be read alone. Cut files into ranges, and open them."""

import contextlib
import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from io import BufferedReader
from typing import NamedTuple

from raysafe.advice import cure, option
from raysafe.errors import Damage, DataError
from raysafe.framing.cursor import Cursor
from raysafe.framing.cutting import document_windows
from raysafe.framing.documents import Document
from raysafe.framing.lines import LongLine, line_windows, pass_to_line
from raysafe.framing.pages import Pages
from raysafe.framing.structure import inner_rows_advice
from raysafe.framing.text import Form, Text, Texts, WayIn
from raysafe.framing.windows import NEAR_BYTES, Frames, Window, cut_at, keep_freed_memory
from raysafe.messages import place
from raysafe.options import Options
from raysafe.stores.checksums import Checksummer
from raysafe.stores.files import File, Restart
from raysafe.stores.store import Store
from raysafe.stores.stored_bytes import REQUEST_BYTES
from raysafe.unpack.codecs import codec_by_name
from raysafe.unpack.restarts import STEP_BYTES
from raysafe.unpack.streams import BUFFER_BYTES, CHUNK_BYTES, buffered, chunks_of, skip

MAX_RANGE_BYTES = 64 << 20
_RANGES_AHEAD = 16
_COUNTED_BYTES = 2 << 30


class StoredRange(NamedTuple):
    """A range that no scan has seen: the records whose first stored byte lies in `start` to `stop`.

    A file that turns out not to be shared belongs whole to its first range.
    """

    file: File
    start: int
    stop: int
    line: int | None = None  # The number of the line at `start`.


class TextRange(NamedTuple):
    """A range that a scan has found: exactly the file's text from `start` to `stop`."""

    file: File
    start: int
    stop: int
    line: int
    form: Form
    frames: Frames
    entry: WayIn | None
    # Whether the scan took its first or last line for a value inside a larger row. It saw the
    # lines around them, which lie outside of the range.
    starts_inside: bool
    ends_inside: bool


Range = StoredRange | TextRange


def may_be_cut(file: File, options: Options) -> bool:
    """As far as can be told without opening it."""
    codec = options.compression or codec_by_name(file.name) or "none"
    return (
        codec == "none" and options.is_utf8 and not (file.member or file.is_stream or file.damage)
    )


def cut(file: File, options: Options, most_bytes: int) -> list[StoredRange]:
    """Ranges of equal length. An empty file has one too."""
    count = -(-file.unread_bytes // most_bytes) if may_be_cut(file, options) else 1
    step = max(-(-file.unread_bytes // max(count, 1)), 1)
    later = range(file.start + step, file.size, step)
    return [
        first_range(file, step),
        *(StoredRange(file, at, min(at + step, file.size)) for at in later),
    ]


def first_range(file: File, most_bytes: int) -> StoredRange:
    stop = min(file.start + most_bytes, file.size)
    return StoredRange(file, file.start, stop, file.skipped.lines + 1)


def find_line(store: Store, file: File, options: Options, offset: int) -> int | None:
    """The line at an offset, for an error message. None if counting would take too long."""
    if offset > _COUNTED_BYTES:
        return None
    with Texts(store, options).open(file, offset) as stream:
        line = 1
        while data := stream.read(min(offset, CHUNK_BYTES)):
            line, offset = line + data.count(b"\n"), offset - len(data)
        return line


def holds_nul(store: Store, file: File, options: Options) -> bool:
    """Whether the text has a NUL byte, as a crash leaves where data never reached the disk."""
    with contextlib.suppress(Damage), Texts(store, options).open(file, file.size) as stream:
        return any(b"\0" in data for data in chunks_of(stream))
    return False


def packing_damage(store: Store, file: File, options: Options) -> Damage | None:
    """Unpacks the whole file to find it."""
    try:
        with Texts(store, options).open(file, file.size) as stream:
            skip(stream, sys.maxsize)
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
    """A range that yields its windows, once. The attributes hold what has been learnt so far.

    With `intact`, the text is read only up to there, since damage follows.
    """

    def __init__(self, texts: Texts, each: Range, intact: int | None = None) -> None:
        self._texts, self._options = texts, texts.options
        self.range, self.file, self.name, self.intact = each, each.file, each.file.name, intact
        self.form = each.form if isinstance(each, TextRange) else None
        self.end = each.start  # Of the text.
        self._text: Text | None = None
        self._pages: Pages | None = None
        self._at = 0  # Where in the text the stream begins.
        self.stored_checksums: bytes | None = None
        if isinstance(each, StoredRange) and each.start == each.file.start:
            self.end = each.file.skipped.text_bytes
            first, last = 0, BUFFER_BYTES if each.start else each.stop
        elif isinstance(each, StoredRange):
            self._at = first = max(each.start - NEAR_BYTES, 0)
            last = each.stop
        elif each.entry:
            self._at = each.entry.restart.text
            first, last = each.entry.restart.stored // STEP_BYTES * STEP_BYTES, each.entry.stop
        elif each.form.is_seekable:
            self._at, first, last = each.start, each.start, each.stop
        else:
            first, last = 0, each.file.size
        self._source = texts.source(each.file, first, last)

    @property
    def restarts(self) -> list[Restart]:
        return self._text.restarts if self._text else []

    @property
    def checksums(self) -> bytes:
        return self._text.checksums.tobytes() if self._text else b""

    @property
    def lines_passed(self) -> int | None:
        """None where the lines of the windows tell that."""
        return self._pages.line - 1 if self._pages else None

    def again(self, intact: int) -> "OpenRange":
        """For a damaged file: a second reading, which ends before the damage."""
        return OpenRange(self._texts, self.range, intact)

    def windows(
        self, size: int, spacing: int | None = None, sums_bytes: bool = False
    ) -> Iterator[Window]:
        """With `spacing`, a compressed file gets restart points that far apart.

        With `sums_bytes`, a range that no scan has seen ends with its `stored_checksums`.
        """
        each = self.range
        try:
            stored = opened = self._texts.stored(each.file, self._source)
            if self._source:
                self.file = self._source.file
            checksummer = None
            if sums_bytes and not each.file.skipped.text_bytes:
                read_into = self._source.readinto if self._source else opened.readinto1
                checksummer = Checksummer(read_into, self._at, each.start)
                stored = buffered(checksummer)
            if isinstance(each, TextRange):
                yield from self._of_text(each, stored, size)
            elif each.start == each.file.start:
                yield from self._of_first(each, stored, size, spacing)
            else:
                yield from self._of_later(each, stored, size)
            if checksummer:
                self.stored_checksums = self._own_checksums(checksummer)
        except LongLine as line:
            raise self._long_line_error(line) from None
        finally:
            if self._source:
                self._source.close()

    def _own_checksums(self, checksummer: Checksummer) -> bytes:
        """A file that is not shared belongs whole to its first range."""
        if self.form is not None and self.form.is_shared:
            return checksummer.finish(self.range.stop)
        return b"" if self.range.start else checksummer.finish(None)

    def _long_line_error(self, long: LongLine) -> DataError:
        line = find_line(self._texts.store, self.file, self._options, long.offset)
        limit = f"the {self._options.max_row_bytes:,} bytes of {option('max_row_bytes')}"
        advice = inner_rows_advice(long.head) or "Raise that limit to read it"
        return DataError(
            f"{place(self.name, line, long.offset)}: the row has more than {limit}. {advice}. "
            f"Or pass {cure(on_bad_lines='skip')}."
        )

    def _of_text(self, each: TextRange, stored: BufferedReader, size: int) -> Iterator[Window]:
        form = each.form
        self._text = Text(self._texts, self.file, stored, form.codec, each.entry)
        stream = self._text.between(each.start - self._at, each.stop - each.start, form.is_sequence)
        if not form.is_lines:
            return self._document(stream, each.start, size, each.frames, is_partial=True)
        return self._lines(stream, each.start, None, size, b"[" if each.starts_inside else b"")

    def _of_first(
        self, each: StoredRange, stored: BufferedReader, size: int, spacing: int | None
    ) -> Iterator[Window]:
        """A file's first range finds out its form."""
        texts, file, source = self._texts, self.file, self._source
        codec = texts.codec(file, stored)
        can_restart = source is not None and source.seekable() and self._options.is_utf8
        if not can_restart or file.size <= (spacing or 0):
            spacing = None
        self._text = Text(texts, file, stored, codec, spacing=spacing)
        self.form = Form(codec, is_seekable=texts.is_seekable(source, codec))
        self.form = form = texts.form_of(file, self._text, self.form, self.intact)
        start = file.skipped.text_bytes
        if form.is_seekable and start:
            stored.seek(start)
        if source:
            source.expect(each.stop if form.is_shared else file.size)
        length = None if self.intact is None else max(self.intact - start, 0)
        stream = self._text.between(0 if form.is_seekable else start, length, form.is_sequence)
        if not form.is_lines:
            return self._document(stream, start, size, (), self._is_partial)
        stop = each.stop if form.is_shared else None
        return self._lines(stream, start, stop, size, file.skipped.last_byte)

    def _of_later(self, each: StoredRange, stored: BufferedReader, size: int) -> Iterator[Window]:
        with contextlib.suppress(Damage):  # The first range reports it.
            self.form = self._texts.glance(self.file)
        if self.form is None or not self.form.is_shared:
            return iter(())
        self._text = Text(self._texts, self.file, stored, None)
        stream = self._text.between(0, self.intact, self.form.is_sequence)
        start, before = pass_to_line(stream, self._at, each.start, each.stop)
        return self._lines(stream, start, each.stop, size, before)

    @property
    def _is_partial(self) -> bool:
        """Whether the text may stop anywhere."""
        return self.file.may_grow(self._options.growing) or self.intact is not None

    def _lines(
        self, stream: BufferedReader, start: int, stop: int | None, size: int, before: bytes
    ) -> Iterator[Window]:
        hold, passes = self._options.longest_held_line, not self._options.stops_at_any_fault
        windows = self._noting_end(line_windows(stream, start, stop, size, hold, before, passes))
        if not self._options.has_inner_rows:
            return windows
        self._pages = Pages(self.name, self._options, self.range.line or 1)
        return self._pages.windows(windows, size)

    def _document(
        self, stream: BufferedReader, start: int, size: int, frames: Frames, is_partial: bool
    ) -> Iterator[Window]:
        cursor = Cursor(
            stream,
            self.name,
            start,
            self.range.line or 1,
            len(frames),
            self._options.longest_held_line,
        )
        document = Document(cursor, self._options, is_partial)
        yield from document_windows(document.records(frames), size)
        self.end = cursor.end

    def _noting_end(self, windows: Iterator[Window]) -> Iterator[Window]:
        each = self.range
        for window in windows:
            data = window.data
            if self._is_partial and not data.endswith(b"\n") and window.size == len(data):
                cut = data.rfind(b"\n") + 1
                window = window if is_whole_line(data[cut:]) else cut_at(window, cut)[0]
            self.end = window.offset + window.size
            if isinstance(each, TextRange) and each.ends_inside and self.end == each.stop:
                window = window._replace(after=b"]")
            if window.size:
                yield window


def is_whole_line(line: bytes) -> bool:
    """A last line without a line end is finished if it closes the object or array that it opens."""
    try:
        return isinstance(json.loads(line), dict | list)
    except (ValueError, RecursionError):
        return False
