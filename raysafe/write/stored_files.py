"""The files that an output has already, and what the next commit does with each of them."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import pyarrow as pa

from raysafe.advice import cure
from raysafe.blocks.fields import FieldPath, walk_fields
from raysafe.errors import FileError
from raysafe.messages import listed
from raysafe.schema.merge import changed_fields, normalized
from raysafe.tasks.mapping import Mapper, for_size
from raysafe.write import rewriting
from raysafe.write.destinations.destination import Destination
from raysafe.write.files import DataFile
from raysafe.write.formats.format import Format
from raysafe.write.manifest.entries import Manifest
from raysafe.write.mirror.record import MirrorRecord
from raysafe.write.mode import Mode
from raysafe.write.schemas.file_schemas import by_schema, with_schemas
from raysafe.write.staging import Stager

logger = logging.getLogger("raysafe")

# By field, its type before and after a write. A new field had none before.
ChangedFields = dict[FieldPath, tuple[str | None, str]]


class StoredFiles:
    """An output's data files, by their names in it. Nothing here changes the output itself.

    A file either stays, is replaced by a staged file, or is removed. An overwrite removes all.

    Args:
        destination: The open output.
        file_format: The format of the write.
        mode: With `Mode.ERROR`, the caller has made sure that the output is empty.
        mapper: Runs the tasks that read or rewrite stored files.
        manifest: The record of sources that each commit keeps true, if the output is to have one.
        record: The same for a mirror.
    """

    def __init__(
        self,
        destination: Destination,
        file_format: Format,
        mode: Mode,
        mapper: Mapper,
        manifest: Manifest | None = None,
        record: MirrorRecord | None = None,
    ) -> None:
        self.destination, self.format, self.mapper = destination, file_format, mapper
        self.manifest, self.record = manifest, record
        self.kept: dict[str, DataFile] = {}  # The files that stay, or what is to replace them.
        self.replaced: set[str] = set()  # The names in `kept` whose files are replaced.
        self.removed: list[str] = []
        self.retyped_fields: ChangedFields = {}
        self._stager = Stager(destination.store, destination.placement, file_format.under(None))
        contents = destination.contents
        if mode is Mode.OVERWRITE:
            self.removed = [*contents.files, *contents.other_files]
            destination.require_deletable(self.removed)
            left = contents.listed.keys() - set(self.removed)
            if lookalikes := sorted(filter(file_format.resembles, left)):
                logger.warning(
                    "The overwrite leaves %s in %s, since their suffix is not the output's own. A "
                    "read of the folder takes them for rows, unless it leaves them out.",
                    listed(lookalikes, 3),
                    destination.name,
                )
        else:
            self.kept = dict(contents.files)
            assert manifest is not None or contents.manifest is None
            if contents.markers and record is None:
                raise FileError(
                    f"{destination.name} is a mirror, so other files cannot be appended to it. "
                    f"Pass {cure(mirror=True)}, or name another folder."
                )

    def find_sources(self) -> int:
        """Learn from the manifest which source gave each row. Returns how many have expired."""
        if self.manifest is None:
            return 0
        self.kept, expired_rows = self.destination.with_sources(self.kept, self.manifest)
        return expired_rows

    def with_schemas(self) -> list[DataFile]:
        """The files that stay. Each footer is read the first time that it is needed."""
        files = with_schemas(self.destination.store, self.kept.values())
        self.kept = dict(zip(self.kept, files, strict=True))
        return files

    def fields(self) -> list[FieldPath]:
        """The fields that any of the files that stay has."""
        if not self.format.has_schema:
            return []
        schemas = (schema for schema, _ in by_schema(self.with_schemas()))
        return list({path: None for schema in schemas for path, _ in walk_fields(schema)})

    def rows_by_source(self) -> Counter[str]:
        rows: Counter[str] = Counter()
        for file in self.kept.values():
            for run in file.runs:
                rows[run.source] += run.rows
        if self.manifest is not None:
            for source_id, source in self.manifest.sources.items():
                if source.untraced_rows:
                    rows[source_id] += source.untraced_rows
        return rows

    def rows_of(self, source: str) -> Iterator[pa.Table]:
        for file in self.kept.values():
            if any(run.source == source for run in file.runs):
                for table, (run,) in rewriting.rows_by_run(self._stager, file):
                    if run.source == source:
                        yield table

    def sources_with_values(self, paths_in: Callable[[pa.Schema], list[FieldPath]]) -> set[str]:
        """The sources that have a value in one of the fields that are given for a file's schema."""
        work = []
        for schema, files in by_schema(self.with_schemas()):
            if paths := paths_in(schema):
                work += [(file, paths) for file in files]
        mapper = for_size(self.mapper, sum(file.size for file, _ in work))
        found = mapper(partial(rewriting.sources_with_values, self._stager), work)
        return set[str]().union(*found)

    def drop_sources(self, sources: Collection[str]) -> None:
        """Have the next commit remove the rows of these sources."""
        shared = []
        for name, file in list(self.kept.items()):
            are_dropped = [run.source in sources for run in file.runs]
            if any(are_dropped) and all(are_dropped):
                self.removed.append(name)
                del self.kept[name]
            elif any(are_dropped):
                shared.append(name)
        self.rewrite(shared, partial(rewriting.without_sources, self._stager, sources))

    def edit(self, edit_for: Callable[[pa.Schema], rewriting.Edit | None]) -> None:
        """Have the next commit replace the files for whose schema there is an edit."""
        for schema, files in by_schema(self.with_schemas()):
            if (edit := edit_for(schema)) is None:
                continue
            paths = {file.path for file in files}
            names = [name for name, file in self.kept.items() if file.path in paths]
            self.rewrite(names, partial(rewriting.edited, self._stager, edit))
            after = self.kept[names[0]].schema
            self.retyped_fields |= changed_fields(schema, normalized(after))

    def mark_outdated(self) -> None:
        """Have the next commit rewrite every file, even one that has the right schema."""
        self.kept = {name: replace(file, is_outdated=True) for name, file in self.kept.items()}

    def rewrite(self, names: Iterable[str], work: Callable[[DataFile], DataFile]) -> None:
        """Have the next commit replace each of these files by what `work` stages for it."""
        rewritten = map_files(self.mapper, work, {name: self.kept[name] for name in names})
        self.kept |= rewritten
        self.replaced |= rewritten.keys()

    def clear(self) -> None:
        """After a commit, every file has the output's schema, so no later commit looks at it."""
        self.kept, self.replaced, self.removed, self.retyped_fields = {}, set(), [], {}


def map_files(
    mapper: Mapper, work: Callable[[DataFile], DataFile], files: Mapping[str, DataFile]
) -> dict[str, DataFile]:
    """Run one task for each file, and return the results under the same names."""
    mapper = for_size(mapper, sum(file.size for file in files.values()))
    return dict(zip(files, mapper(work, files.values()), strict=True))
