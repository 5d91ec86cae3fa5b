"""Group ranges into read tasks. Planning is arithmetic on one array: it reads nothing."""

import sys
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from raysafe.blocks.layout import offsets_of
from raysafe.blocks.measure import Ruler
from raysafe.blocks.split import spans
from raysafe.framing.ranges import MAX_RANGE_BYTES, Range, StoredRange, TextRange, may_be_cut
from raysafe.framing.text import Form, WayIn
from raysafe.framing.windows import Frames
from raysafe.options import Options
from raysafe.scan.findings import Findings, Layout, RangeFlag, joined_flags
from raysafe.stores.files import File
from raysafe.tasks.mapping import FILE_COST_BYTES
from raysafe.unpack.restarts import STEP_BYTES

# Each range is one row of an array with these columns. Most are as in a scan's `Counts`.
FILE = 0  # Its number in `Plan.files`.
STORED = 1
START = 2
STOP = 3
LINE = 4
RECORD = 5  # How many of the file's records come before it.
FRAMES = 6  # Their number in `Plan.frames`.
FLAGS = 7
OBJECTS = 8
OTHERS = 9
TEXT_BYTES = 10
ITEMS = 11
_COLUMNS = 12
FIRST_ROW_ID = _COLUMNS  # Only in a plan `with_row_ids`.
_GUESSED_INFLATION = 4
_MIN_RANGE_BYTES = 8 << 20
_RANGES_PER_FILE = 16
_PLENTY_BYTES = 1 << 40  # From here on, short ranges would only fill the driver's memory.
_CHECKSUM_BYTES = 4
_FEW_CHECKSUMS_BYTES = 8 << 20  # The checksums of a file up to this size take 1 KiB at most.
_PLAIN = Layout()


class Planned(NamedTuple):
    """A range to read, with what a scan found in it."""

    range: Range
    rows: int | None = None
    is_clean: bool = False  # Each record is one row, and needs no repair.
    record: int = 0  # How many of the file's records come before it.
    first_row_id: int | None = None


@dataclass(frozen=True)
class Plan:
    """Ranges in reading order. `rows_column` is None if they were not scanned."""

    files: Sequence[File]
    ranges: np.ndarray
    rows_column: int | None
    layouts: Mapping[int, Layout] = field(default_factory=dict)  # Unless they are plain lines.
    frames: Sequence[Frames] = ((),)

    @property
    def rows(self) -> np.ndarray | None:
        return None if self.rows_column is None else self.ranges[:, self.rows_column]

    def where(self, chosen: np.ndarray) -> "Plan":
        if chosen.dtype == bool and chosen.all():  # A copy may take hundreds of MiB.
            return self
        return replace(self, ranges=self.ranges[chosen])

    def layout(self, index: int) -> Layout:
        return self.layouts.get(index, _PLAIN)

    def are_dirty(self) -> np.ndarray:
        """Among objects, other rows are bad lines."""
        has_others = (self.rows_column == OBJECTS) & (self.ranges[:, OTHERS] > 0)
        return np.asarray((self.ranges[:, FLAGS] & int(RangeFlag.DIRTY) > 0) | has_others)

    def costs(self) -> np.ndarray:
        """The work of reading each range, in bytes of text."""
        opens = np.diff(self.ranges[:, FILE], prepend=-1) != 0
        return self.ranges[:, TEXT_BYTES] + FILE_COST_BYTES * opens * (len(self.files) > 1)

    def with_row_ids(self) -> "Plan":
        """Rows are numbered from 0, through the files in order of name, however they are listed.

        The members of an archive stay as they are listed, since a compressed tar would otherwise
        be unpacked again for each of them.
        """
        assert self.rows is not None
        names = [f"{file.stored.name}/" if file.member else file.name for file in self.files]
        by_name = sorted(range(len(names)), key=names.__getitem__)
        order = np.argsort(np.argsort(by_name)[self.ranges[:, FILE]], kind="stable")
        firsts = np.empty(len(order), np.int64)
        firsts[order] = offsets_of(self.rows[order])[:-1]
        return replace(self, ranges=np.column_stack([self.ranges, firsts]))

    def with_shuffled_ranges(self, seed: int | None) -> "Plan":
        """The members of an archive that are unpacked in one go stay together."""
        groups = np.cumsum(self.are_entered()) - 1
        rank = np.random.default_rng(seed).permutation(groups[-1] + 1)
        return self.where(np.argsort(rank[groups], kind="stable"))

    def are_entered(self) -> np.ndarray:
        """For each range, whether it can be read without unpacking the one before it."""
        streams = self.streams()
        is_member = np.array([file.member is not None for file in self.files], bool)[streams]
        return np.append(True, ~is_member[1:] | (streams[1:] != streams[:-1]))[: len(streams)]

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

    def share(self, start: int, stop: int) -> "Plan":
        """The plan of one task, with only its own files and restart points."""
        ranges = self.ranges[start:stop].copy()
        numbers = dict.fromkeys(ranges[:, FILE].tolist())
        renumbered = {old: new for new, old in enumerate(numbers)}
        files = [self._with_own_checksums(old, ranges) for old in numbers]
        layouts, entered = {}, ranges[_starts_a_read(ranges)]
        for old in numbers.keys() & self.layouts.keys():
            layout = self.layouts[old]
            if layout.restarts:
                starts = set(entered[entered[:, FILE] == old, STORED].tolist())
                layout = _for_ranges(layout, starts, ranges[ranges[:, FILE] == old, STOP].max())
            layouts[renumbered[old]] = layout
        ranges[:, FILE] = [renumbered[old] for old in ranges[:, FILE].tolist()]
        return Plan(files, ranges, self.rows_column, layouts, self.frames)

    def _with_own_checksums(self, index: int, ranges: np.ndarray) -> File:
        """A file with only those checksums of its index that these ranges need."""
        file, layout = self.files[index], self.layout(index)
        if file.checksums is None or file.size <= _FEW_CHECKSUMS_BYTES:
            return file
        own = ranges[ranges[:, FILE] == index]
        if layout.form.is_seekable:
            start, stop = int(own[:, START].min()), int(own[:, STOP].max())
        elif layout.restarts:
            start, end = int(own[:, STORED].min()), int(own[:, STOP].max())
            stop = next((each.stored for each in layout.restarts if each.text > end), file.size)
        else:
            return file
        return file._replace(checksums=file.checksums.between(start, stop))

    def between(self, start: int, stop: int) -> list[Planned]:
        """Some ranges as a task reads them. Scanned neighbours are joined."""
        rows = self.ranges[start:stop].tolist()
        if self.rows_column is None:
            return [
                Planned(
                    StoredRange(self.files[row[FILE]], row[START], row[STOP], row[LINE] or None)
                )
                for row in rows
            ]
        dirty = self.where(np.arange(start, stop)).are_dirty().tolist()
        firsts = np.flatnonzero(_starts_a_read(self.ranges[start:stop])).tolist()
        return [
            self._joined(rows[a:b], any(dirty[a:b]), self.rows_column)
            for a, b in pairwise([*firsts, len(rows)])
        ]

    def _joined(self, rows: list[list[int]], is_dirty: bool, rows_column: int) -> Planned:
        first, last = rows[0], rows[-1]
        file, layout = self.files[first[FILE]], self.layout(first[FILE])
        flags = joined_flags([row[FLAGS] for row in rows])
        each = TextRange(
            file,
            first[START],
            last[STOP],
            first[LINE],
            layout.form,
            self.frames[first[FRAMES]],
            _entry(layout, file, first[STORED], last[STORED], last[STOP]),
            starts_inside=RangeFlag.STARTS_INSIDE in flags,
            ends_inside=RangeFlag.ENDS_INSIDE in flags,
        )
        count = sum(row[rows_column] for row in rows)
        first_id = first[FIRST_ROW_ID] if len(first) > FIRST_ROW_ID else None
        return Planned(each, count, not is_dirty, first[RECORD], first_id)


