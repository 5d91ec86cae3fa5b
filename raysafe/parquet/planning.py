"""From the files' footers to one schema, and to the parts that tasks read."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import pyarrow as pa

from raysafe.advice import argument
from raysafe.blocks.fields import path_text, walk_fields
from raysafe.corpus.arguments import Shuffle
from raysafe.corpus.request import Request
from raysafe.errors import SchemaError
from raysafe.messages import listed, printable
from raysafe.parquet.finding import parquet_files
from raysafe.parquet.task import FilePart, ParquetSpec
from raysafe.read.columns import FolderValues, constant, partition_fields, partitions_of, path_clash
from raysafe.schema.rescued import RESCUED
from raysafe.schema.selection import select, wanted_keys
from raysafe.write.files import DataFile
from raysafe.write.schemas.file_schemas import with_schemas
from raysafe.write.schemas.merging import FileMerger


@dataclass(frozen=True)
class ParquetPlan:
    """All that a read of some Parquet files needs. No row has been read for it but to merge."""

    spec: ParquetSpec
    groups: Sequence[FilePart]  # One for each row group that has rows.

    def tasks(
        self, count: int, shuffle: Shuffle | None, number_of_pass: int
    ) -> list[list[FilePart]]:
        """At most `count` runs of row groups, of about equal size."""
        groups = list(self.groups)
        if shuffle is not None:
            runs = [list(run) for _, run in groupby(groups, lambda part: part.file.path)]
            runs = [[part] for part in groups] if shuffle.of_ranges else runs
            random.Random(shuffle.seed(number_of_pass)).shuffle(runs)
            groups = [part for run in runs for part in run]
        tasks: dict[int, list[FilePart]] = {}
        total, passed = sum(part.size for part in groups), 0
        for part in groups:
            parts = tasks.setdefault(passed * count // max(total, 1), [])
            if parts and parts[-1].file is part.file:
                parts[-1] = parts[-1]._replace(groups=[*parts[-1].groups, *part.groups])
            else:
                parts.append(part)
            passed += part.size
        return list(tasks.values()) or [[]]


def plan_parquet(request: Request) -> ParquetPlan:
    store, options = request.location.store, request.options
    found = parquet_files(request)
    files = with_schemas(store, (DataFile(file.path, file.size) for file in found))
    stored_names = list(dict.fromkeys(name for file in files for name in _names(file)))
    wanted = None if options.columns is None else wanted_keys(options.columns)

    def as_read(file: DataFile) -> DataFile:
        """Only the chosen columns have a say in the merge."""
        assert file.schema is not None
        index = [] if file.index is None else [pa.field(file.index.name, pa.int64())]
        fields = [f for f in [*file.schema, *index] if wanted is None or f.name in wanted]
        paths = Counter(path for path, _ in walk_fields(fields))
        if twice := [path_text(path) for path, count in paths.items() if count > 1]:
            raise SchemaError(
                f"{printable(file.path)} has two fields that are named {listed(twice, 3)}. Rename "
                f"one, or leave their column out with {argument('columns')}."
            )
        return replace(file, schema=pa.schema(fields))

    files = with_schemas(store, map(as_read, files))
    merged = FileMerger(store, request.mapper, options.on_mixed_types).of_stored(files)

    parse = request.parse_partition
    partitions = {} if parse is None else partitions_of(found, parse)
    added = [f for f in partition_fields(partitions.values()) if f.name not in stored_names]
    schema = pa.schema([*merged.whole.schema, *added])
    if options.path_column and options.path_column in {*stored_names, *schema.names}:
        raise path_clash(options.path_column)
    if options.columns is not None:
        rescued = [RESCUED] if merged.targets and RESCUED in schema.names else []
        chosen, _ = select(schema, [*options.columns, *rescued], stored_names)
        schema = pa.schema(map(schema.field, chosen.names))
    if options.path_column:
        schema = schema.append(pa.field(options.path_column, pa.large_string()))

    groups = []
    for file, described in zip(found, files, strict=True):
        values = _folder_values(partitions.get(file.path, {}), described, schema)
        if options.path_column:
            values[options.path_column] = file.name
        for number, group in enumerate(described.row_groups):
            if group.rows:
                groups.append(FilePart(file, described, values, [number]))
    return ParquetPlan(ParquetSpec(store, schema, merged.targets), groups)


def _folder_values(given: FolderValues, file: DataFile, schema: pa.Schema) -> dict[str, Any]:
    """Those for the columns that the file lacks. Each must fit the type that other files give."""
    own = _names(file)
    values = {name: v for name, v in given.items() if name in schema.names and name not in own}
    for name, value in values.items():
        try:
            constant(schema.field(name), value, file.path)
        except SchemaError:
            raise SchemaError(
                printable(
                    f"{file.path} lies in the folder {name}={value}, but other files have a column "
                    f"'{name}' of the type {schema.field(name).type}. Read such files apart.",
                    800,
                )
            ) from None
    return values


def _names(file: DataFile) -> list[str]:
    assert file.schema is not None
    return [*file.schema.names, *([] if file.index is None else [file.index.name])]
