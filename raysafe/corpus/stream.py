"""The rows of some corpora in the order of a shuffled epoch, from any place in it."""

import math
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
import xxhash

from raysafe.corpus.corpus import Corpus, Rows, rows_of
from raysafe.corpus.cursor import Cursor
from raysafe.corpus.order import LANES, Epoch, Round, Runs, Seat, rows_by_corpus
from raysafe.corpus.row_values import Row
from raysafe.errors import OptionError
from raysafe.options import positive_int
from raysafe.read.plan import FILE, TEXT_BYTES
from raysafe.read.row_texts import RowTexts

BUFFER_BYTES = 64 << 20
_RUNS_IN_A_BUFFER = 64  # Shorter runs would mix little better, and each takes a request.
_HELD_ROW_BYTES = 96  # What a row takes in memory beside its text.
_DECODED_ROWS = 64


class Mixture:
    """Corpora with their shares of an epoch."""

    def __init__(
        self,
        corpora: Corpus | Sequence[Corpus],
        weights: Sequence[float] | None,
        seed: int,
        buffer_bytes: int,
    ) -> None:
        given: Any = corpora if isinstance(corpora, list | tuple) else [corpora]
        self._corpora: list[Corpus] = list(given)
        if not self._corpora or not all(isinstance(each, Corpus) for each in self._corpora):
            raise OptionError("A stream takes a raysafe.Corpus, or a list of at least one.")
        self._lengths = [len(each) for each in self._corpora]
        self._weights = None if weights is None else _checked_weights(weights, self._lengths)
        self.seed = positive_int("seed", seed, least=0)
        self._buffer_bytes = positive_int("buffer_bytes", buffer_bytes)
        self.fingerprint = self._fingerprint()

    def rows_of_a_rank(self, ranks: int) -> int:
        return -(-sum(self._lengths) // ranks)

    def rows(self, number: int, seat: Seat, done: int) -> Iterator[Row]:
        """The seat's rows in the epoch of this number, after the first `done`."""
        opened = [rows_of(each) for each in self._corpora]
        counts = rows_by_corpus(self._lengths, self._weights, seat.ranks)
        runs = [self._runs(each) for each in opened]
        epoch = Epoch(runs, counts, self._buffer_bytes, self.seed, number, seat)
        sources = [
            _rows_in(opened[corpus], epoch.rounds(corpus, taken))
            for corpus, taken in enumerate(epoch.taken_before(done))
        ]
        for corpus in epoch.owners(done):
            yield next(sources[corpus])

    def _runs(self, opened: Rows) -> Runs:
        """Neighbouring ranges of one file are joined, up to a share of the buffer."""
        rows, ranges = opened.numbered, opened.numbered.plan.ranges
        sizes = np.append(0, np.cumsum(ranges[:, TEXT_BYTES]))
        entries = rows.entries[:-1]
        cells = sizes[entries] // max(self._buffer_bytes // _RUNS_IN_A_BUFFER, 1)
        starts_a_file = np.diff(ranges[entries, FILE], prepend=-1) != 0
        bounds = np.append(entries[starts_a_file | (np.diff(cells, prepend=-1) > 0)], len(ranges))
        lengths = np.diff(rows.firsts[bounds])
        row_bytes = np.diff(sizes[bounds]) / lengths + _HELD_ROW_BYTES
        return Runs(rows.firsts[bounds[:-1]], lengths, row_bytes).between(opened.start, opened.stop)

    def _fingerprint(self) -> int:
        """Of the data, and of all else that gives the order but is not in a state by itself."""
        counts = rows_by_corpus(self._lengths, self._weights, ranks=1)
        state = xxhash.xxh3_64(ascii((counts, self._buffer_bytes)).encode())
        for opened in map(rows_of, self._corpora):
            runs = self._runs(opened)
            for part in (opened.digest, runs.firsts, runs.lengths, runs.row_bytes):
                state.update(bytes(part))
        return state.intdigest() >> 11  # A float, and so every reader of JSON, holds it exactly.


def _checked_weights(weights: Sequence[float], lengths: Sequence[int]) -> list[float]:
    given = list(weights)
    are_numbers = all(isinstance(each, Real) and 0 <= each < math.inf for each in given)
    if len(given) != len(lengths) or not are_numbers or not any(given):
        raise OptionError(
            f"weights must have one number for each of the {len(lengths)} corpora. None may be "
            "negative, and not all may be 0."
        )
    if any(weight and not length for weight, length in zip(given, lengths, strict=True)):
        raise OptionError("A corpus without rows must have the weight 0.")
    return [float(each) for each in given]


def _rows_in(opened: Rows, rounds: Iterator[Round]) -> Iterator[Row]:
    cursors = [Cursor(opened.numbered, opened.spec) for _ in range(LANES)]
    for each in rounds:
        yield from _rows_of_round(opened, cursors, each)


def _rows_of_round(opened: Rows, cursors: Sequence[Cursor], held: Round) -> Iterator[Row]:
    """The buffer has only the rows' texts, which take a fraction of the room of their dicts."""
    parts = [
        cursor.read(np.arange(first, first + length))
        for cursor, lane in zip(cursors, held.lanes, strict=False)
        for first, length in zip(lane.firsts.tolist(), lane.lengths.tolist(), strict=True)
    ]
    texts = RowTexts.joined(parts)
    for start in range(0, len(held.order), _DECODED_ROWS):
        yield from opened.maker.rows(texts.at(held.order[start : start + _DECODED_ROWS]))
