"""Ray's Parquet reader, under the one schema that the type rules make of all files."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import ray.data
from ray.data import DataContext, Dataset

from raysafe.blocks.json_text import json_text_paths
from raysafe.blocks.tensors import without_tensors
from raysafe.corpus.arguments import request_for
from raysafe.options import MixedTypesName, choice, names_of
from raysafe.policies import OnMixedTypes
from raysafe.ray_data import context_notes
from raysafe.ray_data.connect import ensure_ray
from raysafe.ray_data.mapper import ray_map
from raysafe.read.columns import HIVE_NULL, hive_partition, partition_fields
from raysafe.schema.merge import is_only_wider, normalized
from raysafe.schema.reconcile import reconciled
from raysafe.schema.rescued import RESCUED
from raysafe.schema.rescuing import with_kept_types
from raysafe.schema.selection import select
from raysafe.stores.paths import PathLike
from raysafe.write.files import DataFile
from raysafe.write.formats.parquet import read_footer
from raysafe.write.schemas.file_schemas import by_schema, with_schemas
from raysafe.write.schemas.merging import FileMerger

_FOR_THE_LISTING = ("file_extensions", "ignore_missing_paths", "partition_filter", "exclude")


def read_parquet(
    paths: PathLike | Iterable[PathLike],
    *,
    columns: Sequence[str] | None = None,
    on_mixed_types: MixedTypesName = "error",
    filesystem: Any = None,
    **ray_args: Any,
) -> Dataset:
    """Read Parquet files under one schema that has the columns of all of them.

    Every footer is read first, and the schemas are merged by the type rules. The blocks have large
    types, and Parquet's JSON columns are marked as JSON text. `key=value` folders become columns
    of strings.

    Args:
        paths: A file, folder, glob or URI, or a list of them on one filesystem.
        columns: The columns to read. Default: all.
        on_mixed_types: For a column with strings, numbers or booleans in different files: "error",
            "rescue" all but the most frequent kind, or make it "json" text.
        filesystem: A pyarrow or fsspec filesystem, if the paths do not say which.
        **ray_args: For `ray.data.read_parquet`, such as `override_num_blocks` or `shuffle`.

    Returns:
        A lazy dataset.

    Raises:
        SchemaError: A column's types conflict, and `on_mixed_types` does not say what to do.
        FileError: A path names nothing, or a file is not whole Parquet.

    Examples:
        >>> raysafe.write_parquet(raysafe.read_json("corpus/"), "parquet/")
        >>> raysafe.read_parquet("parquet/").count()
        2
    """
    policy = choice("on_mixed_types", on_mixed_types, OnMixedTypes)
    given = {"filesystem": filesystem, "file_extensions": ["parquet"]}
    given |= {name: ray_args.pop(name) for name in _FOR_THE_LISTING if name in ray_args}
    request = request_for(paths, given, DataContext.get_current().retried_io_errors)
    store, _, driver_only = request.location
    files = with_schemas(store, (DataFile(file.path, file.size) for file in request.list_files()))
    mapper = partial(ray_map, driver_only=driver_only)
    merged, _, kept = FileMerger(store, mapper, policy).merged([], files)
    in_folders = []
    if "partitioning" not in ray_args:
        fields = partition_fields(hive_partition(file.path) for file in files)
        in_folders = [field for field in fields if field.name not in merged.names]
    schema = pa.schema([*merged, *in_folders])
    known = {*schema.names, *(name for own, _ in by_schema(files) for name in own.names)}
    if columns is not None:
        chosen = select(schema, [*names_of("columns", columns), *([RESCUED] if kept else [])])[0]
        schema = pa.schema(map(schema.field, chosen.names))

    def read(group: Sequence[DataFile], under: pa.Schema) -> Dataset:
        fields = [field for field in under if field.name in schema.names] or list(under)[:1]
        return ray.data.read_parquet(
            [f"local://{file.path}" if driver_only else file.path for file in group],
            filesystem=store.filesystem,
            schema=pa.schema(fields),
            file_extensions=None,
            **ray_args,
        )

    def to_one_schema(block: pa.Table) -> Iterator[pa.Table]:
        table = _with_null_folders(with_kept_types(without_tensors(block), kept), in_folders)
        added = normalized(pa.schema([f for f in table.schema if f.name not in known | {RESCUED}]))
        whole = pa.schema([*schema, *added])  # Such as the column of `include_paths`.
        table = table.select([name for name in table.column_names if name in whole.names])
        yield from map(context_notes.watch_in_task().vouched, reconciled(table, whole))

    # Ray's reader fills in missing fields. Any other change of type is for our rules to make.
    ensure_ray()
    only_lacking, groups = [], []
    for own, group in by_schema(files):
        if is_only_wider(own, merged) and not any(file.is_outdated for file in group):
            only_lacking += group
        else:
            groups.append((group, read_footer(store, group[0].path).schema_arrow))
    if only_lacking:
        groups.insert(0, (only_lacking, merged))
    with DataContext.current(_context_for(len(groups))):
        reads = [read(group, under) for group, under in groups]
    united = reads[0].union(*reads[1:]) if len(reads) > 1 else reads[0]
    context_notes.note_json_text(united.context, json_text_paths(schema))
    return united.map_batches(to_one_schema, batch_format="pyarrow", batch_size=None)


def _context_for(reads: int) -> DataContext:
    """Ray's newer reader starts eight processes for each read, so several reads use the older one.

    For four small files of different types, that takes 1 s in place of 22 s.
    """
    context = DataContext.get_current().copy()
    if reads > 1:
        context.use_datasource_v2 = False
    return context


def _with_null_folders(table: pa.Table, in_folders: Sequence[pa.Field]) -> pa.Table:
    """Ray takes Hive's name for null as a value."""
    for name in (field.name for field in in_folders if field.name in table.column_names):
        values = table[name].cast(pa.large_string())
        values = pc.if_else(pc.equal(values, HIVE_NULL), None, values)
        table = table.set_column(table.column_names.index(name), name, values)
    return table
