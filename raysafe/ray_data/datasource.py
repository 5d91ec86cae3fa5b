"""The Ray datasource: it gathers the options, and turns the corpus's plan into read tasks."""

import copy
import inspect
import logging
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import ray.data
from ray.data import DataContext, Dataset, Datasource, FileShuffleConfig, ReadTask
from ray.data.block import BlockMetadata
from ray.data.datasource import Partitioning, PathPartitionFilter

from raysafe.blocks import absence
from raysafe.corpus.arguments import request_for, shuffle_for
from raysafe.corpus.reader import Reader, open_reader
from raysafe.corpus.request import Request
from raysafe.corpus.row_options import row_options
from raysafe.decode.row_spec import pack
from raysafe.errors import ArgumentError
from raysafe.messages import counted, listed, printable
from raysafe.options import (
    JSON_EXTENSIONS,
    MAX_ROW_BYTES,
    MAX_STRUCT_KEYS,
    FieldName,
    MixedTypesName,
)
from raysafe.ray_data import context_notes, sizing
from raysafe.ray_data.connect import ensure_ray
from raysafe.ray_data.mapper import driver_node, ray_map
from raysafe.read.schemas import with_a_column
from raysafe.scan.report import Report
from raysafe.schema.origin import Origin
from raysafe.stores.paths import PathLike
from raysafe.write.mirror.inputs import scanned_inputs
from raysafe.write.mirror.layout import NumberedRead

logger = logging.getLogger("raysafe")

_HIVE = Partitioning("hive")  # type: ignore[arg-type]


