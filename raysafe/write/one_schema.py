"""Keep a Parquet folder under one schema: merge the schemas, and rewrite files that differ."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from raysafe.errors import FileError, OptionError
from raysafe.io.store import Store
from raysafe.messages import listed, printable
from raysafe.options import MAX_STRUCT_KEYS
from raysafe.scan.tasks import Mapper, for_size
from raysafe.schema.merge import Facts, Merger, Part, facts_of_tables
from raysafe.write import parquet
from raysafe.write.folder import Folder
from raysafe.write.partitions import folder_key
from raysafe.write.staging import Runs, Staged, Stager


class Stored(NamedTuple):
    """A Parquet file in the folder or its staging."""

    path: str
    schema: pa.Schema
    size: int


def stored_files(folder: Folder, partition_by: Sequence[str]) -> dict[str, Stored]:
    """What the folder holds, by path below it. Files of one schema share that object."""
    files, schemas = folder.data_files(parquet.is_parquet_file), dict[bytes, pa.Schema]()
    for name in files:
        keys = [part.partition("=")[0] for part in name.split("/")[:-1]]
        if keys != list(map(folder_key, partition_by)):
            raise OptionError(
                f"{folder.name} is partitioned by {listed(keys) or 'nothing'}, and this write by "
                f"{listed(partition_by) or 'nothing'}. Partition alike, or name another folder."
            )

    def describe(name: str) -> Stored:
        schema = parquet.read_footer(folder.store, files[name].path).schema_arrow.remove_metadata()
        schema = schemas.setdefault(bytes(schema.serialize()), schema)
        return Stored(files[name].path, schema, files[name].size)

    return dict(zip(files, folder.each(describe, files), strict=True))


def merged_schema(
    store: Store,
    files: Sequence[Stored],
    others: Sequence[Part],
    mapper: Mapper,
    max_keys: int = MAX_STRUCT_KEYS,
) -> pa.Schema:
    """Values are looked at only in the columns whose types alone do not settle it."""
    schemas = {id(file.schema): file.schema for file in files}
    merger = Merger([*(Part(schema, {}) for schema in schemas.values()), *others], max_keys)
    if not merger.unsure or not files:
        return merger.schema
    facts: dict[int, dict] = {key: {} for key in schemas}
    observe = partial(_observe, store, merger.unsure)
    for file, found in zip(files, _mapper(mapper, files)(observe, files), strict=True):
        known = facts[id(file.schema)]
        known.update({path: known.get(path, 0) | kinds for path, kinds in found.items()})
    return Merger([*(Part(schemas[key], facts[key]) for key in schemas), *others], max_keys).schema


def _mapper(mapper: Mapper, files: Iterable[Stored]) -> Mapper:
    return for_size(mapper, sum(file.size for file in files))


def _observe(store: Store, columns: Collection[str], file: Stored) -> Facts:
    names = [name for name in file.schema.names if name in columns]
    tables = parquet.read_tables(store, file.path, names) if names else ()
    return facts_of_tables(table.select(names) for table in tables)


def differing(files: Mapping[str, Stored], schema: pa.Schema) -> list[str]:
    targets = parquet.stored_schema(schema), parquet.read_back_schema(schema)
    schemas = {id(file.schema): file.schema for file in files.values()}
    is_same = {key: each in targets for key, each in schemas.items()}
    return [name for name, file in files.items() if not is_same[id(file.schema)]]


def rewritten(stager: Stager, files: Sequence[Stored], mapper: Mapper) -> Iterator[Staged]:
    """Each file under the stager's schema, as one file, since it is to take the old one's place."""
    work = partial(_rewrite, replace(stager, partition_by=(), is_one_file=True))
    return _mapper(mapper, files)(work, files)


def _rewrite(stager: Stager, file: Stored) -> Staged:
    assert isinstance(stager.format, parquet.Parquet)
    staged = stager(("", table) for table in parquet.read_tables(stager.store, file.path))
    return staged[0] if staged else stager.empty_file(parquet.stored_schema(stager.format.schema))


def without_sources(
    stager: Stager, dropped: Collection[str], file: tuple[str, str, Runs]
) -> list[Staged]:
    """The rows that other sources gave to a file, which is given by path, name and runs."""
    path, name, runs = file

    def kept() -> Iterator[tuple[str, pa.Table]]:
        left = list(runs[::-1])
        for table in stager.format.read(stager.store, path):
            while table.num_rows and left:
                source, count = left.pop()
                taken, table = table.slice(0, count), table.slice(min(count, table.num_rows))
                left += [(source, count - taken.num_rows)] * (count > taken.num_rows)
                yield from [(source, taken)] * (source not in dropped)
            if table.num_rows:
                left.append(("", 0))
                break
        if left:
            raise FileError(
                f"{printable(path)} does not have the rows that the manifest lists, so something "
                "else has changed it. Convert everything again with --overwrite."
            )

    partition = posixpath.join(posixpath.dirname(name), "")
    return [replace(each, partition=partition) for each in replace(stager, partition_by=())(kept())]
