"""Which source gave which rows of a table or a file."""

import sys
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

NO_SOURCE = ""  # For rows that `convert` did not bring, and so never replaces.


class Run(NamedTuple):
    """Rows that follow each other and come from one source."""

    source: str
    rows: int


class TracedRows(NamedTuple):
    """A table, and the sources of its rows in their order."""

    table: pa.Table
    runs: list[Run]


class RunQueue:
    """Hands out runs as their rows come by. Without any runs, no row has a source."""

    def __init__(self, runs: Iterable[Run] | None) -> None:
        self._left = deque([Run(NO_SOURCE, sys.maxsize)] if runs is None else runs)

    def take(self, rows: int) -> list[Run]:
        """The runs of the next rows. They cover fewer rows only if no more are left."""
        taken = []
        while rows and self._left:
            run = self._left.popleft()
            if run.rows > rows:
                self._left.appendleft(Run(run.source, run.rows - rows))
                run = Run(run.source, rows)
            taken.append(run)
            rows -= run.rows
        return taken


def count_rows(runs: Iterable[Run]) -> int:
    return sum(run.rows for run in runs)


def extend_runs(runs: list[Run], more: Iterable[Run]) -> None:
    """Neighbours of one source become one run."""
    for run in more:
        if runs and runs[-1].source == run.source:
            runs[-1] = Run(run.source, runs[-1].rows + run.rows)
        else:
            runs.append(run)


def runs_at(runs: Sequence[Run], positions: np.ndarray) -> list[Run]:
    """The runs of the rows at these rising positions."""
    ends = np.cumsum([run.rows for run in runs])
    bounds = [0, *np.searchsorted(positions, ends).tolist()]
    counts = (stop - start for start, stop in pairwise(bounds))
    return [Run(run.source, count) for run, count in zip(runs, counts, strict=True) if count]
