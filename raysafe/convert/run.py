"""JSON to Parquet, JSONL or a Delta table, whole or only as far as it is new."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa

from raysafe.advice import cure
from raysafe.blocks.fields import FieldPath, path_text, spellings
from raysafe.convert import retyping, settings
from raysafe.convert.expiry import Expiry
from raysafe.convert.losses import warn_about_losses
from raysafe.convert.migrations.older_sources import hash_older_sources
from raysafe.convert.migrations.versions import load_manifest
from raysafe.convert.outcome import Outcome, field_changes
from raysafe.convert.output_schema import settle_schema
from raysafe.convert.overlap import refuse_overlap
from raysafe.convert.sources.names import Input, inputs_of, with_rotations
from raysafe.convert.sources.record import SourceRecorder
from raysafe.convert.sources.scanned import Scanned, scanned_sources, warn_about_harmed
from raysafe.convert.sources.steps import Item, SourcePlan, Step, everything_new, plan_sources
from raysafe.convert.target import Target
from raysafe.convert.tasks import Done, run_tasks
from raysafe.corpus.reader import Reader
from raysafe.corpus.request import Request
from raysafe.corpus.scanning import scan_input
from raysafe.decode.row_spec import ITEM
from raysafe.policies import Infer, OnBadFiles
from raysafe.read.columns import partitions_of
from raysafe.schema.merge import Part
from raysafe.stores.files import File
from raysafe.tasks.mapping import for_size
from raysafe.write.destinations.destination import Destination
from raysafe.write.destinations.journal import SUCCESS
from raysafe.write.files import DataFile
from raysafe.write.manifest.entries import START_AFRESH, Manifest, Source
from raysafe.write.mode import Mode, require_empty
from raysafe.write.outputs import RECORD
from raysafe.write.partitioning.partitions import check_partition_types, require_partition_columns
from raysafe.write.stored_files import StoredFiles
from raysafe.write.transaction import Transaction

COMMIT_SECONDS = 5  # An append publishes its finished sources this often, so a kill loses little.
MOST_SHARE_IN_COMMITS = 0.1  # Commits may take this share of a run's time.

NOT_EMPTY = (
    f"Pass {cure(append=True)} to add what is new, or name another folder. Or pass "
    f"{cure(overwrite=True)} to replace its files, which loses every row that is not in this input."
)
_NO_MANIFEST = (
    "It has no manifest that says where its rows came from, so nothing can be appended. Name "
    f"another folder. {START_AFRESH}"
)


def convert(request: Request, target: Target) -> Outcome:
    shaping = settings.settings_of(request, target)
    request = request_for_format(request, target, shaping)
    with target.open() as destination:
        if target.mode is Mode.ERROR:
            require_empty(destination, NOT_EMPTY)
        conversion = _Conversion(request, target, destination, shaping)
        if target.mode is not Mode.APPEND or destination.contents.manifest is None:
            return conversion.run()
        with settings.telling_what_is_fixed(destination.name):
            return conversion.run()


def request_for_format(request: Request, target: Target, shaping: settings.Settings) -> Request:
    """A format without a schema gets the records as they are, and no column."""
    if target.format.has_schema:
        return request
    settings.require_only_records(shaping)
    options = replace(request.options, columns=(), include_record=RECORD, infer=Infer.FULL)
    return replace(request, options=options, parse_partition=None)


class CommitTimer:
    """Says when an append should publish what it has finished. Slow commits come less often."""

    def __init__(self) -> None:
        self._due = time.monotonic() + COMMIT_SECONDS

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        now = time.monotonic()
        self._due = now + max(COMMIT_SECONDS, (now - began) / MOST_SHARE_IN_COMMITS)


class _Conversion:
    """One run, from the listing to the last commit."""

    def __init__(
        self, request: Request, target: Target, destination: Destination, shaping: settings.Settings
    ) -> None:
        self._request, self._target = request, target
        self._outcome = Outcome(destination.path, target.format.title, target.appends)
        self._finder = request.finder(follows_logs=target.appends)
        self._inputs = self._list_inputs()
        refuse_overlap(request, target, destination, (each.file for each in self._inputs.values()))
        manifest = self._manifest_to_keep(destination, shaping)
        self._stored = StoredFiles(
            destination, target.format, target.mode, request.mapper, manifest
        )
        if manifest is not None:
            self._inputs = with_rotations(self._inputs, manifest)
            settings.require_compatible(
                manifest.settings, shaping, destination.name, self._is_stored
            )
        self._transaction = Transaction(self._stored, target.partition_by, target.limits)
        self._old_rows = self._stored.rows_by_source()
        self._reread: set[str] = set()  # The sources whose stored values cannot be retyped.
        self._lossy_fields: set[FieldPath] = set()  # The fields that hold those values.
        if manifest is not None and manifest.settings != shaping:
            self._begin_retyping(manifest)
            manifest.settings = shaping
        self._record = None if manifest is None else SourceRecorder(request, manifest)
        self._scanned: dict[str, Scanned] = {}  # By id, the sources that are read.

    def run(self) -> Outcome:
        transaction, outcome = self._transaction, self._outcome
        source_plan = self._plan_sources()
        reader = self._scan(source_plan)
        self._require_reread(source_plan)
        self._count(source_plan)
        if self._record:
            self._record.begin(source_plan, self._scanned)
        if reader is not None:
            self._convert(reader, _to_read(source_plan))
        else:
            if self._record:
                self._record.finish_all()
            if not transaction.is_up_to_date():
                transaction.commit([])
        if self._target.appends:
            transaction.join_small_files()
        outcome.joined_files = transaction.effects.joined_files
        outcome.rewritten_files = transaction.effects.rewritten_files
        outcome.expired_rows = max(outcome.expired_rows, transaction.effects.expired_rows)
        outcome.changed_fields = field_changes(transaction.effects.changed_fields)
        return outcome

    def _is_stored(self, name: str) -> bool:
        """A name that is a tuple of keys is saved as its text, which tells nothing."""
        paths = [*self._stored.fields(), *((each,) for each in self._target.partition_by)]
        return name.startswith("(") or bool(spellings(name, paths))

    def _list_inputs(self) -> dict[str, Input]:
        store = self._request.location.store
        inputs = inputs_of(store, self._request.stored_files(self._finder))
        if not self._target.appends:
            return inputs
        # A time in whole seconds would miss a quick change, so each needs its version now.
        files = store.each(store.with_version, (each.file for each in inputs.values()))
        pairs = zip(inputs.values(), files, strict=True)
        return {each.name: each._replace(file=file) for each, file in pairs}

    def _manifest_to_keep(
        self, destination: Destination, shaping: settings.Settings
    ) -> Manifest | None:
        """The manifest that the run starts from. Only an append has one."""
        target = self._target
        if target.overwrites:
            old = warn_about_losses(self._request, target, destination, self._inputs)
            fresh = Manifest(serial=old.serial if old else 0, settings=shaping)
            return fresh if target.appends else None
        if not target.appends:
            return None
        files = {name: each.file for name, each in self._inputs.items()}
        manifest = load_manifest(destination, files)
        if manifest is None and destination.entries() != [SUCCESS]:
            require_empty(destination, _NO_MANIFEST)
        return manifest or Manifest(settings=shaping)

    def _plan_sources(self) -> SourcePlan:
        request, target, manifest = self._request, self._target, self._stored.manifest
        if manifest is None:
            return everything_new(self._inputs)
        hash_older_sources(request, self._stored, self._inputs, target.on_changed_source)
        return plan_sources(
            request,
            manifest,
            self._old_rows,
            self._inputs,
            target.on_changed_source,
            target.on_known_text,
        )

    def _begin_retyping(self, manifest: Manifest) -> None:
        """Retype the stored files, unless some sources must first take their rows out of them."""

        def lossy_fields(schema: pa.Schema) -> list[FieldPath]:
            paths = retyping.fields_that_need_sources(schema, options, in_folders)
            self._lossy_fields.update(paths)
            return paths

        options, in_folders = self._request.options, self._folder_columns()
        self._reread = self._stored.sources_with_values(lossy_fields)
        untraced = {key for key, source in manifest.sources.items() if source.untraced_rows}
        if unknown := self._reread - (manifest.sources.keys() - untraced):
            rows = sum(self._old_rows[source_id] for source_id in unknown | untraced)
            raise retyping.lost_digits_error(self._lossy_fields, rows)
        for source_id in self._reread:
            manifest.sources[source_id].lacks_rows = True
        if not self._reread:
            self._retype()

    def _require_reread(self, source_plan: SourcePlan) -> None:
        missing = self._reread - {item.source_id for item in source_plan.items if item.drops_rows}
        if missing:
            rows = sum(self._old_rows[source_id] for source_id in missing)
            raise retyping.lost_digits_error(self._lossy_fields, rows)

    def _retype(self) -> None:
        options, in_folders = self._request.options, self._folder_columns()
        edit_for = partial(retyping.retyping_for, options=options, in_folders=in_folders)
        self._stored.edit(edit_for)

    def _folder_columns(self) -> set[str]:
        """The columns that are folders of the input or of the output."""
        parse, columns = self._request.parse_partition, set(self._target.partition_by)
        if parse is not None:
            files = [each.file for each in self._inputs.values()]
            columns.update(*partitions_of(files, parse).values())
        return columns

    def _scan(self, source_plan: SourcePlan) -> Reader | None:
        """Sources that would lose rows to damage are put on hold in the plan."""
        items, has_known = _to_read(source_plan), any(item.earlier for item in source_plan.items)
        held = [item for item in source_plan.items if item.step is Step.HOLD]
        if self._request.options.on_bad_files is OnBadFiles.ERROR:
            items += held  # The scan then reports their damage.
        files = self._finder.all_of([item.file for item in items], may_be_none=has_known)
        reader = self._scan_files(items, files)
        if reader is not None:
            self._outcome.report = reader.report
        harmed = [item for item in items if item.drops_rows and self._has_lost_rows(item)]
        if harmed:
            for at, item in enumerate(source_plan.items):
                if item in harmed:
                    source_plan.items[at] = replace(item, step=Step.HOLD)
            paths = {item.file.path for item in harmed}
            sound = [file for file in files if file.stored.path not in paths]
            reader = self._scan_files(_to_read(source_plan), sound)
        if held or harmed:
            warn_about_harmed(item.file for item in [*held, *harmed])
        return reader

    def _scan_files(self, items: list[Item], files: list[File]) -> Reader | None:
        self._scanned = {}
        if not items:
            return None
        counts_rows = self._target.appends or not self._target.format.has_schema
        scanned = scan_input(self._request, files, counts_rows, self._follows_objects(items))
        follows_rows = bool(self._known_sources() or self._old_rows)
        if not follows_rows:
            scanned.require_rows()
        reader = Reader(scanned, follows_rows)
        reader.finish_plan()
        if self._target.appends:
            self._scanned = scanned_sources({item.source_id: item.file for item in items}, reader)
        return reader

    def _has_lost_rows(self, item: Item) -> bool:
        found, old_rows = self._scanned[item.source_id], self._old_rows[item.source_id]
        return found.has_lost_rows(old_rows, item.earlier, self._request)

    def _count(self, source_plan: SourcePlan) -> None:
        steps, outcome = Counter(item.step for item in source_plan.items), self._outcome
        outcome.new_sources, outcome.unchanged_sources = steps[Step.ADD], steps[Step.LEAVE]
        outcome.grown_sources = steps[Step.RESUME]
        outcome.replaced_sources = steps[Step.REDO] + steps[Step.REPLACE]
        outcome.renamed_sources = [item.file.name for item in source_plan.items if item.is_renamed]

    def _known_sources(self) -> dict[str, Source]:
        return self._stored.manifest.sources if self._stored.manifest else {}

    def _follows_objects(self, items: list[Item]) -> bool:
        """Whether the rows that stay in the output are objects. Other rows are then bad lines."""
        known = self._known_sources()
        dropped = {item.source_id for item in items if item.drops_rows}
        staying = [known.get(each) for each in self._old_rows if each not in dropped]
        have_objects = {source.has_objects if source else None for source in staying}
        if True in have_objects:
            return True
        if None in have_objects and self._target.format.has_schema:
            return (ITEM,) not in self._stored.fields()
        return False

    def _convert(self, reader: Reader, items: list[Item]) -> None:
        request, transaction, outcome = self._request, self._transaction, self._outcome
        stale = {item.source_id for item in items if item.drops_rows} & self._old_rows.keys()
        self._stored.drop_sources(stale)
        if self._reread:
            self._retype()
        if self._target.format.has_schema:
            schema = self._settle_schema(reader, has_dropped_rows=bool(stale))
        else:
            reader.settle_types()
            schema = reader.schema
        if outcome.report.files == reader.report.files:  # Or else some sources are on hold.
            outcome.report = reader.report
        mapper = request.mapper
        if not self._target.uses_cluster:
            mapper = for_size(mapper, reader.report.bytes)
        ids = {item.file.path: item.source_id for item in items} if self._target.appends else None
        redone = (item.source_id for item in items if item.drops_rows)
        replacing = {source_id for source_id in redone if self._scanned[source_id].rows}
        results = run_tasks(reader, schema, transaction.stager, ids, mapper)
        self._publish(results, replacing, Expiry(items))
        transaction.warn(reader.folder_columns)

    def _settle_schema(self, reader: Reader, has_dropped_rows: bool) -> pa.Schema:
        partition_by = self._target.partition_by
        schema = settle_schema(reader, self._transaction, partition_by, has_dropped_rows)
        check_partition_types(schema, partition_by)
        if self._transaction.is_first and reader.report.rows != 0:
            require_partition_columns([schema], (), partition_by)
        self._transaction.settle_partition_types(Part(schema, reader.facts()))
        self._outcome.rescued_values = {path_text(path): n for path, n in reader.rescued.items()}
        return schema

    def _publish(self, results: Iterable[Done], replacing: set[str], expiry: Expiry) -> None:
        """Old rows go with the first commit, so that waits for all the sources `replacing` them."""
        staged: list[DataFile] = []
        finished: set[str] = set()
        timer = CommitTimer()
        for done in results:
            staged += expiry.without_expired(self._transaction.stager, done.staged)
            finished |= done.sources
            replacing = replacing - done.sources
            may_commit = self._target.mode is Mode.APPEND and done.ends_a_source and not replacing
            if may_commit and not done.is_last and timer.is_due():
                with timer.timing():
                    if self._record:
                        self._record.finish(finished)
                    self._commit(staged, is_last=False)
                staged, finished = [], set()
        if self._record:
            self._record.finish_all()
        self._commit(staged, is_last=True)
        self._outcome.expired_rows = expiry.dropped_rows

    def _commit(self, staged: list[DataFile], is_last: bool) -> None:
        self._transaction.commit(staged, is_last)
        self._outcome.rows += sum(file.rows for file in staged)
        self._outcome.output_files += len(staged)


def _to_read(source_plan: SourcePlan) -> list[Item]:
    return [item for item in source_plan.items if item.step not in (Step.LEAVE, Step.HOLD)]
