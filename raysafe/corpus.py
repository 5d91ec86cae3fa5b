"""The reader as its callers see it: files with their schema, report and plan. It needs no Ray."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.advice import option
from raysafe.blocks.fields import FieldPath, path_text
from raysafe.blocks.json_text import json_text_paths
from raysafe.decode.row_spec import pack
from raysafe.decode.widths import widths_of
from raysafe.errors import DataError
from raysafe.framing.ranges import MAX_RANGE_BYTES
from raysafe.framing.text import Texts
from raysafe.listing import Finder
from raysafe.messages import listed, place, printable
from raysafe.options import Options
from raysafe.policies import OnBadFiles
from raysafe.read import plan as column
from raysafe.read.census import CensusSpec, census_of_plan, census_of_sample
from raysafe.read.columns import Partition, hive_partition, partitions_of, require_utf8
from raysafe.read.mixed_types import StoredKinds, kinds_to_keep, mixed_fields
from raysafe.read.plan import Plan, scanned_plan, unscanned_plan
from raysafe.read.profile import FieldProfile, Profile, outline_of, profile_ranges
from raysafe.read.save_bad_lines import save_bad_lines
from raysafe.read.schemas import Schemas, observed_columns
from raysafe.read.tables import ReadSpec
from raysafe.read.task import Task
from raysafe.scan import inference
from raysafe.scan.bad_lines import Keeper
from raysafe.scan.full_scan import FullScan, grid_for, power_of_two, progress_bar
from raysafe.scan.inference import Inference
from raysafe.scan.range_scan import ScanSpec
from raysafe.scan.report import Report, warn_about
from raysafe.scan.sample import glance, sample, sampled_ranges
from raysafe.scan.schema_file import declared_schema
from raysafe.scan.tasks import Mapper, for_size, task_bytes
from raysafe.schema.merge import Facts, facts_of_shapes
from raysafe.schema.mixed import RESCUED, Census
from raysafe.schema.origin import Origin
from raysafe.schema.overrides import checked_overrides
from raysafe.stores.files import File
from raysafe.stores.paths import Location, resolve_beside

logger = logging.getLogger("raysafe")

_LONG_TASK_BYTES = 1 << 30
_PLENTY_TASKS = 256


@dataclass(frozen=True)
class Request:
    """What the user asked to read."""

    location: Location
    options: Options
    mapper: Mapper = map
    parse_partition: Callable[[str], Partition] | None = hive_partition
    shows_progress: bool = True
    always_counts: bool = False  # Pass over the data even if the schema does not need that.
    settles_types: bool = True  # Or else the caller will, once it knows the types of its output.
    needs_rows: bool = True  # Bad lines without any row are an error.
    is_continued: bool = False  # Earlier data had the rows and the fields that these may lack.
    follows_objects: bool = False  # Earlier rows were objects, so any other row is a bad line.

    def keeper(self) -> Keeper | None:
        if self.options.bad_lines_path is None:
            return None
        store, (folder,), _ = resolve_beside(self.options.bad_lines_path, self.location.store)
        return Keeper(store, folder)

    def finder(self) -> Finder:
        return Finder(self.location.store, self.location.paths, self.options)

    def stored_files(self, finder: Finder) -> list[File]:
        """The folder for bad lines may lie among the input, or be the input's."""
        keeper = self.keeper()
        return [file for file in finder.stored_files() if not (keeper and keeper.owns(file.path))]

    def list_files(self) -> list[File]:
        finder = self.finder()
        return finder.all_of(self.stored_files(finder))


class FileCounts(NamedTuple):
    """What a pass over the data found in one file."""

    file: File
    rows: int
    has_objects: bool
    may_have_bad_lines: bool
    is_damaged: bool


