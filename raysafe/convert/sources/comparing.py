"""Tell whether a file starts with the text of a source, or with that of another file."""

import contextlib
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from io import BufferedReader
from typing import NamedTuple

import xxhash

from raysafe.convert.sources import hashing
from raysafe.convert.sources.hashing import (
    HEAD_BYTES,
    MARK_DIGITS,
    MARKED_LINES,
    hash_of,
    open_text,
    rest_hash,
)
from raysafe.errors import Damage
from raysafe.framing.text import Texts
from raysafe.framing.windows import byte_before
from raysafe.stores.files import File, Skipped
from raysafe.unpack.streams import BUFFER_BYTES, move_to
from raysafe.write.manifest.entries import Content

# Of a file that only grows, so many pieces are compared, and more for each new piece.
_FEWEST_SAMPLED, _SAMPLED_FOR_EACH_NEW = 8, 4


class Likeness(Enum):
    """How a file stands to a source whose text it starts with."""

    SAME = "same"
    GROWN = "grown"
    DAMAGED = "damaged"  # The file breaks off before the end of that text.


class Match(NamedTuple):
    """What is known of a file that starts with a source's text."""

    likeness: Likeness
    skipped: Skipped | None = None  # What need not be read again. None: all must be.


class Sequel(NamedTuple):
    """A known text that follows others in a file. `match` is for all of them together."""

    first: Content
    text: Content
    match: Match


class Start(Enum):
    """Whether a text is only the start of a known one, of which there are only hashes."""

    YES = "yes"
    NO = "no"
    PERHAPS = "perhaps"  # It agrees with all hashes, but ends between two of them.


class Overlap(NamedTuple):
    """How the texts of two files stand, of which one starts with the whole of the other."""

    shared_lines: int
    first_goes_on: bool
    second_goes_on: bool
    is_cut: bool  # The compressed data of one of them is cut short.


Overlaps = Mapping[tuple[str, str], Overlap]  # By the names of the two files.


class _Piece(NamedTuple):
    """The next bytes of a text, and the damage that ended them early, if any did."""

    data: bytes
    damage: Damage | None


class KnownTexts:
    """The texts of some sources, arranged so that one pass over a file finds all that start it.

    A *way* is a hash of the whole pieces that come before a place in a text. Texts that start
    alike share their first ways, so a file is not read once for each of them.
    """

    def __init__(self, contents: Iterable[Content]) -> None:
        self._passing: dict[str, list[Content]] = defaultdict(list)
        # By way, and then by the length and the hash of the last piece: the texts that end there.
        self._ending: dict[str, dict[int, dict[str, list[Content]]]] = defaultdict(dict)
        self._most_bytes = 0
        for content in sorted(set(contents), key=lambda each: each.size):
            way = ""
            for piece in content.pieces[:-1]:
                self._passing[way].append(content)
                way = _next_way(way, piece)
            self._passing[way].append(content)
            length = content.size - len(content.pieces[:-1]) * hashing.PIECE_BYTES
            last = content.pieces[-1] if content.pieces else hash_of(b"")
            self._ending[way].setdefault(length, {}).setdefault(last, []).append(content)
            self._most_bytes = max(self._most_bytes, content.size + content.rest_size + 1)

    def in_file(self, texts: Texts, file: File, offset: int = 0) -> dict[Content, Match]:
        """The texts that the file has at this offset. Every byte of them is compared."""
        try:
            with open_text(texts, file, BUFFER_BYTES) as stream:
                move_to(stream, offset)
                return self._in_stream(stream)
        except Damage:  # Its first bytes are damaged, so it shows no text.
            return {}

    def _in_stream(self, stream: BufferedReader) -> dict[Content, Match]:
        skipped: dict[Content, Skipped | None] = {}
        rests: dict[Content, bytes] = {}  # What follows each text, up to a byte more than before.
        way, offset, head = "", 0, b""
        while True:
            size = min(hashing.PIECE_BYTES, self._most_bytes - offset)
            data, damage = _read(stream, size)
            head = head or data[:HEAD_BYTES]
            for content, rest in rests.items():
                rests[content] += data[: content.rest_size + 1 - len(rest)]
            for content, length in self._ending_in(way, data):
                skipped[content] = _skipped(stream, content, byte_before(data, length))
                rests[content] = data[length : length + content.rest_size + 1]
            if len(data) < hashing.PIECE_BYTES:
                break
            way, offset = _next_way(way, hash_of(data)), offset + len(data)
            if way not in self._passing and all(len(r) > c.rest_size for c, r in rests.items()):
                break

        found = {}
        for content, rest in rests.items():
            is_same = damage is None and _is_same_rest(content, rest)
            found[content] = Match(Likeness.SAME if is_same else Likeness.GROWN, skipped[content])
        for content in self._passing.get(way, ()) if damage else ():
            if content.size > offset + len(data) and content.head == hash_of(head):
                found[content] = Match(Likeness.DAMAGED)
        # Every file starts with an empty text, so only an empty file holds an empty source.
        return {c: each for c, each in found.items() if c.size or each.likeness is Likeness.SAME}

    def _ending_in(self, way: str, data: bytes) -> Iterator[tuple[Content, int]]:
        """The texts that end in this piece, each with how many of its bytes they take."""
        state, view, hashed = xxhash.xxh3_64(), memoryview(data), 0
        for length, by_hash in self._ending.get(way, {}).items():
            if length > len(data):
                return
            state.update(view[hashed:length])
            hashed = length
            for content in by_hash.get(state.hexdigest(), ()):
                yield content, length


