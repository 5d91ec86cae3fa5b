"""What a write task does: put its tables into files of bounded size that no reader sees yet."""

import contextlib
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import IO, NamedTuple, Protocol

import pyarrow as pa

from raysafe.advice import option
from raysafe.errors import DataError
from raysafe.options import positive_int
from raysafe.stores.output import writing
from raysafe.stores.store import STREAM_BYTES, Store
from raysafe.write.files import DataFile, checksum_of
from raysafe.write.formats.format import Format
from raysafe.write.manifest.runs import Run, RunQueue, TracedRows, extend_runs
from raysafe.write.partitioning.partitions import Partition, Partitioner
from raysafe.write.partitioning.sorting import by_partition

MAX_FILE_BYTES = 940 << 20  # With one more row group, about 1 GiB.
ROW_GROUP_BYTES = 32 << 20
# Each column of a row group has a fixed cost, so groups of very many columns are made larger. With
# 3,000 columns, that saves three fifths of the time that Parquet's writer takes.
_COLUMN_BYTES, _WIDE_GROUP_BYTES = 48 << 10, 128 << 20
_LARGEST_ROW_GROUP_BYTES = 512 << 20  # The limit where the user has chosen a number of rows.


class Placement(Protocol):
    """Where a destination wants its files staged. It is sent to every task."""

    def new_path(self, store: Store, partition: Partition, suffix: str) -> str:
        """A path that no other file, and no other attempt of a task, will have."""


class FileLimits(NamedTuple):
    """What the user has asked of the size of new files."""

    max_rows_per_file: int | None = None
    max_bytes_per_file: int | None = None
    row_group_size: int | None = None  # It counts rows.

    @property
    def has_cap(self) -> bool:
        return self.max_rows_per_file is not None or self.max_bytes_per_file is not None


NO_LIMITS = FileLimits()


def checked_limits(**limits: int | None) -> FileLimits:
    return FileLimits(**{k: None if v is None else positive_int(k, v) for k, v in limits.items()})


