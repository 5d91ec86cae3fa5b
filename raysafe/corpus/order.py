"""The order of a shuffled epoch. It is arithmetic on sizes and a seed, and reads nothing.

An epoch has so many *positions* for each corpus, and deals them to the workers of all ranks in
turn. That settles only how many rows each worker gets. A corpus fills its positions with *passes*
over all its rows, and a last one over some. Each pass shuffles the corpus's runs of rows, and gives
every worker one stretch of them. The worker reads its stretch at several places, its *lanes*, and
shuffles what a *round* has taken from all lanes.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from raysafe.blocks.layout import offsets_of

LANES = 8
_MIXED_ROWS = 256  # Each run of about so many rows has the corpora in their exact shares.
_OF_CYCLE, _OF_PASS, _OF_ROUND, _OF_MIX = range(4)  # They keep the random numbers apart.


class Seat(NamedTuple):
    """One worker of one rank."""

    rank: int = 0
    ranks: int = 1
    worker: int = 0
    workers: int = 1

    @property
    def number(self) -> int:
        return self.worker * self.ranks + self.rank

    @property
    def seats(self) -> int:
        return self.ranks * self.workers

    def dealt(self, start: int, stop: int) -> range:
        """Its positions among these."""
        return range(start + (self.number - start) % self.seats, stop, self.seats)

    def dealt_to_earlier_seats(self, start: int, stop: int) -> int:
        def below(position: int) -> int:
            turns, rest = divmod(position, self.seats)
            return turns * self.number + min(rest, self.number)

        return below(stop) - below(start)


class Runs(NamedTuple):
    """Runs of consecutive rows, each of which is cheap to read in one go."""

    firsts: np.ndarray  # The number of each run's first row.
    lengths: np.ndarray
    row_bytes: np.ndarray  # The average of each.

    @property
    def rows(self) -> int:
        return int(self.lengths.sum())

    def at(self, indices: np.ndarray) -> "Runs":
        return Runs(self.firsts[indices], self.lengths[indices], self.row_bytes[indices])

    def shuffled(self, random: np.random.Generator) -> "Runs":
        return self.at(random.permutation(len(self.firsts)))

    def between(self, start: int, stop: int, offsets: np.ndarray | None = None) -> "Runs":
        """The rows at these places, with all runs laid end to end. `offsets` are theirs."""
        offsets = offsets_of(self.lengths) if offsets is None else offsets
        first, last = offsets.searchsorted(start, "right") - 1, offsets.searchsorted(stop)
        indices = np.arange(first, last if start < stop else first)
        begins, ends = np.maximum(offsets[indices], start), np.minimum(offsets[indices + 1], stop)
        firsts = self.firsts[indices] + begins - offsets[indices]
        return Runs(firsts, ends - begins, self.row_bytes[indices])

    def around(self, start: int, count: int) -> "Runs":
        """So many rows from a place on, with the runs laid in a ring."""
        start %= self.rows
        return self.at(np.tile(np.arange(len(self.firsts)), 2)).between(start, start + count)


class Round(NamedTuple):
    """The rows that a worker holds at one time."""

    lanes: list[Runs]  # Each goes on where that of the last round has ended.
    order: np.ndarray  # The rows still to give, by their places in the lanes laid end to end.


class Epoch(NamedTuple):
    """All that the order depends on."""

    corpora: Sequence[Runs]
    counts: Sequence[int]  # How many rows each corpus gives, as from `rows_by_corpus`.
    buffer_bytes: int
    seed: int
    number: int
    seat: Seat

    def own_counts(self) -> list[int]:
        """How many rows of each corpus the seat gets."""
        return [len(self.seat.dealt(*each)) for each in pairwise(self._firsts())]

    def taken_before(self, done: int) -> list[int]:
        """How many of the seat's first `done` rows come from each corpus."""
        for taken, _ in self._mixed(done):
            return list(taken.tolist())
        return self.own_counts()

    def owners(self, done: int) -> Iterator[int]:
        """The corpus of each of the seat's rows, after the first `done`."""
        for _, owners in self._mixed(done):
            yield from owners.tolist()

    def rounds(self, corpus: int, done: int) -> Iterator[Round]:
        """The seat's rows of one corpus, after the first `done` of those."""
        first, stop = self._firsts()[corpus : corpus + 2]
        positions, length = self.seat.dealt(first, stop), self.corpora[corpus].rows
        buffer_bytes = self.buffer_bytes * self.counts[corpus] / max(sum(self.counts), 1)
        while done < len(positions):
            number = (positions[done] - first) // length
            start = first + number * length
            stretch = self._stretch(corpus, number, start, min(start + length, stop))
            skipped = done - len(self.seat.dealt(first, start))
            cuts, offsets = _cuts(stretch, buffer_bytes), offsets_of(stretch.lengths)
            for at, size in enumerate(np.diff(cuts).sum(axis=0).tolist()):
                if skipped < size:
                    lanes = [stretch.between(lane[at], lane[at + 1], offsets) for lane in cuts]
                    random = self._random(_OF_ROUND, corpus, number, self.seat.number, at)
                    yield Round(lanes, random.permutation(size)[skipped:])
                    done += size - skipped
                skipped = max(skipped - size, 0)

    def _firsts(self) -> list[int]:
        return list(offsets_of(np.array(self.counts)).tolist())

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([*purpose, self.number, self.seed])

    def _stretch(self, corpus: int, number: int, start: int, stop: int) -> Runs:
        """The seat's rows in the pass that fills the positions from `start` to `stop`."""
        runs, count = self.corpora[corpus], stop - start
        if count < runs.rows:  # Each epoch takes the rows that follow those of the last.
            cycle = runs.shuffled(np.random.default_rng([_OF_CYCLE, corpus, self.seed]))
            runs = cycle.around(self.number * count, count)
        random = self._random(_OF_PASS, corpus, number)
        runs, place = runs.shuffled(random), self.seat.dealt_to_earlier_seats(start, stop)
        if self.seat.seats > 1:  # Else a rank would always get the same part of a single run.
            place += int(random.integers(count))
        return runs.around(place, len(self.seat.dealt(start, stop)))

    def _mixed(self, done: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each run of rows: how many each corpus has given before, and their corpora."""
        counts = self.own_counts()
        runs = -(-sum(counts) // _MIXED_ROWS)
        for run in range(done * runs // max(sum(counts), 1), runs):
            before, after = (
                np.array([count * each // runs for count in counts]) for each in (run, run + 1)
            )
            owners = np.arange(len(counts)).repeat(after - before)
            self._random(_OF_MIX, self.seat.number, run).shuffle(owners)
            skipped = max(done - int(before.sum()), 0)
            if skipped < len(owners):
                taken = before + np.bincount(owners[:skipped], minlength=len(counts))
                yield taken, owners[skipped:]


def rows_by_corpus(
    lengths: Sequence[int], weights: Sequence[float] | None, ranks: int
) -> list[int]:
    """An epoch has as many rows as all corpora, and a few more so that all ranks have as many."""
    total, counts = sum(lengths), list(lengths)
    if weights is not None:
        whole = sum(map(Fraction, weights))
        shares = [total * Fraction(weight) / whole for weight in weights]
        counts = [math.floor(share) for share in shares]
        by_rest = sorted(range(len(counts)), key=lambda at: counts[at] - shares[at])
        for at in by_rest[: total - sum(counts)]:
            counts[at] += 1
    counts[counts.index(max(counts))] += -total % ranks
    return counts


def _cuts(stretch: Runs, buffer_bytes: float) -> np.ndarray:
    """For each lane, the places in the stretch at which its rounds start, and its end.

    A lane starts with a run where one is near, since a file that cannot be cut is read from there.
    """
    rows = offsets_of(stretch.lengths)
    sizes = np.append(0, np.cumsum(stretch.lengths * stretch.row_bytes))
    rounds = min(math.ceil(sizes[-1] / buffer_bytes), int(rows[-1]))
    even = np.linspace(0, sizes[-1], (LANES if rounds > 1 else 1) + 1)
    nearest = sizes[np.interp(even, sizes, np.arange(len(sizes))).round().astype(int)]
    starts = np.unique(np.where(abs(nearest - even) <= even[1] / 2, nearest, even))
    places = np.linspace(starts[:-1], starts[1:], rounds + 1, axis=1)
    return np.asarray(np.interp(places, sizes, rows).round(), np.int64)
