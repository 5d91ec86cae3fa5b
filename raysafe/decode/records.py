"""A window's records, with their places. Blank lines are not records."""

import io
import re
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from raysafe.advice import cure, option
from raysafe.decode.syntax import NotARow, Parsed, parse_line
from raysafe.errors import Damage
from raysafe.framing.causes import INDENTED, INNER_VALUE, NUL_RUN, Cause, Refusal
from raysafe.framing.cursor import invalid_document
from raysafe.framing.documents import COMMA_AFTER_ROW
from raysafe.framing.structure import inner_rows_advice
from raysafe.framing.windows import (
    CLOSINGS,
    OPENINGS,
    SPACE,
    Position,
    RangeStart,
    Window,
    byte_after,
    byte_before,
)
from raysafe.messages import place

_UNFINISHED = f", and is the last. If it is a live log, pass {cure(growing=True)}"
_INDENTED_KEY = re.compile(rb'(?:\t| {2})\s*"(?:[^"\\]|\\.){0,200}"\s*:')
_INDENTS = (b"  ", b"\t")
_STARTS_ODDLY = np.zeros(256, bool)
_STARTS_ODDLY[list(SPACE + b"".join(CLOSINGS) + b"\xef")] = True
_IS_NOT_SPACE = ~np.isin(np.arange(256), list(SPACE))
_BYTES_PER_LOOK = 100  # A look at one line in Python costs as much as numpy's at so many bytes.
_FIRST_BYTE = re.compile(rb"(?:[ \t\r\n]+|\xef\xbb\xbf)*(.?)", re.S)
_NUL_RUN = re.compile(rb"(\0+)")


class BadLine(NamedTuple):
    """A line that is no row, as `report.first_bad_lines` lists it.

    Attributes:
        file: Its file.
        line: Its number from 1, or None if no scan has counted the lines before it.
        offset: Where it starts, in bytes of the unpacked text.
        size: Its bytes, without the line end.
        cause: What is wrong with it.

    Examples:
        >>> _ = open("log.jsonl", "w").write('{"id": 1}\\noops\\n')
        >>> (bad,) = raysafe.Corpus("log.jsonl", on_bad_lines="skip").report.first_bad_lines
        >>> bad.line, bad.offset
        (2, 10)
    """

    file: str
    line: int | None
    offset: int
    size: int
    cause: str
    kind: Cause = Cause.SYNTAX

    def to_dict(self) -> dict[str, Any]:
        """As it is stored and printed."""
        return {name: value for name, value in self._asdict().items() if name != "kind"}

    def __str__(self) -> str:
        return f"{place(self.file, self.line, None if self.line else self.offset)}: {self.cause}"


class Split(NamedTuple):
    """A window cut into its records, and where each of them lies."""

    texts: list[bytes]  # With their line ends.
    starts: np.ndarray  # In the window.
    lengths: np.ndarray
    positions: np.ndarray  # Among the window's lines.
    line_count: int
    barred: dict[int, Refusal]  # Records that are bad whatever they hold.


