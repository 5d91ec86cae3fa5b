"""The one way from staged files to a commit, for every writer, format and destination."""

import posixpath
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum
from functools import partial

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, walk_fields
from raysafe.blocks.json_text import json_text_paths
from raysafe.errors import DataError, FileError, OptionError
from raysafe.messages import listed
from raysafe.options import MAX_STRUCT_KEYS
from raysafe.policies import OnMixedTypes
from raysafe.schema.merge import Part, changed_fields, is_only_wider, normalized
from raysafe.schema.stored_types import NOTHING_STORED, StoredTypes
from raysafe.tasks.mapping import Mapper, for_size
from raysafe.write import reader_warnings, rewriting
from raysafe.write.destinations.destination import Change, Destination
from raysafe.write.files import DataFile
from raysafe.write.formats.format import Format
from raysafe.write.manifest import checking
from raysafe.write.manifest.entries import FileEntry, Manifest
from raysafe.write.manifest.runs import NO_SOURCE
from raysafe.write.partitioning.partitions import (
    partition_types,
    partitioner_for,
    require_partition_columns,
)
from raysafe.write.schemas import file_schemas, narrowing
from raysafe.write.schemas.merging import Merged, merge_files
from raysafe.write.small_files import groups_to_join
from raysafe.write.staging import Stager


class Mode(Enum):
    """What a write does about the files that are there."""

    ERROR = "error"
    APPEND = "append"
    OVERWRITE = "overwrite"


def require_empty(destination: Destination, way_out: str) -> None:
    if there := destination.entries():
        raise FileError(f"{destination.name} is not empty ({listed(there, 3)}). {way_out}")


