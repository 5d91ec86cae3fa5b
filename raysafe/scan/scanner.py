"""Scan ranges: observe shapes, count rows, find bad lines and damage. A scan task runs this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysafe.decode.attempt import Attempt, discard, is_strict
from raysafe.decode.records import INNER_VALUE, NOT_AN_OBJECT, Records
from raysafe.decode.syntax import NotARow
from raysafe.errors import Damage, DataError
from raysafe.io.ranges import MAX_RANGE_BYTES, OpenRange, Range, open_ranges
from raysafe.io.store import Store
from raysafe.io.text import Form
from raysafe.io.windows import Window
from raysafe.messages import place
from raysafe.options import MAX_COLUMNS, Options
from raysafe.scan import findings
from raysafe.scan.checker import Checker, checker_for
from raysafe.scan.findings import Counts, Findings, Grid, Layout, joined, list_bad_line
from raysafe.schema.selection import picked, wanted_keys

WINDOW_BYTES = 1 << 20
_COMPILE_COST = 30  # Compiling one field takes about as long as observing this many bytes.
_FEW_CHANGES = 1000


@dataclass(frozen=True)
class ScanSpec:
    store: Store
    options: Options  # Its `columns` are those to observe.
    grid: Grid
    counts_items: bool = False
    budget: float = math.inf  # A range is left after this many bytes of text.


def scan_ranges(spec: ScanSpec, ranges: Sequence[Range]) -> list[Findings]:
    """Findings for each range, with lines counted from its start. Stops once the job must fail."""
    results = []
    for opened in open_ranges(spec.store, ranges, spec.options):
        results.append(_around_damage(spec, opened))
        if _must_stop(results[-1], spec.options):
            break
    return results


def too_many_columns(where: str) -> DataError:
    return DataError(
        f"{where}: more than {MAX_COLUMNS:,} distinct top-level keys, the limit on columns. "
        'If the keys are ids and their values are the rows, pass key_column="id". '
        "Or choose some with columns=, or move keys that are data into a nested object."
    )


def _around_damage(spec: ScanSpec, opened: OpenRange) -> Findings:
    """What is salvaged is scanned anew, so that nothing past the damage leaves a trace."""
    cause = None
    while True:
        try:
            found = _Scanner(spec, opened).run()
            break
        except Damage as damage:
            cause, intact = str(damage), opened.range.intact or math.inf
            if spec.options.on_bad_files != "salvage" or not 0 < damage.intact < intact:
                found = Findings()
                break
            opened = opened.again(damage.intact)
    found.damage = cause
    return found


def _must_stop(found: Findings, options: Options) -> bool:
    return found.bad_total > options.allowed_bad_lines or found.fatal_line() is not None


class _Scanner:
    def __init__(self, spec: ScanSpec, opened: OpenRange) -> None:
        self._spec, self._options, self._opened = spec, spec.options, opened
        self._wanted = None if spec.options.columns is None else wanted_keys(spec.options.columns)
        self._found = Findings(layout=Layout(odd=[]))
        self._checker, self._checks_objects = Checker(), True
        self._changes = self._bytes_without_change = 0  # Since the checker was compiled.

    def run(self) -> Findings:
        found, opened, text_bytes = self._found, self._opened, 0
        windows = opened.windows(int(min(WINDOW_BYTES, self._spec.budget)), self._spec.grid.packed)
        for window in windows:
            found.layout.form = opened.form or Form()
            self._scan(window)
            text_bytes += window.size
            if _must_stop(found, self._options):
                if self._may_be_damage():
                    discard(windows)
                break
            if text_bytes >= self._spec.budget:
                break
        found.end, found.version = opened.end, opened.file.version
        found.lines = opened.pages.line - 1 if opened.pages else found.lines
        found.is_one_line_array = bool(opened.document and opened.document.is_one_line_array)
        if opened.text and len(found.ranges) > 1:
            found.layout.restarts = opened.text.restarts
            found.layout.checksums = opened.text.checksums.tobytes()
        return found

    def _may_be_damage(self) -> bool:
        """Corrupt data unpacks to bad lines long before its checksum says so."""
        is_quick = self._opened.file.size <= MAX_RANGE_BYTES
        is_packed = not self._found.layout.form.is_seekable
        return is_packed and (is_quick or self._options.on_bad_files != "error")

    def _scan(self, window: Window) -> None:
        found = self._found
        records = Records(window, self._opened.name, found.lines + 1, self._options.max_row_bytes)
        attempt, done = Attempt(records), 0
        tally = np.zeros((3, len(records)), np.int32)  # For each record: objects, others, flags.
        while done < len(records) and not _must_stop(found, self._options):
            if self._checker.skips:
                attempt.guard()
            refused = attempt.run(self._checker.decode, discard)
            stop = len(records) if refused is None else refused
            if stop > done:
                self._count(records, tally, done, stop, self._checks_objects)
                found.note_odd([] if self._checks_objects else None)
            if refused is not None and not self._is_plain(records, tally, refused, attempt):
                offsets = window.origins.offsets if window.origins else None
                found.note_odd([offsets[refused] if offsets else records.place(refused)[0]])
            done = stop + 1
        if len(records):
            tally[2] |= findings.NONFINITE * attempt.is_disguised
            found.longest_row = max(found.longest_row, records.size(records.split.lengths.argmax()))
            self._add_ranges(records, tally)
        found.lines += records.split.line_count

    def _count(
        self, records: Records, tally: np.ndarray, start: int, stop: int, are_objects: bool
    ) -> None:
        found = self._found
        tally[1 - are_objects, start:stop] += 1
        if are_objects:
            found.objects += stop - start
            return
        found.others += stop - start
        stop = min(stop, start + findings.LISTED_BAD_LINES - len(found.other_lines))
        found.other_lines += [records.bad(index, NOT_AN_OBJECT) for index in range(start, stop)]

    def _is_plain(self, records: Records, tally: np.ndarray, index: int, attempt: Attempt) -> bool:
        """Observe a record that the checker refused. Returns whether it is one strict object."""
        found = self._found
        try:
            values, _, repairs = records.parse(index)
        except NotARow as cause:
            found.bad_count += 1
            tally[2, index] = findings.DIRTY | findings.INNER * (str(cause) == INNER_VALUE)
            list_bad_line(found.bad_lines, records.bad(index, str(cause)))
            return False
        found.repairs += repairs
        tally[2, index] = findings.DIRTY * (repairs > 0)
        offset, line = records.place(index)
        changes = 0
        for value in values:
            self._count(records, tally, index, index + 1, type(value) is dict)
            changes += self._observe(value, line or 0)
        found.note_fields(changes)
        if len(found.object_shape.keys) > MAX_COLUMNS:
            line = None if self._opened.range.start else line
            raise too_many_columns(place(self._opened.name, line, offset))
        self._compile_if_it_pays(changes, len(records.split.texts[index]))
        is_object = len(values) == 1 and type(values[0]) is dict
        return is_object and not repairs and is_strict(attempt.texts[index])

    def _observe(self, value: Any, line: int) -> int:
        found, max_keys = self._found, self._options.max_struct_keys
        if type(value) is not dict:
            return found.other_shape.observe(value, (0, line), max_keys, depth=1)
        if self._wanted is not None:
            found.note_unread([key for key in value if key not in self._wanted])
        return found.object_shape.observe(picked(value, self._wanted), (0, line), max_keys)

    def _compile_if_it_pays(self, changes: int, size: int) -> None:
        """A shape that still grows with each record is not worth a checker."""
        self._changes += changes
        self._bytes_without_change += size * (not changes and self._changes > 0)
        is_first = not self._checker.fields and self._changes < _FEW_CHANGES
        cost = _COMPILE_COST * (self._checker.fields + self._changes)
        if not self._changes or not (is_first or self._bytes_without_change >= cost):
            return
        found = self._found
        self._changes = self._bytes_without_change = 0
        self._checks_objects = found.objects > 0
        if self._checks_objects:
            self._checker = checker_for(found.object_shape, self._wanted)
        elif found.other_shape.is_text:  # Its checker would accept objects too.
            self._checker = Checker()
        else:
            self._checker = checker_for(found.other_shape)

    def _add_ranges(self, records: Records, tally: np.ndarray) -> None:
        found, origins, (_, starts, lengths, *_) = (
            self._found,
            records.window.origins,
            records.split,
        )
        offsets, cell = records.offsets(), found.cell(self._spec.grid)
        stored = self._stored(offsets)
        if origins and origins.frames is None:  # No range can start here.
            stored = np.full(len(offsets), found.ranges[-1].stored if found.ranges else 0)
        firsts = np.zeros(1, np.intp)
        if stored[0] // cell != stored[-1] // cell:
            firsts = np.flatnonzero(np.diff(stored // cell, prepend=-1))
        items = np.zeros(len(firsts), np.int64)
        if self._spec.counts_items:  # Every item and key follows a comma, a bracket or a brace.
            view = np.frombuffer(records.window.data, np.uint8)
            items = np.add.reduceat(
                (view == ord(",")) | (view | 0x20 == ord("{")), starts[firsts], dtype=np.int64
            )
        columns = (
            np.bitwise_or.reduceat(tally[2], firsts),
            np.diff(firsts, append=len(records)),
            *np.add.reduceat(tally[:2], firsts, axis=1),
            np.add.reduceat(lengths, firsts),
            items,
        )
        new = []
        for first, *numbers in zip(
            firsts.tolist(), *(each.tolist() for each in columns), strict=True
        ):
            start = int(offsets[first])
            line = origins.line_at(start) if origins else records.place(first)[1] or 0
            frames = (origins and origins.frames) or ()
            new.append(Counts(int(stored[first]), start, line, frames, *numbers))
        if not found.ranges and not (found.layout.form.is_lines and found.layout.form.is_seekable):
            new[0] = new[0]._replace(stored=0, start=0, line=1, frames=())
        found.ranges[-1:] = joined([*found.ranges[-1:], *new], cell)

    def _stored(self, offsets: np.ndarray) -> np.ndarray:
        """For offsets in the text, where reading the file must begin."""
        if self._found.layout.form.is_seekable:
            return offsets
        restarts = self._opened.text.restarts if self._opened.text else []
        texts, stored = np.array([(0, 0), *((r.text, r.stored) for r in restarts)]).T
        return np.asarray(stored[texts.searchsorted(offsets, "right") - 1])
