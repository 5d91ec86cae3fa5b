"""Scan ranges: observe shapes, count rows, find bad lines and damage. A scan task runs this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysafe.advice import cure
from raysafe.decode import nonfinite
from raysafe.decode.quick_pass import QuickPass, discard
from raysafe.decode.records import Records
from raysafe.decode.syntax import NotARow
from raysafe.errors import Damage, DataError
from raysafe.framing.causes import NOT_AN_OBJECT
from raysafe.framing.ranges import MAX_RANGE_BYTES, OpenRange, Range, open_ranges, packing_damage
from raysafe.framing.text import Form
from raysafe.framing.windows import Window
from raysafe.messages import place
from raysafe.options import MAX_COLUMNS, Options
from raysafe.policies import OnBadFiles
from raysafe.scan import findings
from raysafe.scan.checker import Checker, checker_for
from raysafe.scan.counting import RowCount, RowCounts, counts_of, stored_offsets
from raysafe.scan.findings import Findings, Grid, joined, list_bad_line
from raysafe.schema.resolve import OR_CHOOSE_COLUMNS
from raysafe.schema.selection import picked, wanted_keys
from raysafe.schema.shape import Place
from raysafe.stores.store import Store

WINDOW_BYTES = 1 << 20
_COMPILE_COST = 30  # Compiling one field takes about as long as observing this many bytes.
_FEW_FIELDS = 100


@dataclass(frozen=True)
class ScanSpec:
    """What all tasks of one scan share."""

    store: Store
    options: Options  # Its `columns` are those to observe.
    grid: Grid
    counts_items: bool = False
    follows_objects: bool = False  # As in `Findings`.
    budget: float = math.inf  # A range is left after this many bytes of text.


def scan_ranges(spec: ScanSpec, ranges: Sequence[Range]) -> list[Findings]:
    """Findings for each range, with lines counted from its start. Stops once the read must fail."""
    results = []
    for opened in open_ranges(
        spec.store, ranges, spec.options, only_glances=spec.budget < math.inf
    ):
        results.append(_scan_up_to_damage(spec, opened))
        if results[-1].must_stop(spec.options.allowed_bad_lines):
            break
    return results


def too_many_columns(where: str) -> DataError:
    return DataError(
        f"{where}: more than {MAX_COLUMNS:,} distinct top-level keys, the limit on columns. "
        f"If the keys are ids and their values are the rows, pass {cure(key_column='id')}. "
        f"Or move keys that are data into a nested object.{OR_CHOOSE_COLUMNS}"
    )


def _scan_up_to_damage(spec: ScanSpec, opened: OpenRange) -> Findings:
    """What is salvaged is scanned anew, so that nothing past the damage leaves a trace."""
    salvages, cause = spec.options.on_bad_files is OnBadFiles.SALVAGE, None
    while True:
        try:
            found = _RangeScan(spec, opened).run()
            break
        except Damage as damage:
            cause, intact = damage.template, damage.intact
            if salvages and (beneath := _find_packing_damage(spec, opened, damage)):
                cause, intact = beneath.template, min(intact, beneath.verified or 0)
            if not salvages or not 0 < intact < (opened.intact or math.inf):
                found = Findings()
                break
            opened = opened.again(intact)
    found.damage = cause
    return found


def _find_packing_damage(spec: ScanSpec, opened: OpenRange, damage: Damage) -> Damage | None:
    """Invalid JSON may be the first sign of corrupt packing, and yet not its first effect."""
    if damage.verified is not None or (opened.form and opened.form.is_seekable):
        return None
    found = packing_damage(spec.store, opened.range.file, spec.options)
    return found if found and found.verified is not None else None


class _RangeScan:
    """Gathers the findings of one range, window by window."""

    def __init__(self, spec: ScanSpec, opened: OpenRange) -> None:
        self._spec, self._options, self._opened = spec, spec.options, opened
        self._wanted = None if spec.options.columns is None else wanted_keys(spec.options.columns)
        self._found = Findings(lines=(opened.range.line or 1) - 1)
        self._checker, self._checks_objects = Checker(), True
        self._changes = self._bytes_without_change = 0  # Since the checker was compiled.
        self._last_offset = -1  # Of the latest record.

    def run(self) -> Findings:
        found, opened, text_bytes = self._found, self._opened, 0
        is_whole = self._spec.budget == math.inf and opened.intact is None
        size = int(min(WINDOW_BYTES, self._spec.budget))
        windows = opened.windows(size, self._spec.grid.packed, sums_bytes=is_whole)
        for window in windows:
            found.layout.form = opened.form or Form()
            self._scan(window)
            text_bytes += window.size
            if self._must_stop():
                if self._may_be_damage():
                    discard(windows)
                break
            if text_bytes >= self._spec.budget:
                break
        found.end, found.version = opened.end, opened.file.version
        if opened.stored_checksums is not None:
            found.checksums = [opened.stored_checksums]
        found.lines = opened.lines_passed or found.lines
        if len(found.ranges) > 1:
            found.layout.restarts, found.layout.checksums = opened.restarts, opened.checksums
        return found

    def _must_stop(self) -> bool:
        """A document that may be left out as damaged is scanned on: its bad rows go with it."""
        if (
            self._options.on_bad_files is not OnBadFiles.ERROR
            and not self._found.layout.form.is_lines
        ):
            return False
        return self._found.must_stop(self._options.allowed_bad_lines)

    def _may_be_damage(self) -> bool:
        """Corrupt data unpacks to bad lines long before its checksum says so."""
        is_quick = self._opened.file.size <= MAX_RANGE_BYTES
        is_packed = not self._found.layout.form.is_seekable
        return is_packed and (is_quick or self._options.on_bad_files is not OnBadFiles.ERROR)

    def _scan(self, window: Window) -> None:
        found = self._found
        records = Records(window, self._opened.name, found.lines + 1, self._options.max_row_bytes)
        quick_pass = QuickPass(nonfinite.with_stand_ins(records))
        tally, done, count = RowCounts(), 0, len(records)
        while done < count and not self._must_stop():
            if self._checker.skips:
                quick_pass.guard()
            refused = quick_pass.run(self._checker.decode, discard)
            stop = count if refused is None else refused
            if self._checks_objects:
                found.objects += stop - done
            else:
                for index in range(done, stop):
                    self._count(records, tally, index, RowCount(objects=0, others=1))
            if refused is not None:
                self._observe_refused(records, tally, refused)
            done = stop + 1
        if count:
            found.longest_row = max(
                found.longest_row, records.size(int(records.split.lengths.argmax()))
            )
            self._add_ranges(records, tally)
        found.lines += records.split.line_count

    def _count(self, records: Records, tally: RowCounts, index: int, rows: RowCount) -> None:
        found = self._found
        tally.add(index, rows)
        found.objects += rows.objects
        found.others += rows.others
        if rows.others and len(found.other_lines) < findings.LISTED_BAD_LINES:
            found.other_lines.append(records.bad(index, NOT_AN_OBJECT))

    def _observe_refused(self, records: Records, tally: RowCounts, index: int) -> None:
        """Observe a record that the checker refused."""
        found = self._found
        try:
            values, _, repairs = records.parse(index)
        except NotARow as error:
            found.bad_count += 1
            tally.add(index, RowCount(objects=0, others=0, is_dirty=True))
            list_bad_line(found.bad_lines, records.bad(index, error.refusal))
            return
        found.repairs += repairs
        objects = len(values) if all(type(value) is dict for value in values) else 0
        self._count(records, tally, index, RowCount(objects, len(values) - objects, repairs > 0))
        offset, line = records.position(index)
        changes = sum(self._observe(value, Place(0, line or 0)) for value in values)
        found.note_fields(changes)
        if len(found.object_shape.keys) > MAX_COLUMNS:
            line = None if self._opened.range.line is None else line
            raise too_many_columns(place(self._opened.name, line, offset))
        self._compile_if_it_pays(changes, len(records.split.texts[index]))

    def _observe(self, value: Any, at: Place) -> int:
        found, max_keys = self._found, self._options.max_struct_keys
        if type(value) is not dict:
            return found.other_shape.observe(value, at, max_keys, depth=1)
        if self._wanted is not None:
            found.note_unread([key for key in value if key not in self._wanted])
        return found.object_shape.observe(picked(value, self._wanted), at, max_keys)

    def _compile_if_it_pays(self, changes: int, size: int) -> None:
        """A shape that still grows with each record is not worth a checker."""
        self._changes += changes
        if self._changes and not changes:
            self._bytes_without_change += size
        is_cheap = self._checker.fields + self._changes < _FEW_FIELDS
        cost = _COMPILE_COST * (self._checker.fields + self._changes)
        if not self._changes or not (is_cheap or self._bytes_without_change >= cost):
            return
        found = self._found
        self._changes = self._bytes_without_change = 0
        self._checks_objects = found.objects > 0
        if self._checks_objects:
            self._checker = checker_for(found.object_shape, self._wanted)
        elif found.other_shape.is_final:  # Its checker would accept objects too.
            self._checker = Checker()
        else:
            self._checker = checker_for(found.other_shape)

    def _add_ranges(self, records: Records, tally: RowCounts) -> None:
        found, offsets = self._found, records.read_offsets()
        form, cell = found.layout.form, found.cell(self._spec.grid)
        stored = offsets if form.is_seekable else stored_offsets(offsets, self._opened.restarts)
        # The records of one line stay in one range, also where they fill several windows.
        stays = (offsets == self._last_offset) | (not records.window.can_start_ranges)
        stored = np.where(stays, found.ranges[-1].stored if found.ranges else 0, stored)
        self._last_offset = int(offsets[-1])
        new = list(counts_of(records, tally, stored, cell, self._spec.counts_items))
        if not found.ranges and not form.is_shared:
            skipped = self._opened.file.skipped
            start, line = skipped.text_bytes, skipped.lines + 1
            new[0] = new[0]._replace(stored=0, start=start, line=line, frames=())
        found.ranges[-1:] = joined([*found.ranges[-1:], *new], cell)
