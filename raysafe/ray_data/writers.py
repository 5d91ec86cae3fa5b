"""Write a dataset as JSONL or Parquet, with the values that it was read from."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from ray.data import Dataset
from ray.exceptions import RayError

from raysafe.blocks.fields import path_text
from raysafe.convert.migrations.versions import load_manifest
from raysafe.corpus.row_options import Settings
from raysafe.errors import DataError, OptionError, RaySafeError
from raysafe.messages import listed
from raysafe.options import (
    FieldName,
    MixedTypesName,
    choice,
    field_names,
    names_of,
    one_of,
)
from raysafe.policies import OnMixedTypes
from raysafe.ray_data.context_notes import schema_if_known
from raysafe.ray_data.lineage import seals_for
from raysafe.ray_data.mapper import ray_map
from raysafe.ray_data.mirror import MirrorSink, open_mirror, require_append_of_rounds
from raysafe.ray_data.sink import StagingSink
from raysafe.schema.lost_marks import joined_blocks_error
from raysafe.stores.paths import PathLike, resolve
from raysafe.unpack.codecs import WRITABLE
from raysafe.write.destinations.folder import Folder
from raysafe.write.formats import parquet
from raysafe.write.formats.format import Format
from raysafe.write.formats.jsonl import JsonLines
from raysafe.write.mirror.assembling import assemble
from raysafe.write.mirror.names import require_no_other_layout
from raysafe.write.mode import Mode, require_empty
from raysafe.write.outputs import NO_CODEC
from raysafe.write.staging import FileLimits, checked_limits
from raysafe.write.stored_files import StoredFiles
from raysafe.write.transaction import Transaction

logger = logging.getLogger("raysafe")

ModeName = Literal["append", "overwrite", "error"]


def write_json(
    ds: Dataset,
    path: PathLike,
    *,
    mode: ModeName = "error",
    mirror: bool = False,
    column: str | None = None,
    omit_nulls: bool | None = None,
    compression: str | None = None,
    max_rows_per_file: int | None = None,
    max_bytes_per_file: int | None = None,
    json_fields: Iterable[FieldName] = (),
    on_mixed_types: MixedTypesName = "error",
    filesystem: Any = None,
    concurrency: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
) -> None:
    """Write JSONL files, with JSON text as JSON. They appear only once all are written.

    Args:
        ds: Any dataset.
        path: The folder, as a path or URI.
        mode: "error" refuses a folder that is not empty, "append" adds files, and "overwrite"
            replaces the folder's data files.
        mirror: Write one file for each input file, under its name and with its rows in their
            order. The rows need their `_row_id`, which is not written.
        column: Write this column's texts as the lines, such as "_record", and nothing else.
        omit_nulls: By default, a key that was absent in the source is left out again. True leaves
            out every null key of rows and structs, and False none. List items and JSON text stay.
        compression: "gzip", "zstd", "bz2", "xz", "lz4", "brotli" or "none". Default: none,
            except that a mirror keeps each input's codec.
        max_rows_per_file: No new file has more rows.
        max_bytes_per_file: No new file has more unpacked text. A longer row is an error.
        json_fields: JSON-text fields that have lost their metadata on the way.
        on_mixed_types: As for `write_parquet`. Lines of JSON hold any mix, so none is refused.
        filesystem: A pyarrow or fsspec filesystem, if the path does not say which.
        concurrency: The most tasks that write at a time.
        ray_remote_args: For each write task, as in `ray.remote`.

    Raises:
        FileError: The folder is not empty and `mode` is "error", another write is running, or a
            file cannot be written.
        OptionError: An argument is wrong, or the dataset cannot be mirrored.
        DataError: A row is longer than `max_bytes_per_file`, or an overwrite has no rows.
        SchemaError: A field of JSON text has lost its mark in one of Ray's steps.

    Examples:
        >>> raysafe.write_json(raysafe.read_json("corpus/"), "lines/", compression="gzip")
        >>> len(raysafe.Corpus("lines/"))
        2
    """
    one_of("compression", compression, (None, *WRITABLE, NO_CODEC))
    names = field_names(json_fields)
    job = _Job(
        ds,
        choice("mode", mode, Mode),
        choice("on_mixed_types", on_mixed_types, OnMixedTypes),
        concurrency,
        ray_remote_args,
        checked_limits(max_rows_per_file=max_rows_per_file, max_bytes_per_file=max_bytes_per_file),
        mirror,
        restores_absence=omit_nulls is None and column is None,
        row_options={"column": column, "omit_nulls": omit_nulls},
    )
    codec = None if compression == NO_CODEC else compression
    lines = JsonLines(codec, column, bool(omit_nulls), compression is None)
    job.write(path, filesystem, lines, names if column is None else None)


def write_parquet(
    ds: Dataset,
    path: PathLike,
    *,
    mode: ModeName = "error",
    mirror: bool = False,
    partition_cols: Sequence[str] | None = None,
    compression: str | None = "zstd",
    max_rows_per_file: int | None = None,
    max_bytes_per_file: int | None = None,
    row_group_size: int | None = None,
    json_fields: Iterable[FieldName] = (),
    on_mixed_types: MixedTypesName = "error",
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
        mode: "error" refuses a folder that is not empty, "append" adds files, and "overwrite"
            replaces the folder's data files.
        mirror: Write one file for each input file, under its name and with its rows in their
            order. The rows need their `_row_id`, which is not written.
        partition_cols: Columns whose values become `key=value` folders. "day(ts)", and year, month
            and hour, make such a column from a field that holds a time.
        compression: "zstd", "snappy", "gzip", "brotli", "lz4" or None.
        max_rows_per_file: No new file has more rows.
        max_bytes_per_file: A file ends at this size, and passes it by a quarter at most.
        row_group_size: The rows in each row group but a file's last. Default: those of 32 MiB.
        json_fields: JSON-text fields that have lost their metadata on the way.
        on_mixed_types: For a column with strings, numbers or booleans in different blocks or files:
            "error", "rescue" all but the stored or most frequent kind, or make it "json" text.
        filesystem: A pyarrow or fsspec filesystem, if the path does not say which.
        concurrency: The most tasks that write at a time.
        ray_remote_args: For each write task, as in `ray.remote`.

    Raises:
        FileError: The folder is not empty and `mode` is "error", another write is running, or a
            file cannot be written.
        OptionError: An argument is wrong, or the dataset cannot be mirrored.
        SchemaError: Types conflict and `on_mixed_types` is "error", or JSON text has lost its mark.

    Examples:
        >>> ds = raysafe.read_json("corpus/")
        >>> raysafe.write_parquet(ds, "lake/", partition_cols=["day(meta.at)"])
        >>> raysafe.read_parquet("lake/").count()
        2
    """
    one_of("compression", compression, parquet.CODECS)
    names = field_names(json_fields)
    partition_by = names_of("partition_cols", partition_cols) if partition_cols else ()
    policy = choice("on_mixed_types", on_mixed_types, OnMixedTypes)
    job = _Job(
        ds,
        choice("mode", mode, Mode),
        policy,
        concurrency,
        ray_remote_args,
        checked_limits(
            max_rows_per_file=max_rows_per_file,
            max_bytes_per_file=max_bytes_per_file,
            row_group_size=row_group_size,
        ),
        mirror,
    )
    job.write(path, filesystem, parquet.Parquet(compression), names, partition_by)


