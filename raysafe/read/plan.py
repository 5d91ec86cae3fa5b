"""Group ranges into read tasks. Planning is arithmetic on one array: it reads nothing."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from raysafe.blocks.layout import offsets_of
from raysafe.blocks.measure import Ruler
from raysafe.blocks.split import spans
from raysafe.framing.ranges import MAX_RANGE_BYTES, Range, may_be_cut
from raysafe.framing.text import Entry, Form
from raysafe.framing.windows import Frames
from raysafe.options import Options
from raysafe.scan.findings import DIRTY, ENDS_INSIDE, STARTS_INSIDE, Findings, Layout, joined_flags
from raysafe.scan.tasks import FILE_COST_BYTES
from raysafe.stores.files import File
from raysafe.unpack.restarts import STEP_BYTES

# Each range is one row of these columns. RECORD counts the file's records before it.
FILE, STORED, START, STOP, LINE, RECORD, FRAMES, FLAGS, OBJECTS, OTHERS, TEXT_BYTES, ITEMS = range(
    12
)
_COLUMNS = 12
FIRST_ROW_ID = _COLUMNS  # Only in a plan `with_row_ids`.
_GUESSED_INFLATION = 4
_MIN_RANGE_BYTES = 8 << 20
_RANGES_PER_FILE = 16
_PLENTY_BYTES = 1 << 40  # From here on, short ranges would only fill the driver's memory.
MOST_ODD_ON_THE_DRIVER = 16_000_000
MOST_ODD_IN_A_TASK = 100_000  # Ray warns of a task that takes more than 1 MiB.
_PLAIN = Layout()


class Planned(NamedTuple):
    """A range to read, with what a scan found in it."""

    range: Range
    rows: int | None = None
    flags: int = DIRTY
    record: int = 0
    odd: np.ndarray | None = None
    first_row_id: int | None = None


@dataclass(frozen=True)
class Plan:
    """Ranges in reading order. `rows_column` is None if they were not scanned."""

    files: Any  # A list. In one task's share, a dict of its own files by their numbers.
    ranges: np.ndarray
    rows_column: int | None
    layouts: Mapping[int, Layout] = field(
        default_factory=dict
    )  # Of files that are not plain lines.
    frames: Sequence[Frames] = ((),)

    @property
    def rows(self) -> np.ndarray | None:
        return None if self.rows_column is None else self.ranges[:, self.rows_column]

    def where(self, chosen: np.ndarray) -> "Plan":
        return replace(self, ranges=self.ranges[chosen])

    def layout(self, index: int) -> Layout:
        return self.layouts.get(index, _PLAIN)

    def are_dirty(self) -> np.ndarray:
        """Among objects, other rows are bad lines."""
        has_others = (self.rows_column == OBJECTS) & (self.ranges[:, OTHERS] > 0)
        return np.asarray((self.ranges[:, FLAGS] & DIRTY > 0) | has_others)

    def costs(self) -> np.ndarray:
        """The work of reading each range, in bytes of text."""
        opens = np.diff(self.ranges[:, FILE], prepend=-1) != 0
        return self.ranges[:, TEXT_BYTES] + FILE_COST_BYTES * opens * (len(self.files) > 1)

    def with_row_ids(self) -> "Plan":
        """Rows are numbered from 0, through the files in order of name, however they are listed."""
        assert self.rows is not None
        by_name = sorted(range(len(self.files)), key=lambda index: self.files[index].name)
        order = np.argsort(np.argsort(by_name)[self.ranges[:, FILE]], kind="stable")
        firsts = np.empty(len(order), np.int64)
        firsts[order] = offsets_of(self.rows[order])[:-1]
        return replace(self, ranges=np.column_stack([self.ranges, firsts]))

    def with_shuffled_ranges(self, seed: int | None) -> "Plan":
        """The members of an archive that are unpacked in one go stay together."""
        streams = self.streams()
        is_member = np.array([file.member is not None for file in self.files])[streams]
        follows = np.append(False, is_member[1:] & (streams[1:] == streams[:-1]))
        groups = np.cumsum(~follows) - 1
        rank = np.random.default_rng(seed).permutation(groups[-1] + 1)
        return self.where(np.argsort(rank[groups], kind="stable"))

    def with_shuffled_files(self, seed: int | None) -> "Plan":
        """With the files in random order."""
        rank = np.random.default_rng(seed).permutation(len(self.files)).argsort()
        return self.where(np.argsort(rank[self.streams()], kind="stable"))

    def streams(self) -> np.ndarray:
        """Each range's file, or the first of those that are unpacked in one go with it."""
        firsts = np.arange(len(self.files))
        for index in (i for i in range(1, len(self.files)) if self.files[i].member):
            if self.files[index].follows_in_stream(self.files[index - 1]):
                firsts[index] = firsts[index - 1]
        return np.asarray(firsts[self.ranges[:, FILE]])

    def cuts(self, count: int, sizes: np.ndarray, max_bytes: int | None) -> list[int]:
        """Where tasks begin: `count` of equal work, or more if their `sizes` need that."""
        length = len(self.ranges)
        count = min(max(count, 1), length)
        work = offsets_of(self.costs())
        middles = (work[:-1] + work[1:]) / 2
        steps = np.arange(count + 1)
        even = np.searchsorted(middles, np.linspace(0, work[-1], count + 1))
        cuts = np.minimum(np.maximum.accumulate(even - steps), length - count) + steps
        if max_bytes is not None:
            totals = offsets_of(sizes)
            if ((np.diff(totals[cuts]) > max_bytes) & (np.diff(cuts) > 1)).any():
                budget = min(max_bytes, totals[-1] // count)
                cuts = np.array(
                    [0, *(stop for _, stop in spans(Ruler(totals.take), length, budget))]
                )
        return [0, *(at for at in cuts[1:-1].tolist() if not self.continues_stream(at)), length]

    def continues_stream(self, at: int) -> bool:
        """A task that began at this range would unpack the one before it once more."""
        earlier, later = self.ranges[at - 1 : at + 1, FILE].tolist()
        return self.files[later].follows_in_stream(self.files[earlier])

    def share(self, start: int, stop: int) -> "Plan | list[Planned]":
        """One task's ranges, as an array where it can be: objects double the driver's work."""
        ranges = self.ranges[start:stop]
        files = {index: self.files[index] for index in ranges[:, FILE].tolist()}
        layouts = {index: self.layouts[index] for index in files if index in self.layouts}
        if any(layout.restarts or layout.odd is not None for layout in layouts.values()):
            return self.between(start, stop)  # With only its own restart point and odd records.
        return Plan(files, ranges, self.rows_column, layouts, self.frames)

    def between(self, start: int, stop: int) -> list[Planned]:
        """One task's ranges. Scanned neighbours are joined."""
        rows = self.ranges[start:stop].tolist()
        if self.rows_column is None:
            ranges = (Range(self.files[r[FILE]], r[START], r[STOP], r[LINE] or None) for r in rows)
            return list(map(Planned, ranges))
        dirty = self.where(np.arange(start, stop)).are_dirty().tolist()
        apart = (
            at
            for at, (a, b) in enumerate(pairwise(rows), 1)
            if (a[FILE], a[STOP]) != (b[FILE], b[START])
        )
        bounds = pairwise([0, *apart, len(rows)])
        planned = [self._joined(rows[a:b], any(dirty[a:b]), self.rows_column) for a, b in bounds]
        if sum(len(each.odd) for each in planned if each.odd is not None) > MOST_ODD_IN_A_TASK:
            return [each._replace(odd=None) for each in planned]
        return planned

    def _joined(self, rows: list[list[int]], is_dirty: bool, rows_column: int) -> Planned:
        first, start, stop = rows[0], rows[0][START], rows[-1][STOP]
        file, layout = self.files[first[FILE]], self.layout(first[FILE])
        flags = joined_flags([row[FLAGS] for row in rows]) | (DIRTY if is_dirty else 0)
        odd = layout.odd
        if odd is not None:
            odd = odd[slice(*np.searchsorted(odd, [start, stop]))]
        entry = _entry(layout, file, first[STORED], rows[-1][STORED], stop)
        each = Range(file, start, stop, first[LINE], layout.form, self.frames[first[FRAMES]], entry)
        each = each._replace(
            starts_inside=bool(flags & STARTS_INSIDE), ends_inside=bool(flags & ENDS_INSIDE)
        )
        count = sum(row[rows_column] for row in rows)
        first_id = first[FIRST_ROW_ID] if len(first) > FIRST_ROW_ID else None
        return Planned(each, count, flags, first[RECORD], odd, first_id)  # type: ignore[arg-type]


def _entry(layout: Layout, file: File, first: int, last: int, stop: int) -> Entry | None:
    """From the restart points of the first and the last range, and the end of the text."""
    if not layout.restarts:
        return None
    restart = next(each for each in layout.restarts if each.stored == first)
    near = next((each.stored for each in layout.restarts if each.stored > last), file.size)
    far = next((each.stored for each in layout.restarts if each.text > stop), file.size)
    checksums = layout.checksums[first // STEP_BYTES * 4 : (far // STEP_BYTES + 1) * 4]
    return Entry(restart, -(-near // STEP_BYTES) * STEP_BYTES, checksums)


def scanned_plan(files: Sequence[File], findings: Iterable[Findings]) -> Plan:
    """The rows column is that of objects, until the caller knows better."""
    files, flat, layouts = list(files), array("q"), {}
    frames: dict[Frames, int] = {(): 0}
    forms: dict[Form, Layout] = {Form(): _PLAIN}
    room = MOST_ODD_ON_THE_DRIVER
    for index, found in enumerate(findings):
        if found.version != files[index].version and found.version:
            files[index] = files[index]._replace(version=found.version)
        for row in _rows(index, found, frames):
            flat.extend(row)
        layout = found.layout
        has_list = 0 < len(layout.odd or ()) <= room
        layout.odd = np.array(layout.odd, np.int64) if has_list else None  # type: ignore[assignment]
        room -= len(layout.odd) if layout.odd is not None else 0
        if has_list or layout.restarts:
            layouts[index] = layout
        elif layout.form != _PLAIN.form:
            layouts[index] = forms.setdefault(layout.form, layout)
    ranges = np.frombuffer(flat, np.int64).reshape(-1, _COLUMNS)
    return Plan(files, ranges, OBJECTS, layouts, list(frames))


def _rows(index: int, found: Findings, frames: dict[Frames, int]) -> Iterator[tuple[int, ...]]:
    stops, record = [*(each.start for each in found.ranges[1:]), found.end], 0
    for each, stop in zip(found.ranges, stops, strict=False):
        frame = frames.setdefault(each.frames, len(frames))
        yield index, each.stored, each.start, stop, each.line, record, frame, each.flags, *each[6:]
        record += each.records


def unscanned_plan(files: Sequence[File], options: Options) -> Plan:
    """A file's ranges depend on that file alone, since they name the files of kept lines."""
    sizes = np.array(
        [max(file.size, file.is_stream or bool(file.damage)) for file in files], np.int64
    )
    can_cut = np.array([may_be_cut(file, options) for file in files], bool)
    counts = np.maximum(
        np.clip(sizes // _MIN_RANGE_BYTES, 1, _RANGES_PER_FILE), -(-sizes // MAX_RANGE_BYTES)
    )
    steps = -(-sizes // counts)
    if sizes.sum() > _PLENTY_BYTES:
        steps = np.maximum(steps, MAX_RANGE_BYTES)
    if options.max_block_bytes is not None:
        steps = np.minimum(steps, max(options.max_block_bytes // 2, 1024))
    steps = np.maximum(np.where(can_cut, steps, sizes), 1)
    counts = -(-sizes // steps)
    owner = np.repeat(np.arange(len(files)), counts)
    ranges = np.zeros((len(owner), _COLUMNS), np.int64)
    ranges[:, FILE] = owner
    ranges[:, START] = (np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]) * steps[owner]
    ranges[:, STOP] = np.minimum(ranges[:, START] + steps[owner], sizes[owner])
    ranges[:, LINE] = ranges[:, START] == 0
    inflation = np.where(can_cut, 1, _GUESSED_INFLATION)[owner]
    ranges[:, TEXT_BYTES] = (ranges[:, STOP] - ranges[:, START]) * inflation
    return Plan(files, ranges, None)
