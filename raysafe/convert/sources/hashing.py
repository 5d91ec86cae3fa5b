"""Hash a source's text, and tell whether a file continues it.

An archive has no one text, so its stored bytes stand for that.
"""

import contextlib
import random
import re
import sys
from collections.abc import Iterator, Sequence
from enum import Enum
from io import BufferedReader
from typing import NamedTuple

import xxhash

from raysafe.decode.syntax import NotARow, parse_line
from raysafe.errors import Damage
from raysafe.framing.forms import SEPARATOR
from raysafe.framing.ranges import is_whole_line
from raysafe.framing.text import Texts
from raysafe.framing.windows import SPACE, count_byte
from raysafe.stores.files import File, Skipped, changed
from raysafe.unpack.archives import is_archive
from raysafe.unpack.streams import BUFFER_BYTES, chunks_of, limited, skip
from raysafe.write.manifest import Content

HEAD_BYTES = 1 << 10
PIECE_BYTES = 1 << 20
# Of a plain file that has grown, so many pieces are compared, and more for each new piece.
_FEWEST_COMPARED, _COMPARED_FOR_EACH_NEW = 8, 4
_END_OF_ARRAY = re.compile(rb"(?<=\})\s*\]\s*\Z")
_END_BYTES = 256


class Likeness(Enum):
    """How a file stands to a source whose text it starts with."""

    SAME = "same"
    GROWN = "grown"
    DAMAGED = "damaged"  # It breaks off before the end of that text.


class Match(NamedTuple):
    """A file that holds a source."""

    likeness: Likeness
    skipped: Skipped | None = None  # What need not be read again. None: all must be.


def hash_of(data: bytes | bytearray) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def head_of(texts: Texts, file: File) -> bytes | None:
    """None if even the first bytes are damaged."""
    with contextlib.suppress(Damage), _open(texts, file, BUFFER_BYTES) as stream:
        return stream.read(HEAD_BYTES)
    return None


def match(texts: Texts, file: File, content: Content, was_moved: bool) -> Match | None:
    """None if the file does not start with that text.

    `was_moved`: its size and time are the source's, so only its name can have changed.
    """
    try:
        with _open(texts, file, BUFFER_BYTES) as stream:
            is_plain = stream.seekable()
            chosen: Sequence[int] = range(len(content.pieces))
            if is_plain and content.can_resume:
                chosen = _chosen(file, content, was_moved)
            if not _holds(stream, content, chosen):
                return None
            try:
                rest = stream.read(content.rest_size + 1)
            except Damage:  # The scan will tell.
                rest = None
    except Damage:
        return Match(Likeness.DAMAGED)
    is_same = rest is not None and len(rest) == content.rest_size and _rest(rest) == content.rest
    skipped = Skipped(content.size, content.lines, content.size if is_plain else 0)
    return Match(
        Likeness.SAME if is_same else Likeness.GROWN, skipped if content.can_resume else None
    )


def measure(texts: Texts, file: File, earlier: Content | None, intact: int | None) -> Content:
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
        with _open(texts, file, BUFFER_BYTES if earlier else file.size) as stream:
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

    last = bytes(held)
    if is_lines and is_ended:
        ending = _of_last_line(last, is_partial=texts.options.growing or intact is not None)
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
def _open(texts: Texts, file: File, expected_bytes: int) -> Iterator[BufferedReader]:
    if is_archive(file.name):
        with texts.stored(file, texts.source(file, 0, expected_bytes)) as stream:
            yield stream
    else:
        with texts.open(file, expected_bytes) as stream:
            yield stream


def _chosen(file: File, content: Content, was_moved: bool) -> Sequence[int]:
    """The pieces to compare: both ends, and others that differ from one run to the next."""
    count, new_bytes = len(content.pieces), file.size - content.size - content.rest_size
    most = _FEWEST_COMPARED + _COMPARED_FOR_EACH_NEW * new_bytes // PIECE_BYTES
    if count <= most or not (new_bytes > 0 or was_moved):
        return range(count)
    between = random.Random(file.size).sample(range(1, count - 1), most - 2)
    return [0, *sorted(between), count - 1]


def _holds(stream: BufferedReader, content: Content, chosen: Sequence[int]) -> bool:
    """If so, the stream then stands behind that text."""
    for index in chosen:
        start = index * PIECE_BYTES
        if stream.seekable():
            stream.seek(start)
        if hash_of(stream.read(min(PIECE_BYTES, content.size - start))) != content.pieces[index]:
            return False
    return True


def _rest(data: bytes) -> str:
    return hash_of(data) if data else ""


class _Hasher:
    """Gathers the `Content` of a text that comes bit by bit."""

    def __init__(self, earlier: Content | None) -> None:
        self._earlier = earlier
        self._pieces: list[str] = []
        self._head = self._piece = b""
        self.size = self._lines = 0

    def catch_up(self, stream: BufferedReader, file: File) -> None:
        """Take over the earlier content, and move the stream to its end."""
        earlier = self._earlier
        if earlier is None:
            return
        whole, in_last = divmod(earlier.size, PIECE_BYTES)
        if stream.seekable():
            stream.seek(whole * PIECE_BYTES)
        else:
            skip(stream, whole * PIECE_BYTES)
        self._pieces, self._piece = list(earlier.pieces[:whole]), stream.read(in_last)
        if in_last and hash_of(self._piece) != earlier.pieces[whole]:
            raise changed(file)
        self._head = self._piece[:HEAD_BYTES]
        self.size, self._lines = earlier.size, earlier.lines

    def add(self, data: bytes) -> None:
        self._head += data[: HEAD_BYTES - len(self._head)]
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
        head = hash_of(self._head)
        if self._earlier is not None and self._earlier.size >= HEAD_BYTES:
            head = self._earlier.head
        return Content(
            self.size, self._lines, head, tuple(pieces), len(rest), _rest(rest), can_resume
        )
