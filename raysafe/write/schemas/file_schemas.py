"""Read the schemas of an output's Parquet files, and tell which differ from a merged one."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import pyarrow as pa

from raysafe.blocks.layout import make_table
from raysafe.decode.row_spec import ITEM
from raysafe.schema.merge import Facts, Merger, Part, facts_of_tables, is_only_wider
from raysafe.stores.store import Store
from raysafe.tasks.mapping import Mapper, for_size
from raysafe.write.files import DataFile
from raysafe.write.formats import parquet, parquet_reading, spill


def with_schemas(store: Store, files: Iterable[DataFile]) -> list[DataFile]:
    """Reads the footers that have not been read. Files of one schema share that object."""
    schemas: dict[bytes, pa.Schema] = {}

    def describe(file: DataFile) -> DataFile:
        if file.schema is None:
            file = parquet_reading.described(store, file)
        assert file.schema is not None
        return replace(file, schema=schemas.setdefault(bytes(file.schema.serialize()), file.schema))

    return list(store.each(describe, files))


def read_tables(store: Store, file: DataFile, columns: Sequence[str]) -> Iterator[pa.Table]:
    """Some columns of a Parquet file, or of the rows that a mirror's task has spilled."""
    file_format = spill if file.path.endswith(spill.SUFFIX) else parquet_reading
    return file_format.read_tables(store, file, columns)


def by_schema(files: Iterable[DataFile]) -> list[tuple[pa.Schema, list[DataFile]]]:
    """Group files by their schema. They must have been through `with_schemas`."""
    groups = defaultdict(list)
    for file in files:
        groups[id(file.schema)].append(file)
    return [(group[0].schema, group) for group in groups.values()]


def stored_parts(
    store: Store, files: Sequence[DataFile], new: Sequence[Part], mapper: Mapper, max_keys: int
) -> list[Part]:
    """What the files bring to a merge with the `new` parts.

    Values are looked at only in the columns whose types alone do not settle it, and in those that
    would gain JSON text.
    """
    groups = by_schema(files)
    merger = Merger([*(Part(schema, {}) for schema, _ in groups), *new], max_keys)
    mapper = for_size(mapper, sum(file.size for file in files))
    parts = []
    for schema, group in groups:
        may_be_placeholder = parquet.is_placeholder(schema) and len(merger.schema) > 1
        threatened = Part(schema, {}).encoded_in(merger.schema)
        unsure = merger.unsure | {path[0] for path in threatened}
        columns = [name for name in schema.names if name in unsure or may_be_placeholder]
        facts: dict = {}
        if columns:
            for found in mapper(partial(_observe, store, columns), group):
                facts |= {path: facts.get(path, 0) | kinds for path, kinds in found.items()}
        if not (may_be_placeholder and not facts.get((ITEM,))):
            parts.append(Part(schema, facts))
    return parts


def _observe(store: Store, columns: Collection[str], file: DataFile) -> Facts:
    assert file.schema is not None
    empty = make_table(file.schema, [[] for _ in file.schema], 0)  # The file may have no rows.
    tables = chain([empty], read_tables(store, file, list(columns)))
    return facts_of_tables(table.select(list(columns)) for table in tables)


def differing(files: Sequence[DataFile], schema: pa.Schema, may_lack_fields: bool) -> list[bool]:
    """For each file, whether it must be rewritten to have this schema."""
    targets = parquet.stored_schema(schema), parquet.read_back_schema(schema)
    is_same = {
        id(own): own in targets or (may_lack_fields and is_only_wider(own, schema))
        for own, _ in by_schema(files)
    }
    return [file.is_outdated or not is_same[id(file.schema)] for file in files]
