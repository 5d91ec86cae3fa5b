"""Where the scan met lines that pyarrow must not be given, so that the read need not search.

A file's list holds the offset of each line that is bad, needs a repair, or is not one object in
strict JSON. Every other line is one good row. A list is only a shortcut: one that grows too long
is given up, and the read then finds these lines by itself.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from raysafe.io.lines import Window
from raysafe.reader.findings import Findings

LINES_PER_ODD_LINE = 50  # With more odd lines than this, msgspec alone is quicker.
MOST_IN_A_FILE = 1_000_000
MOST_ON_THE_DRIVER = 16_000_000
MOST_IN_A_TASK = 100_000  # Ray warns of a task that takes more than 1 MiB.

ByFile = Mapping[int, np.ndarray]


def extend(found: Findings, offsets: list[int] | None) -> None:
    """None stands for odd lines whose places are not known."""
    known = found.odd_lines
    if known is None or offsets is None or len(known) + len(offsets) > MOST_IN_A_FILE:
        found.odd_lines = None
    else:
        known += offsets


def drop_if_useless(found: Findings) -> None:
    if not found.is_lines or len(found.odd_lines or ()) > found.lines // LINES_PER_ODD_LINE:
        found.odd_lines = None


def collecting(each: Iterable[Findings], lists: dict[int, np.ndarray]) -> Iterator[Findings]:
    """Pass on each file's findings, and keep its list by the file's number while there is room."""
    room = MOST_ON_THE_DRIVER
    for index, found in enumerate(each):
        if 0 < len(found.odd_lines or ()) <= room:
            lists[index] = np.array(found.odd_lines, np.int64)
            room -= len(lists[index])
        yield found


def between(offsets: np.ndarray, start: int, stop: int | None) -> np.ndarray:
    last = None if stop is None else offsets.searchsorted(stop)
    return offsets[offsets.searchsorted(start) : last]


def in_window(offsets: np.ndarray | None, window: Window) -> list[int] | None:
    """Counted from the window's start."""
    if offsets is None:
        return None
    found = between(offsets, window.offset, window.offset + window.size)
    return list((found - window.offset).tolist())
