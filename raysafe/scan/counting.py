"""From what a scan found in each record of a window to the counts of ranges on the grid."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from raysafe.decode.records import Records
from raysafe.scan.findings import ENDS_INSIDE, STARTS_INSIDE, Counts
from raysafe.stores.files import Restart


@dataclass
class Tally:
    """The rows in each record of a window. One that is not listed here counts as one object."""

    indices: list[int] = field(default_factory=list)
    entries: list[tuple[int, int, int]] = field(default_factory=list)  # Objects, others, flags.
    flags: int = 0  # Of all records.

    def add(self, index: int, objects: int, others: int, flags: int) -> None:
        self.indices.append(index)
        self.entries.append((objects, others, flags))

    def between(self, start: int, stop: int) -> tuple[int, int, int, int]:
        """The flags, records, objects and others."""
        listed = self.entries[bisect_left(self.indices, start) : bisect_left(self.indices, stop)]
        flags, objects, others = self.flags, stop - start - len(listed), 0
        for entry in listed:
            objects, others, flags = objects + entry[0], others + entry[1], flags | entry[2]
        return flags, stop - start, objects, others


def stored_offsets(offsets: np.ndarray, restarts: Sequence[Restart]) -> np.ndarray:
    """For offsets in the text of a file that is not seekable, where reading it must begin."""
    near = restarts[max(bisect_right(restarts, offsets[0], key=lambda each: each.text) - 1, 0) :]
    texts, stored = np.array([(0, 0), *((each.text, each.stored) for each in near)]).T
    return np.asarray(stored[texts.searchsorted(offsets, "right") - 1])


def counts_of(
    records: Records, tally: Tally, stored: np.ndarray, cell: int, counts_items: bool
) -> Iterator[Counts]:
    """One range for each cell in which some record is `stored`."""
    (data, _, _, origins, *_), starts = records.window, records.split.starts
    firsts = [0]
    if stored[0] // cell != stored[-1] // cell:
        firsts += (np.flatnonzero(np.diff(stored // cell)) + 1).tolist()
    for first, stop in pairwise([*firsts, len(records)]):
        begin, end = int(starts[first]), int(starts[stop]) if stop < len(records) else len(data)
        items = 0
        if counts_items:  # Every item and key follows a comma, a bracket or a brace.
            view = np.frombuffer(data, np.uint8, end - begin, begin)
            items = int(np.count_nonzero((view == ord(",")) | (view | 0x20 == ord("{"))))
        start, line = records.place(first)
        if origins:
            start, line = origins.offsets[first], origins.line_at(origins.offsets[first])
        frames = (origins and origins.frames) or ()
        flags, *numbers = *tally.between(first, stop), end - begin, items
        flags |= STARTS_INSIDE if first in records.split.inner else 0
        flags |= ENDS_INSIDE if stop - 1 in records.split.inner else 0
        yield Counts(int(stored[first]), start, line or 0, frames, flags, *numbers)