def _starts_a_read(ranges: np.ndarray) -> np.ndarray:
    """For each range, whether its file is entered there. Or else it goes on from the one before."""
    earlier, later = ranges[:-1], ranges[1:]
    is_apart = (later[:, FILE] != earlier[:, FILE]) | (later[:, START] != earlier[:, STOP])
    return np.append(True, is_apart)[: len(ranges)]


def _for_ranges(layout: Layout, starts: set[int], end: int) -> Layout:
    """Just what `_entry` needs to read from these restart points, up to `end` in the text.

    Only they keep their history, which takes up to 32 KiB for each.
    """
    restarts = []
    for each in layout.restarts:
        if each.stored in starts:
            restarts.append(each)
        elif each.stored > min(starts):
            restarts.append(each._replace(history=None))
        if each.text > end:
            break
    first_step = min(starts) // STEP_BYTES
    last_step = restarts[-1].stored // STEP_BYTES if restarts[-1].text > end else sys.maxsize
    return Layout(layout.form, restarts, _checksums(layout, first_step, last_step), first_step)


def _checksums(layout: Layout, first_step: int, last_step: int) -> bytes:
    first, last = first_step - layout.first_step, last_step - layout.first_step
    return layout.checksums[_CHECKSUM_BYTES * first : _CHECKSUM_BYTES * (last + 1)]


def _entry(layout: Layout, file: File, first: int, last: int, stop: int) -> WayIn | None:
    """From the restart points of the first and the last range, and the end of the text."""
    if not layout.restarts:
        return None
    restart = next(each for each in layout.restarts if each.stored == first)
    near = next((each.stored for each in layout.restarts if each.stored > last), file.size)
    far = next((each.stored for each in layout.restarts if each.text > stop), file.size)
    checksums = _checksums(layout, first // STEP_BYTES, far // STEP_BYTES)
    return WayIn(restart, -(-near // STEP_BYTES) * STEP_BYTES, checksums)


def scanned_plan(files: Sequence[File], findings: Iterable[Findings]) -> Plan:
    """The rows column is that of objects, until the caller knows better."""
    files, flat, layouts = list(files), array("q"), {}
    frames: dict[Frames, int] = {(): 0}
    forms: dict[Form, Layout] = {Form(): _PLAIN}
    for index, found in enumerate(findings):
        if found.version != files[index].version and found.version:
            files[index] = files[index]._replace(version=found.version)
        for row in _rows(index, found, frames):
            flat.extend(row)
        layout = found.layout
        if layout.restarts:
            layouts[index] = layout
        elif layout.form != _PLAIN.form:
            layouts[index] = forms.setdefault(layout.form, layout)
    ranges = np.frombuffer(flat, np.int64).reshape(-1, _COLUMNS)
    return Plan(files, ranges, OBJECTS, layouts, list(frames))


def _rows(index: int, found: Findings, frames: dict[Frames, int]) -> Iterator[tuple[int, ...]]:
    stops, record = [*(each.start for each in found.ranges[1:]), found.end], 0
    for each, stop in zip(found.ranges, stops, strict=False):
        frame = frames.setdefault(each.frames, len(frames))
        where = index, each.stored, each.start, stop, each.line, record, frame
        has_several = each.records != each.objects + each.others  # As in `{"a":1}{"a":2}`.
        flags = each.flags | int(RangeFlag.DIRTY) if has_several else each.flags
        yield *where, flags, each.objects, each.others, each.text_bytes, each.items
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
