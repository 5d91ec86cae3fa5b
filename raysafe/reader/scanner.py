"""Scan pieces: observe types, count rows and find bad lines. This is what a scan task runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysafe.errors import DataError
from raysafe.io.lines import Window
from raysafe.io.pieces import OpenPiece, Piece, can_split, open_pieces
from raysafe.io.store import Store
from raysafe.messages import place
from raysafe.options import MAX_COLUMNS, FormatOptions
from raysafe.reader import odd_lines
from raysafe.reader.bad_lines import NOT_AN_OBJECT
from raysafe.reader.checker import Checker, checker_for
from raysafe.reader.exact import NotARow
from raysafe.reader.findings import LISTED_BAD_LINES, Findings, list_bad_line
from raysafe.reader.heap import keep_freed_memory
from raysafe.reader.segments import Segment, coarsened, joined
from raysafe.reader.typed import Lines, discard, is_strict

WINDOW_BYTES = 1 << 20
_COMPILE_COST = 30  # Compiling one field takes about as long as observing this many bytes.


@dataclass(frozen=True)
class ScanSpec:
    store: Store
    format: FormatOptions
    columns: tuple[str, ...] | None
    max_keys: int
    allowed_bad_lines: float = math.inf
    segment_bytes: int = WINDOW_BYTES
    counts_items: bool = False
    budget: float = math.inf  # A piece is left after this many bytes of text.


def scan_pieces(spec: ScanSpec, pieces: Sequence[Piece]) -> list[Findings]:
    """Findings for each piece, with lines counted from its start. Stops once the job must fail."""
    keep_freed_memory()
    results = []
    for opened in open_pieces(spec.store, pieces, spec.format):
        scanner = _Scanner(spec, opened)
        results.append(scanner.run())
        if scanner.must_stop():
            break
    return results


def too_many_columns(where: str) -> DataError:
    return DataError(
        f"{where}: more than {MAX_COLUMNS:,} distinct top-level keys, the limit on columns. "
        "Choose some with columns=, or move keys that are data into a nested object."
    )


class _Scanner:
    def __init__(self, spec: ScanSpec, opened: OpenPiece) -> None:
        self._spec, self._opened = spec, opened
        self._found = Findings(odd_lines=[])
        self._checker = Checker()
        self._checks_objects = True
        self._observed_since_change: int | None = None

    def run(self) -> Findings:
        found, piece = self._found, self._opened.piece
        for window in self._opened.windows(min(WINDOW_BYTES, self._spec.segment_bytes)):
            self._scan(window)
            if self.must_stop() or found.text_bytes >= self._spec.budget:
                break
        found.is_lines = bool(self._opened.is_lines)
        odd_lines.drop_if_useless(found)
        if found.segments and not (found.is_lines and can_split(piece.file, self._spec.format)):
            found.segments = [joined(found.segments)._replace(start=0, stop=piece.file.size)]
        return found

    def must_stop(self) -> bool:
        found = self._found
        return found.bad_total > self._spec.allowed_bad_lines or found.fatal_line() is not None

    def _scan(self, window: Window) -> None:
        found = self._found
        before = found.objects, found.others, found.bad_count + found.repairs, found.lines
        lines = Lines(window, self._opened.name, found.lines + 1, self._spec.format.max_row_bytes)
        done, guarded = 0, False
        while done < len(lines.lines) and not self.must_stop():
            if self._checker.skips and not guarded:
                lines.guard()
                guarded = True
            refused = lines.run(self._checker.decode, discard)
            accepted = (len(lines.lines) if refused is None else refused) - done
            self._count(lines, done, accepted, self._checks_objects)
            if accepted and not self._checks_objects:
                found.odd_lines = None
            done += accepted + 1
            if refused is not None and self._look_closely(lines, refused):
                odd_lines.extend(found, [window.offset + lines.starts[refused]])
        longest = max(map(len, lines.lines)) if window.size > found.longest_row else 0
        if longest > found.longest_row or window.size > len(window.data):
            index = list(map(len, lines.lines)).index(longest or len(window.data))
            found.longest_row = max(found.longest_row, lines.size(index))
        found.lines += len(lines.lines)
        found.text_bytes += window.size
        segment = Segment(
            start=window.offset,
            stop=window.offset + window.size,
            line=before[3] + 1,
            objects=found.objects - before[0],
            others=found.others - before[1],
            text_bytes=window.size,
            items=_count_items(window.data) if self._spec.counts_items else 0,
            is_clean=found.bad_count + found.repairs == before[2],
        )
        found.segments[-1:] = coarsened([*found.segments[-1:], segment], self._spec.segment_bytes)

    def _count(self, lines: Lines, first: int, rows: int, are_objects: bool) -> None:
        found = self._found
        if are_objects:
            found.objects += rows
            return
        found.others += rows
        room = min(rows, LISTED_BAD_LINES - len(found.other_lines))
        found.other_lines += [lines.bad(first + index, NOT_AN_OBJECT) for index in range(room)]

    def _look_closely(self, lines: Lines, index: int) -> bool:
        """Returns whether the line is an odd one."""
        found = self._found
        try:
            values, repairs = lines.parse(index)
        except NotARow as cause:
            found.bad_count += 1
            list_bad_line(found.bad_lines, lines.bad(index, str(cause)))
            return True
        found.repairs += repairs
        for value in values:
            self._count(lines, index, 1, type(value) is dict)
            if self._observe(value, lines.line_number(index) or 0):
                self._observed_since_change = self._observed_since_change or 0
            if len(found.object_shape.keys) > MAX_COLUMNS:
                offset = lines.bad(index, "").offset
                line = lines.line_number(index) if self._opened.piece.start == 0 else None
                raise too_many_columns(place(self._opened.name, line, offset))
        if self._observed_since_change is not None:
            self._observed_since_change += len(lines.lines[index])
            if self._observed_since_change >= _COMPILE_COST * self._checker.fields:
                self._compile()
        is_one_object = len(values) == 1 and type(values[0]) is dict
        return repairs > 0 or not is_one_object or not is_strict(lines.lines[index])

    def _observe(self, value: Any, line: int) -> bool:
        found, columns, max_keys = self._found, self._spec.columns, self._spec.max_keys
        if type(value) is not dict:
            return found.other_shape.observe(value, (0, line), max_keys, depth=1)
        if columns is not None:
            found.note_unread([key for key in value if key not in columns])
            value = {key: item for key, item in value.items() if key in columns}
        return found.object_shape.observe(value, (0, line), max_keys)

    def _compile(self) -> None:
        found = self._found
        self._observed_since_change = None
        self._checks_objects = found.objects > 0
        if self._checks_objects:
            self._checker = checker_for(found.object_shape, self._spec.columns)
        elif found.other_shape.is_text:  # Its checker would accept objects too.
            self._checker = Checker()
        else:
            self._checker = checker_for(found.other_shape)


def _count_items(data: bytes) -> int:
    """Every item and key follows a comma, a bracket or a brace."""
    view = np.frombuffer(data, np.uint8)
    return int(np.count_nonzero(view == ord(",")) + np.count_nonzero(view | 0x20 == ord("{")))
