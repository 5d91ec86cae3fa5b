"""Read the rows of a scanned input by their numbers: all from one to another, or single ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from raysafe.blocks.copy import copy_block
from raysafe.blocks.layout import offsets_of
from raysafe.blocks.take import take_rows
from raysafe.corpus.arguments import Shuffle
from raysafe.read.plan import FIRST_ROW_ID, Plan
from raysafe.read.tables import ReadSpec
from raysafe.read.task_maker import TaskMaker

_RANGES_PER_TASK = 4096  # A task turns its ranges into Python objects.


@dataclass(frozen=True)
class NumberedRows:
    """An input whose ranges all hold rows, and stand in the order of their row ids."""

    tasks: TaskMaker
    plan: Plan
    firsts: np.ndarray  # The number of each range's first row, and at the end the count of all.

    @classmethod
    def of(cls, tasks: TaskMaker, plan: Plan) -> "NumberedRows":
        if plan.ranges.shape[1] <= FIRST_ROW_ID:
            plan = plan.with_row_ids()
        plan = plan.where(np.argsort(plan.ranges[:, FIRST_ROW_ID]))
        return cls(tasks, plan, offsets_of(np.asarray(plan.rows)))

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def between(
        self, spec: ReadSpec, start: int, stop: int, shuffle: Shuffle | None, number_of_pass: int
    ) -> Iterator[pa.Table]:
        """The tables of the rows from `start` up to `stop`.

        A range at either end may also hold other rows. Only the ranges between those are shuffled.
        """
        first_whole = int(self.firsts.searchsorted(start))
        last_whole = int(self.firsts.searchsorted(stop, "right")) - 1
        if first_whole > last_whole:
            yield from self._in_one_range(spec, last_whole, start, stop)
            return
        yield from self._in_one_range(spec, first_whole - 1, start, int(self.firsts[first_whole]))
        if first_whole < last_whole:
            plan = self.plan.where(np.arange(first_whole, last_whole))
            if shuffle is not None:
                plan = shuffle.applied_to(plan, number_of_pass)
            yield from self._tables(spec, plan)
        yield from self._in_one_range(spec, last_whole, int(self.firsts[last_whole]), stop)

    def at(self, spec: ReadSpec, numbers: np.ndarray) -> Iterator[pa.Table]:
        """The rows with these rising, distinct numbers. Only their ranges are read."""
        if not len(numbers):
            return
        needed, owners = np.unique(self.firsts.searchsorted(numbers, "right") - 1, False, True)
        plan = self.plan.where(needed)
        # Each row's position among all rows of the ranges that are read.
        positions = (
            offsets_of(np.asarray(plan.rows))[owners] + numbers - self.firsts[needed][owners]
        )
        passed = 0
        for table in self._tables(spec, plan):
            first, last = positions.searchsorted([passed, passed + table.num_rows])
            if last - first == 1:
                yield table.slice(int(positions[first]) - passed, 1)
            elif first < last:
                yield take_rows(table, positions[first:last] - passed)
            if last == len(positions):
                return
            passed += table.num_rows

    def _in_one_range(
        self, spec: ReadSpec, index: int, start: int, stop: int
    ) -> Iterator[pa.Table]:
        if start >= stop:
            return
        at = int(self.firsts[index])
        for table in self.tasks.task(spec, self.plan, index, index + 1).tables():
            first, last = max(start - at, 0), min(stop - at, table.num_rows)
            if last - first == table.num_rows:
                yield table
            elif first < last:
                yield copy_block(table.slice(first, last - first))
            at += table.num_rows
            if at >= stop:
                return

    def _tables(self, spec: ReadSpec, plan: Plan) -> Iterator[pa.Table]:
        count = len(plan.ranges)
        cuts = [0, count]
        if count > _RANGES_PER_TASK:
            cuts = plan.cuts(-(-count // _RANGES_PER_TASK), plan.costs(), None)
        for start, stop in pairwise(cuts):
            yield from self.tasks.task(spec, plan, start, stop).tables()
