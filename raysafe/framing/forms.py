"""Tell whether a text's records are its lines, or lie in a larger document.

The answer depends on the text and the options, and not on how long its lines are. It comes from the
outlines of the first lines: how each starts and ends, and where its brackets stand.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

import msgspec

from raysafe.framing.structure import ARRAY, COMMA, OBJECT, Structure
from raysafe.framing.windows import CLOSINGS, OPENINGS, SPACE
from raysafe.options import Options

SEPARATOR = b"\x1e"  # Before each record of a JSON text sequence (RFC 7464).
_PLAIN_LINES, _VOTING_LINES = 3, 200
_START_BYTES = 256
_INDENT = re.compile(rb"\A(?:\xef\xbb\xbf|\x1e|([ \t\r\n]+))+")
_BLANK = re.compile(rb"(?:[ \t\r\n\x1e]+|\xef\xbb\xbf)*")
_FRAGMENT = re.compile(
    rb'\s*[\[\]{}]+,?|\s*"(?:[^"\\]|\\.){0,200}"\s*:.*|\s*[{\["].*,|\s+[{\[].*[{\[]', re.S
)
_LOG_LINE = re.compile(
    rb"\[\s*(?!true|false|null|NaN|Infinity)[A-Za-z]|\[[\d.]+[-:/ ]+\w|\[[\d. ]+\]:? *\w"
)
_FOREIGN = {
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)(?!.*\n\{\")": (
        "an HTML page, such as that of a login or an error. Download the raw file"
    ),
    rb"raysafe-index \d+\n": "an index, not data. Keep it beside the data's folder, not in it",
    rb"PK\x03\x04": "a zip archive. Give it the suffix .zip, and name it",
    rb"(?s).{257}ustar(\x0000|  \x00)": "a tar archive. Give it the suffix .tar, and name it",
}
_FOREIGN_PATTERNS = [(re.compile(pattern).match, what) for pattern, what in _FOREIGN.items()]
_skim = msgspec.json.Decoder(msgspec.Raw).decode

OpenText = Callable[[], Iterable[bytes]]  # Gives the text from its start, each time anew.


class Framing(Enum):
    """Where a file's records are."""

    LINES = "lines"  # A bad line can be skipped.
    DOCUMENT = "document"  # Arrays, or objects that are indented or follow each other directly.
    ONE_LINE_ARRAY = "array"  # A document that could also be read as one line with one row.


class Verdict(NamedTuple):
    """A text's framing, and how many of its bytes it took to tell."""

    framing: Framing
    extent: int


class _Sign(Enum):
    """What the outlines give in place of a line."""

    BLANK = "blank"
    LONG_LINE = "long line"  # It comes as soon as a line has become too long to be a row.


class _Line(NamedTuple):
    """The outline of a line that is not blank."""

    start: bytes  # Its first bytes, with one space for any indentation.
    last: bytes  # Its last byte that is not white space.
    has_nul: bool

    @property
    def first(self) -> bytes:
        return self.start.lstrip()[:1]

    @property
    def looks_whole(self) -> bool:
        return self.start[:1] + self.last in (b"{}", b"[]")

    @property
    def looks_like_a_fragment(self) -> bool:
        is_short = len(self.start) < _START_BYTES
        return bool(
            _FRAGMENT.fullmatch(self.start.rstrip() if is_short else self.start + self.last)
        )


def foreign_format(head: bytes) -> str | None:
    """What the file is instead of JSON, and the way out."""
    return next((what for matches, what in _FOREIGN_PATTERNS if matches(head)), None)


def framing_of(text: OpenText, options: Options, cut_is_a_bad_line: bool) -> Verdict:
    """`cut_is_a_bad_line`: what to call a text of one line whose brackets do not close."""
    if options.lines:
        return Verdict(Framing.LINES, 0)
    lines: list[_Line] = []
    extent = 0
    longest = options.longest_held_line if options.stops_at_any_fault else math.inf
    for line, extent in _outlines(text(), longest):
        if line is _Sign.LONG_LINE and _holds_a_long_row(lines, text, options):
            return Verdict(Framing.LINES, extent)  # The read stops there, so the rest can wait.
        if isinstance(line, _Line):
            lines.append(line)
            if len(lines) == _PLAIN_LINES and all(each.looks_whole for each in lines):
                return Verdict(Framing.LINES, extent)
            if len(lines) == _VOTING_LINES:
                break
    if len(lines) == 1:
        return Verdict(_of_one_line(lines[0], text, options, cut_is_a_bad_line), extent)
    is_document = _looks_indented(lines) or _first_value_spans_lines(lines, text, options)
    return Verdict(Framing.DOCUMENT if is_document else Framing.LINES, extent)


def _holds_a_long_row(earlier: list[_Line], text: OpenText, options: Options) -> bool:
    """Whether a very long line is one row, and not an array or a series of smaller ones."""
    if options.has_inner_rows or not all(line.looks_whole for line in earlier):
        return False
    if earlier:
        return True
    structure, passed, is_array = Structure(), 0, None
    for chunk in text():
        if is_array is None and (first := chunk.lstrip(SPACE + SEPARATOR + b"\xef\xbb\xbf")):
            is_array = first[0] == ARRAY
        marks = structure.marks(chunk)
        ends_a_row = (marks.levels == 1) & (marks.chars != OBJECT) & (marks.chars != ARRAY)
        if not is_array:  # A comma in an object only parts its keys.
            ends_a_row &= marks.chars != COMMA
        if ends_a_row.any():
            return False
        if (passed := passed + len(chunk)) > options.max_row_bytes and is_array is not None:
            return True
    return False