@dataclass(frozen=True)
class _Job:
    """A dataset, and how Ray is to write it."""

    ds: Dataset
    mode: Mode
    on_mixed_types: OnMixedTypes
    concurrency: int | None
    remote_args: dict[str, Any] | None
    limits: FileLimits
    is_mirror: bool
    restores_absence: bool = False
    row_options: Settings = field(default_factory=dict)  # Those that a mirror records.

    def write(
        self,
        path: PathLike,
        filesystem: Any,
        file_format: Format,
        json_fields: Sequence[FieldName] | None,
        partition_by: Sequence[str] = (),
    ) -> None:
        if self.ds.context.checkpoint_config is not None:
            raise OptionError(
                "raysafe's writers do not go with checkpoint_config: they publish nothing until "
                "all rows are written, and a resumed job would skip the rows that were only "
                "staged. Set ds.context.checkpoint_config = None, and resume a job with "
                "raysafe.read_remaining."
            )
        if self.is_mirror:
            require_no_other_layout("partition_cols", partition_by, self.limits)
        store, (plain,), driver_only = resolve(
            [path], filesystem, self.ds.context.retried_io_errors
        )
        mapper = partial(
            ray_map, driver_only=driver_only, most=self.concurrency, remote_args=self.remote_args
        )
        # Files without a schema need not agree, so such appends may run beside each other.
        is_exclusive = file_format.has_schema or self.mode is not Mode.APPEND or self.is_mirror
        with Folder(store, plain, file_format, is_exclusive, is_mirror=self.is_mirror) as folder:
            require_append_of_rounds(self.ds, folder, self.mode, self.is_mirror)
            if self.mode is Mode.ERROR:
                require_empty(folder, 'Pass mode="append" or "overwrite", or name another folder.')
            make_sink: Callable[..., StagingSink] = StagingSink
            if self.is_mirror:
                mirror, layout = open_mirror(
                    self.ds, folder, file_format, self.mode, mapper, self.row_options
                )
                stored, make_sink = mirror.stored, partial(MirrorSink, layout)
            else:
                manifest = None if self.mode is Mode.OVERWRITE else load_manifest(folder)
                stored = StoredFiles(folder, file_format, self.mode, mapper, manifest)
            transaction = Transaction(stored, partition_by, self.limits, self.on_mixed_types)
            splits_kinds = file_format.has_schema and self.on_mixed_types is not OnMixedTypes.JSON
            seals = seals_for(self.ds) if self.restores_absence else None
            sink = make_sink(transaction.stager, driver_only, splits_kinds, json_fields, seals)
            with _without_traceback(), self._dropping_no_task():
                self.ds.write_datasink(
                    sink, concurrency=self.concurrency, ray_remote_args=self.remote_args
                )
            if sink.joined_fields:
                raise joined_blocks_error(sink.joined_fields)
            if self.is_mirror:
                schema = schema_if_known(self.ds)
                staged = assemble(transaction, layout, sink.results, mapper, schema)
                mirror.note(staged)
            else:
                staged = [file for of_task in sink.results for file in of_task]
            transaction.commit(staged)
        transaction.warn()
        if sink.ambiguous_fields:
            logger.warning(
                "The source has %s both as null and as an absent key, and Arrow cannot tell the "
                "two apart, so all were written as null. To write each line as it was, read with "
                'include_record=True and write with column="_record".',
                listed(sorted(map(path_text, sink.ambiguous_fields))),
            )

    @contextlib.contextmanager
    def _dropping_no_task(self) -> Iterator[None]:
        """Ray does not tell a sink of the tasks that it dropped, so some writes allow none.

        An overwrite would lose old rows, and a mirror would take a part of a file for all of it.
        """
        context = self.ds.context
        allowed = context.max_errored_blocks
        if allowed == 0 or not (self.mode is Mode.OVERWRITE or self.is_mirror):
            yield
            return
        context.max_errored_blocks = 0
        try:
            yield
        except RayError as error:
            raise DataError(
                "A task failed, and the old files are left as they are. max_errored_blocks does "
                "not apply to an overwrite or a mirror, where a part of the rows would pass for "
                "all. To accept that, write plain files to a new folder."
            ) from error
        finally:
            context.max_errored_blocks = allowed


@contextlib.contextmanager
def _without_traceback() -> Iterator[None]:
    """Ray wraps its traceback around the error of a task."""
    try:
        yield
    except RaySafeError as error:
        cause = getattr(error, "cause", error)
        raise type(cause)(cause.template) from None