class Corpus:
    """Scans the files as far as the options ask, and settles the schema and the plan."""

    def __init__(self, request: Request, files: Sequence[File]) -> None:
        self.request, options = request, request.options
        overrides = checked_overrides(options.schema_overrides)
        declared = declared_schema(options.schema)
        self._keeper = request.keeper()
        if self._keeper:
            self._keeper.store.make_folder(self._keeper.folder)
        parse = request.parse_partition
        self._partitions = partitions_of(files, parse) if parse else {}
        if options.path_column:
            for file in files:
                require_utf8(file.name, file.name, f"leave out {option('include_paths')}")
        self._scan = ScanSpec(
            request.location.store,
            replace(options.for_tasks(), columns=observed_columns(options)),
            grid_for(files, options.max_block_bytes),
            counts_items=options.max_block_bytes is not None,
            follows_objects=request.follows_objects,
        )

        # Line numbers, ids and damage are known only after a pass over the data.
        is_counted = (
            options.scans
            or options.include_line_numbers
            or options.on_bad_files is not OnBadFiles.ERROR
        )
        is_counted |= request.always_counts or bool(options.include_row_id)
        self._sampled_files: Sequence[File] = ()
        self._damaged: set[str] = set()  # Paths.
        self.report = Report(len(files), sum(file.size for file in files))
        if is_counted:
            self.inference, self.plan = self._survey(files, declared)
        else:
            self.inference, self.plan = self._guess(files, declared), unscanned_plan(files, options)
        self._whole_plan = self.plan if request.always_counts else None  # With rowless ranges.
        self._overrides = overrides
        self._make_schema()
        if request.settles_types:
            self.settle_types({})
        if is_counted:
            self._finish_plan()
        self._warn_about_long_tasks()

    def settle_types(self, stored: StoredKinds) -> None:
        """Deal with fields of mixed scalars, as `on_mixed_types` says, and warn of what remains."""
        options, found = self.request.options, self.inference
        columns = [name for name in self.schema.names if not (options.rescues and name == RESCUED)]
        mixed = mixed_fields(found, columns, self._schemas.overridden, stored)
        may_override = not self.request.is_continued
        if kept := kinds_to_keep(options.on_mixed_types, mixed, stored, self._census, may_override):
            self.inference = found.with_kept_kinds(kept, options.max_struct_keys)
            self._make_schema()
        self._report_json_text()

    def sizes(self, plan: Plan, schema: pa.Schema | None = None) -> np.ndarray:
        """Each range's Arrow size: an upper bound if it was scanned under `max_block_bytes`."""
        ranges, options = plan.ranges, self.request.options
        text = ranges[:, column.TEXT_BYTES] * (2 if options.include_record else 1)
        if plan.rows is None:
            return text
        widths = widths_of(schema or self.schema)
        row = widths.row
        if options.include_paths or self._partitions:
            row += 2 * max(len(file.path.encode(errors="replace")) for file in plan.files)
        slots = plan.rows * row + ranges[:, column.ITEMS] * widths.item + widths.table
        return np.asarray(text + np.ceil(slots).astype(np.int64))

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
        """For a request that `always_counts`."""
        plan = self._whole_plan
        assert plan is not None
        owners, count = plan.ranges[:, column.FILE], len(plan.files)
        rows = np.bincount(owners, plan.rows, count).astype(np.int64).tolist()
        are_dirty = (np.bincount(owners, plan.are_dirty(), count) > 0).tolist()
        for file, its_rows, is_dirty in zip(plan.files, rows, are_dirty, strict=True):
            has_objects = its_rows > 0 and plan.rows_column == column.OBJECTS
            yield FileCounts(file, its_rows, has_objects, is_dirty, file.path in self._damaged)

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
            self._keeper if self.plan.rows is None else None,
        )

    def task(
        self, spec: ReadSpec, plan: Plan, start: int, stop: int, row_limit: int | None = None
    ) -> Task:
        share, known = plan.share(start, stop), self._partitions
        partitions = {file.path: known[file.path] for file in share.files if file.path in known}
        return Task(spec, share, partitions, row_limit)

    def profile(self) -> Profile:
        """Counts for each field of a scanned input."""
        request, plan, outline = self.request, self.plan, outline_of(self.inference.shapes)
        text_bytes = plan.ranges[:, column.TEXT_BYTES]
        size, total = int(text_bytes.sum()), Profile(FieldProfile(outline))
        cuts = plan.cuts(-(-size // task_bytes(size)), text_bytes, None) if size else []
        store, options = request.location.store, request.options.for_tasks()
        work = partial(profile_ranges, store, options, outline, self.inference.wraps_rows)
        tasks = (plan.between(start, stop) for start, stop in pairwise(cuts))
        results = for_size(request.mapper, self.report.bytes)(work, tasks)
        with progress_bar("Profiling", size, request.shows_progress) as advance:
            for (start, stop), profile in zip(pairwise(cuts), results, strict=True):
                total.merge(profile)
                advance(int(text_bytes[start:stop].sum()))
        return total

    def _make_schema(self) -> None:
        self._schemas = Schemas(
            self.inference,
            self.request.options,
            self._overrides,
            self._partitions,
            self.report.rows != 0,
            self.request.is_continued,
        )
        self.schema = self._schemas.output

    def _census(self, paths: Sequence[FieldPath]) -> Census:
        request, found = self.request, self.inference
        spec = CensusSpec(request.location.store, self._scan.options, paths, found.wraps_rows)
        if found.origin is Origin.SCANNED:
            return census_of_plan(spec, self.plan, request.mapper, request.shows_progress)
        ranges, share = sampled_ranges(self._scan, self._sampled_files)
        return census_of_sample(spec, [each for _, each in ranges], share)

    def _survey(self, files: Sequence[File], declared: pa.Schema | None) -> tuple[Inference, Plan]:
        options, request = self.request.options, self.request
        spec = self._scan if options.scans else self._counting(self._scan)
        full_scan = FullScan(spec, request.mapper, request.shows_progress)
        plan, found = scanned_plan(files, full_scan.run(files)), full_scan.total.found
        self.report = replace(
            self.report,
            rows=found.rows,
            longest_row=found.longest_row,
            bad_lines=found.bad_total,
            first_bad_lines=tuple(found.first_bad_lines()),
            repairs=found.repairs,
            cached_files=full_scan.cached_files,
            bad_files=tuple(full_scan.total.bad_files),
        )
        self._damaged = full_scan.total.damaged_paths
        if inference.wraps_rows(found):
            plan = replace(plan, rows_column=column.OTHERS)
        if request.needs_rows and not request.is_continued:
            inference.require_rows(found)
        if options.scans:
            inference.advise_on_inner_rows(found, spec, files)
            keys = options.max_struct_keys
            return inference.infer(
                found, Origin.SCANNED, keys, lambda at: place(files[at.file].name, at.line)
            ), plan
        empty = {bad.path for bad in self.report.bad_files if not bad.rows_kept}
        guess = self._guess([file for file in files if file.name not in empty], declared)
        is_item = inference.wraps_rows(found) and guess.schema.names in ([], ["item"])
        return replace(guess, wraps_rows=is_item), plan

    def _guess(self, files: Sequence[File], declared: pa.Schema | None) -> Inference:
        """The schema without a full scan."""
        if self.request.options.columns == ():
            found = glance(self._counting(self._scan), files)
            return Inference(pa.schema([]), Origin.DECLARED, inference.wraps_rows(found))
        if declared is not None:
            return Inference(declared, Origin.DECLARED)
        self._sampled_files = files
        found, keys = sample(self._scan, files), self.request.options.max_struct_keys
        if not self.request.is_continued:
            inference.require_rows(found)
        inference.advise_on_inner_rows(found, self._scan, files)
        return inference.infer(
            found, Origin.SAMPLED, keys, lambda at: printable(files[at.file].name)
        )

    @staticmethod
    def _counting(spec: ScanSpec) -> ScanSpec:
        return replace(spec, options=replace(spec.options, columns=()))

    def _report_json_text(self) -> None:
        kept = set(json_text_paths(self.schema))
        self.reasons: dict[FieldPath, str] = {
            p: why for p, why in self.inference.reasons.items() if p in kept
        }
        texts = {path_text(path): why for path, why in self.reasons.items()}
        self.report = replace(self.report, json_text_fields=texts)
        asked = {path_text(path) for path in self._schemas.overridden}
        unasked = {path: why for path, why in texts.items() if path not in asked}
        warn_about(replace(self.report, json_text_fields=unasked))

    def _finish_plan(self) -> None:
        if self._keeper and self.report.bad_lines:
            spec = self.read_spec(pa.schema([]), MAX_RANGE_BYTES)
            spec = replace(spec, rows=self._schemas.judging_spec(), keeper=self._keeper)
            save_bad_lines(self.plan, spec, self.request.mapper)
        self._refine_plan()
        self.plan = self.plan.where(np.asarray(self.plan.rows) > 0)
        if self.request.options.include_row_id:
            self.plan = self.plan.with_row_ids()

    def _refine_plan(self) -> None:
        """Scan again on a finer grid where a range of several rows might pass `max_block_bytes`.

        Ray joins a task's blocks, so only small tasks give small blocks. How much room nulls take
        is known only once the schema is.
        """
        limit, spec = self.request.options.max_block_bytes, self._scan
        spec = spec if self.request.options.scans else self._counting(spec)
        while limit is not None and spec.grid.text > 1:
            plan, sizes = self.plan, self.sizes(self.plan)
            can_cut = np.array([plan.layout(i).form.is_seekable for i in range(len(plan.files))])
            is_large = (
                (sizes > limit) & (np.asarray(plan.rows) > 1) & can_cut[plan.ranges[:, column.FILE]]
            )
            if not is_large.any():
                return
            fitting = (plan.ranges[is_large, column.TEXT_BYTES] * limit // sizes[is_large]).min()
            cell = power_of_two(min(int(fitting), spec.grid.text) // 2)
            spec = replace(spec, grid=spec.grid._replace(text=cell))
            finer = scanned_plan(
                plan.files, FullScan(spec, self.request.mapper, False).run(plan.files)
            )
            if len(finer.ranges) == len(plan.ranges) and cell < limit // 1024:
                return  # Several rows on one line cannot be cut.
            self.plan = replace(finer, rows_column=plan.rows_column)

    def _warn_about_long_tasks(self) -> None:
        """About what one task must read alone, unless enough other files keep the CPUs busy."""
        plan, request = self.plan, self.request
        lengths = plan.ranges[:, column.STOP] - plan.ranges[:, column.START]
        most = max(_LONG_TASK_BYTES, lengths.sum() // _PLENTY_TASKS)
        streams = plan.streams() if lengths.sum() > most else np.zeros(0, int)
        names = []
        for index in np.flatnonzero(np.bincount(streams, lengths[: len(streams)]) > most).tolist():
            file = plan.files[index]
            is_whole = file.member is not None or np.count_nonzero(streams == index) == 1
            if not is_whole and plan.rows is None:
                with contextlib.suppress(DataError):
                    texts = Texts(request.location.store, request.options)
                    is_whole = not texts.glance(file).is_shared
            names += [file.name] if is_whole else []
        if names:
            logger.warning(
                "These files cannot be cut, so each is read on one CPU: %s. A full scan can cut "
                "arrays, gzip, and zstd of many frames.",
                listed(names, 3),
            )
