"""A Delta table as a destination. Tasks write in place, and no reader sees a file until its commit.

The manifest is a file in a folder that `vacuum` leaves alone. A commit names it by its number.
"""

import contextlib
import posixpath
import re
import uuid
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from types import TracebackType
from typing import NamedTuple

import pyarrow as pa

from raysafe.errors import FileError, OptionError
from raysafe.messages import listed, printable
from raysafe.scan.bad_lines import is_kept_lines_file
from raysafe.schema.merge import Part, changed_fields, facts_of_tables, is_only_wider, normalized
from raysafe.schema.metadata import with_others_metadata
from raysafe.stores.files import File
from raysafe.stores.output import put
from raysafe.stores.store import Store, name_below
from raysafe.write.destinations.delta import rules
from raysafe.write.destinations.delta.address import address_of
from raysafe.write.destinations.delta.format import DeltaParquet
from raysafe.write.destinations.delta.log import Commit, Log
from raysafe.write.destinations.delta.types import delta_schema, own_schema
from raysafe.write.destinations.destination import DELTA_LOG, Change, Contents, TracedFiles
from raysafe.write.files import DataFile
from raysafe.write.formats.parquet import stored_schema
from raysafe.write.manifest import checking
from raysafe.write.manifest.entries import Manifest
from raysafe.write.partitioning.partitions import Partition, Partitioner, partition_types
from raysafe.write.schemas.file_schemas import differing
from raysafe.write.staging import Placement

MANIFESTS = "_raysafe"
_MANIFEST = re.compile(r"manifest-(?P<number>\d+)\.json")
_DATA_FILE = re.compile(r"part-[0-9a-f]{8}-[0-9a-f]{32}\.parquet")


class _InPlace(NamedTuple):
    """Files get their final names at once. Those of one write start with the same prefix."""

    table: str
    prefix: str

    def new_path(self, store: Store, partition: Partition, suffix: str) -> str:
        folder = posixpath.join(self.table, partition.folder)
        store.make_folder(folder)
        return f"{folder}{self.prefix}{uuid.uuid4().hex}{suffix}"


