"""`convert --append`: convert only what is new since the last run."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, spellings
from raysafe.convert import retyping, settings
from raysafe.convert.commit_timer import CommitTimer
from raysafe.convert.expiry import Expiry
from raysafe.convert.losses import warn_about_losses
from raysafe.convert.migrations.older_sources import hash_older_sources
from raysafe.convert.migrations.versions import load_manifest
from raysafe.convert.outcome import Outcome
from raysafe.convert.output_schema import schema_to_read_under
from raysafe.convert.overlap import refuse_overlap
from raysafe.convert.sources.names import inputs_of
from raysafe.convert.sources.record import SourceRecorder
from raysafe.convert.sources.scanned import Scanned, scanned_sources, warn_about_harmed
from raysafe.convert.sources.steps import Item, SourcePlan, Step, plan_sources
from raysafe.convert.sources.survey import survey
from raysafe.convert.target import Target
from raysafe.convert.tasks import Done, run_tasks
from raysafe.corpus.reader import Reader
from raysafe.corpus.request import Request
from raysafe.corpus.scanning import scan_input
from raysafe.decode.row_spec import ITEM
from raysafe.policies import OnBadFiles
from raysafe.read.columns import partitions_of
from raysafe.stores.files import File
from raysafe.stores.identity import file_id
from raysafe.write.destinations.destination import Destination
from raysafe.write.destinations.journal import SUCCESS
from raysafe.write.files import DataFile
from raysafe.write.manifest.entries import START_AFRESH, Manifest
from raysafe.write.mode import Mode, require_empty
from raysafe.write.stored_files import StoredFiles
from raysafe.write.transaction import Transaction

logger = logging.getLogger("raysafe")

_NO_MANIFEST = (
    "It has no manifest that says where its rows came from, so nothing can be appended. Name "
    f"another folder. {START_AFRESH}"
)


def append(
    request: Request, target: Target, destination: Destination, shaping: settings.Settings
) -> Outcome:
    appending = _Append(request, target, destination, shaping)
    if target.overwrites or destination.contents.manifest is None:
        return appending.run()
    with settings.telling_what_is_fixed(destination.name):
        return appending.run()


class _Append:
    """One run, from the listing to the last commit."""

    def __init__(
        self, request: Request, target: Target, destination: Destination, shaping: settings.Settings
    ) -> None:
        self._request, self._target = request, target
        self._outcome = Outcome(destination.path, target.format.title, is_append=True)
        self._finder = request.finder(follows_logs=True)
        store = request.location.store
        # A time in whole seconds would miss a quick change, so each file needs its version now.
        files = store.each(store.with_version, request.stored_files(self._finder))
        refuse_overlap(request, target, destination, files)
        self._manifest = manifest = self._manifest_to_keep(destination, shaping, files)
        self._inputs = inputs_of(store, files, manifest)
        self._stored = StoredFiles(
            destination, target.format, target.mode, request.mapper, manifest
        )
        settings.require_compatible(manifest.settings, shaping, destination.name, self._is_stored)
        policy = request.options.on_mixed_types
        self._transaction = Transaction(self._stored, target.partition_by, target.limits, policy)
        self._old_rows = self._stored.rows_by_source()
        self._reread: set[str] = set()  # The sources whose stored values cannot be retyped.
        self._lossy_fields: set[FieldPath] = set()  # The fields that hold those values.
        if manifest.settings != shaping:
            self._begin_retyping(manifest)
            manifest.settings = shaping
        self._record = SourceRecorder(request, manifest)
        self._scanned: dict[str, Scanned] = {}  # By id, the sources that are read.

    def run(self) -> Outcome:
        transaction = self._transaction
        source_plan = self._plan_sources()
        reader = self._scan(source_plan)
        self._require_reread(source_plan)
        self._count(source_plan)
        self._record.begin(source_plan, self._scanned)
        if reader is not None:
            self._convert(reader, _to_read(source_plan))
        else:
            self._record.finish_all()
            if not transaction.is_up_to_date():
                transaction.commit([])
        transaction.join_small_files()
        self._outcome.note_effects(transaction.effects)
        return self._outcome

    def _is_stored(self, name: str) -> bool:
        """A name that is a tuple of keys is saved as its text, which tells nothing."""
        paths = [*self._stored.fields(), *((each,) for each in self._target.partition_by)]
        return name.startswith("(") or bool(spellings(name, paths))

    def _manifest_to_keep(
        self, destination: Destination, shaping: settings.Settings, files: Sequence[File]
    ) -> Manifest:
        """The manifest that the run starts from."""
        if self._target.overwrites:
            old = warn_about_losses(self._request, self._target, destination, files)
            return Manifest(serial=old.serial if old else 0, settings=shaping)
        store = self._request.location.store
        manifest = load_manifest(destination, {file_id(store, file): file for file in files})
        if manifest is None and destination.entries() != [SUCCESS]:
            require_empty(destination, _NO_MANIFEST)
        return manifest or Manifest(settings=shaping)

    def _plan_sources(self) -> SourcePlan:
        request, policies, manifest = self._request, self._target.policies, self._manifest
        hash_older_sources(request, self._stored, self._inputs, policies.on_changed_source)
        found = survey(request, manifest, self._inputs)
        source_plan = plan_sources(manifest, self._old_rows, found, request.options, policies)
        for warning in source_plan.warnings:
            logger.warning("%s", warning)
        return source_plan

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
        missing = self._reread - _dropped_sources(source_plan.items)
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
        follows_objects = self._follows_objects(items)
        scanned = scan_input(
            self._request, files, counts_rows=True, follows_objects=follows_objects
        )
        follows_rows = bool(self._manifest.sources or self._old_rows)
        if not follows_rows:
            scanned.require_rows()
        reader = Reader(scanned, follows_rows)
        reader.finish_plan()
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

    def _follows_objects(self, items: list[Item]) -> bool:
        """Whether the rows that stay in the output are objects. Other rows are then bad lines."""
        known = self._manifest.sources
        dropped = _dropped_sources(items)
        staying = [known.get(each) for each in self._old_rows if each not in dropped]
        have_objects = {source.has_objects if source else None for source in staying}
        if True in have_objects:
            return True
        if None in have_objects and self._target.format.has_schema:
            return (ITEM,) not in self._stored.fields()
        return False

    def _convert(self, reader: Reader, items: list[Item]) -> None:
        transaction, outcome = self._transaction, self._outcome
        stale = _dropped_sources(items) & self._old_rows.keys()
        self._stored.drop_sources(stale)
        if self._reread:
            self._retype()
        schema = schema_to_read_under(reader, transaction, self._target, bool(stale))
        report = outcome.report
        outcome.note_read(reader)
        if report.files != reader.report.files:  # Some sources are on hold.
            outcome.report = report
        ids = {item.file.path: item.source_id for item in items}
        redone = (item.source_id for item in items if item.drops_rows)
        replacing = {source_id for source_id in redone if self._scanned[source_id].rows}
        results = run_tasks(
            reader, schema, transaction.stager, ids, self._target.mapper_for(reader)
        )
        self._publish(results, replacing, Expiry(items))
        transaction.warn(reader.folder_columns)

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
                    self._record.finish(finished)
                    self._commit(staged, is_last=False)
                staged, finished = [], set()
        self._record.finish_all()
        self._commit(staged, is_last=True)
        self._outcome.expired_rows = expiry.dropped_rows

    def _commit(self, staged: list[DataFile], is_last: bool) -> None:
        self._transaction.commit(staged, is_last)
        self._outcome.note_files(staged)


def _to_read(source_plan: SourcePlan) -> list[Item]:
    """Live logs come last. Alone in the record, one would pass for the start of its older days."""
    items = [item for item in source_plan.items if item.step not in (Step.LEAVE, Step.HOLD)]
    live = {item.input.rotation.live for item in items if item.input.rotation}
    return sorted(items, key=lambda item: item.input.path in live)


def _dropped_sources(items: list[Item]) -> set[str]:
    return {source_id for item in items if item.drops_rows for source_id in item.held_sources}