def sequels(
    texts: Texts, file: File, known: KnownTexts, first: Content, match: Match
) -> list[Sequel]:
    """The known texts that follow one with which the file starts, as after `cat`."""
    found = []
    while (before := match.skipped) is not None:
        following = known.in_file(texts, file, before.text_bytes)
        text = max(following, key=lambda each: each.size, default=None)
        if text is None or not text.size or (more := following[text].skipped) is None:
            break
        together = more._replace(
            text_bytes=before.text_bytes + more.text_bytes,
            lines=before.lines + more.lines,
            stored_bytes=before.stored_bytes + more.stored_bytes,
        )
        match = Match(Likeness.GROWN, together)
        found.append(Sequel(first, text, match))
    return found


def has_head(known: Content, head: bytes) -> bool:
    """Whether a text with these first bytes may be the start of a known one."""
    if len(head) >= HEAD_BYTES:
        return hash_of(head) == known.head
    return _agree(hashing.marks_of(head[: head.rfind(b"\n") + 1]), known.marks)


def as_start_of(own: Content, known: Content) -> Start:
    """A text that ends inside a line is not finished, so nothing is lost if it waits."""
    whole = own.size // hashing.PIECE_BYTES
    if (
        own.size + own.rest_size >= known.size
        or own.pieces[:whole] != known.pieces[:whole]
        or (own.size >= HEAD_BYTES and own.head != known.head)
        or not _agree(own.marks, known.marks)
    ):
        return Start.NO
    lines = len(own.marks) // MARK_DIGITS
    is_proven = own.lines <= lines <= MARKED_LINES and known.marks.startswith(own.marks)
    is_torn = own.rest_size > 0 and own.can_resume and known.can_resume
    return Start.YES if (is_proven and (lines or not own.size)) or is_torn else Start.PERHAPS


def _agree(marks: str, others: str) -> bool:
    return marks.startswith(others) or others.startswith(marks)


def match_by_sample(texts: Texts, file: File, content: Content) -> Match | None:
    """Compare only some pieces of a large, plain file. None also for any other file."""
    count, piece_bytes = len(content.pieces), hashing.PIECE_BYTES
    new_bytes = max(file.size - content.size - content.rest_size, 0)
    most = _FEWEST_SAMPLED + _SAMPLED_FOR_EACH_NEW * new_bytes // piece_bytes
    if count <= most or not content.can_resume:
        return None
    between = random.Random(file.size).sample(range(1, count - 1), most - 2)  # New in each run.
    with contextlib.suppress(Damage), open_text(texts, file, BUFFER_BYTES) as stream:
        if not stream.seekable():
            return None
        for index in (0, *sorted(between), count - 1):
            data = stream.read(min(piece_bytes, content.size - stream.seek(index * piece_bytes)))
            if hash_of(data) != content.pieces[index]:
                return None
        is_same = _is_same_rest(content, stream.read(content.rest_size + 1))
        skipped = _skipped(stream, content, byte_before(data, len(data)))
        return Match(Likeness.SAME if is_same else Likeness.GROWN, skipped)
    return None


def overlap_of(texts: Texts, first: File, second: File) -> Overlap | None:
    """None if neither text starts with the whole of the other."""
    lines, size = 0, BUFFER_BYTES
    try:
        with open_text(texts, first, size) as one, open_text(texts, second, size) as other:
            while True:
                ours, theirs = _read(one, size), _read(other, size)
                shared = min(len(ours.data), len(theirs.data))
                if ours.data[:shared] != theirs.data[:shared]:
                    return None
                lines += ours.data.count(b"\n", 0, shared)
                if shared < size:
                    break
    except Damage:
        return None
    damages = [piece.damage for piece in (ours, theirs) if piece.damage]
    if not all(damage.is_cut for damage in damages):
        return None
    return Overlap(lines, len(ours.data) > shared, len(theirs.data) > shared, bool(damages))


def _read(stream: BufferedReader, size: int) -> _Piece:
    data = bytearray()
    try:
        while len(data) < size and (more := stream.read1(size - len(data))):
            data += more
    except Damage as damage:
        return _Piece(bytes(data), damage)
    return _Piece(bytes(data), None)


def _next_way(way: str, piece_hash: str) -> str:
    return hash_of((way + piece_hash).encode())


def _is_same_rest(content: Content, rest: bytes) -> bool:
    return len(rest) == content.rest_size and rest_hash(rest) == content.rest


def _skipped(stream: BufferedReader, content: Content, last_byte: bytes) -> Skipped | None:
    if not content.can_resume:
        return None
    return Skipped(content.size, content.lines, content.size if stream.seekable() else 0, last_byte)
