"""Stream the records out of arrays, indented values and the containers at `record_path`.

Only brackets and commas are looked at here. Each record is judged later, as a line would be.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, pairwise, repeat
from typing import NamedTuple

from raysafe.errors import Damage, DataError
from raysafe.io.cursor import Cursor, EndOfText
from raysafe.io.structure import ARRAY, COMMA, OBJECT, STEP_BYTES, arrays_in
from raysafe.io.windows import SPACE, Excerpt, Frames, Origins, Window
from raysafe.messages import listed, printable
from raysafe.options import Options

_KEY = re.compile(rb'[ \t\r\n]*("[^"\\]*(?:\\.[^"\\]*)*")[ \t\r\n]*:[ \t\r\n]*')
COMMA_AFTER_ROW = "a comma follows the row. Remove it, or put [ and ] around all rows"
_FILLER = SPACE + b"\xef\xbb\xbf"


class Found(NamedTuple):
    """Records that follow each other in one container."""

    records: list[bytes]
    offsets: list[int]
    excerpt: Excerpt
    frames: Frames | None
    refusal: str | None = None


Finding = Iterator[Found]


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
        yield from [window_of(held, True)] if held else ()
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


class Document:
    """`is_partial`: the text may stop anywhere, and then the complete records count."""

    def __init__(self, cursor: Cursor, options: Options, is_partial: bool) -> None:
        self._cursor, self._options, self._is_partial = cursor, options, is_partial
        path = options.record_path or ()
        self._joins_keys = isinstance(path, str)  # Then a key may hold dots.
        if isinstance(path, str):
            path = path.replace("[]", "").removeprefix(".").split(".")
        self._steps = [step for step in path if step is not None]
        self._has_path = True
        self.is_one_line_array = False

    def records(self, frames: Frames = ()) -> Finding:
        """With `frames`, the cursor stands before a record in these containers."""
        cursor = self._cursor
        try:
            if frames:
                yield from self._container(frames[:1], frames[1:])
            yield from self._top_level(is_resumed=bool(frames) or cursor.start > 0)
        except EndOfText:
            if not self._is_partial:
                raise cursor.invalid("cut short", cursor.end, is_cut=True) from None

    def _top_level(self, is_resumed: bool) -> Finding:
        cursor, digs = self._cursor, self._options.digs
        count, last_line = 0, None
        while True:
            try:
                char, at = cursor.next(1)
            except EndOfText:
                char, at = None, cursor.end
            stray = cursor.peek(cursor.start, at).strip(_FILLER)
            if last_line is not None and (char or stray):
                if cursor.line + cursor.peek(cursor.start, at).count(b"\n") > last_line:
                    raise DataError(
                        f"{cursor.where(at)}: more follows the array. If each line is a row, "
                        "pass lines=True."
                    )
                last_line = None
            if char is None and (not stray or self._is_partial):
                self.is_one_line_array = count == 1 and last_line is not None
                return
            if char == OBJECT and not digs and not count and not stray:
                yield from self._values_in_a_row()
                return
            if stray or char not in (ARRAY, OBJECT):
                raise self._stray(cursor.peek(cursor.start, at + 1))
            cursor.pass_over(at)
            first_line, count = cursor.line, count + 1
            if char == OBJECT and not digs:
                yield self._cut([cursor.start, self._closing(1) + 1], 0, None)
            elif char == OBJECT:
                yield from self._top_value(())
            else:
                cursor.pass_over(at + 1)
                yield from self._container(((ARRAY, 0),))
                is_flat = cursor.line == first_line and not (digs or is_resumed)
                last_line = first_line if is_flat else None

    def _closing(self, level: int, holds_text: bool = True) -> int:
        while (mark := self._cursor.next(level, holds_text))[0] == COMMA:
            pass
        return mark[1]

    def _values_in_a_row(self) -> Finding:
        cursor = self._cursor
        try:
            while True:
                yield from self._in_parts([cursor.start, *cursor.value_ends()], 0, ())
        except EndOfText:
            if cursor.depth != 0:
                raise
            if cursor.peek(cursor.start, cursor.end).strip(_FILLER) and not self._is_partial:
                raise self._stray(cursor.peek(cursor.start, cursor.end)) from None

    def _stray(self, text: bytes) -> Damage:
        is_comma = text.lstrip(SPACE).startswith(b",")
        cause = COMMA_AFTER_ROW if is_comma else "text outside of any value"
        return self._cursor.invalid(cause, self._cursor.start)

    def _top_value(self, outer: Frames) -> Finding:
        """An object that must hold the path. What lies beside its records is checked too."""
        cursor = self._cursor
        start, line, where = cursor.start, cursor.line, cursor.where(cursor.start)
        cursor.tape, self._has_path = bytearray(), False
        cursor.pass_over(start + 1)
        yield from self._container((*outer, (OBJECT, 0)))
        text, is_whole, cursor.tape = bytes(cursor.tape), cursor.tape_is_whole, None
        try:
            if is_whole:
                json.loads(text.decode(errors="replace"), parse_int=len)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "nested too deeply").lower()
            raise Damage(f"{where}: invalid JSON beside the rows: {problem}", start) from None
        if not self._has_path:
            arrays = listed(path for path, _ in arrays_in(text))
            cause = f"the value has no {self._path_name()}"
            cause += f". Its arrays are {arrays}" if arrays else ", nor any array"
            yield Found([flat(text)], [start], Excerpt(start, line, b""), None, cause)

    def _path_name(self) -> str:
        return f"record_path {printable(repr(self._options.record_path))}"

    def _container(self, frames: Frames, inner: Frames = ()) -> Finding:
        """From behind the opening bracket of the last of `frames` to behind its closing one."""
        cursor, (bracket, step), level = self._cursor, frames[-1], len(frames)
        holds_rows = step == len(self._steps) and bracket == self._rows_bracket()
        if holds_rows and not inner:
            self._has_path = True
            yield from self._items(frames)
            return
        is_top_array = frames == ((ARRAY, 0),)
        entered, is_first = bool(inner), not inner
        if inner:
            yield from self._container((*frames, inner[0]), inner[1:])
        while True:
            char, at = cursor.next(level + 1)
            head = cursor.peek(cursor.start, at)
            key = _KEY.match(head) if bracket == OBJECT else None
            reached = step if bracket == ARRAY else key and self._step_after(key[1], step)
            scalar = head[key.end() if key else 0 :].strip(SPACE)
            is_opening = char in (ARRAY, OBJECT)
            if bracket == OBJECT and reached is not None:
                if entered:
                    raise DataError(
                        f"{cursor.where(cursor.start)}: {self._path_name()} fits two keys of one "
                        "object. If they differ, name one by a tuple of keys."
                    )
                entered = True
            if not is_opening and reached is not None:  # Null or [] on the way holds no rows.
                self._has_path |= scalar == b"null" or (is_first and not scalar)
            is_first = False
            opening = char if is_opening else None
            if reached is not None and self._is_wrong_end(reached, opening, scalar, is_top_array):
                yield self._wrong_end(level, opening, at)
            elif is_opening and reached is None:
                cursor.pass_over(self._closing(level + 1, holds_text=False) + 1)
            elif is_opening and is_top_array and char == OBJECT:
                cursor.pass_over(at)
                yield from self._top_value(frames)
            elif is_opening and reached is not None:
                cursor.pass_over(at + 1)
                yield from self._container((*frames, (char, reached)))
            if not is_opening:
                cursor.pass_over(at + 1)
                if char != COMMA:
                    return

    def _rows_bracket(self) -> int:
        return ARRAY if self._options.key_column is None else OBJECT

    def _step_after(self, quoted: bytes, step: int) -> int | None:
        try:
            key = json.loads(quoted) if b"\\" in quoted else quoted[1:-1].decode()
        except ValueError:
            return None
        parts = key.split(".") if self._joins_keys else [key]
        return step + len(parts) if self._steps[step : step + len(parts)] == parts else None

    def _is_wrong_end(self, reached: int, opening: int | None, scalar: bytes, is_top: bool) -> bool:
        """Whether a value on the path holds something, but not the rows."""
        if opening is None:
            return scalar not in (b"", b"null") and (is_top or reached == len(self._steps))
        return reached == len(self._steps) and opening != self._rows_bracket()

    def _wrong_end(self, level: int, opening: int | None, at: int) -> Found:
        cursor, self._has_path = self._cursor, True
        start, line, text = cursor.start, cursor.line, cursor.peek(cursor.start, at + 1)
        if opening is not None:
            cursor.pass_over(self._closing(level + 1, holds_text=False) + 1)
        if self._options.key_column is not None:
            cause = "key_column needs an object here"
        else:
            cause = f"{self._path_name()} leads to no array here"
            cause += ". For an object keyed by ids, pass key_column=" * text.endswith(b"{")
        return Found([flat(text).strip()], [start], Excerpt(start, line, text), None, cause)

    def _items(self, frames: Frames) -> Finding:
        cursor, bracket, is_first = self._cursor, frames[-1][0], True
        char = COMMA
        while char == COMMA:
            try:
                ends, char = cursor.items(len(frames))
            except EndOfText:
                rest = cursor.peek(cursor.start, cursor.end).rstrip(SPACE)
                if self._is_partial and cursor.depth == len(frames) and rest.endswith((b"}", b"]")):
                    yield self._cut([cursor.start, cursor.end], 0, frames)
                raise
            is_only = is_first and char != COMMA and len(ends) == 1
            if is_only and not cursor.peek(cursor.start, ends[0] - 1).strip(SPACE):
                cursor.take(ends[0])
            else:
                yield from self._in_parts([cursor.start, *ends], 1, frames)
            if char not in (COMMA, bracket + 2):
                raise cursor.invalid("the brackets do not match", ends[-1] - 1)
            is_first = False
        if cursor.tape is not None:
            cursor.tape.append(char)

    def _in_parts(self, bounds: list[int], mark: int, frames: Frames) -> Finding:
        """A long record goes alone, so that its window holds nothing else."""
        if len(bounds) > 2 and bounds[1] - bounds[0] > STEP_BYTES:
            yield self._cut(bounds[:2], mark, frames)
            del bounds[0]
        if len(bounds) > 1:
            yield self._cut(bounds, mark, frames)

    def _cut(self, bounds: list[int], mark: int, frames: Frames | None) -> Found:
        """The records between `bounds`, each without the `mark` bytes at its end."""
        excerpt, text = self._cursor.take(bounds[-1])
        text, base = flat(text), bounds[0]
        records = [text[a - base : b - base - mark] for a, b in pairwise(bounds)]
        # Left to itself `strip` is quicker, but it also takes what JSON does not allow.
        is_plain = b"\v" not in text and b"\f" not in text and (mark or b"\xef\xbb" not in text)
        filler = None if is_plain else SPACE if mark else _FILLER
        records = list(map(bytes.strip, records, repeat(filler)))
        if not all(records):
            records = [record or b"," for record in records]  # Invalid, and not passed as blank.
        if self._options.key_column is not None:
            column = json.dumps(self._options.key_column).encode()
            records = [self._keyed(record, column, bounds[0]) for record in records]
        return Found(records, bounds[:-1], excerpt, frames)

    def _keyed(self, entry: bytes, column: bytes, offset: int) -> bytes:
        """`"k": {...}` as one object with the key in `column`. Any other value goes into `item`."""
        if not (key := _KEY.match(entry)):
            return b","
        head, value = b"{%s: %s" % (column, key[1]), entry[key.end() :]
        if not value.startswith(b"{"):
            return head + (b"}" if value == b"null" else b', "item": %s}' % value)
        name = self._options.key_column or ""
        if column in value or (name.encode() in value and not name.isascii()):
            try:
                own, outer = json.loads(value), json.loads(key[1])
            except (ValueError, RecursionError):
                return value
            if own.get(name, outer) != outer:
                raise DataError(
                    f"{self._cursor.where(offset)}: the value at the key {printable(repr(outer))} "
                    f"has a field {printable(repr(name))} of its own. Choose another key_column=."
                )
        return head + (b", " if value[1:].lstrip(SPACE)[:1] != b"}" else b"") + value[1:]
