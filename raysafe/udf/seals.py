"""Check the marks of absent keys on the blocks that a step gets, and seal those that it gives."""

import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import pyarrow as pa

from raysafe.blocks import absence
from raysafe.blocks.fields import FieldPath
from raysafe.udf.agreement import Agreement

_current = threading.local()


@dataclass(frozen=True)
class Seals:
    """One step's dealings with the marks.

    Ray also joins the blocks that one task gives, which breaks their seals. But a later step in the
    same task can still be told at which fields the earlier one has written a null.
    """

    trusts_reads: bool = True  # False where Ray may have joined a read's blocks with others.
    task_id: Callable[[], str | None] = lambda: None
    step_id: bytes = field(default_factory=lambda: uuid.uuid4().hex[:12].encode())

    def checked(self, table: pa.Table) -> pa.Table:
        """The table with only those marks that hold."""
        steps, digest = self._steps_in_task(), cache(lambda: absence.digest_of(table))
        marks = {}
        for path, mark in absence.marks_of(table.schema).items():
            step_id, _, seal = mark.partition(b" ")
            if mark in (absence.OF_READ, absence.AMBIGUOUS) and self.trusts_reads:
                marks[path] = mark
            elif step_id in steps:
                if path not in steps[step_id].written:
                    marks[path] = absence.UNSEALED
            elif seal and seal == digest():
                marks[path] = absence.UNSEALED
        return absence.with_marks(table, marks)

    def opened(self, table: pa.Table) -> pa.Table:
        """For a shuffle or a union: every key that has no written null is marked, all alike."""
        table = self.checked(table)
        written = _written_in(table)
        keys = [path for path in absence.keys_of(table.schema) if path not in written]
        return absence.with_marks(table, absence.unsealed(keys))

    def in_task(self) -> "StepInTask":
        return self._steps_in_task().setdefault(self.step_id, StepInTask(self.step_id))

    def sealed(self, table: pa.Table) -> pa.Table:
        step = self.in_task()
        step.written.update(_written_in(table))
        return step.sealed(table)

    def _steps_in_task(self) -> dict[bytes, "StepInTask"]:
        """Nothing outlives the task."""
        task_id = self.task_id()
        if task_id is None or getattr(_current, "task_id", None) != task_id:
            _current.task_id, _current.steps = task_id, {}
        steps: dict[bytes, StepInTask] = _current.steps
        return steps


@dataclass(frozen=True)
class StepInTask:
    """What the tables that one step has given in one task have had."""

    step_id: bytes
    agreement: Agreement = field(default_factory=Agreement)
    written: set[FieldPath] = field(default_factory=set)  # The fields with a written null.
    # The marked fields. They stay so without a null, since Ray may join later nulls to them.
    optional: set[FieldPath] = field(default_factory=set)

    def noted(self, table: pa.Table) -> pa.Table:
        """The table without its marks, so that it can be joined with others."""
        self.written.update(_written_in(table))
        self.optional.update(absence.marked_fields(table.schema))
        return absence.with_marks(table, {})

    def sealed(self, table: pa.Table) -> pa.Table:
        absent = (absence.fields_with_nulls(table) | self.optional) - self.written
        seal = self.step_id + b" " + absence.digest_of(table) if absent else b""
        return absence.with_marks(table, dict.fromkeys(absent, seal))


def _written_in(table: pa.Table) -> set[FieldPath]:
    return absence.fields_with_nulls(table).difference(absence.marked_fields(table.schema))
