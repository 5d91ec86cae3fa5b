"""From what a scan found in each record of a window to the counts of ranges on the grid."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from raysafe.decode.records import Records
from raysafe.scan.findings import Counts, RangeFlag
from raysafe.stores.files import Restart


class RowCount(NamedTuple):
    """The rows that one record, or several, gave."""

    objects: int
    others: int
    is_dirty: bool = False


@dataclass
class RowCounts:
    """The rows in each record of a window. One that is not listed here counts as one object."""

    indices: list[int] = field(default_factory=list)
    counts: list[RowCount] = field(default_factory=list)

    def add(self, index: int, count: RowCount) -> None:
        self.indices.append(index)
        self.counts.append(count)

    def between(self, start: int, stop: int) -> RowCount:
        listed = self.counts[bisect_left(self.indices, start) : bisect_left(self.indices, stop)]
        unlisted = stop - start - len(listed)
        return RowCount(
            objects=unlisted + sum(each.objects for each in listed),
            others=sum(each.others for each in listed),
            is_dirty=any(each.is_dirty for each in listed),
        )


def stored_offsets(offsets: np.ndarray, restarts: Sequence[Restart]) -> np.ndarray:
    """For offsets in the text of a file that is not seekable, where reading it must begin."""
    near = restarts[max(bisect_right(restarts, offsets[0], key=lambda each: each.text) - 1, 0) :]
    texts, stored = np.array([(0, 0), *((each.text, each.stored) for each in near)]).T
    return np.asarray(stored[texts.searchsorted(offsets, "right") - 1])


def counts_of(
    records: Records, tally: RowCounts, stored: np.ndarray, cell: int, counts_items: bool
) -> Iterator[Counts]:
    """One range for each cell in which some record is `stored`."""
    data, starts = records.window.data, records.split.starts
    firsts = [0]
    if stored[0] // cell != stored[-1] // cell:
        firsts += (np.flatnonzero(np.diff(stored // cell)) + 1).tolist()
    for first, stop in pairwise([*firsts, len(records)]):
        begin, end = int(starts[first]), int(starts[stop]) if stop < len(records) else len(data)
        items = 0
        if counts_items:  # Every item and key follows a comma, a bracket or a brace.
            view = np.frombuffer(data, np.uint8, end - begin, begin)
            items = int(np.count_nonzero((view == ord(",")) | (view | 0x20 == ord("{"))))
        start, rows = records.range_start(first), tally.between(first, stop)
        flags = RangeFlag.DIRTY if rows.is_dirty else RangeFlag.NONE
        if records.is_inner_value(first):
            flags |= RangeFlag.STARTS_INSIDE
        if records.is_inner_value(stop - 1):
            flags |= RangeFlag.ENDS_INSIDE
        yield Counts(
            stored=int(stored[first]),
            start=start.offset,
            line=start.line or 0,
            frames=start.frames,
            flags=int(flags),
            records=stop - first,
            objects=rows.objects,
            others=rows.others,
            text_bytes=end - begin,
            items=items,
        )