class Records:
    """The records of a window, with their places in the file.

    The window is split only when something asks for its records.
    """

    def __init__(self, window: Window, name: str, first_line: int | None, max_bytes: int) -> None:
        self.window, self.name, self.max_bytes = window, name, max_bytes
        self._first_line = first_line

    def __len__(self) -> int:
        return len(self.split.texts)

    def with_data(self, data: bytes) -> "Records":
        """For the same lines in another spelling."""
        window = self.window
        respelt = window._replace(data=data, size=window.size + len(data) - len(window.data))
        return Records(respelt, self.name, self._first_line, self.max_bytes)

    @cached_property
    def split(self) -> Split:
        data, has_lines_of_file = self.window.data, self.window.has_lines_of_file
        texts = io.BytesIO(data if data.lstrip(SPACE) else b"").readlines()
        line_count, positions = len(texts) or data.count(b"\n"), np.arange(len(texts))
        if has_lines_of_file and b"\0" in data:
            by_line = list(map(_around_nul_runs, texts))
            texts = [part for parts in by_line for part in parts]
            positions = positions.repeat(list(map(len, by_line)))
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        starts = lengths.cumsum() - lengths
        odd = _STARTS_ODDLY[np.frombuffer(data, np.uint8)[starts]]
        closing: list[int] = []
        indented: list[int] = []
        if odd.any() and has_lines_of_file:
            may_have_text = odd & (lengths > 1)
            if np.count_nonzero(may_have_text) * _BYTES_PER_LOOK > len(data):
                is_text = _IS_NOT_SPACE[np.frombuffer(data, np.uint8)]
                may_have_text &= np.logical_or.reduceat(is_text, starts)
            longer = np.flatnonzero(may_have_text).tolist()
            firsts = [_first_byte(texts[at]) for at in longer]
            kept = ~odd
            kept[list(compress(longer, firsts))] = True
            closing = [at for at, first in zip(longer, firsts, strict=True) if first in CLOSINGS]
            if len(texts[-1]) == 1 and texts[-1] not in SPACE:
                kept[-1] = True
                if texts[-1] in CLOSINGS:
                    closing.append(len(texts) - 1)
            indented = [at for at in longer if kept[at] and texts[at].startswith(_INDENTS)]
            closing = np.flatnonzero(kept).searchsorted(closing).tolist()
            indented = np.flatnonzero(kept).searchsorted(indented).tolist()
            texts = list(compress(texts, kept.tolist()))
            starts, lengths, positions = starts[kept], lengths[kept], positions[kept]
        split = Split(texts, starts, lengths, positions, line_count, barred={})
        self._bar(split, closing, indented)
        return split

    def _bar(self, split: Split, closing: list[int], indented: list[int]) -> None:
        """Note the records that are bad whatever they hold.

        Valid JSON may be an item of a larger row if it is indented, or if the next line starts
        with a closing bracket or a comma. The indentation counts alone because the rest of that
        larger row may be torn off, or not yet written.
        """
        window, texts = self.window, split.texts
        if window.after in CLOSINGS:
            closing = [*closing, len(texts)]
        for index in [*indented, *(following - 1 for following in closing if following)]:
            if self._is_inner(texts, index):
                split.barred[index] = INNER_VALUE
        split.barred.update(window.refused)
        if window.size <= self.max_bytes:
            return
        for index, text in enumerate(texts):
            if (size := self._size(text)) > self.max_bytes:
                advice = inner_rows_advice(text) or "Raise that limit to read it"
                limit = f"the {self.max_bytes:,} of {option('max_row_bytes')}"
                problem = f"the row has {size:,} bytes, more than {limit}. {advice}"
                split.barred.setdefault(index, Refusal(Cause.PAST_A_LIMIT, problem))

    def _is_inner(self, texts: list[bytes], index: int) -> bool:
        """Whether the line is a value, and the line before it ends where a value must follow."""
        previous = byte_before(texts[index - 1], len(texts[index - 1])) if index else None
        is_key = _INDENTED_KEY.match(texts[index]) or byte_after(texts[index], 0) in CLOSINGS
        return (previous or self.window.before) in OPENINGS and not is_key

    def parse(self, index: int, keep_float_text: bool = False) -> Parsed:
        """Raises `NotARow`, or `Damage` where that cannot be skipped."""
        window, text = self.window, self.split.texts[index]
        if barred := self.split.barred.get(index):
            raise NotARow(barred)
        try:
            return parse_line(text, keep_float_text, only_one=not window.has_lines_of_file)
        except NotARow as error:
            cause, words = error.refusal
            if not window.can_skip_invalid_json and cause in (Cause.SYNTAX, Cause.CUT_SHORT):
                raise self._damage(index, error) from None
            if _INDENTED_KEY.match(text):
                raise NotARow(INDENTED) from None
            if b"\0" * 8 in text:  # No encoding has that many in a row.
                raise NotARow(NUL_RUN) from None
            if cause is Cause.CUT_SHORT and not text.endswith(b"\n"):
                words += _UNFINISHED
            raise NotARow(Refusal(cause, words)) from None

    def size(self, index: int) -> int:
        """The record's length in the file, without its line end."""
        return self._size(self.split.texts[index])

    def _size(self, text: bytes) -> int:
        ending = 2 if text.endswith(b"\r\n") else text.endswith(b"\n")
        return len(text) + self.window.size - len(self.window.data) - ending

    def _damage(self, index: int, error: NotARow) -> Damage:
        """For invalid JSON in a document, where lines and columns are not the file's."""
        text = self.split.texts[index]
        if text == b",\n" and self.window.lies_in_a_container:
            words = "invalid JSON: a comma has no value"
        elif text.startswith(b","):
            words = f"invalid JSON: {COMMA_AFTER_ROW}"
        else:
            words = error.without_place
        offset, line = self.window.position_inside(index, error.at)
        intact = self.range_start(index).offset
        return invalid_document(place(self.name, line, offset), words, intact)

    def is_inner_value(self, index: int) -> bool:
        """Whether the record is a value inside a row that spans several lines."""
        return self.split.barred.get(index) == INNER_VALUE

    def read_offsets(self) -> np.ndarray:
        """For each record, where reading can start in order to get it."""
        return self.window.read_offsets(self.split.starts)

    def position(self, index: int) -> Position:
        return self.window.position(index, int(self.split.starts[index]), self._line(index))

    def range_start(self, index: int) -> RangeStart:
        return self.window.range_start(index, int(self.split.starts[index]), self._line(index))

    def _line(self, index: int) -> int | None:
        if self._first_line is None:
            return None
        return self._first_line + int(self.split.positions[index])

    def bad(self, index: int, refusal: Refusal) -> BadLine:
        offset, line = self.position(index)
        return BadLine(self.name, line, offset, self.size(index), refusal.text, refusal.cause)


def _first_byte(text: bytes) -> bytes:
    """After white space and byte order marks."""
    return _FIRST_BYTE.match(text)[1]  # type: ignore[index]


def _is_whole_object(text: bytes) -> bool:
    if _first_byte(text) != b"{":
        return False
    try:
        parse_line(text, False, only_one=False)
    except NotARow:
        return False
    return True


def _around_nul_runs(line: bytes) -> list[bytes]:
    """The objects beside runs of NUL bytes as records of their own, and what lies between them.

    `{"a":1}NNN{"b NNN{"c":3}` gives `{"a":1}`, `NNN{"b NNN` and `{"c":3}`, with N for NUL.
    """
    if b"\0" not in line:
        return [line]
    parts: list[bytes] = []
    between: list[bytes] = []
    for piece in _NUL_RUN.split(line):
        if _is_whole_object(piece):
            parts += [b"".join(between), piece]
            between = []
        else:
            between.append(piece)
    return [part for part in (*parts, b"".join(between)) if part]
