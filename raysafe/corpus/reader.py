"""From a scanned input to its schema, report and plan. Every read goes through here."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from raysafe.blocks.fields import FieldPath, is_within, path_text
from raysafe.blocks.json_text import json_text_paths
from raysafe.corpus.kind_counts import count_kinds
from raysafe.corpus.request import Request
from raysafe.corpus.scanning import ScannedInput, scan_input, spec_of_pass
from raysafe.corpus.type_comparison import compare_input
from raysafe.framing.ranges import MAX_RANGE_BYTES
from raysafe.framing.text import Texts
from raysafe.read.long_tasks import warn_about_long_tasks
from raysafe.read.save_bad_lines import save_bad_lines
from raysafe.read.schemas import Schemas
from raysafe.read.sizes import refined
from raysafe.read.task_maker import TaskMaker
from raysafe.scan.report import warn_about
from raysafe.schema.merge import NO_PART, Facts, Part, facts_of_shapes
from raysafe.schema.origin import Origin
from raysafe.schema.overrides import checked_overrides
from raysafe.schema.settle import Case, settled
from raysafe.schema.shape import conflicts_in
from raysafe.stores.checksums import digest_of
from raysafe.stores.files import File


def open_reader(request: Request, files: Sequence[File]) -> "Reader":
    """Run the stages of a plain read in their order. An append calls them one by one instead."""
    return reader_of(scan_input(request, files))


def reader_of(scanned: ScannedInput) -> "Reader":
    """Run the stages that follow the scan."""
    scanned.require_rows()
    reader = Reader(scanned)
    reader.settle_types()
    reader.finish_plan()
    return reader


class Reader:
    """A scanned input on its way to being read.

    It can be read once its types are settled and its plan is finished. `tasks` then makes the
    read tasks for the ranges in `plan`.

    Args:
        scanned: The input.
        follows_rows: These rows are added to earlier ones. So they may lack a field that the
            options name, and a message cannot advise another type for a field.
    """

    def __init__(self, scanned: ScannedInput, follows_rows: bool = False) -> None:
        self.scanned, self.request = scanned, scanned.request
        self.inference, self.plan, self.report = scanned.inference, scanned.plan, scanned.report
        self.reasons: dict[FieldPath, str] = {}  # Why each JSON-text field is one.
        self.rescued: Counter[FieldPath] = Counter()  # The values that go into `_rescued`.
        self._follows_rows = follows_rows
        self.tasks = self._task_maker()

    @property
    def schema(self) -> pa.Schema:
        """The schema of every block."""
        return self.tasks.schemas.output

    @property
    def own_schema(self) -> pa.Schema:
        """The schema without the column of nulls that rows without any column get."""
        return self.tasks.schemas.chosen

    @property
    def folder_columns(self) -> set[str]:
        """The columns that `key=value` folders give."""
        return self.tasks.folder_columns

    @property
    def tasks_bound_blocks(self) -> bool:
        """Whether every task can be made small enough for `max_block_bytes`."""
        plan, limit = self.plan, self.request.options.max_block_bytes
        if plan.rows is None or any(file.member and file.member.restart for file in plan.files):
            return False
        return bool(((self.tasks.sizes(plan) <= limit) | (plan.rows == 1)).all())

    def digests(self) -> list[str | None]:
        """Of the stored bytes of each file in the plan, where the scan or the index has them."""
        return [
            found.digest if file.checksums is None else digest_of(file.checksums.digests)
            for file, found in zip(self.plan.files, self.scanned.by_file, strict=True)
        ]

    def facts(self) -> Facts:
        """What a full scan knows beyond the schema. That is needed to merge it with others."""
        if self.inference.origin is not Origin.SCANNED:
            return {}
        added = [(name,) for name in self.folder_columns]
        return facts_of_shapes(self.inference.shapes, [*self.tasks.schemas.overridden, *added])

    def part(self, without: Collection[str] = ()) -> Part:
        """What these rows bring to a schema, apart from the columns `without`."""
        fields = [field for field in self.own_schema if field.name not in without]
        undecided = {
            path: shape
            for path, shape in conflicts_in(self.inference.shapes).items()
            if not is_within(path, self.tasks.schemas.overridden)
        }
        return Part(pa.schema(fields, self.schema.metadata), self.facts(), undecided)

    def settle_types(self, stored: Part = NO_PART, without: Collection[str] = ()) -> pa.Schema:
        """Apply `on_mixed_types`, and warn of what stays JSON text.

        Returns the schema of these rows together with the `stored` ones, which lack the columns
        `without`.
        """
        options = self.request.options
        count, compare = partial(count_kinds, self.scanned), partial(compare_input, self.scanned)
        new, keys = [self.part(without)], options.max_struct_keys
        case = Case(new, options.on_mixed_types, stored, keys, not self._follows_rows)
        answer = settled(case, count, compare)
        if answer.shapes:
            self.inference = self.inference.with_shapes(answer.shapes, keys)
            self.rescued.update(answer.rescued)
            self.tasks = self._task_maker()
            # The options apply to the new shapes too, and may declare a type inside them.
            decided = self.part(without)._replace(undecided={})
            answer = settled(case._replace(new=[decided]), count, compare)
        self._report_json_text()
        return answer.whole.schema

    def finish_plan(self) -> None:
        """Save the bad lines that the scan has found, and keep only the ranges that hold rows."""
        request, options, plan = self.request, self.request.options, self.plan
        if plan.rows is not None:
            self._save_bad_lines()
            if options.max_block_bytes is not None and self.scanned.index is None:
                spec = spec_of_pass(options, self.scanned.spec)
                limit = options.max_block_bytes
                plan = refined(plan, limit, self.tasks.sizes, spec, request.mapper)
            plan = plan.where(np.asarray(plan.rows) > 0)
            self.plan = plan.with_row_ids() if options.include_row_id else plan
        warn_about_long_tasks(self.plan, Texts(request.location.store, options))

    def _task_maker(self) -> TaskMaker:
        request, options, partitions = self.request, self.request.options, self.scanned.partitions
        schemas = Schemas(
            self.inference,
            options,
            checked_overrides(options.schema_overrides),
            partitions,
            has_rows=self.report.rows != 0,
            may_lack_fields=self._follows_rows,
        )
        bad_lines = request.bad_lines_folder() if self.plan.rows is None else None
        return TaskMaker(request.location.store, options, schemas, partitions, bad_lines)

    def _report_json_text(self) -> None:
        kept = set(json_text_paths(self.schema))
        self.reasons = {path: why for path, why in self.inference.reasons.items() if path in kept}
        texts = {path_text(path): why for path, why in self.reasons.items()}
        self.report = replace(self.report, json_text_fields=texts)
        asked = {path_text(path) for path in self.tasks.schemas.overridden}
        unasked = {path: why for path, why in texts.items() if path not in asked}
        warn_about(replace(self.report, json_text_fields=unasked))

    def _save_bad_lines(self) -> None:
        if self.report.bad_lines and (folder := self.request.bad_lines_folder()):
            spec = self.tasks.read_spec(pa.schema([]), MAX_RANGE_BYTES)
            spec = replace(spec, rows=self.tasks.schemas.judging_spec(), bad_lines=folder)
            save_bad_lines(self.plan, spec, self.request.mapper)
