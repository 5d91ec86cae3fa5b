"""The one way from staged files to a commit, for every writer, format and destination.

transaction = Transaction(StoredFiles(destination, Parquet(), Mode.APPEND, map))
staged = transaction.stager.stage(tables)  # In any number of tasks.
transaction.commit(staged)
"""

import posixpath
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from raysafe.blocks.fields import FieldPath
from raysafe.errors import DataError
from raysafe.options import MAX_STRUCT_KEYS
from raysafe.policies import OnMixedTypes
from raysafe.read.schemas import with_a_column
from raysafe.schema.merge import Part, changed_fields
from raysafe.tasks.mapping import for_size
from raysafe.write import reader_warnings, rewriting
from raysafe.write.destinations.destination import Change
from raysafe.write.files import DataFile
from raysafe.write.manifest.entries import FileEntry
from raysafe.write.partitioning.partitions import partitioner_for, require_partition_columns
from raysafe.write.schemas.file_schemas import by_schema, with_schemas
from raysafe.write.schemas.merging import FileMerger, Merged
from raysafe.write.small_files import groups_to_join
from raysafe.write.staging import NO_LIMITS, FileLimits, Stager
from raysafe.write.stored_files import ChangedFields, StoredFiles, map_files


@dataclass
class Effects:
    """What a transaction has done to the files that were there before it."""

    changed_fields: ChangedFields = field(default_factory=dict)
    rewritten_files: int = 0
    joined_files: int = 0
    expired_rows: int = 0  # These were in partitions that someone deleted since the last write.