class Write:
    """One write to an open destination. Tasks stage files with `stager`, and `commit` takes them.

    Args:
        destination: Where the files go.
        file_format: Their format.
        mode: With `Mode.ERROR`, the caller has made sure that the destination is empty.
        mapper: Runs the tasks that read or rewrite stored files.
        manifest: The record of sources that each commit keeps true, if the output is to have one.
    """

    def __init__(
        self,
        destination: Destination,
        file_format: Format,
        mode: Mode,
        mapper: Mapper,
        manifest: Manifest | None = None,
    ) -> None:
        self._destination, self._format, self._mapper = destination, file_format, mapper
        self._store = destination.store
        self._contents = contents = destination.contents
        self.manifest = manifest
        self.stager = Stager(
            self._store,
            destination.staging,
            file_format,
            prefix_in_place=destination.prefix_in_place,
        )
        self.changed_fields: dict[FieldPath, tuple[str | None, str]] = {}
        self.rewritten_files = self.joined_files = 0
        self.expired_rows = 0  # Of partitions that were deleted since the last write.
        self.on_mixed_types = OnMixedTypes.ERROR  # Where the schema is merged only at the commit.
        self.stored_types = NOTHING_STORED  # See `settle_schema`.
        self._schema: pa.Schema | None = None
        self._partition_schema: pa.Schema | None = None
        self._kept: dict[str, DataFile] = {}  # The files that stay, or what is to replace them.
        self._replaced: set[str] = set()  # Those of them that are replaced.
        self._removed: list[str] = []
        self._stored: dict[str, DataFile] = {}  # All files, from the first commit on.
        self._needs_rows = False
        self._staged: list[DataFile] = []  # By this write, in all its commits.
        if mode is Mode.OVERWRITE:
            self._removed = [*contents.files, *contents.other_files]
            self._needs_rows = bool(self._removed)
        else:
            self._kept = dict(contents.files)
            assert manifest is not None or contents.manifest is None
        self.is_first = not self._kept

    def begin(self, partition_by: Sequence[str] = ()) -> None:
        """Refuse files that the new ones would not go with."""
        stored = (file.partition for file in self._kept.values())
        partitioner = partitioner_for(partition_by, stored, self._destination.name)
        self.stager = replace(self.stager, partitioner=partitioner)
        if self.manifest is not None:
            self._trace_files(self.manifest)

    def is_up_to_date(self) -> bool:
        """Whether a commit without new rows would change nothing."""
        manifest = None if self.manifest is None else self.manifest.encode()
        is_unchanged = self._contents.is_finished and not self._replaced
        return is_unchanged and manifest == self._contents.manifest

    def rows_by_source(self) -> Counter[str]:
        rows: Counter[str] = Counter()
        for file in self._kept.values():
            for run in file.runs:
                rows[run.source] += run.rows
        if self.manifest is not None:
            for source_id, source in self.manifest.sources.items():
                if source.untraced_rows:
                    rows[source_id] += source.untraced_rows
        return rows

    def rows_of(self, source: str) -> Iterator[pa.Table]:
        for file in self._kept.values():
            if any(run.source == source for run in file.runs):
                for table, (run,) in rewriting.rows_by_run(self.stager, file):
                    if run.source == source:
                        yield table

    def sources_with_values(self, paths_in: Callable[[pa.Schema], list[FieldPath]]) -> set[str]:
        """The sources that have a value in one of the fields that are given for a file's schema."""
        work = []
        for schema, files in file_schemas.by_schema(self._files()):
            if paths := paths_in(schema):
                work += [(file, paths) for file in files]
        mapper = for_size(self._mapper, sum(file.size for file, _ in work))
        found = mapper(partial(rewriting.sources_with_values, self.stager), work)
        return set[str]().union(*found)

    def drop_sources(self, sources: Collection[str]) -> None:
        """The next commit removes their rows."""
        shared = []
        for name, file in list(self._kept.items()):
            are_dropped = [run.source in sources for run in file.runs]
            if any(are_dropped) and all(are_dropped):
                self._removed.append(name)
                del self._kept[name]
            elif any(are_dropped):
                shared.append(name)
        stager = replace(self.stager, format=self._format.under(None))
        self._rewrite(shared, partial(rewriting.without_sources, stager, sources))

    def edit_files(self, edit_for: Callable[[pa.Schema], rewriting.Edit | None]) -> None:
        """The next commit replaces the files for whose schema there is an edit."""
        stager = replace(self.stager, format=self._format.under(None))
        for schema, files in file_schemas.by_schema(self._files()):
            if (edit := edit_for(schema)) is None:
                continue
            paths = {file.path for file in files}
            names = [name for name, file in self._kept.items() if file.path in paths]
            self._rewrite(names, partial(rewriting.edited, stager, edit))
            after = self._kept[names[0]].schema
            self.changed_fields |= changed_fields(schema, normalized(after))

    def join_small_files(self) -> None:
        """In the partitions that this write has added to, by a commit of its own."""
        folders = {file.partition.folder for file in self._staged}
        groups = list(groups_to_join(self._stored, folders))
        if not groups:
            return
        stager = replace(self.stager, format=self._format.under(self._schema))
        tasks = [[self._stored[name] for name in names] for names in groups]
        mapper = for_size(self._mapper, sum(file.size for files in tasks for file in files))
        added = {}
        for names, file in zip(
            groups, mapper(partial(rewriting.joined, stager), tasks), strict=True
        ):
            added[self._destination.name_for(file, replaced=names[0])] = file
        removed = [name for names in groups for name in names]
        self._commit(Change(added, removed, changes_rows=False))
        self.joined_files += len(removed)

    def stored_fields(self) -> list[FieldPath]:
        """Of the files that stay."""
        if not self._format.has_schema:
            return []
        schemas = (schema for schema, _ in file_schemas.by_schema(self._files()))
        return list({path: None for schema in schemas for path, _ in walk_fields(schema)})

    def settle_schema(
        self,
        new: Sequence[Part],
        max_keys: int = MAX_STRUCT_KEYS,
        may_narrow: Callable[[FieldPath], bool] | None = None,
    ) -> pa.Schema:
        """Choose the schema before anything is staged, so that nothing new must be rewritten.

        `stored_types` then has what the files that stay have brought to it.

        Args:
            new: What is known of the rows to come.
            max_keys: An object with more keys is JSON text.
            may_narrow: Whether a JSON-text field may owe its type to the rows that were dropped.
        """
        files = self._files()
        stored = file_schemas.stored_parts(self._store, files, new, self._mapper, max_keys)
        schema = file_schemas.merged_schema([*stored, *new], max_keys)
        if may_narrow and not any(run.source == NO_SOURCE for f in files for run in f.runs):
            paths = set(filter(may_narrow, _json_text_of(stored) - _json_text_of(new)))
            shapes = narrowing.fitting_shapes(self._store, files, paths, self._mapper, max_keys)
            stored = [narrowing.narrowed(part, shapes, max_keys) for part in stored]
            schema = file_schemas.merged_schema([*stored, *new], max_keys)
        self.stored_types = StoredTypes.of(stored, max_keys)
        for part in new:
            schema = schema.with_metadata(part.schema.metadata) if part.schema.metadata else schema
        self._schema = schema
        self.stager = replace(self.stager, format=self._format.under(schema))
        return schema

    def settle_partition_types(self, new: Part) -> None:
        """After `settle_schema`, so that a destination that keeps types can refuse some early."""
        if not self._destination.keeps_schema:
            return
        assert self._schema is not None
        stored = self._contents.partition_types if self._kept else None
        types = partition_types(self.stager.partitioner.columns, stored, new)
        self._destination.require_storable(self._schema, types)
        if stored is not None and not is_only_wider(stored.schema, types):
            self._kept = {n: replace(file, is_outdated=True) for n, file in self._kept.items()}
        self._partition_schema = types

    def commit(self, staged: Sequence[DataFile], is_last: bool = True) -> None:
        """Add these files, and bring those that stay to the same schema."""
        destination = self._destination
        if self._needs_rows and not staged:
            raise DataError(
                f"The input has no rows, so the files in {destination.name} are left as they are."
            )
        if self.is_first and staged and not self._staged:
            self._check_partition_columns(staged)
        added = {destination.name_for(file): file for file in staged}
        if self._format.has_schema and (added or self._kept):
            added = self._to_one_schema(added)
        for name in sorted(self._replaced):
            file = self._kept.pop(name)
            added[destination.name_for(file, replaced=name)] = file
        self._stored |= self._kept
        self._commit(Change(added, [*self._removed, *sorted(self._replaced)], is_last=is_last))
        self.rewritten_files += len(self._replaced)
        self._staged += staged
        # What is in the destination now has the schema, so later commits need not look at it.
        self._kept, self._replaced, self._removed, self._needs_rows = {}, set(), [], False

    def warn(self, from_folders: Collection[str] = ()) -> None:
        """About what has been committed. The columns `from_folders` were folders in the input."""
        if self._staged and self._schema is not None:
            reader_warnings.warn_about_names(self._schema, self.stager.partitioner.columns)
        keys = self.stager.partitioner.keys
        reader_warnings.warn_about_partitions(self._staged, keys)
        if not self._destination.keeps_schema:
            reader_warnings.warn_about_guessed_types(self._staged, keys, from_folders)

    def _trace_files(self, manifest: Manifest) -> None:
        if others := manifest.files.keys() & self._contents.other_files.keys():
            raise OptionError(
                f"{self._destination.name} was converted to another format ({listed(others, 1)}), "
                f"so {self._format.title} files cannot be appended. Name another folder."
            )
        staying = replace(self._contents, files=self._kept)
        if staying.is_shared:
            self._kept = checking.traced_among_others(manifest, staying)
        else:
            self._kept = checking.traced(self._store, manifest, staying)
            self.expired_rows = checking.forget_missing(manifest, staying)

    def _check_partition_columns(self, staged: Sequence[DataFile]) -> None:
        in_folders = {column: None for file in staged for column, _ in file.partition.values}
        schemas: list[pa.Schema] = []
        if self._format.has_schema:
            described = file_schemas.with_schemas(self._store, staged)
            schemas = [schema for schema, _ in file_schemas.by_schema(described)]
        require_partition_columns(schemas, in_folders, self.stager.partitioner.keys)

    def _files(self) -> list[DataFile]:
        """The files that stay, with their schemas."""
        files = file_schemas.with_schemas(self._store, self._kept.values())
        self._kept = dict(zip(self._kept, files, strict=True))
        return files

    def _to_one_schema(self, added: dict[str, DataFile]) -> dict[str, DataFile]:
        """Returns the added files under that schema."""
        old = self._files()
        files = file_schemas.with_schemas(self._store, [*old, *added.values()])
        if self._schema is None:
            stored, staged = files[: len(old)], files[len(old) :]
            merged = merge_files(self._store, stored, staged, self.on_mixed_types, self._mapper)
        else:
            merged = Merged(self._schema, {}, {})
        self._schema = merged.schema
        for schema, _ in file_schemas.by_schema(old):
            self.changed_fields = changed_fields(schema, self._schema) | self.changed_fields
        names = [*self._kept, *added]
        differing = file_schemas.differing(files, self._schema, self._destination.keeps_schema)
        differs = dict(zip(names, differing, strict=True))
        stager = replace(self.stager, format=self._format.under(self._schema))
        rewrite = partial(rewriting.under_new_schema, stager)
        self._rewrite(
            [name for name in self._kept if differs[name]], partial(rewrite, merged.kept_kinds)
        )
        work = partial(rewrite, {**merged.kept_kinds, **merged.kept_types})
        return added | self._map(work, {name: f for name, f in added.items() if differs[name]})

    def _rewrite(self, names: Iterable[str], work: Callable[[DataFile], DataFile]) -> None:
        rewritten = self._map(work, {name: self._kept[name] for name in names})
        self._kept |= rewritten
        self._replaced |= rewritten.keys()

    def _map(
        self, work: Callable[[DataFile], DataFile], files: dict[str, DataFile]
    ) -> dict[str, DataFile]:
        mapper = for_size(self._mapper, sum(file.size for file in files.values()))
        return dict(zip(files, mapper(work, files.values()), strict=True))

    def _commit(self, change: Change) -> None:
        """Adds the schemas and the manifest to the change."""
        destination, added, removed = self._destination, change.added, change.removed
        change = replace(change, schema=self._schema, partition_schema=self._partition_schema)
        if self.manifest is not None:
            for name in removed:
                self.manifest.files.pop(name, None)
            for name, file in added.items():
                self.manifest.files[name] = FileEntry(file.runs, file.size, file.checksum)
            change = replace(change, manifest=self.manifest.encode())
        destination.commit(change)
        for name in removed:
            self._stored.pop(name, None)
        for name, file in added.items():
            self._stored[name] = replace(file, path=posixpath.join(destination.path, name))


def _json_text_of(parts: Iterable[Part]) -> set[FieldPath]:
    return {path for part in parts for path in json_text_paths(part.schema)}
