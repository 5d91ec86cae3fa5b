"""Tell whether a file starts with the text of a source, or with that of another file."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from io import BufferedReader
from typing import NamedTuple

import xxhash

from raysafe.convert.sources import hashing
from raysafe.convert.sources.hashing import HEAD_BYTES, hash_of, open_text, rest_hash
from raysafe.errors import Damage
from raysafe.framing.text import Texts
from raysafe.framing.windows import byte_before
from raysafe.stores.files import File, Skipped
from raysafe.unpack.streams import BUFFER_BYTES
from raysafe.write.manifest.entries import Content

# Of a file that has grown in place, so many pieces are compared, and more for each new piece.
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


class Overlap(NamedTuple):
    """How the texts of two files stand, of which one starts with the whole of the other."""

    shared_lines: int
    first_goes_on: bool
    second_goes_on: bool
    is_cut: bool  # The compressed data of one of them is cut short.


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

    def in_file(self, texts: Texts, file: File) -> dict[Content, Match]:
        """The texts that the file starts with. Every byte of them is compared."""
        try:
            with open_text(texts, file, BUFFER_BYTES) as stream:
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
        return found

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


def match(texts: Texts, file: File, content: Content, may_sample: bool = False) -> Match | None:
    """None if the file does not start with that text.

    With `may_sample`, only some pieces of a large, plain file are compared.
    """
    if may_sample and content.can_resume and (sample := _sample(file, content)):
        try:
            with open_text(texts, file, BUFFER_BYTES) as stream:
                if stream.seekable():
                    return _match_by_sample(stream, content, sample)
        except Damage:
            return None
    return KnownTexts([content]).in_file(texts, file).get(content)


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


def _sample(file: File, content: Content) -> Sequence[int]:
    """Both end pieces, and others that differ from run to run. Empty if all are few enough."""
    count = len(content.pieces)
    new_bytes = max(file.size - content.size - content.rest_size, 0)
    most = _FEWEST_SAMPLED + _SAMPLED_FOR_EACH_NEW * new_bytes // hashing.PIECE_BYTES
    if count <= most:
        return ()
    between = random.Random(file.size).sample(range(1, count - 1), most - 2)
    return [0, *sorted(between), count - 1]


def _match_by_sample(
    stream: BufferedReader, content: Content, sample: Sequence[int]
) -> Match | None:
    for index in sample:
        start = stream.seek(index * hashing.PIECE_BYTES)
        data = stream.read(min(hashing.PIECE_BYTES, content.size - start))
        if hash_of(data) != content.pieces[index]:
            return None
    is_same = _is_same_rest(content, stream.read(content.rest_size + 1))
    skipped = _skipped(stream, content, byte_before(data, len(data)))
    return Match(Likeness.SAME if is_same else Likeness.GROWN, skipped)


def _is_same_rest(content: Content, rest: bytes) -> bool:
    return len(rest) == content.rest_size and rest_hash(rest) == content.rest


def _skipped(stream: BufferedReader, content: Content, last_byte: bytes) -> Skipped | None:
    if not content.can_resume:
        return None
    return Skipped(content.size, content.lines, content.size if stream.seekable() else 0, last_byte)