@dataclass(frozen=True)
class Stager:
    """Writes tables into files that no reader sees until they are committed."""

    store: Store
    placement: Placement
    format: Format
    partitioner: Partitioner = field(default_factory=Partitioner)
    limits: FileLimits = NO_LIMITS

    def stage(
        self, tables: Iterable[pa.Table], runs: Sequence[Run] | None = None
    ) -> list[DataFile]:
        """Write about one file for each partition. `runs` are the rows' sources, in order."""
        queue = RunQueue(runs)
        rows = (TracedRows(table, queue.take(table.num_rows)) for table in tables if table.num_rows)
        if not self.partitioner.columns:
            return self._stage_partition(Partition(), rows)
        staged = []
        for partition, its_rows in by_partition(rows, self.partitioner):
            staged += self._stage_partition(partition, its_rows)
        return staged

    def stage_one_file(self, partition: Partition, rows: Iterable[TracedRows]) -> DataFile:
        """Write one file of any size, such as one that takes the place of a stored file."""
        return self.stage_prepared(partition, self._prepared(rows))

    def stage_prepared(self, partition: Partition, prepared: Iterator[TracedRows]) -> DataFile:
        """Write one file of any size, from tables that have been through the format's `prepare`."""
        parts = _Lookahead(prepared)
        if parts.next is None:
            parts = _Lookahead(self._prepared([TracedRows(pa.table({}), [])]))
        uncapped = FileLimits(row_group_size=self.limits.row_group_size)
        file = self._stage_file(partition, parts, math.inf, uncapped)
        assert parts.next is None, "The tables of one file must have one schema."
        return file

    def _stage_partition(self, partition: Partition, rows: Iterable[TracedRows]) -> list[DataFile]:
        parts, staged = _Lookahead(self._prepared(rows)), []
        while parts.next is not None:
            staged.append(self._stage_file(partition, parts, MAX_FILE_BYTES, self.limits))
        return staged

    def _prepared(self, rows: Iterable[TracedRows]) -> Iterator[TracedRows]:
        for table, runs in rows:
            queue = RunQueue(runs)
            for part in self.format.prepare(table):
                yield TracedRows(part, queue.take(part.num_rows))

    def _stage_file(
        self, partition: Partition, parts: "_Lookahead", most_bytes: float, limits: FileLimits
    ) -> DataFile:
        """Take parts until the file is full, or one of another schema comes."""
        assert parts.next is not None
        schema, runs = parts.next.table.schema, list[Run]()
        path = self.placement.new_path(self.store, partition, self.format.suffix)
        with writing(self.store, path) as file:
            with (
                _borrowed(file) as out,
                contextlib.closing(self.format.open(out, schema)) as writer,
            ):
                for group in self._groups(parts, out, most_bytes, limits):
                    writer.write(group.table)
                    extend_runs(runs, group.runs)
                    del group  # Its memory is freed before the next group is gathered.
            file.seek(0)
            checksum = checksum_of(iter(partial(file.read, STREAM_BYTES), b""))
            size = file.tell()
        return DataFile(path, size, partition, runs, checksum, schema, statistics=writer.statistics)

    def _groups(
        self, parts: "_Lookahead", out: IO[bytes], most_bytes: float, limits: FileLimits
    ) -> Iterator[TracedRows]:
        """The groups of rows for one file. The caller writes each to `out` before the next."""
        assert parts.next is not None
        schema, cap = parts.next.table.schema, limits.max_bytes_per_file
        usual_bytes = min(max(ROW_GROUP_BYTES, len(schema) * _COLUMN_BYTES), _WIDE_GROUP_BYTES)
        if limits.row_group_size:
            usual_bytes = _LARGEST_ROW_GROUP_BYTES
        room = None if cap is None else self.format.room(cap)
        rows_left, is_empty = limits.max_rows_per_file or sys.maxsize, True
        while rows_left and parts.has_next(schema) and (is_empty or out.tell() < most_bytes):
            most_rows = min(limits.row_group_size or rows_left, rows_left)
            group = parts.take(schema, min(usual_bytes, most_bytes), most_rows)
            offered = group.table.num_rows
            rows = offered if room is None else room.admit(group.table)
            if is_empty and offered and not rows:
                raise _long_row_error(cap)
            group = parts.only_first(rows, group)
            if rows or is_empty:
                yield group
            if rows < offered:
                return
            del group
            rows_left, is_empty = rows_left - rows, False


def _long_row_error(cap: int | None) -> DataError:
    return DataError(
        f"One row takes more than the {cap:,} bytes of {option('max_bytes_per_file')}, so no file "
        "can hold it. Raise that limit, or leave out such rows."
    )


def _borrowed(file: IO[bytes]) -> IO[bytes]:
    """A second handle, which a format's writer may close."""
    return open(file.fileno(), "wb", closefd=False)


class _Lookahead:
    """Parts of a file, of which the `next` one can be seen before it is taken."""

    def __init__(self, parts: Iterator[TracedRows]) -> None:
        self._parts = parts
        self._put_back: list[TracedRows] = []  # The last of these comes first.
        self.next = next(parts, None)

    def has_next(self, schema: pa.Schema) -> bool:
        return self.next is not None and self.next.table.schema.equals(schema, check_metadata=True)

    def take(self, schema: pa.Schema, enough_bytes: float, most_rows: int) -> TracedRows:
        """The parts that come next and have this schema, until they are large enough."""
        tables, runs, size = [], list[Run](), 0
        while size < enough_bytes and most_rows and self.has_next(schema):
            assert self.next is not None
            part = self.next
            self.next = self._put_back.pop() if self._put_back else next(self._parts, None)
            part = self.only_first(most_rows, part)
            tables.append(part.table)
            extend_runs(runs, part.runs)
            size, most_rows = size + part.table.nbytes, most_rows - part.table.num_rows
        return TracedRows(pa.concat_tables(tables), runs)

    def only_first(self, count: int, taken: TracedRows) -> TracedRows:
        """The first of the rows that were just taken. The others come next again."""
        if count >= taken.table.num_rows:
            return taken
        queue, rest = RunQueue(taken.runs), taken.table.slice(count)
        first = TracedRows(taken.table.slice(0, count), queue.take(count))
        if self.next is not None:
            self._put_back.append(self.next)
        self.next = TracedRows(rest, queue.take(rest.num_rows))
        return first
