"""A position among the brackets and commas of a stream, with just enough text around it."""

import re
from bisect import bisect_left
from typing import IO, NamedTuple

from raysafe.advice import option
from raysafe.errors import Damage, DataError
from raysafe.framing import structure
from raysafe.framing.windows import Excerpt, count_byte
from raysafe.messages import place

_TAPE_BYTES = 16 << 20
_CLOSING = re.compile(rb"[\]}]")
_NOT_A_COMMA = re.compile(rb"[^,]")


class EndOfText(Exception):
    """The stream has no more brackets or commas."""


class _Ahead(NamedTuple):
    """The brackets and commas of the latest text, and which of them comes next."""

    offsets: list[int]
    chars: bytes
    next: int


class Cursor:
    """A position among the brackets and commas of a stream.

    Offsets count from the start of the file's text. What `take` has passed is forgotten.
    """

    def __init__(
        self, stream: IO[bytes], name: str, offset: int, line: int, depth: int, hold: int
    ) -> None:
        self._stream, self._name, self._hold = stream, name, hold
        self._structure = structure.Structure(depth)
        self._text = bytearray()
        self.start, self.line = offset, line  # Of the text that is held.
        self._marks: structure.Punctuation | None = None
        self._marks_start = self._next = offset
        self._by_level: dict[int, tuple[list[int], bytes]] = {}
        self.tape: bytearray | None = None  # Gets what is passed over, until it grows too long.

    @property
    def end(self) -> int:
        return self.start + len(self._text)

    @property
    def depth(self) -> int | None:
        """At the end of the text that is held. None inside a string."""
        return None if self._structure.in_string else self._structure.depth

    def next(self, level: int, holds_text: bool = True) -> tuple[int, int]:
        """The next mark of at most this level, and its offset."""
        offsets, chars, index = self._ahead(level, holds_text)
        self._next = offsets[index] + 1
        return chars[index], offsets[index]

    def items(self, level: int) -> tuple[list[int], int]:
        """The offsets behind the next few marks of a container, and the last of these marks."""
        offsets, chars, index = self._ahead(level, True)
        closing = _NOT_A_COMMA.search(chars, index)
        stop = closing.end() if closing else len(chars)
        self._next = offsets[stop - 1] + 1
        return [offset + 1 for offset in offsets[index:stop]], chars[stop - 1]

    def object_ends(self) -> tuple[list[int], bool]:
        """The offsets behind the next few top-level objects, and whether an array comes next."""
        offsets, chars, index = self._ahead(1, True)
        array = chars.find(b"[", index)
        stop = len(chars) if array < 0 else array
        self._next = offsets[-1] + 1 if array < 0 else offsets[array]
        return [
            offsets[end.start()] + 1 for end in _CLOSING.finditer(chars, index, stop)
        ], array >= 0

    def peek(self, start: int, stop: int) -> bytes:
        return bytes(memoryview(self._text)[start - self.start : stop - self.start])

    def take(self, stop: int) -> tuple[Excerpt, bytes]:
        """The text up to `stop`."""
        text = self.peek(self.start, stop)
        excerpt = Excerpt(self.start, self.line, text)
        del self._text[: len(text)]
        self.start = stop
        if b"\n" in text:
            self.line += count_byte(text, b"\n") if len(text) > 4096 else text.count(b"\n")
        return excerpt, text

    def pass_over(self, stop: int) -> None:
        text = self.take(stop)[1]
        if self.tape is not None and len(self.tape) <= _TAPE_BYTES:
            self.tape += text

    @property
    def tape_is_whole(self) -> bool:
        return self.tape is not None and len(self.tape) <= _TAPE_BYTES

    def where(self, offset: int) -> str:
        line = self.line + self._text.count(b"\n", 0, max(offset - self.start, 0))
        return place(self._name, line, offset)

    def invalid(self, cause: str, offset: int, is_cut: bool = False) -> Damage:
        return invalid_document(self.where(offset), f"invalid JSON: {cause}", offset, is_cut)

    def _ahead(self, level: int, holds_text: bool) -> _Ahead:
        while True:
            if self._marks is not None:
                if level not in self._by_level:
                    chosen = self._marks.levels <= level
                    offsets = (self._marks.offsets[chosen] + self._marks_start).tolist()
                    self._by_level[level] = offsets, self._marks.chars[chosen].tobytes()
                offsets, chars = self._by_level[level]
                broken = self._marks.broken_string
                if (index := bisect_left(offsets, self._next)) < len(offsets):
                    return _Ahead(offsets, chars, index)
                if broken is not None:
                    raise self.invalid("a line break in a string", self._marks_start + broken)
            if not holds_text:
                self.pass_over(self.end)
            self._read()

    def _read(self) -> None:
        if len(self._text) > self._hold:
            advice = structure.inner_rows_advice(self.peek(self.start, self.start + (1 << 20)))
            raise DataError(
                f"{self.where(self.start)}: the row is longer than {option('max_row_bytes')}. "
                f"{advice or 'Raise it, or cut the row'}."
            )
        data = self._stream.read(structure.SEARCH_BYTES)
        if not data:
            raise EndOfText
        marks, self._marks_start, self._by_level = self._structure.marks(data), self.end, {}
        if marks.broken_string is not None:  # Nothing after it can be trusted.
            count = marks.offsets.searchsorted(marks.broken_string)
            offsets, chars, levels, broken = marks
            marks = structure.Punctuation(offsets[:count], chars[:count], levels[:count], broken)
        self._marks = marks
        self._text += data


def invalid_document(where: str, cause: str, intact: int, is_cut: bool = False) -> Damage:
    return Damage(
        f"{where}: {cause}. This file is an array or indented JSON, not one row a line, so no "
        "line can be skipped",
        intact,
        is_cut,
    )
