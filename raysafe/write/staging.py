"""What a write task does: put its tables into files of bounded size that no reader sees yet."""

import contextlib
import math
import posixpath
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import IO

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
_LARGEST_ROW_GROUP_BYTES = 512 << 20  # Where the user names its rows.


@dataclass(frozen=True)
class Stager:
    """Writes files into the folder `staging`. Every attempt has names of its own.

    With a `prefix_in_place`, files are not moved later. They get their final names, which start
    with it, in their partitions' folders.
    """

    store: Store
    staging: str
    format: Format
    partitioner: Partitioner = field(default_factory=Partitioner)
    max_rows_per_file: int | None = None
    row_group_size: int | None = None  # In rows.
    prefix_in_place: str | None = None

    def stage(
        self, tables: Iterable[pa.Table], runs: Sequence[Run] | None = None
    ) -> list[DataFile]:
        """About one file for each partition. `runs` are the sources of all rows, in order."""
        queue = RunQueue(runs)
        rows = (TracedRows(table, queue.take(table.num_rows)) for table in tables if table.num_rows)
        if not self.partitioner.columns:
            return self._stage_partition(Partition(), rows)
        staged = []
        for partition, its_rows in by_partition(rows, self.partitioner):
            staged += self._stage_partition(partition, its_rows)
        return staged

    def stage_one_file(self, partition: Partition, rows: Iterable[TracedRows]) -> DataFile:
        """Of any size, since it is to take the place of one stored file."""
        parts = _Lookahead(self._prepared(rows))
        if parts.next is None:
            parts = _Lookahead(self._prepared([TracedRows(pa.table({}), [])]))
        return self._stage_file(partition, parts, math.inf, sys.maxsize)

    def _stage_partition(self, partition: Partition, rows: Iterable[TracedRows]) -> list[DataFile]:
        parts, staged = _Lookahead(self._prepared(rows)), []
        most_rows = self.max_rows_per_file or sys.maxsize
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
        path = self._new_path(partition)
        group_bytes = _LARGEST_ROW_GROUP_BYTES if self.row_group_size else ROW_GROUP_BYTES
        with writing(self.store, path) as file:
            with (
                _borrowed(file) as out,
                contextlib.closing(self.format.open(out, schema)) as writer,
            ):
                while out.tell() < most_bytes and most_rows:
                    group_rows = min(self.row_group_size or most_rows, most_rows)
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

    def _new_path(self, partition: Partition) -> str:
        if self.prefix_in_place is None:
            return posixpath.join(self.staging, f"{uuid.uuid4().hex}.tmp")
        folder = posixpath.join(self.staging, partition.folder)
        self.store.make_folder(folder)
        return f"{folder}{self.prefix_in_place}{uuid.uuid4().hex}{self.format.suffix}"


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
