"""Read the rows of a scanned input from one number to another, as tables or as texts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from raysafe.blocks.copy import copy_block
from raysafe.blocks.layout import offsets_of
from raysafe.corpus.arguments import Shuffle
from raysafe.read.plan import FIRST_ROW_ID, Plan
from raysafe.read.row_texts import RowTexts, texts_in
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

    @cached_property
    def entries(self) -> np.ndarray:
        """The ranges at which a read can start cheaply, and at the end the count of all."""
        return np.append(np.flatnonzero(self.plan.are_entered()), len(self.plan.ranges))

    def ranges_of(self, numbers: np.ndarray) -> np.ndarray:
        return np.asarray(self.firsts.searchsorted(numbers, "right") - 1)

    def texts_between(
        self, spec: ReadSpec, start: int, stop: int, shuffle: Shuffle | None, number_of_pass: int
    ) -> Iterator[RowTexts]:
        if start >= stop:
            return
        first, last = self.ranges_of(np.array([start, stop - 1]))
        plan = self.plan.where(np.arange(first, last + 1))
        if shuffle is not None:
            plan = shuffle.applied_to(plan, number_of_pass)
        left = stop - start
        for window in texts_in(spec, plan):
            inside = np.flatnonzero((start <= window.numbers) & (window.numbers < stop))
            yield window if len(inside) == len(window.texts) else window.at(inside)
            if not (left := left - len(inside)):
                return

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
