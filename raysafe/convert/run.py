"""JSON to a folder of Parquet or JSONL files, whole or only as far as it is new."""

import math
import posixpath
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import pyarrow as pa

from raysafe.blocks.fields import FieldPath
from raysafe.corpus import Corpus, Request
from raysafe.errors import OptionError
from raysafe.io.files import File
from raysafe.io.paths import Location
from raysafe.read import plan as column
from raysafe.read.task import Task
from raysafe.scan.report import Report
from raysafe.scan.survey import progress_bar
from raysafe.scan.tasks import for_size
from raysafe.schema.merge import Part, changed_fields
from raysafe.write import one_schema
from raysafe.write.folder import MANIFEST, SUCCESS, Folder, Move
from raysafe.write.jsonl import JsonLines, is_json_file
from raysafe.write.manifest import Manifest, Source, load_manifest, new_manifest, settings_of
from raysafe.write.parquet import Parquet, is_parquet_file
from raysafe.write.partitions import check_partition_columns
from raysafe.write.publish import named
from raysafe.write.staging import Staged, Stager

TASK_BYTES = 64 << 20
COMMIT_SECONDS = 5  # An append publishes its finished work this often, so a kill loses little.
_MOST_SHARE_IN_COMMITS = 0.1
_FILES_PER_TASK = 4096
_BLOCK_BYTES = 64 << 20
_RECORD = "_record"


@dataclass(frozen=True)
class Target:
    location: Location
    mode: str  # "error", "overwrite" or "append".
    to: str = "parquet"
    partition_by: Sequence[str] = ()
    uses_cluster: bool = False  # Also for a small input.


@dataclass
class Outcome:
    report: Report
    rows: int = 0
    files: int = 0
    new_sources: int = 0
    unchanged_sources: int = 0
    replaced_sources: int = 0
    rewritten_files: int = 0
    changed_fields: dict[FieldPath, tuple[str | None, str]] = field(default_factory=dict)


def convert(request: Request, target: Target) -> Outcome:
    options = request.options
    settings = settings_of(
        options, target.to, target.partition_by, request.parse_partition is not None
    )
    if target.to == "jsonl":
        if unfit := settings.keys() - {
            "--to",
            "--encoding",
            "--lines",
            "--record-path",
            "--key-column",
            "--no-partitions",
        }:
            raise OptionError(
                f"--to jsonl writes the records as they are, so it takes no {min(unfit)}."
            )
        options = replace(options, columns=(), include_record=_RECORD, infer="full")
        request = replace(request, options=options, parse_partition=None, always_counts=True)
    store, (path,), _ = target.location
    with Folder(store, path, is_exclusive=True) as folder:
        if target.mode == "error":
            folder.require_empty(
                "Pass --append to add what is new or --overwrite to replace its files, or name "
                "another folder."
            )
        is_append = target.mode == "append"
        manifest = load_manifest(folder, settings) if is_append else new_manifest(settings)
        return _Run(request, target, folder, manifest).run()


