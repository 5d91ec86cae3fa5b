"""Merge the schema of an output's stored files with that of its new rows."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, arrays_at, path_text, walk_fields
from raysafe.blocks.json_text import json_text_paths
from raysafe.blocks.values import EVERY_FIELD, parsed_json_text, to_values
from raysafe.messages import counted, listed
from raysafe.options import MAX_STRUCT_KEYS
from raysafe.policies import OnMixedTypes
from raysafe.schema.comparison import Comparisons, compare, comparisons_for, emptied
from raysafe.schema.merge import Part, normalized
from raysafe.schema.mixed import choose_kinds
from raysafe.schema.mixed_parts import KindCount, count_values, mixed_paths, rescued_parts
from raysafe.schema.rescuing import Targets
from raysafe.schema.stored_types import Misfits, StoredTypes, misfits_error, reshaped
from raysafe.schema.tally import Seen, Tally
from raysafe.stores.store import Store
from raysafe.tasks.mapping import Mapper, for_size
from raysafe.write.files import DataFile
from raysafe.write.manifest.runs import NO_SOURCE
from raysafe.write.schemas import narrowing
from raysafe.write.schemas.file_schemas import by_schema, merged_schema, read_tables, stored_parts

logger = logging.getLogger("raysafe")


class Merged(NamedTuple):
    """A schema, and which values must be rescued on the way to it."""

    schema: pa.Schema
    kept_kinds: Targets  # For each field of mixed scalars, the type of the kind that stays.
    kept_types: Targets  # The stored fields that keep their types although new values differ.


class Settled(NamedTuple):
    """The schema of an output, and what its stored files have brought to that."""

    schema: pa.Schema
    stored_types: StoredTypes


def merge_with_parts(
    store: Store,
    files: Sequence[DataFile],
    new: Sequence[Part],
    mapper: Mapper,
    max_keys: int,
    may_narrow: Callable[[FieldPath], bool] | None,
) -> Settled:
    """The schema of stored files and of rows that are not staged yet, but whose types are known."""
    stored = stored_parts(store, files, new, mapper, max_keys)
    if may_narrow and not any(run.source == NO_SOURCE for file in files for run in file.runs):
        paths = set(filter(may_narrow, _json_text_of(stored) - _json_text_of(new)))
        shapes = narrowing.fitting_shapes(store, files, paths, mapper, max_keys)
        stored = [narrowing.narrowed(part, shapes, max_keys) for part in stored]
    schema = merged_schema([*stored, *new], max_keys)
    for part in new:
        if part.schema.metadata:
            schema = schema.with_metadata(part.schema.metadata)
    return Settled(schema, StoredTypes.of(stored, max_keys))


def _json_text_of(parts: Sequence[Part]) -> set[FieldPath]:
    return {path for part in parts for path in json_text_paths(part.schema)}


def merge_files(
    store: Store,
    old: Sequence[DataFile],
    new: Sequence[DataFile],
    policy: OnMixedTypes,
    mapper: Mapper,
) -> Merged:
    """The schema of stored files and of files that were staged before it was known.

    It raises for a conflict if the policy is "error".
    """
    old_parts = stored_parts(store, old, _bare_parts(new), mapper, MAX_STRUCT_KEYS)
    new_parts = stored_parts(store, new, _bare_parts(old), mapper, MAX_STRUCT_KEYS)
    stored = StoredTypes.of(old_parts, MAX_STRUCT_KEYS)
    schema = merged_schema([*old_parts, *new_parts], MAX_STRUCT_KEYS)
    threatened = [] if policy is OnMixedTypes.JSON else stored.threatened(schema)
    misfits: list[Misfits] = []
    if threatened:
        run = partial(_compare_files, store, stored.schema, new, mapper)
        shapes, misfits = compare(comparisons_for(stored, threatened, MAX_STRUCT_KEYS), run)
        if misfits and policy is OnMixedTypes.ERROR:
            raise misfits_error(misfits)
        new_parts = [reshaped(part, shapes, MAX_STRUCT_KEYS) for part in new_parts]
        schema = merged_schema([*old_parts, *new_parts], MAX_STRUCT_KEYS)

    parts = [*old_parts, *new_parts]
    count = partial(_tally_of_files, store, old, new, mapper)
    kept = choose_kinds(policy, mixed_paths(parts, schema), count).kept
    if kept or misfits:
        schema = merged_schema(rescued_parts(parts, kept), MAX_STRUCT_KEYS)
    if misfits:
        counts = (
            f"{counted(m.seen.values or 0, 'value')} of '{path_text(m.path)}'" for m in misfits
        )
        logger.warning("Moving into _rescued, to keep the stored types: %s.", listed(counts))
    fields = dict(walk_fields(schema))
    return Merged(schema, {p: fields[p] for p in kept}, {p: fields[p] for p in threatened})


def _bare_parts(files: Sequence[DataFile]) -> list[Part]:
    return [Part(schema, {}) for schema, _ in by_schema(files)]


def _tally_of_files(
    store: Store,
    old: Sequence[DataFile],
    new: Sequence[DataFile],
    mapper: Mapper,
    paths: Sequence[FieldPath],
) -> Tally:
    tally = Tally(paths)
    for files, where in ((old, "in the output"), (new, "in the dataset")):
        run = for_size(mapper, sum(file.size for file in files))
        for counts in run(partial(_count_in_file, store, paths), files):
            for path, kind, values in counts:
                tally.add(path, kind, Seen(values, where))
    return tally


def _count_in_file(store: Store, paths: Sequence[FieldPath], file: DataFile) -> list[KindCount]:
    assert file.schema is not None
    columns = [name for name in file.schema.names if any(path[0] == name for path in paths)]
    tables = read_tables(store, file, columns)
    return [count for table in tables for count in count_values(table, paths)]


def _compare_files(
    store: Store, stored: pa.Schema, files: Sequence[DataFile], mapper: Mapper, start: Comparisons
) -> Iterator[Comparisons]:
    mapper = for_size(mapper, sum(file.size for file in files))
    return mapper(partial(_compare_file, store, stored, start), files)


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
