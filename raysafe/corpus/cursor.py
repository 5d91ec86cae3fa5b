"""Read the texts of rows by their numbers, and go on from where the last call has stopped."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from raysafe.corpus.numbered_rows import NumberedRows
from raysafe.read.row_texts import RowTexts, plain_lines, texts_in
from raysafe.read.tables import ReadSpec


class _Place(NamedTuple):
    """An open read."""

    window: RowTexts
    following: Iterator[RowTexts]
    stop: int  # It gives every row from the window up to this one.


class Cursor:
    """Holds one read open, so that a later row in the same range needs nothing unpacked again."""

    def __init__(self, rows: NumberedRows, spec: ReadSpec) -> None:
        self._rows, self._spec = rows, spec
        self._places: list[_Place] = []  # A call takes its place out, so that threads share none.

    def read(self, numbers: np.ndarray) -> RowTexts:
        """The rows with these rising, distinct numbers, of which there is at least one."""
        try:
            place = self._places.pop()
        except IndexError:
            place = None
        parts: list[RowTexts] = []
        near = 0
        if place is not None and place.window.numbers[0] <= numbers[0]:
            near = int(numbers.searchsorted(place.stop))
            place = _advanced(place, numbers[:near], parts)
        if place is None or near < len(numbers):
            place = _advanced(self._opened(numbers[near:]), numbers[near:], parts)
        self._places = [place]
        return RowTexts.joined(parts)

    def _opened(self, numbers: np.ndarray) -> _Place:
        """It reads their ranges, and then those that are unpacked in one go with the last."""
        rows, needed = self._rows, self._rows.ranges_of(numbers)
        last = int(needed[-1])
        if needed[0] == last and (lines := plain_lines(self._spec, rows.plan, last)):
            return _Place(lines, iter(()), int(rows.firsts[last + 1]))
        end = int(rows.entries[rows.entries.searchsorted(last, "right")])
        chosen = np.arange(last, end)
        if needed[0] < last:
            chosen = np.union1d(needed, chosen)
        windows = texts_in(self._spec, rows.plan.where(chosen))
        return _Place(next(windows), windows, int(rows.firsts[end]))


def _advanced(place: _Place, numbers: np.ndarray, parts: list[RowTexts]) -> _Place:
    """Adds the rows with these numbers to `parts`."""
    window = place.window
    while True:
        inside = int(numbers.searchsorted(window.numbers[-1], "right"))
        if inside:
            parts.append(window.at(numbers[:inside] - window.numbers[0]))
        numbers = numbers[inside:]
        if not len(numbers):
            return place._replace(window=window)
        window = next(place.following)