def _of_one_line(line: _Line, text: OpenText, options: Options, cut_is_a_bad_line: bool) -> Framing:
    if line.first not in (b"{", b"[") or line.has_nul or _LOG_LINE.match(line.start.lstrip()):
        return Framing.LINES
    if line.first == b"{" and not options.has_inner_rows:
        return Framing.DOCUMENT if _has_several_values(text) else Framing.LINES
    if cut_is_a_bad_line and next(_depths(text()), None) != 0:
        return Framing.LINES
    return Framing.DOCUMENT if options.has_inner_rows else Framing.ONE_LINE_ARRAY


def _looks_indented(lines: list[_Line]) -> bool:
    """Whether more of the lines are fragments of a row than are whole objects."""
    whole = sum(line.looks_whole and line.first == b"{" for line in lines)
    return sum(line.looks_like_a_fragment and not line.looks_whole for line in lines) > max(
        whole, 1
    )


def _first_value_spans_lines(lines: list[_Line], text: OpenText, options: Options) -> bool:
    """Or else the first line is whole, or is cut short and followed by other rows.

    In `{"a":` `{"b": 1}` `{"b": 2}`, the second line may go on from the first, but the third
    cannot go on from the second: a comma or a bracket would stand between them.
    """
    if not lines or lines[0].first not in (b"{", b"["):
        return False
    depths = _depths(text())
    for number, ((line, following), depth) in enumerate(zip(pairwise(lines), depths, strict=False)):
        if depth is None or depth <= 0:
            return depth == 0 and number > 0
        if line.last not in (*OPENINGS, b"{") and following.first not in (*CLOSINGS, b":"):
            return False
    if len(lines) == _VOTING_LINES or next(depths, None) == 0:
        return True
    return (
        lines[0].first == b"[" or options.has_inner_rows
    )  # Cut short, and so perhaps with whole records.


def _has_several_values(text: OpenText) -> bool:
    """Whether another object or array follows the first, as Kinesis Firehose writes them."""
    structure, is_closed = Structure(), False
    for chunk in text():
        if not is_closed:
            if structure.depth == 0 and _is_one_value(chunk):  # Many files are one small object.
                is_closed = True
                continue
            marks = structure.marks(chunk)
            is_end = (marks.levels == 1) & (marks.chars != OBJECT) & (marks.chars != COMMA)
            if not is_end.any():
                continue
            is_closed, chunk = True, chunk[marks.offsets[is_end.argmax()] + 1 :]
        if rest := chunk.lstrip(SPACE + SEPARATOR + b"\xef\xbb\xbf"):
            return rest[0] in (OBJECT, ARRAY)
    return False


def _is_one_value(data: bytes) -> bool:
    try:
        _skim(data)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _pieces(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The text, cut also after each line end. Blank lines that follow each other stay together."""
    starts_a_line = True
    for chunk in chunks:
        start = 0
        while start < len(chunk):
            stop = 0
            if starts_a_line and (blank := _BLANK.match(chunk, start)):
                stop = chunk.rfind(b"\n", start, blank.end()) + 1
            stop = stop or chunk.find(b"\n", start) + 1 or len(chunk)
            yield chunk[start:stop]
            start, starts_a_line = stop, chunk[stop - 1] == ord("\n")


def _outlines(chunks: Iterable[bytes], long_bytes: float) -> Iterator[tuple[_Line | _Sign, int]]:
    """Each line, or a sign in its place, with the offset behind it. No line is held whole."""
    start, last, has_nul, offset = b"", b"", False, 0
    long_from = long_bytes
    for piece in _pieces(chunks):
        offset += len(piece)
        if len(start) < _START_BYTES:
            start = _INDENT.sub(lambda m: b" " if m[1] else b"", start + piece)[:_START_BYTES]
        last = piece.rstrip(SPACE)[-1:] or last
        has_nul = has_nul or b"\0" in piece
        if piece.endswith(b"\n"):
            yield _Line(start, last, has_nul) if start.strip() else _Sign.BLANK, offset
            start, last, has_nul, long_from = b"", b"", False, offset + long_bytes
        elif offset > long_from:
            yield _Sign.LONG_LINE, offset
            long_from = math.inf
    # To know that the last line has ended, the end of the text had to be read too.
    yield _Line(start, last, has_nul) if start.strip() else _Sign.BLANK, offset + 1


def _depths(chunks: Iterable[bytes]) -> Iterator[int | None]:
    """How many brackets are open after each line that is not blank. None inside a string."""
    structure, is_blank = Structure(), True
    for piece in _pieces(chunks):
        structure.marks(piece)
        is_blank = is_blank and not piece.strip(SPACE + SEPARATOR + b"\xef\xbb\xbf")
        if piece.endswith(b"\n") and not is_blank:
            yield None if structure.in_string else structure.depth
            is_blank = True
    if not is_blank:
        yield None if structure.in_string else structure.depth