class _Run:
    def __init__(
        self, request: Request, target: Target, folder: Folder, manifest: Manifest
    ) -> None:
        self._request, self._target, self._folder, self._manifest = (
            request,
            target,
            folder,
            manifest,
        )
        self._is_data = is_parquet_file if target.to == "parquet" else is_json_file
        self._old = folder.data_files(self._is_data) if target.mode == "append" else {}
        self._outcome = Outcome(Report(0, 0, 0, 0, bad_lines=0, repairs=0))
        self._stale: set[str] = set()  # Sources whose earlier rows are still in the folder.
        self._replacing: list[Move] = []
        self._numbered = 0

    def run(self) -> Outcome:
        manifest, outcome = self._manifest, self._outcome
        for name in manifest.files.keys() - self._old.keys():  # Deleted by hand: make it anew.
            for source, _ in manifest.files.pop(name):
                manifest.sources.pop(source, None)
        files = self._request.list_files(self._is_done)
        if not files:
            if SUCCESS not in self._folder.entries():
                self._commit([], set(), is_last=True)
            return outcome
        inside = f"{self._folder.path}/"
        if self._target.to == "jsonl" and any(file.path.startswith(inside) for file in files):
            raise OptionError(f"{self._folder.name} holds some of the input. Name another folder.")
        corpus = Corpus(replace(self._request, is_continued=bool(manifest.sources)), files)
        outcome.report = corpus.report
        sources = {file.stored.name: file.stored for file in corpus.plan.files}
        known = {source for runs in manifest.files.values() for source, _ in runs}
        lost = {bad.path for bad in corpus.report.bad_files if not bad.rows_kept}
        self._stale = (sources.keys() & known) - lost  # A skipped file keeps the rows that it had.
        outcome.replaced_sources = len(sources.keys() & (known | manifest.sources.keys()))
        outcome.new_sources = len(sources) - outcome.replaced_sources
        self._stager = self._settle_schema(corpus)
        self._write(corpus, sources)
        return outcome

    def _is_done(self, file: File) -> bool:
        known = self._manifest.sources.get(file.name)
        is_done = known is not None and known.matches(self._request.location.store, file)
        self._outcome.unchanged_sources += is_done
        return is_done

    def _settle_schema(self, corpus: Corpus) -> Stager:
        """Also stages the old files that must be brought to the schema."""
        folder, names, mapper = self._folder, self._target.partition_by, self._request.mapper
        if self._target.to == "jsonl":
            return Stager(folder.store, folder.staging, JsonLines(column=_RECORD))
        old = one_schema.stored_files(folder, names) if self._old else {}
        if names and not old and corpus.report.rows != 0:
            check_partition_columns(corpus.schema, names)
        own = pa.schema([each for each in corpus.schema if each.name not in names])
        parts, max_keys = [Part(own, corpus.facts())], self._request.options.max_struct_keys
        schema = one_schema.merged_schema(folder.store, list(old.values()), parts, mapper, max_keys)
        schema = schema.with_metadata(corpus.schema.metadata) if corpus.schema.metadata else schema
        stager = Stager(folder.store, folder.staging, Parquet(schema=schema), names)
        differing = one_schema.differing(old, schema)
        for each in {id(old[name].schema): old[name].schema for name in differing}.values():
            self._outcome.changed_fields |= changed_fields(each, schema)
        staged = one_schema.rewritten(stager, [old[name] for name in differing], mapper)
        self._replacing = [(file.name, name) for file, name in zip(staged, differing, strict=True)]
        self._outcome.rewritten_files = len(differing)
        return stager

    def _write(self, corpus: Corpus, sources: dict[str, File]) -> None:
        plan, request = corpus.plan, self._request
        text_bytes = plan.ranges[:, column.TEXT_BYTES]
        count = max(math.ceil(text_bytes.sum() / TASK_BYTES), len(plan.files) // _FILES_PER_TASK)
        bounds = list(pairwise(plan.cuts(count, text_bytes, None))) if len(plan.ranges) else []
        spec = corpus.read_spec(corpus.schema, _BLOCK_BYTES)
        tasks = (corpus.task(spec, plan, start, stop) for start, stop in bounds)
        mapper = (
            request.mapper
            if self._target.uses_cluster
            else for_size(request.mapper, corpus.report.bytes)
        )
        owners = [plan.files[index].stored.name for index in plan.ranges[:, column.FILE].tolist()]
        ends = {name: at + 1 for at, name in enumerate(owners)}
        staged: list[Staged] = []
        due = time.monotonic() + COMMIT_SECONDS
        with progress_bar("Writing", int(text_bytes.sum()), request.shows_progress) as advance:
            for (start, stop), files in zip(
                bounds, mapper(partial(_write_task, self._stager), tasks), strict=True
            ):
                staged += files
                advance(int(text_bytes[start:stop].sum()))
                if (
                    self._target.mode == "append"
                    and stop < len(owners)
                    and (now := time.monotonic()) >= due
                ):
                    begun = set(owners[:stop])
                    self._note(sources, begun, {name for name in begun if ends[name] <= stop})
                    self._commit(staged, begun, is_last=False)
                    pause = (time.monotonic() - now) / _MOST_SHARE_IN_COMMITS * (COMMIT_SECONDS > 0)
                    staged, due = [], time.monotonic() + max(COMMIT_SECONDS, pause)
        self._note(sources, set(sources), set(sources))
        self._commit(staged, set(sources), is_last=True)

    def _note(self, sources: dict[str, File], begun: set[str], ended: set[str]) -> None:
        """A source with rows but without an entry is unfinished, and the next run replaces them."""
        for name, file in sources.items():
            if name in ended:
                self._manifest.sources[name] = Source(file.size, file.mtime_ns, file.version)
            elif name in begun:
                self._manifest.sources.pop(name, None)

    def _commit(self, staged: list[Staged], begun: set[str], is_last: bool) -> None:
        folder, manifest, outcome = self._folder, self._manifest, self._outcome
        outcome.rows += sum(file.rows for file in staged)
        outcome.files += len(staged)
        dropped, self._stale = self._stale & begun, self._stale - begun
        deleted = [
            name for name, runs in manifest.files.items() if any(s in dropped for s, _ in runs)
        ]
        staged = self._remains(deleted, dropped) + staged
        replacing, self._replacing = (
            [move for move in self._replacing if move[1] not in deleted],
            [],
        )
        if self._target.mode == "overwrite":
            deleted = [
                name for name in folder.replaced_by(staged, self._is_data) if name != MANIFEST
            ]
        new = named(folder, staged, self._stager.format.suffix, self._numbered) if staged else []
        self._numbered += len(new)
        manifest.files |= {name: file.runs for (_, name), file in zip(new, staged, strict=True)}
        last = [folder.stage(manifest.encode(), MANIFEST), *[folder.stage(b"", SUCCESS)] * is_last]
        folder.commit(new, replacing, deleted, last)

    def _remains(self, names: list[str], dropped: set[str]) -> list[Staged]:
        """Take these files out of the manifest, and stage the rows that other sources gave them."""
        runs = {name: self._manifest.files.pop(name) for name in names}
        shared = [name for name in names if any(source not in dropped for source, _ in runs[name])]
        if not shared:
            return []
        self._outcome.rewritten_files += len(set(shared) - {name for _, name in self._replacing})
        size = sum(self._old[name].size for name in shared if name in self._old)
        files = [(posixpath.join(self._folder.path, name), name, runs[name]) for name in shared]
        work = partial(one_schema.without_sources, self._stager, dropped)
        return [file for each in for_size(self._request.mapper, size)(work, files) for file in each]


def _write_task(stager: Stager, task: Task) -> list[Staged]:
    tables = ((file.stored.name, table) for file, table in task.tables(keeps_files_apart=True))
    return stager((source, _with_columns(table, stager.partition_by)) for source, table in tables)


def _with_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """New data may lack a column by which the folder is partitioned."""
    for name in (name for name in names if name not in table.column_names):
        table = table.append_column(name, pa.nulls(table.num_rows))
    return table
