"""JSON to an output of Parquet or JSONL files, whole or only as far as it is new."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, spellings
from raysafe.blocks.json_text import json_text_paths, with_json_text
from raysafe.convert import settings, sources
from raysafe.convert.overlap import refuse_overlap
from raysafe.convert.target import RECORD, Target
from raysafe.convert.tasks import Done, run_tasks
from raysafe.corpus import Corpus
from raysafe.decode.row_spec import ITEM
from raysafe.policies import Infer
from raysafe.read.request import Request
from raysafe.scan.report import Report
from raysafe.scan.tasks import for_size
from raysafe.schema.merge import Part
from raysafe.stores.files import File
from raysafe.write.destination import Destination
from raysafe.write.files import DataFile
from raysafe.write.folder import Folder
from raysafe.write.journal import SUCCESS
from raysafe.write.manifest import Manifest
from raysafe.write.partitions import check_partition_types, require_partition_columns
from raysafe.write.pipeline import Mode, Write, require_empty

COMMIT_SECONDS = 5  # An append publishes its finished sources this often, so a kill loses little.
MOST_SHARE_IN_COMMITS = 0.1  # Of a run's time.

_NOT_EMPTY = (
    "Pass --append to add what is new or --overwrite to replace its files, or name another folder."
)
_NO_MANIFEST = (
    "It has no manifest that says where its rows came from, so nothing can be appended. Name "
    "another folder, or start afresh with --append --overwrite, which keeps only the rows of the "
    "sources that it is given."
)


@dataclass
class Outcome:
    """What a conversion has done."""

    report: Report = field(default_factory=lambda: Report(0, 0, 0, 0, bad_lines=0, repairs=0))
    rows: int = 0
    files: int = 0
    new_sources: int = 0
    unchanged_sources: int = 0
    replaced_sources: int = 0
    rewritten_files: int = 0
    changed_fields: dict[FieldPath, tuple[str | None, str]] = field(default_factory=dict)


def convert(request: Request, target: Target) -> Outcome:
    shaping = settings.settings_of(request, target)
    if not target.format.has_schema:
        settings.require_only_records(shaping)
        options = replace(request.options, columns=(), include_record=RECORD, infer=Infer.FULL)
        request = replace(request, options=options, parse_partition=None, always_counts=True)
    if target.appends:
        request = replace(request, always_counts=True)
    store, (path,), _ = target.location
    with Folder(store, path, target.format, marks_success=True) as destination:
        if target.mode is Mode.ERROR:
            require_empty(destination, _NOT_EMPTY)
        return _Conversion(request, target, destination, shaping).run()


class _Conversion:
    """One run, from the listing to the last commit."""

    def __init__(
        self, request: Request, target: Target, destination: Destination, shaping: settings.Settings
    ) -> None:
        self._request, self._target, self._outcome = request, target, Outcome()
        self._finder = request.finder()
        self._listed = self._list_sources()
        refuse_overlap(request, target, self._listed.values())
        self._write = write = Write(
            destination, target.format, target.mode, request.mapper, self._listed
        )
        if write.manifest is not None:
            settings.require_same(write.manifest.settings, shaping, destination.name)
        elif target.appends:
            if not target.overwrites and destination.entries() != [SUCCESS]:
                require_empty(destination, _NO_MANIFEST)
            write.manifest = Manifest(settings=shaping)
        write.begin(target.partition_by)
        self._known = write.manifest.sources if write.manifest else {}
        self._old_rows = write.rows_by_source()
        self._scanned: dict[str, sources.Scanned] = {}  # This run's sources, until they are in.

    def run(self) -> Outcome:
        write, outcome, store = self._write, self._outcome, self._request.location.store
        wanted = {
            source_id: file
            for source_id, file in self._listed.items()
            if not sources.is_done(store, file, self._known.get(source_id), self._request.options)
        }
        outcome.unchanged_sources = len(self._listed) - len(wanted)
        has_known = any(each in self._known or each in self._old_rows for each in self._listed)
        files = self._finder.all_of(wanted.values(), may_be_none=has_known)
        corpus = self._scan(wanted, files) if wanted else None
        if corpus is not None:
            self._convert(corpus, wanted)
        elif not write.is_up_to_date():
            write.commit([])
        outcome.rewritten_files, outcome.changed_fields = (
            write.rewritten_files,
            write.changed_fields,
        )
        return outcome

    def _list_sources(self) -> dict[str, File]:
        store = self._request.location.store
        listed = sources.by_id(store, self._request.stored_files(self._finder))
        if not self._target.appends:
            return listed
        # A time in whole seconds would miss a quick change, so each needs its version now.
        return dict(zip(listed, store.each(store.with_version, listed.values()), strict=True))

    def _scan(self, wanted: dict[str, File], files: list[File]) -> Corpus | None:
        """Sources that would lose rows to damage are taken out of `wanted`, perhaps all."""
        corpus = Corpus(self._continued(wanted), files)
        self._outcome.report = corpus.report
        if not self._target.appends:
            return corpus
        found = sources.scanned(wanted, corpus)
        harmed = [
            source_id
            for source_id, each in found.items()
            if each.has_lost_rows(
                self._old_rows[source_id], self._known.get(source_id), self._request
            )
        ]
        if harmed:
            sources.warn_about_harmed([wanted.pop(source_id) for source_id in harmed])
            if not wanted:
                return None
            paths = {file.path for file in wanted.values()}
            sound = [file for file in files if file.stored.path in paths]
            corpus = Corpus(self._continued(wanted), sound)
            found = sources.scanned(wanted, corpus)
        self._scanned = found
        return corpus

    def _continued(self, wanted: dict[str, File]) -> Request:
        """The request, with what the rows that stay say about the new ones."""
        staying = [self._known.get(name) for name in self._old_rows if name not in wanted]
        kinds = {source.has_objects if source else None for source in staying}
        follows_objects = True in kinds
        if None in kinds and self._target.format.has_schema:
            follows_objects |= ITEM not in self._write.stored_columns()
        is_continued = bool(self._known or self._old_rows)
        return replace(
            self._request,
            is_continued=is_continued,
            follows_objects=follows_objects,
            settles_types=False,
        )

    def _convert(self, corpus: Corpus, wanted: dict[str, File]) -> None:
        request, write, outcome = self._request, self._write, self._outcome
        stale = {name for name in wanted if name in self._old_rows}
        outcome.replaced_sources = len(stale | (wanted.keys() & self._known.keys()))
        outcome.new_sources = len(wanted) - outcome.replaced_sources
        for name in wanted:
            self._known.pop(name, None)
        write.drop_sources(stale)
        if self._target.format.has_schema:
            schema = self._settle_schema(corpus, has_dropped_rows=bool(stale))
        else:
            corpus.settle_types({})
            schema = corpus.schema
        if outcome.report.files == corpus.report.files:  # Or else it also has harmed sources.
            outcome.report = corpus.report
        mapper = request.mapper
        if not self._target.uses_cluster:
            mapper = for_size(mapper, corpus.report.bytes)
        ids = {file.path: name for name, file in wanted.items()} if self._target.appends else None
        replacing = {name for name in stale if self._scanned[name].rows}
        self._publish(run_tasks(corpus, schema, write.stager, ids, mapper), replacing)
        write.warn(corpus.folder_columns)

    def _settle_schema(self, corpus: Corpus, has_dropped_rows: bool) -> pa.Schema:
        """Returns the schema to read under. JSON text comes from the source, not from Arrow."""
        options, partition_by = self._request.options, self._target.partition_by
        may_narrow = self._follows_the_data() if has_dropped_rows else None

        def merge() -> pa.Schema:
            fields = [each for each in corpus.own_schema if each.name not in partition_by]
            part = Part(pa.schema(fields, corpus.schema.metadata), corpus.facts())
            return self._write.settle_schema([part], options.max_struct_keys, may_narrow)

        merged = merge()
        corpus.settle_types(self._write.stored_kinds)
        if corpus.inference.rescued:
            merged = merge()
        check_partition_types(corpus.schema, partition_by)
        if self._write.is_first and corpus.report.rows != 0:
            require_partition_columns(corpus.schema.names, partition_by)
        return with_json_text(corpus.schema, json_text_paths(merged))

    def _follows_the_data(self) -> Callable[[FieldPath], bool]:
        """A test for the fields whose types come from their values, and not from an option."""
        options = self._request.options
        declared = list(options.schema_overrides or ())

        def test(path: FieldPath) -> bool:
            if options.schema is not None or options.columns is not None:
                return False
            return not any(spellings(name, [path]) for name in declared)

        return test

    def _publish(self, results: Iterable[Done], replacing: set[str]) -> None:
        """Old rows go with the first commit, so that waits for all the sources `replacing` them."""
        staged: list[DataFile] = []
        finished: set[str] = set()
        due = time.monotonic() + COMMIT_SECONDS
        for done in results:
            staged += done.staged
            finished |= done.sources
            replacing = replacing - done.sources
            may_commit = self._target.mode is Mode.APPEND and done.ends_a_source and not replacing
            if may_commit and not done.is_last and (began := time.monotonic()) >= due:
                self._commit(staged, finished, is_last=False)
                staged, finished, now = [], set(), time.monotonic()
                due = now + max(COMMIT_SECONDS, (now - began) / MOST_SHARE_IN_COMMITS)
        self._commit(staged, set(self._scanned), is_last=True)

    def _commit(self, staged: list[DataFile], finished: set[str], is_last: bool) -> None:
        for name in sorted(finished):
            self._known[name] = self._scanned.pop(name).entry(self._request.options)
        self._write.commit(staged, is_last)
        self._outcome.rows += sum(file.rows for file in staged)
        self._outcome.files += len(staged)
