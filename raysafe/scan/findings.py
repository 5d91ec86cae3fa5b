"""What a scan found in a range, in a file or in the whole input."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import IntFlag
from functools import reduce
from itertools import groupby
from operator import or_
from typing import Any, NamedTuple

import msgspec

from raysafe.decode.records import BadLine
from raysafe.framing.text import Form
from raysafe.framing.windows import Frames
from raysafe.options import MAX_FIELDS
from raysafe.schema.resolve import too_many_fields
from raysafe.schema.selection import picked_shape
from raysafe.schema.shape import Place, Shape
from raysafe.stores.files import Restart

LISTED_BAD_LINES = 1000
_LISTED_KEYS = 100


class RangeFlag(IntFlag):
    """What a read must know about a range."""

    NONE = 0
    DIRTY = 1  # A line is bad, or needs a repair.
    STARTS_INSIDE = 2  # Its first line is a value inside a larger row.
    ENDS_INSIDE = 4  # Its last line is.


def joined_flags(flags: Sequence[int]) -> RangeFlag:
    """The flags of one range that joins these, which follow each other."""
    of_any = RangeFlag(reduce(or_, flags)) & RangeFlag.DIRTY
    return of_any | flags[0] & RangeFlag.STARTS_INSIDE | flags[-1] & RangeFlag.ENDS_INSIDE


class Grid(NamedTuple):
    """A scan starts a range at the first record in each cell of a grid over the stored bytes.

    Cells are powers of two, so joining the ranges of a finer grid gives those of a coarser one.
    """

    text: int  # For seekable files.
    packed: int  # For the restart points of compressed ones.


ANY_GRID = Grid(0, 0)  # For what holds on every grid.


class Counts(NamedTuple):
    """A range as the scan found it. It ends where the next one starts."""

    stored: int  # Where reading the file must begin.
    start: int  # In the text.
    line: int
    frames: Frames
    flags: int  # Of `RangeFlag`.
    records: int
    objects: int
    others: int  # Rows that are not objects.
    text_bytes: int
    items: int  # At least the number of list items and keys, if the scan was asked to count.


def joined(ranges: Iterable[Counts], cell: int) -> list[Counts]:
    """One range for each cell."""
    result = []
    for _, group in groupby(ranges, lambda counts: counts.stored // cell):
        parts = list(group)
        result.append(parts[0] if len(parts) == 1 else _sum_of(parts))
    return result


def _sum_of(parts: list[Counts]) -> Counts:
    return parts[0]._replace(
        flags=int(joined_flags([each.flags for each in parts])),
        records=sum(each.records for each in parts),
        objects=sum(each.objects for each in parts),
        others=sum(each.others for each in parts),
        text_bytes=sum(each.text_bytes for each in parts),
        items=sum(each.items for each in parts),
    )


class Layout(msgspec.Struct, array_like=True):
    """What the read needs to know about a file, beside its ranges."""

    form: Form = Form()
    restarts: list[Restart] = []
    checksums: bytes = b""  # One for each step of the stored bytes, from `first_step` on.
    first_step: int = 0


class Findings(msgspec.Struct, array_like=True):
    """What a scan learnt about some ranges: their shapes, counts and bad lines."""

    object_shape: Shape = msgspec.field(default_factory=Shape)
    other_shape: Shape = msgspec.field(default_factory=Shape)
    objects: int = 0
    others: int = 0
    lines: int = 0
    longest_row: int = 0
    repairs: int = 0
    bad_count: int = 0
    bad_lines: list[BadLine] = []  # The first few.
    other_lines: list[BadLine] = []  # The first few rows that are not objects.
    unread_keys: list[str] = []  # Some top-level keys outside `columns=`.
    uncounted: int = 0  # At least the fields that have been added since they were last counted.

    # These are about one file, and are not merged across files.
    ranges: list[Counts] = []
    end: int = 0  # The offset in the text at which the last record ends.
    layout: Layout = msgspec.field(default_factory=Layout)
    version: str | None = None
    damage: str | None = None

    follows_objects: bool = False  # An earlier run of an append has found objects.

    # Of one file's stored bytes, unless it is damaged or was not read from its start.
    digest: str | None = None
    checksums: list[bytes] = []  # Those of each range. They are too many to be cached.

    @property
    def has_objects(self) -> bool:
        """Then any other row is a bad line."""
        return self.objects > 0 or self.follows_objects

    @property
    def rows(self) -> int:
        return self.objects if self.has_objects else self.others

    @property
    def bad_total(self) -> int:
        return self.bad_count + (self.others if self.has_objects else 0)

    def must_stop(self, allowed: float) -> bool:
        """Before the first row a scan goes on for a while, to see if skipping would leave any."""
        may_stop = self.objects or self.others or self.bad_count >= LISTED_BAD_LINES
        return bool(self.bad_total > allowed and may_stop)

    def stopping_line(self, allowed: float) -> BadLine | None:
        """The line to report, if the read must fail."""
        return self.first_bad_lines()[0] if self.bad_total > allowed else None

    def first_bad_lines(self) -> list[BadLine]:
        found = self.bad_lines + (self.other_lines if self.has_objects else [])
        files = {path: rank for rank, path in enumerate(dict.fromkeys(b.file for b in found))}
        return sorted(found, key=lambda bad: (files[bad.file], bad.offset))[:LISTED_BAD_LINES]

    def absorb(self, later: Findings, base: Place, max_keys: int) -> None:
        """Add the shapes, counts and bad lines of `later`, whose lines count on from `base`."""
        new = self.object_shape.merge(later.object_shape, base, max_keys)
        self.note_fields(new + self.other_shape.merge(later.other_shape, base, max_keys, depth=1))
        self.objects += later.objects
        self.others += later.others
        self.lines += later.lines
        self.longest_row = max(self.longest_row, later.longest_row)
        self.repairs += later.repairs
        self.bad_count += later.bad_count
        for ours, theirs in (
            (self.bad_lines, later.bad_lines),
            (self.other_lines, later.other_lines),
        ):
            for bad in theirs:
                list_bad_line(ours, bad._replace(line=base.line + (bad.line or 0)))
        self.note_unread(later.unread_keys)

    def append(self, later: Findings, max_keys: int) -> None:
        """Add the findings of the range that comes next in the same file."""
        self.ranges += [each._replace(line=each.line + self.lines) for each in later.ranges]
        self.end = later.end if later.lines else self.end
        self.checksums += later.checksums
        self.absorb(later, Place(0, self.lines), max_keys)

    def only(self, wanted: dict[str, Any]) -> Findings | None:
        """What a scan of only these columns would have found, if that can be told from this."""
        shape = picked_shape(self.object_shape, wanted)
        if shape is None:
            return None
        unread = [key for key in self.object_shape.keys if key not in wanted][:_LISTED_KEYS]
        return msgspec.structs.replace(self, object_shape=shape, unread_keys=unread)

    def with_most_items(self) -> Findings:
        """For a scan that did not count list items and keys: each takes two bytes at least."""
        ranges = [each._replace(items=each.text_bytes // 2 + 1) for each in self.ranges]
        return msgspec.structs.replace(self, ranges=ranges)

    def name_file(self, name: str) -> None:
        """Give the bad lines of one file this name."""
        self.bad_lines = [bad._replace(file=name) for bad in self.bad_lines]
        self.other_lines = [bad._replace(file=name) for bad in self.other_lines]

    def join_ranges_without_rows(self, has_objects: bool) -> None:
        """Join each range that holds no row to a neighbour that holds some. A read skips none."""
        groups: list[list[Counts]] = []
        has_seen_rows = False
        for each in self.ranges:
            has_rows = (each.objects if has_objects else each.others) > 0
            if not groups or (has_rows and has_seen_rows):
                groups.append([])
            groups[-1].append(each)
            has_seen_rows = has_seen_rows or has_rows
        self.ranges = [group[0] if len(group) == 1 else _sum_of(group) for group in groups]

    def cell(self, grid: Grid) -> int:
        return grid.text if self.layout.form.is_seekable else grid.packed

    def coarsen(self, grid: Grid) -> None:
        """Keep only what a plan on this grid needs."""
        layout = self.layout
        if len(self.ranges) > 1:
            self.ranges = joined(self.ranges, self.cell(grid))
        used = {each.stored for each in self.ranges} if len(self.ranges) > 1 else ()
        layout.restarts = [restart for restart in layout.restarts if restart.stored in used]
        layout.checksums = layout.checksums if used else b""

    def note_fields(self, new: int) -> None:
        """Refuse early. There is slack, since many fields may yet turn into one of JSON text."""
        self.uncounted += new
        if self.uncounted > MAX_FIELDS:
            self.uncounted = 0
            if self.object_shape.fields() + self.other_shape.fields() > 2 * MAX_FIELDS:
                raise too_many_fields()

    def note_unread(self, keys: list[str]) -> None:
        if keys:
            self.unread_keys = list(dict.fromkeys(self.unread_keys + keys))[:_LISTED_KEYS]


def list_bad_line(listed: list[BadLine], bad: BadLine) -> None:
    if len(listed) < LISTED_BAD_LINES:
        listed.append(bad)
