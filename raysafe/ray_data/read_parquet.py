"""Parquet files of any program as a dataset, under the one schema that the type rules make."""

from collections.abc import Iterable, Sequence
from typing import Any

import ray.data
from ray.data import DataContext, Dataset, Datasource, ReadTask
from ray.data.block import BlockMetadata

from raysafe.blocks.json_text import json_text_paths
from raysafe.corpus.arguments import Shuffle, require_known, shuffle_for
from raysafe.errors import ArgumentError
from raysafe.options import MixedTypesName
from raysafe.parquet.planning import ParquetPlan, plan_parquet
from raysafe.parquet.task import ParquetTask
from raysafe.ray_data import context_notes, sizing
from raysafe.ray_data.connect import ensure_ray
from raysafe.ray_data.datasource import ray_request, rays_argument_names
from raysafe.stores.paths import PathLike

_AS_FOR_JSON = (
    "exclude",
    "file_extensions",
    "ignore_missing_paths",
    "include_paths",
    "max_block_bytes",
    "partition_filter",
    "partitioning",
    "shuffle",
)
# Those of Ray's own reader that have no place here, each with what to do instead.
_REFUSED = {
    "filter": "Call ds.filter(expr=...) on the result.",
    "schema": "The schema is merged from all files. Cast columns in raysafe.map_batches.",
    "tensor_column_schema": "Tensors are read as nested lists.",
    "batch_size": "Blocks are bounded by max_block_bytes.",
}


def read_parquet(
    paths: PathLike | Iterable[PathLike],
    *,
    columns: Sequence[str] | None = None,
    on_mixed_types: MixedTypesName = "error",
    filesystem: Any = None,
    **ray_args: Any,
) -> Dataset:
    """Read Parquet files under one schema that has the columns of all of them.

    Every footer is read first, and the schemas are merged by the type rules. The blocks are bounded
    and have large types, and Parquet's JSON columns are marked as JSON text. A `key=value` folder
    gives a column to the files that lack it.

    Args:
        paths: A file, folder, glob or URI, or a list of them on one filesystem.
        columns: The columns to read. Default: all.
        on_mixed_types: For a column of mixed scalars, and for any field of strings with a few other
            values: "error", "rescue" all but the most frequent kind, or make it "json" text.
        filesystem: A pyarrow or fsspec filesystem, if the paths do not say which.
        **ray_args: Those of `ray.data.read_datasource`, such as `override_num_blocks`. And as for
            `SafeJSONDatasource`: `shuffle`, `include_paths`, `max_block_bytes`, `partitioning`,
            `partition_filter`, `file_extensions`, `exclude` and `ignore_missing_paths`.

    Returns:
        A lazy dataset.

    Raises:
        SchemaError: A column's types conflict, and `on_mixed_types` does not say what to do.
        FileError: A path names nothing, a file is not whole Parquet, or a folder belongs to a
            Delta, Iceberg or Hudi table.
        OptionError: An argument is wrong, or only Ray's own reader has it.

    Examples:
        >>> raysafe.write_parquet(raysafe.read_json("corpus/"), "parquet/")
        >>> raysafe.read_parquet("parquet/").count()
        2
    """
    for name in _REFUSED.keys() & ray_args.keys():
        raise ArgumentError(f"read_parquet has no argument {name}. {_REFUSED[name]}")
    require_known("read_parquet", ray_args, [*_AS_FOR_JSON, *rays_argument_names()])
    given = {"columns": columns, "on_mixed_types": on_mixed_types, "filesystem": filesystem}
    given["file_extensions"] = None
    given |= {name: ray_args.pop(name) for name in _AS_FOR_JSON if name in ray_args}
    shuffle, request = shuffle_for(given.get("shuffle")), ray_request(paths, given)
    plan, limit = plan_parquet(request), request.options.max_block_bytes

    ensure_ray()
    if ray_args.get("override_num_blocks") is None and ray_args.get("parallelism", -1) == -1:
        size = sum(part.size for part in plan.groups)
        ray_args["override_num_blocks"] = sizing.tasks_for(size, max(len(plan.groups), 1))
    source = _ParquetDatasource(plan, shuffle, limit, request.location.driver_only)
    dataset = ray.data.read_datasource(source, **ray_args)
    context_notes.note_json_text(dataset.context, json_text_paths(plan.spec.schema))
    if limit is not None:  # Up to half the limit waits in Ray's buffer when as much arrives.
        dataset.context.target_max_block_size = max(limit // 2, 1)
    return dataset


class _ParquetDatasource(Datasource):
    """Turns a plan into read tasks, which know their schema and their rows."""

    def __init__(
        self, plan: ParquetPlan, shuffle: Shuffle | None, limit: int | None, driver_only: bool
    ) -> None:
        super().__init__()
        self._plan, self._shuffle, self._limit = plan, shuffle, limit
        self._driver_only, self._executions = driver_only, 0

    def get_name(self) -> str:
        return "SafeParquet"

    @property
    def supports_distributed_reads(self) -> bool:
        return not self._driver_only

    def estimate_inmemory_data_size(self) -> int:
        return sum(part.size for part in self._plan.groups)

    def get_read_tasks(
        self,
        parallelism: int,
        per_task_row_limit: int | None = None,
        data_context: DataContext | None = None,
    ) -> list[ReadTask]:
        spec, tasks = self._plan.spec, []
        limit = sizing.block_bytes(self._limit, data_context or DataContext.get_current())
        for parts in self._plan.tasks(parallelism, self._shuffle, self._executions):
            metadata = BlockMetadata(
                num_rows=sum(part.rows for part in parts),
                size_bytes=sum(part.size for part in parts),
                exec_stats=None,
                input_files=tuple(part.file.name for part in parts),
            )
            task = ParquetTask(spec, parts, limit)
            tasks.append(ReadTask(task, metadata, spec.schema, per_task_row_limit))
        self._executions += data_context is not None  # Ray passes it only to execute.
        return tasks
