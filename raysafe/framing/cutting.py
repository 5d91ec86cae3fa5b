"""Cut the records out of a document's text, and put them on the lines of windows."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, pairwise, repeat
from typing import NamedTuple

from raysafe.advice import argument
from raysafe.errors import Damage, DataError
from raysafe.framing.causes import Refusal
from raysafe.framing.cursor import Cursor
from raysafe.framing.structure import SEARCH_BYTES
from raysafe.framing.windows import SPACE, Excerpt, Frames, Origins, Window
from raysafe.messages import printable

KEY = re.compile(rb'[ \t\r\n]*("[^"\\]*(?:\\.[^"\\]*)*")[ \t\r\n]*:[ \t\r\n]*')
_ESCAPED_KEY = re.compile(rb'\\.[^"\\]*"[ \t]*:')
FILLER = SPACE + b"\xef\xbb\xbf"  # Between top-level values.


class Found(NamedTuple):
    """Records that follow each other in one container."""

    records: list[bytes]
    offsets: list[int]
    excerpt: Excerpt
    frames: Frames | None
    refusal: Refusal | None = None


def document_windows(found: Iterable[Found], size: int) -> Iterator[Window]:
    held: list[Found] = []
    held_bytes = 0
    try:
        for more in found:
            more_bytes = sum(map(len, more.records)) + len(more.records)
            if held and (held_bytes + more_bytes > size or more.frames != held[0].frames):
                yield window_of(held, True)
                held, held_bytes = [], 0
            held.append(more)
            held_bytes += more_bytes
    except Damage:  # One of these records may be where it began.
        if held:
            yield window_of(held, True)
        raise
    if held:
        yield window_of(held, True)


def window_of(held: list[Found], is_document: bool) -> Window:
    data = b"\n".join([*chain.from_iterable(found.records for found in held), b""])
    offsets = list(chain.from_iterable(found.offsets for found in held))
    firsts = accumulate((len(found.records) for found in held), initial=0)
    refused = {at: found.refusal for at, found in zip(firsts, held, strict=False) if found.refusal}
    origins = Origins(offsets, [f.excerpt for f in held], held[0].frames, is_document, refused)
    return Window(data, offsets[0], len(data), origins)


def flat(text: bytes) -> bytes:
    return text.replace(b"\n", b" ").replace(b"\r", b" ")


class Cutter:
    """Takes records out of a cursor's text, each on one line."""

    def __init__(self, cursor: Cursor, key_column: str | None) -> None:
        self._cursor, self._key_column = cursor, key_column

    def in_parts(self, bounds: list[int], mark: int, frames: Frames) -> Iterator[Found]:
        """A long record goes alone, so that its window holds nothing else."""
        if len(bounds) > 2 and bounds[1] - bounds[0] > SEARCH_BYTES:
            yield self.cut(bounds[:2], mark, frames)
            del bounds[0]
        if len(bounds) > 1:
            yield self.cut(bounds, mark, frames)

    def cut(self, bounds: list[int], mark: int, frames: Frames | None) -> Found:
        """The records between `bounds`, each without the `mark` bytes at its end."""
        excerpt, text = self._cursor.take(bounds[-1])
        text, base = flat(text), bounds[0]
        records = [text[a - base : b - base - mark] for a, b in pairwise(bounds)]
        # Left to itself `strip` is quicker, but it also takes what JSON does not allow.
        is_plain = b"\v" not in text and b"\f" not in text and (mark or b"\xef\xbb" not in text)
        filler = SPACE if mark else FILLER
        records = list(map(bytes.strip, records, repeat(None if is_plain else filler)))
        if not all(records):
            records = [record or b"," for record in records]  # Invalid, and not passed as blank.
        if self._key_column is not None:
            column = json.dumps(self._key_column).encode()
            records = [self._keyed(record, column, bounds[0]) for record in records]
        return Found(records, bounds[:-1], excerpt, frames)

    def _keyed(self, entry: bytes, column: bytes, offset: int) -> bytes:
        """`"k": {...}` as one object with the key in `column`. Any other value goes into `item`."""
        if not (key := KEY.match(entry)):
            return b","
        head, value = b"{%s: %s" % (column, key[1]), entry[key.end() :]
        name = self._key_column or ""
        if value == b"null":
            return head + b"}"
        if not value.startswith(b"{"):
            if name == "item":
                raise DataError(
                    f"{self._cursor.where(offset)}: a value that is no object goes into the column "
                    f"'item', so the keys cannot. Choose another {argument('key_column')}."
                )
            return head + b', "item": %s}' % value
        if b'"%s"' % name.encode(errors="replace") in value or _ESCAPED_KEY.search(value):
            try:
                own, outer = json.loads(value), json.loads(key[1])
            except (ValueError, RecursionError):
                return value
            if own.get(name, outer) != outer:
                raise DataError(
                    f"{self._cursor.where(offset)}: the value at the key {printable(repr(outer))} "
                    f"has a field {printable(repr(name))} of its own. "
                    f"Choose another {argument('key_column')}."
                )
        return head + (b", " if value[1:].lstrip(SPACE)[:1] != b"}" else b"") + value[1:]
