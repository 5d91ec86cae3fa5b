"""Merge the schema of an output's stored files with that of its new rows."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, arrays_at, path_text, walk_fields
from raysafe.blocks.json_text import json_text_paths
from raysafe.blocks.values import EVERY_FIELD, parsed_json_text, to_values
from raysafe.messages import counted, listed, printable
from raysafe.options import MAX_STRUCT_KEYS
from raysafe.policies import OnMixedTypes
from raysafe.read.schemas import with_a_column
from raysafe.schema.comparison import Compared, Comparisons, compare, comparisons_for, emptied
from raysafe.schema.merge import NO_PART, Part, normalized
from raysafe.schema.rescuing import Targets
from raysafe.schema.settle import Case, Settlement, settled
from raysafe.schema.tally import KindCount, Tally, count_values
from raysafe.stores.store import Store
from raysafe.tasks.mapping import Mapper, for_size
from raysafe.write.files import DataFile
from raysafe.write.manifest.runs import NO_SOURCE
from raysafe.write.schemas import narrowing
from raysafe.write.schemas.file_schemas import by_schema, read_tables, stored_parts

logger = logging.getLogger("raysafe")


class Merged(NamedTuple):
    """A schema, and the fields whose misfits must be rescued on the way to it."""

    schema: pa.Schema
    in_stored_files: Targets
    in_new_files: Targets


class FileMerger(NamedTuple):
    """Settles schemas by what Parquet files hold. It raises where the policy asks."""

    store: Store
    mapper: Mapper
    policy: OnMixedTypes
    max_keys: int = MAX_STRUCT_KEYS

    def of_stored(
        self,
        files: Sequence[DataFile],
        new: Sequence[Part] = (),
        may_narrow: Callable[[FieldPath], bool] | None = None,
    ) -> Settlement:
        """The files among themselves, with all that a merge with the `new` parts must know."""
        store, mapper, _, max_keys = self
        parts = stored_parts(store, files, new, mapper, max_keys)
        if may_narrow and not any(run.source == NO_SOURCE for file in files for run in file.runs):
            paths = set(filter(may_narrow, _json_text_of(parts) - _json_text_of(new)))
            shapes = narrowing.fitting_shapes(store, files, paths, mapper, max_keys)
            parts = [narrowing.narrowed(part, shapes, max_keys) for part in parts]
        return self._settled(files, parts, NO_PART)

    def merged(self, old: Sequence[DataFile], new: Sequence[DataFile]) -> Merged:
        """The schema of stored files and of files that were staged before it was known."""
        stored = self.of_stored(old, [Part(schema, {}) for schema, _ in by_schema(new)])
        parts = stored_parts(self.store, new, [stored.whole], self.mapper, self.max_keys)
        both = self._settled(new, parts, stored.whole, "in the dataset")
        return Merged(with_a_column(both.whole.schema), stored.targets, both.targets)

    def _settled(
        self, files: Sequence[DataFile], parts: Sequence[Part], stored: Part, where: str = ""
    ) -> Settlement:
        mapper = for_size(self.mapper, sum(file.size for file in files))

        def count(paths: Sequence[FieldPath]) -> Tally:
            tally = Tally(paths)
            found = mapper(partial(_count_in_file, self.store, paths), files)
            for file, counts in zip(files, found, strict=True):
                tally.add_all(counts, where or f"first in {printable(file.path)}")
            return tally

        def compare_files(stored: Part, paths: Sequence[FieldPath]) -> Compared:
            def run(start: Comparisons) -> Iterator[Comparisons]:
                return mapper(partial(_compare_file, self.store, stored.schema, start), files)

            return compare(comparisons_for(stored, paths, self.max_keys), run)

        answer = settled(Case(parts, self.policy, stored, self.max_keys), count, compare_files)
        if answer.rescued:
            moved = (
                f"{counted(n, 'value')} of '{path_text(p)}'" for p, n in answer.rescued.items()
            )
            logger.warning("Moving into _rescued, to keep the types: %s.", listed(moved))
        return answer


def _json_text_of(parts: Sequence[Part]) -> set[FieldPath]:
    return {path for part in parts for path in json_text_paths(part.schema)}


def _count_in_file(store: Store, paths: Sequence[FieldPath], file: DataFile) -> list[KindCount]:
    assert file.schema is not None
    columns = [name for name in file.schema.names if any(path[0] == name for path in paths)]
    tables = read_tables(store, file, columns)
    return [count for table in tables for count in count_values(table, paths)]


def _compare_file(
    store: Store, stored: pa.Schema, start: Comparisons, file: DataFile
) -> Comparisons:
    """Arrow gives each object all the keys of its type, so null keys are left out."""
    assert file.schema is not None
    own, theirs = dict(walk_fields(normalized(file.schema))), dict(walk_fields(stored))
    found = {
        path: each
        for path, each in emptied(start).items()
        if path in own and not own[path].equals(theirs[path], check_metadata=True)
    }
    if not found:
        return found
    for table in read_tables(store, file, list({str(path[0]) for path in found})):
        fields = dict(walk_fields(table.schema))
        for path, comparison in found.items():
            for array in arrays_at(table, path):
                for value in to_values(array, fields[path], path, parsed_json_text, EVERY_FIELD):
                    comparison.observe(value, lambda: "in the dataset")
    return found
