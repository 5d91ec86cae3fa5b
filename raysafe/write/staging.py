"""What a write task does: put its tables into files of bounded size that no reader sees yet."""

import contextlib
import posixpath
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import IO

import pyarrow as pa

from raysafe.stores.output import writing
from raysafe.stores.store import STREAM_BYTES, Store
from raysafe.write.files import DataFile, checksum_of
from raysafe.write.format import Format
from raysafe.write.partitions import Partition, Partitioner
from raysafe.write.runs import Rows, Run, RunQueue, extend_runs
from raysafe.write.sorting import by_partition

MAX_FILE_BYTES = 940 << 20  # With one more row group, about 1 GiB. S3 copies at most 5 GB.
ROW_GROUP_BYTES = 32 << 20


@dataclass(frozen=True)
class Stager:
    """Writes files into the folder `staging`. Every attempt has names of its own."""

    store: Store
    staging: str
    format: Format
    partitioner: Partitioner = field(default_factory=Partitioner)

    def stage(
        self, tables: Iterable[pa.Table], runs: Sequence[Run] | None = None
    ) -> list[DataFile]:
        """About one file for each partition. `runs` are the sources of all rows, in order."""
        queue = RunQueue(runs)
        rows = (Rows(table, queue.take(table.num_rows)) for table in tables if table.num_rows)
        if not self.partitioner.columns:
            return self._stage_partition(Partition(), rows)
        staged = []
        for partition, its_rows in by_partition(rows, self.partitioner):
            staged += self._stage_partition(partition, its_rows)
        return staged

    def stage_one_file(self, partition: Partition, rows: Iterable[Rows]) -> DataFile:
        """Of any size, since it is to take the place of one stored file."""
        parts = _Lookahead(self._prepared(rows))
        if parts.next is None:
            parts = _Lookahead(self._prepared([Rows(pa.table({}), [])]))
        return self._stage_file(partition, parts, most_bytes=float("inf"))

    def _stage_partition(self, partition: Partition, rows: Iterable[Rows]) -> list[DataFile]:
        parts, staged = _Lookahead(self._prepared(rows)), []
        while parts.next is not None:
            staged.append(self._stage_file(partition, parts, MAX_FILE_BYTES))
        return staged

    def _prepared(self, rows: Iterable[Rows]) -> Iterator[Rows]:
        for table, runs in rows:
            queue = RunQueue(runs)
            for part in self.format.prepare(table):
                yield Rows(part, queue.take(part.num_rows))

    def _stage_file(self, partition: Partition, parts: "_Lookahead", most_bytes: float) -> DataFile:
        """Takes parts until the file is full, or one of another schema comes."""
        assert parts.next is not None
        schema, runs = parts.next.table.schema, list[Run]()
        path = posixpath.join(self.staging, f"{uuid.uuid4().hex}.tmp")
        with writing(self.store, path) as file:
            with (
                _borrowed(file) as out,
                contextlib.closing(self.format.open(out, schema)) as writer,
            ):
                while out.tell() < most_bytes:
                    group = parts.take(schema, min(ROW_GROUP_BYTES, most_bytes))
                    if not group:
                        break
                    writer.write(pa.concat_tables(part.table for part in group))
                    extend_runs(runs, (run for part in group for run in part.runs))
                    del group
            file.seek(0)
            checksum = checksum_of(iter(partial(file.read, STREAM_BYTES), b""))
            size = file.tell()
        return DataFile(path, size, partition, runs, checksum, schema)


def _borrowed(file: IO[bytes]) -> IO[bytes]:
    """A second handle, which a format's writer may close."""
    return open(file.fileno(), "wb", closefd=False)


class _Lookahead:
    """Parts of a file, of which the `next` one can be seen before it is taken."""

    def __init__(self, parts: Iterator[Rows]) -> None:
        self._parts = parts
        self.next = next(parts, None)

    def take(self, schema: pa.Schema, enough_bytes: float) -> list[Rows]:
        """The parts that come next and have this schema, until they are large enough."""
        taken, size = [], 0
        while self.next is not None and size < enough_bytes:
            if not self.next.table.schema.equals(schema, check_metadata=True):
                break
            taken.append(self.next)
            size += self.next.table.nbytes
            self.next = next(self._parts, None)
        return taken
