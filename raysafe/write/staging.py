"""What a write task does: put its tables into files of bounded size that no reader sees yet."""

import contextlib
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import IO, NamedTuple, Protocol

import pyarrow as pa

from raysafe.stores.output import writing
from raysafe.stores.store import STREAM_BYTES, Store
from raysafe.write.files import DataFile, checksum_of
from raysafe.write.formats.format import Format
from raysafe.write.manifest.runs import Run, RunQueue, TracedRows, extend_runs
from raysafe.write.partitioning.partitions import Partition, Partitioner
from raysafe.write.partitioning.sorting import by_partition

MAX_FILE_BYTES = 940 << 20  # With one more row group, about 1 GiB. S3 copies at most 5 GB.
ROW_GROUP_BYTES = 32 << 20
_LARGEST_ROW_GROUP_BYTES = 512 << 20  # The limit where the user has chosen a number of rows.


class Placement(Protocol):
    """Where a destination wants its files staged. It is sent to every task."""

    def new_path(self, store: Store, partition: Partition, suffix: str) -> str:
        """A path that no other file, and no other attempt of a task, will have."""


class FileLimits(NamedTuple):
    """What the user has asked of the size of new files."""

    max_rows_per_file: int | None = None
    row_group_size: int | None = None  # In rows.


NO_LIMITS = FileLimits()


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
        parts = _Lookahead(self._prepared(rows))
        if parts.next is None:
            parts = _Lookahead(self._prepared([TracedRows(pa.table({}), [])]))
        return self._stage_file(partition, parts, math.inf, sys.maxsize)

    def _stage_partition(self, partition: Partition, rows: Iterable[TracedRows]) -> list[DataFile]:
        parts, staged = _Lookahead(self._prepared(rows)), []
        most_rows = self.limits.max_rows_per_file or sys.maxsize
        while parts.next is not None:
            staged.append(self._stage_file(partition, parts, MAX_FILE_BYTES, most_rows))
        return staged

    def _prepared(self, rows: Iterable[TracedRows]) -> Iterator[TracedRows]:
        for table, runs in rows:
            queue = RunQueue(runs)
            for part in self.format.prepare(table):
                yield TracedRows(part, queue.take(part.num_rows))

    def _stage_file(
        self, partition: Partition, parts: "_Lookahead", most_bytes: float, most_rows: int
    ) -> DataFile:
        """Takes parts until the file is full, or one of another schema comes."""
        assert parts.next is not None
        schema, runs = parts.next.table.schema, list[Run]()
        path = self.placement.new_path(self.store, partition, self.format.suffix)
        group_bytes = _LARGEST_ROW_GROUP_BYTES if self.limits.row_group_size else ROW_GROUP_BYTES
        with writing(self.store, path) as file:
            with (
                _borrowed(file) as out,
                contextlib.closing(self.format.open(out, schema)) as writer,
            ):
                while out.tell() < most_bytes and most_rows:
                    group_rows = min(self.limits.row_group_size or most_rows, most_rows)
                    group = parts.take(schema, min(group_bytes, most_bytes), group_rows)
                    most_rows -= sum(part.table.num_rows for part in group)
                    if not group:
                        break
                    writer.write(pa.concat_tables(part.table for part in group))
                    extend_runs(runs, (run for part in group for run in part.runs))
                    del group
            file.seek(0)
            checksum = checksum_of(iter(partial(file.read, STREAM_BYTES), b""))
            size = file.tell()
        return DataFile(path, size, partition, runs, checksum, schema, statistics=writer.statistics)


def _borrowed(file: IO[bytes]) -> IO[bytes]:
    """A second handle, which a format's writer may close."""
    return open(file.fileno(), "wb", closefd=False)


class _Lookahead:
    """Parts of a file, of which the `next` one can be seen before it is taken."""

    def __init__(self, parts: Iterator[TracedRows]) -> None:
        self._parts = parts
        self.next = next(parts, None)

    def take(self, schema: pa.Schema, enough_bytes: float, most_rows: int) -> list[TracedRows]:
        """The parts that come next and have this schema, until they are large enough."""
        taken, size = [], 0
        while self.next is not None and size < enough_bytes and most_rows:
            table, runs = self.next
            if not table.schema.equals(schema, check_metadata=True):
                break
            if table.num_rows > most_rows:
                queue, rest = RunQueue(runs), table.slice(most_rows)
                taken.append(TracedRows(table.slice(0, most_rows), queue.take(most_rows)))
                self.next = TracedRows(rest, queue.take(rest.num_rows))
                break
            taken.append(self.next)
            size, most_rows = size + table.nbytes, most_rows - table.num_rows
            self.next = next(self._parts, None)
        return taken
