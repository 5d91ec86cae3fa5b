"""The reader as its callers see it: files with their schema, report and plan. It needs no Ray."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from raysafe.advice import option
from raysafe.blocks.fields import FieldPath, is_within, path_text
from raysafe.blocks.json_text import json_text_paths
from raysafe.corpus.kind_counts import count_kinds
from raysafe.corpus.request import Request
from raysafe.corpus.scanning import look_at, spec_of_pass
from raysafe.corpus.strays import not_plainly_mixed
from raysafe.corpus.type_comparison import compare_input
from raysafe.decode.row_spec import pack
from raysafe.framing.ranges import MAX_RANGE_BYTES
from raysafe.framing.text import Texts
from raysafe.inspect.file_counts import FileCounts, file_counts
from raysafe.inspect.profile import Profile, profile_of
from raysafe.policies import OnMixedTypes
from raysafe.read.columns import partitions_of, require_utf8
from raysafe.read.long_tasks import warn_about_long_tasks
from raysafe.read.plan import Plan
from raysafe.read.save_bad_lines import save_bad_lines
from raysafe.read.schemas import Schemas
from raysafe.read.sizes import range_sizes, refined
from raysafe.read.tables import ReadSpec
from raysafe.read.task import Task
from raysafe.scan.report import warn_about
from raysafe.scan.schema_file import declared_schema
from raysafe.schema.comparison import Comparisons
from raysafe.schema.merge import Facts, facts_of_shapes
from raysafe.schema.mixed import choose_kinds
from raysafe.schema.mixed_shapes import conflicts_in, shapes_of_kept_kinds
from raysafe.schema.origin import Origin
from raysafe.schema.overrides import checked_overrides
from raysafe.schema.rescued import RESCUED
from raysafe.schema.stored_types import misfits_error
from raysafe.stores.files import File


class Reader:
    """Some files that are ready to be read. It only calls the stages in their order."""

    def __init__(self, request: Request, files: Sequence[File]) -> None:
        self.request, options = request, request.options
        self._overrides = checked_overrides(options.schema_overrides)
        declared = declared_schema(options.schema)
        self._bad_lines = request.bad_lines()
        if self._bad_lines:
            self._bad_lines.store.make_folder(self._bad_lines.folder)
        parse = request.parse_partition
        self._partitions = partitions_of(files, parse) if parse else {}
        if options.path_column:
            for file in files:
                require_utf8(file.name, file.name, f"leave out {option('include_paths')}")

        self._look = look = look_at(request, files, declared)
        self.inference, self.plan, self.report = look.inference, look.plan, look.report
        self.reasons: dict[FieldPath, str] = {}  # Why each JSON-text field is one.
        self.rescued: Counter[FieldPath] = Counter()  # By `on_mixed_types`.
        self._make_schema()
        if request.settles_types:
            self.settle_types(asks_about_strays=True)
        if self.plan.rows is not None:
            self._save_bad_lines()
            self._finish_plan()
        warn_about_long_tasks(self.plan, Texts(request.location.store, options))

    def keep_stored_types(self, stored: Comparisons) -> None:
        """Give these fields the types that an output has for them, and rescue or refuse misfits."""
        options = self.request.options
        shapes, misfits = compare_input(self.request, self._look, stored)
        if misfits and options.on_mixed_types is OnMixedTypes.ERROR:
            raise misfits_error(misfits)
        for each in misfits:
            self.rescued[each.path] += each.seen.values or 0
        self.inference = self.inference.with_shapes(shapes, options.max_struct_keys)
        self._make_schema()

    def settle_types(
        self, stored_as_text: Collection[FieldPath] = (), asks_about_strays: bool = False
    ) -> None:
        """Apply `on_mixed_types` to the fields in conflict, and warn of what stays JSON text."""
        options, found = self.request.options, self.inference
        settled = {*self._schemas.overridden, *stored_as_text}
        settled |= {(RESCUED,)} if options.rescues else set()
        unsettled = {path for path in json_text_paths(self.schema) if not is_within(path, settled)}
        fields, strays = conflicts_in(found.shapes), []
        if asks_about_strays and options.on_mixed_types is not OnMixedTypes.JSON and unsettled:
            strays = not_plainly_mixed(self._look, fields.perhaps_strings)
        kept, rescued = choose_kinds(
            options.on_mixed_types,
            [path for path in fields.mixed_scalars if path in unsettled],
            partial(count_kinds, self.request, self._look),
            may_have_strays=[path for path in strays if path in unsettled],
            may_override=not self.request.is_continued,
        )
        if kept:
            shapes = shapes_of_kept_kinds(found.shapes, kept)
            self.inference = found.with_shapes(shapes, options.max_struct_keys)
            self.rescued.update(rescued)
            self._make_schema()
        self._report_json_text()

    def sizes(self, plan: Plan, schema: pa.Schema | None = None) -> np.ndarray:
        """Each range's Arrow size."""
        options, has_folders = self.request.options, bool(self._partitions)
        return range_sizes(plan, schema or self.schema, options, has_folders)

    @property
    def tasks_bound_blocks(self) -> bool:
        """Whether every task can be made small enough for `max_block_bytes`."""
        plan, limit = self.plan, self.request.options.max_block_bytes
        if plan.rows is None or any(file.member and file.member.restart for file in plan.files):
            return False
        return bool(((self.sizes(plan) <= limit) | (plan.rows == 1)).all())

    def facts(self) -> Facts:
        """What a full scan knows beyond the schema, for merging that with others."""
        if self.inference.origin is not Origin.SCANNED:
            return {}
        added = [(name,) for name in self.folder_columns]
        return facts_of_shapes(self.inference.shapes, [*self._schemas.overridden, *added])

    @property
    def own_schema(self) -> pa.Schema:
        """`schema`, less the column of nulls that rows without any column get."""
        return self._schemas.chosen

    @property
    def folder_columns(self) -> set[str]:
        return set[str]().union(*self._partitions.values())

    def file_counts(self) -> Iterator[FileCounts]:
        return file_counts(self._look)

    def profile(self) -> Profile:
        return profile_of(self.request, self.plan, self.inference)

    def select(self, names: Sequence[str], schema: pa.Schema) -> pa.Schema:
        return self._schemas.select(names, schema)

    def read_spec(self, output: pa.Schema, max_block_bytes: int) -> ReadSpec:
        """How to read the columns of `output`, which may have more JSON text than `schema`."""
        return ReadSpec(
            self.request.location.store,
            self.request.options.for_tasks(),
            self._schemas.row_spec(output),
            pack(output),
            max_block_bytes,
            self._bad_lines if self.plan.rows is None else None,
        )

    def task(
        self, spec: ReadSpec, plan: Plan, start: int, stop: int, row_limit: int | None = None
    ) -> Task:
        share, known = plan.share(start, stop), self._partitions
        partitions = {file.path: known[file.path] for file in share.files if file.path in known}
        return Task(spec, share, partitions, row_limit)

    def _make_schema(self) -> None:
        self._schemas = Schemas(
            self.inference,
            self.request.options,
            self._overrides,
            self._partitions,
            has_rows=self.report.rows != 0,
            may_lack_fields=self.request.is_continued,
        )
        self.schema = self._schemas.output

    def _report_json_text(self) -> None:
        kept = set(json_text_paths(self.schema))
        self.reasons = {path: why for path, why in self.inference.reasons.items() if path in kept}
        texts = {path_text(path): why for path, why in self.reasons.items()}
        self.report = replace(self.report, json_text_fields=texts)
        asked = {path_text(path) for path in self._schemas.overridden}
        unasked = {path: why for path, why in texts.items() if path not in asked}
        warn_about(replace(self.report, json_text_fields=unasked))

    def _save_bad_lines(self) -> None:
        if self._bad_lines and self.report.bad_lines:
            spec = self.read_spec(pa.schema([]), MAX_RANGE_BYTES)
            spec = replace(spec, rows=self._schemas.judging_spec(), bad_lines=self._bad_lines)
            save_bad_lines(self.plan, spec, self.request.mapper)

    def _finish_plan(self) -> None:
        request, plan = self.request, self.plan
        if (limit := request.options.max_block_bytes) is not None:
            spec = spec_of_pass(request, self._look.spec)
            plan = refined(plan, limit, self.sizes, spec, request.mapper)
        plan = plan.where(np.asarray(plan.rows) > 0)
        self.plan = plan.with_row_ids() if request.options.include_row_id else plan
