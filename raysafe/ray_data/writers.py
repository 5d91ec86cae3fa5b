"""Write a dataset as JSONL or Parquet, with the values that it was read from."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal

from ray.data import Dataset

from raysafe.blocks.fields import spellings
from raysafe.errors import FileError
from raysafe.io.codecs import WRITABLE
from raysafe.io.paths import PathLike
from raysafe.options import FieldName, names_of, one_of
from raysafe.ray_data import lineage
from raysafe.ray_data.inputs import locate
from raysafe.ray_data.mapper import ray_map
from raysafe.ray_data.sink import StagingSink
from raysafe.write import parquet
from raysafe.write.folder import MODES, Folder
from raysafe.write.jsonl import JsonLines
from raysafe.write.one_schema import stored_files
from raysafe.write.publish import publish_json, publish_parquet
from raysafe.write.staging import Staged, Stager

Mode = Literal["append", "overwrite", "error"]
_NOT_EMPTY = 'Pass mode="append" or "overwrite", or name another folder.'


def write_json(
    ds: Dataset,
    path: PathLike,
    *,
    mode: Mode = "append",
    column: str | None = None,
    omit_nulls: bool = False,
    compression: str | None = None,
    json_fields: Iterable[FieldName] = (),
    filesystem: Any = None,
    concurrency: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
) -> None:
    """Write JSONL files, with JSON text as JSON. They appear only once all are written.

    Args:
        ds: Any dataset.
        path: The folder, as a path or URI.
        mode: "append" adds files, "overwrite" replaces the folder's JSON files, and "error"
            refuses a folder that is not empty.
        column: Write this column's texts as the lines, such as "_record", and nothing else.
        omit_nulls: Leave out the null keys of rows and structs. List items and JSON text stay.
        compression: "gzip", "zstd", "bz2", "xz", "lz4" or "brotli".
        json_fields: JSON-text fields that have lost their metadata on the way.
        filesystem: A pyarrow or fsspec filesystem, if the path does not say which.
        concurrency: The most tasks that write at a time.
        ray_remote_args: For each write task, as in `ray.remote`.
    """
    one_of("mode", mode, MODES)
    one_of("compression", compression, (None, *WRITABLE))
    names = [json_fields] if isinstance(json_fields, str) else list(json_fields)
    store, (plain,), driver_only = locate([path], filesystem)
    with Folder(store, plain, is_exclusive=mode != "append") as folder:
        if mode == "error":
            folder.require_empty(_NOT_EMPTY)
        stager = Stager(store, folder.staging, JsonLines(compression, names, column, omit_nulls))
        checked = names if column is None else None
        staged = _stage(ds, stager, driver_only, checked, concurrency, ray_remote_args)
        publish_json(folder, stager, staged, mode == "overwrite")


def write_parquet(
    ds: Dataset,
    path: PathLike,
    *,
    mode: Mode = "append",
    partition_cols: Sequence[str] | None = None,
    compression: str | None = "zstd",
    json_fields: Iterable[FieldName] = (),
    filesystem: Any = None,
    concurrency: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
) -> None:
    """Leave a Parquet folder of one schema, whatever the blocks and the folder held.

    Schemas are merged by the type rules, and only files that differ from the result are rewritten.
    The new files appear only once all are written.

    Args:
        ds: Any dataset.
        path: The folder, as a path or URI.
        mode: "append" adds files, "overwrite" replaces the folder's Parquet files, and "error"
            refuses a folder that is not empty.
        partition_cols: Columns whose values become `key=value` folders.
        compression: "zstd", "snappy", "gzip", "brotli", "lz4" or None.
        json_fields: JSON-text fields that have lost their metadata on the way.
        filesystem: A pyarrow or fsspec filesystem, if the path does not say which.
        concurrency: The most tasks that write at a time.
        ray_remote_args: For each write task, as in `ray.remote`.
    """
    one_of("mode", mode, MODES)
    one_of("compression", compression, parquet.CODECS)
    names = [json_fields] if isinstance(json_fields, str) else list(json_fields)
    partition_by = names_of("partition_cols", partition_cols) if partition_cols else ()
    store, (plain,), driver_only = locate([path], filesystem)
    with Folder(store, plain, is_exclusive=True) as folder:
        if mode == "error":
            folder.require_empty(_NOT_EMPTY)
        old = None if mode == "overwrite" else stored_files(folder, partition_by)
        stager = Stager(
            store, folder.staging, parquet.Parquet(compression, None, names), partition_by
        )
        staged = _stage(ds, stager, driver_only, names, concurrency, ray_remote_args)
        mapper = partial(
            ray_map, driver_only=driver_only, most=concurrency, remote_args=ray_remote_args
        )
        publish_parquet(folder, stager, staged, old, mapper)


def _stage(
    ds: Dataset,
    stager: Stager,
    driver_only: bool,
    json_fields: Sequence[FieldName] | None,
    concurrency: int | None,
    ray_remote_args: dict[str, Any] | None,
) -> list[Staged]:
    """`json_fields` is None where marks do not matter."""
    sink = StagingSink(stager, driver_only)
    try:
        ds.write_datasink(sink, concurrency=concurrency, ray_remote_args=ray_remote_args)
    except FileError as error:  # Without the traceback that Ray wraps around it.
        cause = getattr(error, "cause", error)
        raise type(cause)(str(cause).partition("\n")[0]) from None
    marks = sink.marks
    if json_fields is not None and (marks.plain or marks.marked):
        outer = list({path[:n] for path in marks.plain for n in range(1, len(path) + 1)})
        named = [path for name in json_fields for path in spellings(name, outer)]
        inside = {path for path in marks.plain if any(path[: len(n)] == n for n in named)}
        reads, is_certain = lineage.reads_behind(ds)
        marks.warn((read.schema for read in reads), is_certain and len(reads) == 1, inside)
        if marks.marked and not (is_certain or ds.context.get_config(lineage.UNITED, False)):
            marks.warn_if_joined(lineage.marked_in_some(reads))
    return sink.staged