class SafeJSONDatasource(Datasource):
    """JSON files as blocks of bounded size with one exact, large-typed schema.

    The constructor lists the files and, by default, scans them all. It raises for a bad line or
    a wrong option before any pipeline starts. Sizes are bytes. A field is named by a path such as
    "meta.at" or "messages[].args", or by a tuple of its keys.

    Args:
        paths: A file, folder, glob, archive or URI, or a list of them on one filesystem.
        max_block_bytes: The largest block. Default: `DataContext.target_max_block_size`.
        max_row_bytes: A longer record is a bad line.
        infer: "full" scans all data for the schema, "sample" 16 MiB of it.
        schema: A schema, or the path of a saved one, in place of a scan.
        schema_overrides: Fields, each with a type, its name such as "int32", or "json".
        columns: The columns, or fields inside them, to read.
        max_struct_keys: An object with more distinct keys is JSON text.
        on_extra_fields: For values outside the schema: "error", "ignore" unknown keys, or "rescue"
            them and misfits into the column `_rescued`.
        on_mixed_types: For a column of strings, numbers and booleans mixed, and for any field of
            strings with a few other values: "error", "rescue" all but the most frequent kind into
            `_rescued`, or make it "json" text.
        on_bad_lines: "error" or "skip".
        bad_lines_path: A folder that keeps each skipped line.
        max_bad_lines: Fail after more bad lines than this.
        on_bad_files: For a damaged file: "error", "skip" it whole, or "salvage" the complete
            records before the damage.
        growing: Read files that are still being written, up to their last complete line.
        record_path: The rows are the items of the array at this path in each top-level value.
        key_column: The rows are the values of an object, and its keys go into this column.
        encoding: The files' text encoding.
        lines: One record on each line, with no guess. An array on a line is then one row.
        scan_cache: Reuse earlier scans of unchanged files.
        index: A file that `raysafe index` or `Corpus.save_index` wrote, in place of a scan.
        filesystem: A pyarrow or fsspec filesystem, if the paths do not say which.
        partitioning: How folders become columns, or None.
        partition_filter: Which folders to read.
        include_paths: Add each row's file as the column `path`, or as the column of this name.
        include_line_numbers: Add the column `_line`.
        include_record: Add each record's own bytes as the JSON-text column `_record`, or as the
            column of this name.
        include_row_id: Add the column `_row_id`, or the column of this name: an integer that is
            unique in the read, and the same in every read of the same input.
        ignore_missing_paths: Leave out paths that do not exist.
        file_extensions: What to read in folders. None: everything.
        exclude: Glob patterns of files to leave out.
        shuffle: "files" or "blocks", to read the files or their parts in a new order each time, or
            a `FileShuffleConfig`, whose `small_chunks_shuffle` means "blocks".
        arrow_open_stream_args: `{"compression": ...}` names the codec of all files.
        **misplaced: Refused, with the place where each belongs.

    Raises:
        DataError: A line or a file is bad, and the options do not say to skip it.
        SchemaError: A column mixes kinds of value, and `on_mixed_types` does not say what to do.
        FileError: A path names nothing, or a file or the index cannot be read.
        OptionError: An option is wrong, or does not go with another.

    Examples:
        >>> source = raysafe.SafeJSONDatasource("corpus/")
        >>> source
        <SafeJSONDatasource: 2 rows in 1 file; columns: id, text, meta, payload>
        >>> ray.data.read_datasource(source).count()
        2
    """

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        max_block_bytes: int | None = None,
        max_row_bytes: int = MAX_ROW_BYTES,
        infer: Literal["full", "sample"] = "full",
        schema: pa.Schema | PathLike | None = None,
        schema_overrides: Mapping[Any, pa.DataType | str] | pa.Schema | None = None,
        columns: Sequence[FieldName] | None = None,
        max_struct_keys: int = MAX_STRUCT_KEYS,
        on_extra_fields: Literal["error", "ignore", "rescue"] = "error",
        on_mixed_types: MixedTypesName = "error",
        on_bad_lines: Literal["error", "skip"] = "error",
        bad_lines_path: PathLike | None = None,
        max_bad_lines: int | None = None,
        on_bad_files: Literal["error", "skip", "salvage"] = "error",
        growing: bool = False,
        record_path: FieldName | None = None,
        key_column: str | None = None,
        encoding: str = "utf-8",
        lines: bool = False,
        scan_cache: bool = True,
        index: PathLike | None = None,
        filesystem: Any = None,
        partitioning: Partitioning | Literal["hive"] | None = _HIVE,
        partition_filter: PathPartitionFilter | None = None,
        include_paths: bool | str = False,
        include_line_numbers: bool = False,
        include_record: bool | str = False,
        include_row_id: bool | str = False,
        ignore_missing_paths: bool = False,
        file_extensions: Sequence[str] | None = JSON_EXTENSIONS,
        exclude: Sequence[str] | None = None,
        shuffle: Literal["files", "blocks"] | FileShuffleConfig | None = None,
        arrow_open_stream_args: Mapping[str, Any] | None = None,
        **misplaced: Any,
    ) -> None:
        super().__init__()
        for name in misplaced:
            raise _misplaced(name)
        self._shuffle = shuffle_for(shuffle)
        request = ray_request(paths, locals())
        files = request.list_files()
        reader, numbered = open_reader(request, files), None
        if request.options.include_row_id:
            inputs = scanned_inputs(reader, row_options(request))
            numbered = NumberedRead.of(reader, inputs, range(len(files)))
        self._use(reader, numbered)

    def _use(
        self, reader: Reader, numbered: NumberedRead | None, round_of: str | None = None
    ) -> None:
        self._reader = reader
        self._read = context_notes.Read(
            uuid.uuid4().hex,
            pack(absence.remarked(reader.schema, reader.inference.absence)),
            reader.facts(),
            is_scanned=reader.inference.origin is Origin.SCANNED,
            size=int(reader.tasks.sizes(reader.plan).sum()) if len(reader.plan.ranges) else 0,
            packed_files=None if numbered is None else numbered.packed(),
            round_of=round_of,
        )
        self._driver_only = reader.request.location.driver_only
        self._max_block_bytes = reader.request.options.max_block_bytes
        self._executions = [0]  # Shared with the copies that projections make.
        self._projection_map: dict[str, str] | None = None
        self._follows_parallelism = False

    @property
    def schema(self) -> pa.Schema:
        """The schema of every block."""
        schema = self._reader.schema
        if self._projection_map is not None:
            schemas = self._reader.tasks.schemas
            schema = with_a_column(schemas.select(list(self._projection_map), schema))
        return absence.remarked(schema, self._reader.inference.absence)

    @property
    def report(self) -> Report:
        """Rows, bytes, JSON-text fields and why, bad lines, bad files and repairs."""
        return self._reader.report.in_python()

    def __repr__(self) -> str:
        report = self._reader.report
        rows = "uncounted rows" if report.rows is None else counted(report.rows, "row")
        files, columns = counted(report.files, "file"), listed(self.schema.names)
        return f"<SafeJSONDatasource: {rows} in {files}; columns: {columns}>"

    @property
    def supports_distributed_reads(self) -> bool:
        return not self._driver_only

    def supports_projection_pushdown(self) -> bool:
        return len(self._reader.schema) > 0

    def apply_projection(self, projection_map: dict[str, str] | None) -> "SafeJSONDatasource":
        """Unlike the inherited method, this keeps the new order and refuses unknown names."""
        clone = copy.copy(self)
        if projection_map is not None:
            names = self._reader.tasks.schemas.select(list(projection_map), self.schema).names
            clone._projection_map = {name: name for name in names}
        return clone

    def estimate_inmemory_data_size(self) -> int:
        return self._stated_size(self._reader.tasks.sizes(self._reader.plan, self.schema))

    def get_read_tasks(
        self,
        parallelism: int,
        per_task_row_limit: int | None = None,
        data_context: DataContext | None = None,
    ) -> list[ReadTask]:
        reader, plan, schema = self._reader, self._reader.plan, self.schema
        context = data_context or DataContext.get_current()
        if data_context is not None:
            context_notes.note_read(data_context, self._read)
        if not len(plan.ranges):
            return []
        if self._shuffle is not None:
            plan = self._shuffle.applied_to(plan, self._executions[0])
            self._executions[0] += data_context is not None  # Ray passes it only to execute.
        if data_context is not None and self._joins_too_much(data_context):
            logger.warning(
                "Ray joins the blocks of compressed or unscanned input beyond max_block_bytes. "
                "raysafe.read_json makes the limit hold."
            )
        sizes = reader.tasks.sizes(plan, schema)
        size = self._stated_size(sizes)
        if not self._follows_parallelism:
            parallelism = sizing.task_count(parallelism, plan, size)
        cuts = plan.cuts(parallelism, sizes, self._max_block_bytes)
        spec = reader.tasks.read_spec(schema, sizing.block_bytes(self._max_block_bytes, context))

        task_sizes = np.add.reduceat(sizes, cuts[:-1]).tolist()
        task_sizes[-1] += size - sum(task_sizes)  # Ray guesses again from the tasks' sum.
        task_rows = None if plan.rows is None else np.add.reduceat(plan.rows, cuts[:-1])
        if task_rows is not None and per_task_row_limit is not None:
            task_rows = np.minimum(task_rows, per_task_row_limit)
        tasks = []
        for index, (start, stop) in enumerate(pairwise(cuts)):
            read = reader.tasks.task(spec, plan, start, stop, per_task_row_limit)
            metadata = BlockMetadata(
                num_rows=None if task_rows is None else int(task_rows[index]),
                size_bytes=task_sizes[index],
                exec_stats=None,
                input_files=tuple(file.name for file in read.share.files),
            )
            tasks.append(ReadTask(read, metadata, schema, per_task_row_limit))
        return tasks

    def _stated_size(self, sizes: np.ndarray) -> int:
        size = int(sizes.sum())
        if self._follows_parallelism:
            return size
        return sizing.rounded_size(self._reader.plan, size)

    def _joins_too_much(self, context: DataContext) -> bool:
        """Whether Ray, which joins a task's blocks up to its target, could pass our limit."""
        limit, target = self._max_block_bytes, context.target_max_block_size
        if limit is None or (target is not None and target <= max(limit // 2, 1)):
            return False
        return not self._reader.tasks_bound_blocks


def ray_request(paths: PathLike | Iterable[PathLike], given: Mapping[str, Any]) -> Request:
    """The request for a read whose scan runs on Ray, under the settings of Ray Data."""
    context = DataContext.get_current()
    request = request_for(paths, given, context.retried_io_errors)
    driver_only = request.location.driver_only
    if driver_only and ray.is_initialized():
        driver_node()
    mapper = partial(ray_map, driver_only=driver_only)
    return replace(request, mapper=mapper, shows_progress=context.enable_progress_bars)


def source_of_round(
    reader: Reader, numbered: NumberedRead, output: str, shuffle: Any
) -> SafeJSONDatasource:
    """A datasource for one round of `read_remaining`, whose reader has only its own ranges."""
    source = SafeJSONDatasource.__new__(SafeJSONDatasource)
    Datasource.__init__(source)
    source._shuffle = shuffle_for(shuffle)
    source._use(reader, numbered, output)
    return source


def option_names() -> list[str]:
    return [
        name for name in inspect.signature(SafeJSONDatasource).parameters if name != "misplaced"
    ]


def rays_argument_names() -> list[str]:
    names = inspect.signature(ray.data.read_datasource).parameters
    return [name for name in names if name not in ("datasource", "read_args")]


def _misplaced(name: str) -> ArgumentError:
    if name in rays_argument_names():
        place = f" It belongs on the outer call: ray.data.read_datasource(source, {name}=...)."
    elif name == "parse_options":
        place = (
            " raysafe.read_json takes it. Here, give its explicit schema as schema= or "
            "schema_overrides=."
        )
    elif name in ("read_options", "memory_pool"):
        place = " It only tunes pyarrow's parser, so leave it out."
    else:
        place = "".join(f" Did you mean {n}?" for n in get_close_matches(name, option_names(), 1))
    return ArgumentError(f"SafeJSONDatasource has no argument {printable(name)}.{place}")


def to_dataset(source: SafeJSONDatasource, **ray_args: Any) -> Dataset:
    """`ray.data.read_datasource`, with the settings that a datasource cannot make itself."""
    source = copy.copy(source)
    source._follows_parallelism = True
    ensure_ray()
    if ray_args.get("override_num_blocks") is None and ray_args.get("parallelism", -1) == -1:
        # Ray would split our blocks to reach its own guess, and then not fuse the next step.
        ray_args["override_num_blocks"] = sizing.block_count(source._reader.plan)
    dataset = ray.data.read_datasource(source, **ray_args)
    context_notes.note_read(dataset.context, source._read)
    if source._max_block_bytes and source._joins_too_much(dataset.context):
        # Up to half the limit waits in Ray's buffer when a block of half the limit arrives.
        dataset.context.target_max_block_size = max(source._max_block_bytes // 2, 1)
    return dataset