class DeltaDestination:
    """A table, or the place for one, which is open for one write inside a `with` block."""

    def __init__(self, store: Store, path: str) -> None:
        self.store, self.path, self.name = store, path, printable(path)
        self._prefix = f"part-{uuid.uuid4().hex[:8]}-"
        self.placement: Placement = _InPlace(path, self._prefix)
        self._stored_partitions: Part | None = None  # The types of the partition columns.
        self._new_partitions: pa.Schema | None = None  # None: they stay as they are.
        address = address_of(store, path)
        if isinstance(store.find(path), File):
            raise FileError(f"{self.name} is a file. Name a folder for the output.")
        self._log = Log(address, self.name)
        rules.require_no_rules(self.name, self._log.settings, self._log.schema)
        self._contents = self._read_contents()
        self._files = dict(self._contents.files)  # The files of the version that was reached.
        self._offered: set[str] = set()  # Files that a commit names. It may have gone through.

    def __enter__(self) -> "DeltaDestination":
        if not self._log.exists and (there := self.entries()):
            raise FileError(
                f"{self.name} is no Delta table, and is not empty ({listed(there, 3)}). Name "
                "another folder."
            )
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        """What cannot be deleted is in no version, and goes with a full `vacuum`."""
        if error is None and not self._offered:
            return
        with contextlib.suppress(FileError):
            unused = [
                self._below(name)
                for name in self._all_names()
                if posixpath.basename(name).startswith(self._prefix) and name not in self._offered
            ]
            self.store.each(self.store.delete, unused)

    def entries(self) -> list[str]:
        """What a write left that was killed before its first commit does not count."""
        if self._log.exists:
            return [DELTA_LOG]
        return [name for name in self._all_names() if not _is_left_over(name)]

    @property
    def contents(self) -> Contents:
        return self._contents

    def with_sources(self, files: dict[str, DataFile], manifest: Manifest) -> TracedFiles:
        """Other programs may have rewritten files of the table, and deleted rows."""
        staying = replace(self._contents, files=files)
        return TracedFiles(checking.traced_among_others(manifest, staying))

    def take_types(
        self, schema: pa.Schema, partition_columns: Sequence[str], new: Part, keeps_files: bool
    ) -> bool:
        """The log has each file's partition values, so a new type for those needs new files."""
        stored = self._stored_partitions if keeps_files else None
        types = partition_types(partition_columns, stored, new)
        self._require_storable(schema, types)
        self._new_partitions = types
        return stored is not None and not is_only_wider(stored.schema, types)

    def files_to_rewrite(self, files: Sequence[DataFile], schema: pa.Schema) -> list[bool]:
        """The table has a schema of its own, so a file may lack some of the fields."""
        return differing(files, schema, may_lack_fields=True)

    def warn(
        self, added: Sequence[DataFile], keys: Sequence[str], from_folders: Collection[str]
    ) -> None:
        """The table keeps the types of its partition columns, so no reader has to guess them."""

    def _require_storable(self, schema: pa.Schema, partition_schema: pa.Schema) -> None:
        whole = delta_schema(pa.schema([*schema, *partition_schema]))
        rules.require_allowed_names(whole, self._log.schema, self._log.settings)
        for column in partition_schema:
            if pa.types.is_large_binary(column.type):
                raise OptionError(f"Cannot partition by '{printable(column.name)}': it is binary.")

    def require_room_for_bad_lines(self, folder: str) -> None:
        rules.require_safe_from_vacuum(self.name, folder)

    def require_deletable(self, names: Collection[str]) -> None:
        """A commit deletes no file. It only takes files out of the table."""

    def name_for(self, file: DataFile, replaced: str | None = None) -> str:
        if replaced in self._contents.touched:
            raise FileError(
                f"{self.name} has rows that only a deletion vector hides, and rewriting their "
                "files would bring them back. Purge them first, as Spark's REORG TABLE does."
            )
        return name_below(self.path, file.path)

    def commit(self, change: Change) -> None:
        log, before = self._log, own_schema(self._log.schema)
        schema, partition_columns = self._schema_after(change, before)
        if not schema.names:
            return  # There is no row yet, and Delta has no table without a column.
        log.require_removable(change.removed)
        self._require_latest()
        earlier_number = log.number()
        number = log.new_number()
        self._make_durable(change, number)
        removed = {name: self._files[name] for name in change.removed}
        commit = Commit(
            change.added,
            removed,
            with_others_metadata(delta_schema(schema), log.schema),
            partition_columns,
            number,
            change.changes_rows,
        )
        self._offered |= change.added.keys()
        self._write_log(commit, before, schema)
        self._files = {n: f for n, f in self._files.items() if n not in removed} | change.added
        if earlier_number is not None:
            self._delete_manifests_before(earlier_number)

    def _require_latest(self) -> None:
        """Stop before anything is offered if another write has come between.

        Loading the table takes long, so that is done only if the log has a next entry.
        """
        following = self._below(f"{DELTA_LOG}/{self._log.version + 1:020}.json")
        if isinstance(self.store.find(following), File):
            self._log.require_latest()

    def _schema_after(self, change: Change, before: pa.Schema) -> tuple[pa.Schema, list[str]]:
        """The table's whole schema after the change, and the names of its partition columns."""
        columns = self._log.partition_columns
        brings_nothing = self._log.exists and not change.added and not self._files
        if change.schema is None or brings_nothing:
            return before, columns
        in_folders = self._new_partitions
        if in_folders is None:
            in_folders = pa.schema(map(before.field, columns))
        return pa.schema([*change.schema, *in_folders]), in_folders.names

    def _write_log(self, commit: Commit, before: pa.Schema, schema: pa.Schema) -> None:
        log = self._log
        keeps_files = commit.removed.keys() != self._files.keys()
        replaces_all_rows = bool(commit.removed) and commit.changes_rows and not keeps_files
        if not log.exists:
            log.create(commit)
        elif commit.partition_columns != log.partition_columns:
            assert not keeps_files
            log.repartition(commit, self._rows_of(commit))
        elif replaces_all_rows or not is_only_wider(before, schema):
            assert not keeps_files
            log.replace_all(commit)
        else:
            wider = {path[0] for path in changed_fields(before, normalized(schema))}
            if wider:
                log.add_fields([column for column in commit.schema if column.name in wider])
            log.append(commit)

    def _rows_of(self, commit: Commit) -> Iterator[pa.Table]:
        """The rows of the added files, with their partition columns."""
        for file in commit.added.values():
            values = dict(file.partition.values)
            for table in DeltaParquet().read(self.store, file):
                columns = {name: table[name] for name in table.column_names}
                for name in commit.partition_columns:
                    value = pa.scalar(values.get(name)).cast(commit.schema.field(name).type)
                    columns[name] = pa.repeat(value, table.num_rows)
                yield pa.table(columns).select(commit.schema.names)

    def _make_durable(self, change: Change, number: int) -> None:
        """Make all files that the commit names last through a power cut."""
        paths = [file.path for file in change.added.values()]
        if change.manifest is not None:
            self.store.make_folder(self._below(MANIFESTS))
            put(self.store, self._manifest_path(number), change.manifest)
            paths.append(self._manifest_path(number))
        for path in [*paths, *set(map(posixpath.dirname, paths))]:
            self.store.sync(path)

    def _read_contents(self) -> Contents:
        schema, columns = own_schema(self._log.schema), self._log.partition_columns
        in_files = stored_schema(pa.schema([f for f in schema if f.name not in columns]))
        found = self._log.files()
        partitions = [Partition()] * len(found.names)
        if columns and found.names:
            values = found.partition_values.select(columns)
            values = values.cast(pa.schema(map(schema.field, columns)))
            self._stored_partitions = Part(values.schema, facts_of_tables([values]))
            for partition, positions in Partitioner(columns).shares(values):
                for at in positions:
                    partitions[at] = partition
        files = {
            name: DataFile(self._below(name), size, partition, schema=in_files)
            for name, size, partition in zip(found.names, found.sizes, partitions, strict=True)
        }
        masked = zip(found.names, found.has_deleted_rows, strict=True)
        restore = self._log.restore()
        manifest = self._read_manifest(self._log.number() if restore is None else restore.number)
        why_no_append = None
        if restore is not None and manifest is None:
            why_no_append = (
                f"{self.name} was restored to a version for which raysafe has no record of "
                "sources, so an append could lose or double rows. Nothing was changed. To go on, "
                f"restore the table to version {restore.version_before}, and delete any wrong "
                "rows there."
            )
        return Contents(
            files=dict(sorted(files.items())),
            other_files={},
            manifest=manifest,
            touched={name for name, has_deleted_rows in masked if has_deleted_rows},
            is_finished=restore is None,  # A commit must name the restored manifest again.
            partitions=set(),
            why_no_append=why_no_append,
        )

    def _read_manifest(self, number: int | None) -> bytes | None:
        if number is None:
            return None
        if isinstance(self.store.find(self._manifest_path(number)), File):
            return self.store.read_whole(self._manifest_path(number))
        self._log.require_latest()  # Or else later commits have cleared it away.
        return None

    def _delete_manifests_before(self, number: int) -> None:
        """The last but one stays, for a power cut that takes the last commit back."""
        with contextlib.suppress(FileError):
            for file in self.store.list(self._below(MANIFESTS), False).files:
                match = _MANIFEST.fullmatch(posixpath.basename(file.path))
                if match and int(match["number"]) < number:
                    self.store.delete(file.path)

    def _manifest_path(self, number: int) -> str:
        return self._below(f"{MANIFESTS}/manifest-{number}.json")

    def _all_names(self) -> list[str]:
        files = self.store.list(self.path, True).files
        return sorted(name_below(self.path, file.path) for file in files)

    def _below(self, name: str) -> str:
        return posixpath.join(self.path, name)


def _is_left_over(name: str) -> bool:
    base = posixpath.basename(name)
    is_ours = bool(_DATA_FILE.fullmatch(base)) or is_kept_lines_file(base)
    return is_ours or name.startswith((f"{MANIFESTS}/", f"{DELTA_LOG}/"))
