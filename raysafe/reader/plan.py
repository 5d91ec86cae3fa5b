"""Group byte ranges into read tasks. Planning is arithmetic on one array: it reads nothing."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from raysafe.blocks.layout import offsets_of
from raysafe.blocks.measure import Ruler
from raysafe.blocks.split import spans
from raysafe.io.pieces import MAX_RANGE_BYTES, Piece, can_split, range_bytes
from raysafe.io.store import File
from raysafe.options import FormatOptions
from raysafe.reader.findings import Findings
from raysafe.reader.jobs import FILE_COST_BYTES
from raysafe.reader.odd_lines import MOST_IN_A_TASK, ByFile, between
from raysafe.reader.segments import Segment

# A unit is a scanned segment or an unscanned range: one row of these columns.
FILE, IS_LINES, START, STOP, LINE, OBJECTS, OTHERS, TEXT_BYTES, ITEMS, IS_CLEAN = range(10)
_COLUMNS = 2 + len(Segment._fields)
_GUESSED_INFLATION = 4
_PLENTY_BYTES = 1 << 40  # From here on, short ranges would only fill the driver's memory.


def scanned_units(findings: Iterable[tuple[int, Findings]]) -> np.ndarray:
    """Units from each file's number and findings."""
    flat = array("q")
    for index, found in findings:
        for segment in found.segments:
            flat.extend((index, found.is_lines, *segment))
    return np.frombuffer(flat, np.int64).reshape(-1, _COLUMNS)


def unscanned_units(files: Sequence[File], options: FormatOptions, most: int | None) -> np.ndarray:
    """Each file's ranges, of at most `most` bytes where the file can be cut."""
    sizes = np.array([file.size for file in files], np.int64)
    steps = np.array([range_bytes(file, options) for file in files], np.int64)
    splits = np.array([can_split(file, options) for file in files], bool)
    if sizes.sum() > _PLENTY_BYTES:
        steps = np.where(splits, np.maximum(steps, MAX_RANGE_BYTES), steps)
    if most is not None:
        steps = np.where(splits, np.minimum(steps, most), steps)
    counts = -(-sizes // steps)
    owner = np.repeat(np.arange(len(files)), counts)
    units = np.zeros((len(owner), _COLUMNS), np.int64)
    units[:, FILE] = owner
    units[:, START] = (np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]) * steps[owner]
    units[:, STOP] = np.minimum(units[:, START] + steps[owner], sizes[owner])
    inflation = np.where(splits, 1, _GUESSED_INFLATION)[owner]
    units[:, TEXT_BYTES] = (units[:, STOP] - units[:, START]) * inflation
    return units


@dataclass(frozen=True)
class Plan:
    """Units in reading order. `rows_column` is None if they were not scanned."""

    files: Sequence[File]
    units: np.ndarray
    rows_column: int | None
    odd_lines: ByFile = field(default_factory=dict)

    @property
    def rows(self) -> np.ndarray | None:
        return None if self.rows_column is None else self.units[:, self.rows_column]

    def costs(self) -> np.ndarray:
        """The work of reading each unit, in bytes of text."""
        return self.units[:, TEXT_BYTES] + FILE_COST_BYTES * (self.units[:, START] == 0) * (
            len(self.files) > 1
        )

    def file_order(self, seed: int | None) -> np.ndarray:
        """The units' numbers, with the files shuffled."""
        rank = np.random.default_rng(seed).permutation(len(self.files)).argsort()
        return np.argsort(rank[self.units[:, FILE]], kind="stable")

    def cuts(self, count: int, sizes: np.ndarray, max_bytes: int | None) -> list[int]:
        """Where tasks begin: `count` of equal work, or more if their `sizes` need that."""
        units = len(self.units)
        count = min(max(count, 1), units)
        work = offsets_of(self.costs())
        middles = (work[:-1] + work[1:]) / 2
        steps = np.arange(count + 1)
        even = np.searchsorted(middles, np.linspace(0, work[-1], count + 1))
        cuts = np.minimum(np.maximum.accumulate(even - steps), units - count) + steps
        if max_bytes is not None:
            totals = offsets_of(sizes)
            if ((np.diff(totals[cuts]) > max_bytes) & (np.diff(cuts) > 1)).any():
                budget = min(max_bytes, totals[-1] // count)
                return [0, *(stop for _, stop in spans(Ruler(totals.take), units, budget))]
        return list(cuts.tolist())

    def part(self, start: int, stop: int) -> "Part":
        units = self.units[start:stop]
        files = {index: self.files[index] for index in units[:, FILE].tolist()}
        return Part(files, units, self.rows_column, self._odd_lines_of(units))

    def _odd_lines_of(self, units: np.ndarray) -> ByFile:
        if not self.odd_lines:
            return {}
        bounds: dict[int, tuple[int, int | None]] = {}
        for index, start, stop in units[:, [FILE, START, STOP]].tolist():
            if index in self.odd_lines:  # A compressed file's offsets go on past its size.
                first = bounds.get(index, (start,))[0]
                bounds[index] = first, None if stop == self.files[index].size else stop
        lists = {index: between(self.odd_lines[index], *span) for index, span in bounds.items()}
        return lists if sum(map(len, lists.values())) <= MOST_IN_A_TASK else {}


@dataclass(frozen=True, slots=True)
class Part:
    """One task's share of a plan. It holds only that task's files."""

    files: dict[int, File]
    units: np.ndarray
    rows_column: int | None
    odd_lines: ByFile

    def pieces(self) -> list[Piece]:
        units = self.units.tolist()
        if self.rows_column is None:
            return [
                Piece(self.files[u[FILE]], u[START], u[STOP], None if u[START] else 1)
                for u in units
            ]
        return list(self._joined_segments(units, self.rows_column))

    def _joined_segments(self, units: list[list[int]], rows_column: int) -> Iterator[Piece]:
        clean = are_clean(self.units, rows_column).tolist()
        breaks = [
            at + 1
            for at, (a, b) in enumerate(pairwise(units))
            if (a[FILE], a[STOP]) != (b[FILE], b[START])
        ]
        for start, stop in pairwise([0, *breaks, len(units)]):
            run, first = units[start:stop], units[start]
            yield Piece(
                self.files[first[FILE]],
                first[START],
                run[-1][STOP],
                first[LINE],
                rows=sum(unit[rows_column] for unit in run),
                is_lines=bool(first[IS_LINES]),
                is_clean=all(clean[start:stop]),
                odd_lines=self.odd_lines.get(first[FILE]),
            )


def are_clean(units: np.ndarray, rows_column: int) -> np.ndarray:
    """Among objects, other rows are bad lines."""
    return np.logical_and(units[:, IS_CLEAN], (rows_column == OTHERS) | (units[:, OTHERS] == 0))
