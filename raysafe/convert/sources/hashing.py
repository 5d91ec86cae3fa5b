"""Hash a source's text, so that a later run can tell whether a file starts with it.

An archive has no one text, so its stored bytes stand for that.
"""

import contextlib
import re
import sys
from collections.abc import Iterator
from io import BufferedReader
from typing import NamedTuple

import xxhash

from raysafe.decode.syntax import NotARow, parse_line
from raysafe.errors import Damage
from raysafe.framing.forms import SEPARATOR
from raysafe.framing.ranges import is_whole_line
from raysafe.framing.text import Texts
from raysafe.framing.windows import SPACE, count_byte
from raysafe.stores.files import File, changed
from raysafe.unpack.archives import is_archive
from raysafe.unpack.streams import BUFFER_BYTES, chunks_of, limited, move_to
from raysafe.write.manifest.entries import Content

HEAD_BYTES = 1 << 10
PIECE_BYTES = 1 << 20
MARKED_LINES, MARK_DIGITS = 64, 6
_MARKED_BYTES = 256 << 10
_END_OF_ARRAY = re.compile(rb"(?<=\})\s*\]\s*\Z")
_END_BYTES = 256


def hash_of(data: bytes | bytearray) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def marks_of(text: bytes) -> str:
    """A hash up to the end of each of the first lines, then of the 128th, the 256th and so on."""
    state, marks, start, number = xxhash.xxh3_64(), [], 0, 0
    while start < len(text):
        end = text.find(b"\n", start)
        end, number = len(text) if end < 0 else end, number + 1
        state.update(text[max(start - 1, 0) : end])
        if number <= MARKED_LINES or number.bit_count() == 1:
            marks.append(state.hexdigest()[:MARK_DIGITS])
        start = end + 1
    return "".join(marks)


def head_of(texts: Texts, file: File) -> bytes | None:
    """The first bytes of a file's text. None if even those are damaged."""
    with contextlib.suppress(Damage), open_text(texts, file, BUFFER_BYTES) as stream:
        return stream.read(HEAD_BYTES)
    return None


def measure(
    texts: Texts, file: File, earlier: Content | None = None, intact: int | None = None
) -> Content:
    """The content of a file that has been scanned.

    Args:
        texts: Opens it.
        file: As it was listed.
        earlier: What it was found to start with. Only the last piece of that is read again.
        intact: If it is damaged, how much of its text was taken.
    """
    hasher, held = _Hasher(earlier), bytearray()
    is_lines = is_ended = False
    if is_archive(file.name):
        intact = None
    with contextlib.suppress(Damage):
        is_lines = _is_lines(texts, file)
        with open_text(texts, file, BUFFER_BYTES if earlier else file.size) as stream:
            hasher.catch_up(stream, file)
            most = sys.maxsize if intact is None else max(intact - hasher.size, 0)
            for chunk in chunks_of(limited(stream, most)):
                held += chunk
                is_lines = is_lines and len(held) <= texts.options.max_row_bytes + 2 * len(chunk)
                if is_lines:
                    settled = held.rfind(b"\n", len(held) - len(chunk)) + 1
                else:
                    settled = max(len(held) - _END_BYTES, 0)
                hasher.add(bytes(held[:settled]))
                del held[:settled]
            is_ended = True

    last, may_grow = bytes(held), file.may_grow(texts.options.growing)
    if is_lines and is_ended:
        ending = _of_last_line(last, is_partial=may_grow or intact is not None)
    else:
        found = _END_OF_ARRAY.search(last)
        ending = _Ending(found.start() if found else len(last), can_resume=False)
    hasher.add(last[: ending.converted])
    return hasher.content(last[ending.converted :], ending.can_resume)


class _Ending(NamedTuple):
    """How many of a text's last bytes count as converted."""

    converted: int
    can_resume: bool


def _of_last_line(line: bytes, is_partial: bool) -> _Ending:
    """For a line without a line end. One that gave no row is read again when the file grows."""
    text = line.replace(SEPARATOR, b"\t")
    if is_whole_line(text):
        return _Ending(len(line), can_resume=True)
    if is_partial or not text.strip(SPACE):
        return _Ending(0, can_resume=True)
    if b"\0" not in text:
        try:
            parse_line(text)
        except NotARow:
            return _Ending(0, can_resume=True)
    return _Ending(len(line), can_resume=False)  # Such as 12, which may go on as 123.


def _is_lines(texts: Texts, file: File) -> bool:
    """Under `record_path`, `_line` counts records, which only reading them all can do."""
    options = texts.options
    if is_archive(file.name) or (options.has_inner_rows and options.include_line_numbers):
        return False
    form = texts.glance(file)
    return form.is_lines and form.shows_at_a_glance


@contextlib.contextmanager
def open_text(texts: Texts, file: File, expected_bytes: int) -> Iterator[BufferedReader]:
    if is_archive(file.name):
        with texts.stored(file, texts.source(file, 0, expected_bytes)) as stream:
            yield stream
    else:
        with texts.open(file, expected_bytes) as stream:
            yield stream


def rest_hash(data: bytes) -> str:
    return hash_of(data) if data else ""


class _Hasher:
    """Gathers the `Content` of a text that comes bit by bit."""

    def __init__(self, earlier: Content | None) -> None:
        self._earlier = earlier
        self._pieces: list[str] = []
        self._start = self._piece = b""
        self.size = self._lines = 0

    def catch_up(self, stream: BufferedReader, file: File) -> None:
        """Take over the earlier content, and move the stream to its end."""
        earlier = self._earlier
        if earlier is None:
            return
        whole, in_last = divmod(earlier.size, PIECE_BYTES)
        move_to(stream, whole * PIECE_BYTES)
        self._pieces, self._piece = list(earlier.pieces[:whole]), stream.read(in_last)
        if in_last and hash_of(self._piece) != earlier.pieces[whole]:
            raise changed(file)
        self._start = self._piece
        self.size, self._lines = earlier.size, earlier.lines

    def add(self, data: bytes) -> None:
        self._start += data[: _MARKED_BYTES - len(self._start)]
        self.size += len(data)
        self._lines += count_byte(data, b"\n")
        data = self._piece + data
        whole = len(data) - len(data) % PIECE_BYTES
        self._pieces += [
            hash_of(data[at : at + PIECE_BYTES]) for at in range(0, whole, PIECE_BYTES)
        ]
        self._piece = data[whole:]

    def content(self, rest: bytes, can_resume: bool) -> Content:
        pieces = list(self._pieces)
        if self._piece:
            pieces.append(hash_of(self._piece))
        start, earlier = self._start[:_MARKED_BYTES], self._earlier
        marked = start if self.size <= _MARKED_BYTES else start[: start.rfind(b"\n") + 1]
        head, marks = hash_of(start[:HEAD_BYTES]), marks_of(marked)
        if earlier is not None and earlier.size >= PIECE_BYTES:  # Its start was not read again.
            head, marks = earlier.head, earlier.marks
        ending = len(rest), rest_hash(rest), can_resume
        return Content(self.size, self._lines, head, tuple(pieces), *ending, marks)