class Transaction:
    """One write to an open destination: stage files, settle their schema, and commit them.

    The schema is settled at the first commit, unless the caller has done that before. An append
    may commit several times. The constructor refuses stored files that new ones would not go with.

    Args:
        stored: What the destination holds.
        partition_by: The columns, or keys such as "day(ts)", that become folders.
        limits: How large new files and their row groups may be.
        on_mixed_types: The policy for a field whose type differs among staged or stored files.
    """

    def __init__(
        self,
        stored: StoredFiles,
        partition_by: Sequence[str] = (),
        limits: FileLimits = NO_LIMITS,
        on_mixed_types: OnMixedTypes = OnMixedTypes.ERROR,
    ) -> None:
        self._stored = stored
        self._destination = destination = stored.destination
        self._merger = FileMerger(destination.store, stored.mapper, on_mixed_types)
        partitions = (file.partition for file in stored.kept.values())
        partitioner = partitioner_for(partition_by, partitions, destination.name)
        self._stager = Stager(
            destination.store, destination.placement, stored.format, partitioner, limits
        )
        self.is_first = not stored.kept  # No earlier row stays.
        self.effects = Effects(expired_rows=stored.find_sources())
        self._needs_rows = bool(stored.removed)  # An overwrite by nothing is taken for a mistake.
        self._merged: Merged | None = None
        self._committed: dict[str, DataFile] = {}  # All files, from the first commit on.
        self._added: list[DataFile] = []  # The new files of all commits.

    @property
    def stager(self) -> Stager:
        """What tasks write their files with. Once the schema is settled, it writes under that."""
        return replace(self._stager, format=self._stager.format.under(self._schema))

    def settle_schema(
        self,
        new: Part,
        merge: Callable[[Part], pa.Schema],
        max_keys: int = MAX_STRUCT_KEYS,
        may_narrow: Callable[[FieldPath], bool] | None = None,
    ) -> pa.Schema:
        """Choose the schema before anything is staged, so that no new file must be rewritten.

        Args:
            new: What is known of the rows to come.
            merge: Is given the stored rows, and settles their schema with that of the new ones.
            max_keys: An object with more keys is JSON text.
            may_narrow: Whether a JSON-text field may owe its type to the rows that were dropped.
        """
        merger = self._merger._replace(max_keys=max_keys)
        stored = merger.of_stored(self._stored.with_schemas(), [new], may_narrow)
        schema = with_a_column(merge(stored.whole))
        if new.schema.metadata:
            schema = schema.with_metadata(new.schema.metadata)
        self._merged = Merged(schema, stored.targets, {})
        return schema

    def settle_schema_of(self, staged: Sequence[DataFile]) -> Merged:
        """Choose the schema from rows that are staged already, before their files are written."""
        old = self._stored.with_schemas()
        files = with_schemas(self._destination.store, [*old, *staged])
        self._merged = self._merger.merged(files[: len(old)], files[len(old) :])
        return self._merged

    def settle_partition_types(self, new: Part) -> None:
        """Call this after `settle_schema`, so that a destination can refuse a type early."""
        assert self._schema is not None
        columns, keeps_files = self._stager.partitioner.columns, bool(self._stored.kept)
        if self._destination.take_types(self._schema, columns, new, keeps_files):
            self._stored.mark_outdated()

    def is_up_to_date(self) -> bool:
        """Whether a commit without new rows would change nothing."""
        stored, contents = self._stored, self._destination.contents
        manifest = None if stored.manifest is None else stored.manifest.encode()
        if stored.record is not None and stored.record.markers() != contents.markers:
            return False
        return contents.is_finished and not stored.replaced and manifest == contents.manifest

    def commit(self, staged: Sequence[DataFile], is_last: bool = True) -> None:
        """Add these files, and bring the files that stay to the same schema."""
        destination, stored = self._destination, self._stored
        if self._needs_rows and not any(file.rows for file in staged):
            raise DataError(
                f"The input has no rows, so the files in {destination.name} are left as they are."
            )
        if self.is_first and staged and not self._added:
            self._require_partition_columns(staged)
        self.effects.changed_fields |= stored.retyped_fields
        added = {destination.name_for(file): file for file in staged}
        if stored.format.has_schema and (added or stored.kept):
            added = self._to_one_schema(added)
        replaced = sorted(stored.replaced)
        for name, file in stored.kept.items():
            if name not in stored.replaced:
                self._committed[name] = file
        for name in replaced:
            added[destination.name_for(stored.kept[name], replaced=name)] = stored.kept[name]
        self._publish(Change(added, [*stored.removed, *replaced], is_last=is_last))
        self.effects.rewritten_files += len(replaced)
        self._added += staged
        self._needs_rows = False
        stored.clear()

    def join_small_files(self) -> None:
        """Join small files in the partitions that this write has added to, by a further commit."""
        folders = {file.partition.folder for file in self._added}
        groups = list(groups_to_join(self._committed, folders))
        if not groups or self._stager.limits.has_cap:  # A joined file could pass a cap.
            return
        tasks = [[self._committed[name] for name in names] for names in groups]
        mapper = for_size(self._stored.mapper, sum(file.size for task in tasks for file in task))
        joined = mapper(partial(rewriting.joined, self.stager), tasks)
        added = {}
        for names, file in zip(groups, joined, strict=True):
            added[self._destination.name_for(file, replaced=names[0])] = file
        removed = [name for names in groups for name in names]
        self._publish(Change(added, removed, changes_rows=False))
        self.effects.joined_files += len(removed)

    def warn(self, from_folders: Collection[str] = ()) -> None:
        """Warn where other programs will misread what was committed.

        The columns `from_folders` were folders in the input already.
        """
        partitioner = self._stager.partitioner
        if self._added and self._schema is not None:
            reader_warnings.warn_about_names(self._schema, partitioner.columns)
        reader_warnings.warn_about_partitions(self._added, partitioner.keys)
        self._destination.warn(self._added, partitioner.keys, from_folders)

    @property
    def _schema(self) -> pa.Schema | None:
        return None if self._merged is None else self._merged.schema

    def _require_partition_columns(self, staged: Sequence[DataFile]) -> None:
        in_folders = {column: None for file in staged for column, _ in file.partition.values}
        schemas: list[pa.Schema] = []
        if self._stored.format.has_schema:
            described = with_schemas(self._destination.store, staged)
            schemas = [schema for schema, _ in by_schema(described)]
        require_partition_columns(schemas, in_folders, self._stager.partitioner.keys)

    def _to_one_schema(self, added: dict[str, DataFile]) -> dict[str, DataFile]:
        """Rewrite the stored and added files that lack the schema. Returns the added ones."""
        store, stored = self._destination.store, self._stored
        old = stored.with_schemas()
        files = with_schemas(store, [*old, *added.values()])
        schema, in_stored, in_new = self._merged or self.settle_schema_of(files[len(old) :])
        for before, _ in by_schema(old):
            changed = changed_fields(before, schema)
            self.effects.changed_fields = changed | self.effects.changed_fields

        must_rewrite = self._destination.files_to_rewrite(files, schema)
        differs = dict(zip([*stored.kept, *added], must_rewrite, strict=True))
        rewrite = partial(rewriting.under_new_schema, self.stager)
        stored.rewrite([name for name in stored.kept if differs[name]], partial(rewrite, in_stored))
        differing = {name: file for name, file in added.items() if differs[name]}
        return added | map_files(stored.mapper, partial(rewrite, in_new), differing)

    def _publish(self, change: Change) -> None:
        """Add the schema and the record of sources to a change, and hand it to the destination."""
        destination, manifest = self._destination, self._stored.manifest
        change = replace(change, schema=self._schema)
        if self._stored.record is not None:
            change = replace(change, markers=self._stored.record.markers())
        if manifest is not None:
            for name in change.removed:
                manifest.files.pop(name, None)
            for name, file in change.added.items():
                manifest.files[name] = FileEntry(file.runs, file.size, file.checksum)
            change = replace(change, manifest=manifest.encode())
        destination.commit(change)
        for name in change.removed:
            self._committed.pop(name, None)
        for name, file in change.added.items():
            self._committed[name] = replace(file, path=posixpath.join(destination.path, name))
