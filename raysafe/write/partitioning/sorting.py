"""Bring the rows of each partition together, in bounded memory, so that they share a file."""

import contextlib
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.blocks.copy import combine_chunks
from raysafe.blocks.layout import make_table
from raysafe.blocks.take import take_rows
from raysafe.stores.output import write_errors
from raysafe.write.manifest.runs import Run, TracedRows, extend_runs, runs_at
from raysafe.write.partitioning.partitions import Partition, Partitioner

HELD_BYTES = 32 << 20  # This much is split at once. Two such amounts are in memory at a time.
SPILLED_BYTES = 1 << 30  # At this size the partitions are written out. Later rows get new files.


def by_partition(
    rows: Iterable[TracedRows], partitioner: Partitioner
) -> Iterator[tuple[Partition, Iterator[TracedRows]]]:
    """Each partition with its rows in their order, less the partition columns."""
    with contextlib.closing(_Spill()) as spill:
        held: dict[Partition, TracedRows] = {}
        for joined in _joined(rows):
            spill.add(held)
            held = {}
            if spill.size >= SPILLED_BYTES:
                yield from spill.drain({})
            held = _split(joined, partitioner)
            del joined
        yield from spill.drain(held)


def _joined(rows: Iterable[TracedRows]) -> Iterator[TracedRows]:
    """Splitting costs time for each table and partition, so small tables are joined first."""
    tables: list[pa.Table] = []
    runs: list[Run] = []
    size = 0
    for table, its_runs in rows:
        if tables and (size >= HELD_BYTES or not table.schema.equals(tables[0].schema, True)):
            yield TracedRows(_emptied(tables), runs)
            runs, size = [], 0
        tables.append(table)
        extend_runs(runs, its_runs)
        size += table.nbytes
    if tables:
        yield TracedRows(_emptied(tables), runs)


def _emptied(tables: list[pa.Table]) -> pa.Table:
    """One table in their place, so that their memory is freed."""
    joined = pa.concat_tables(tables)
    is_one = len(tables) == 1
    tables.clear()
    return joined if is_one else combine_chunks(joined)


def _split(rows: TracedRows, partitioner: Partitioner) -> dict[Partition, TracedRows]:
    shares = list(partitioner.shares(rows.table))
    table = rows.table.drop_columns(
        [n for n in partitioner.columns if n in rows.table.column_names]
    )
    if len(shares) > 1:
        table = take_rows(table, np.concatenate([share.positions for share in shares]))
    split, start = {}, 0
    for partition, positions in shares:
        split[partition] = TracedRows(
            _slice(table, start, len(positions)), runs_at(rows.runs, positions)
        )
        start += len(positions)
    return split


def _slice(table: pa.Table, start: int, count: int) -> pa.Table:
    """Arrow's own slice of a table without columns has a wrong length."""
    if table.num_columns:
        return table.slice(start, count)
    return make_table(table.schema, [], count)


class _Spilled(NamedTuple):
    """Where some rows lie in the spill file."""

    offset: int
    size: int
    runs: list[Run]


class _Spill:
    """Rows by partition, in a temporary file without a name."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._places: dict[Partition, list[_Spilled]] = defaultdict(list)
        self.size = 0

    def add(self, shares: dict[Partition, TracedRows]) -> None:
        for partition, (table, runs) in shares.items():
            out = pa.BufferOutputStream()
            with pa.ipc.new_stream(out, table.schema) as stream:
                stream.write_table(table)
            with write_errors("a temporary file"):
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.seek(self.size)
                size = self._file.write(out.getvalue())
                self._file.flush()
            self._places[partition].append(_Spilled(self.size, size, runs))
            self.size += size

    def drain(
        self, last: dict[Partition, TracedRows]
    ) -> Iterator[tuple[Partition, Iterator[TracedRows]]]:
        """All that was added, followed in each partition by its rows in `last`."""
        for partition in dict.fromkeys([*self._places, *last]):
            spilled = map(self._read, self._places.pop(partition, []))
            yield partition, chain(spilled, [last[partition]] if partition in last else [])
        self.size = 0

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()

    def _read(self, place: _Spilled) -> TracedRows:
        assert self._file is not None
        self._file.seek(place.offset)
        return TracedRows(pa.ipc.open_stream(self._file.read(place.size)).read_all(), place.runs)
