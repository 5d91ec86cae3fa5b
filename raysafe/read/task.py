"""One read task: ranges in, bounded blocks out."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa

from raysafe.blocks.copy import copy_block
from raysafe.blocks.layout import offsets_of
from raysafe.errors import SchemaError
from raysafe.framing.ranges import OpenRange, open_ranges
from raysafe.read.columns import FolderValues, path_clash, rows_per_table, with_added_columns
from raysafe.read.packing import as_blocks
from raysafe.read.plan import Plan, Planned
from raysafe.read.tables import WINDOW_BYTES, RangeReader, ReadSpec, joined_windows

_SMALL_BYTES = 256 << 10


@dataclass(frozen=True, slots=True)
class Task:
    """A read task. It carries plain values and only its own files, and always gives one result."""

    spec: ReadSpec
    share: Plan
    partitions: Mapping[str, FolderValues]  # By path.
    row_limit: int | None = None

    __name__ = "read_json_task"  # Ray names a task's function in its warnings.

    def __call__(self) -> Iterator[pa.Table]:
        """Yield the blocks. A task without rows yields one empty block, which has the schema."""
        tables = _first_rows(self.tables(), self.row_limit)
        is_empty = True
        for block in as_blocks(tables, self.spec.max_block_bytes):
            is_empty = False
            yield block
        if is_empty:
            yield self.spec.output.empty_table()

    @property
    def ranges(self) -> list[Planned]:
        return self.share.between(0, len(self.share.ranges))

    def tables(self) -> Iterator[pa.Table]:
        """The table of each window."""
        own, name = self.ranges, self.spec.options.row_id_column
        if name not in self.spec.output.names:
            yield from self._tables(own)
            return
        at, ids = self.spec.output.get_field_index(name), _RowIds(own)
        for table in self._tables(own):
            yield table.set_column(at, table.field(at), pa.array(ids.take(table.num_rows)))

    def _tables(self, own: list[Planned]) -> Iterator[pa.Table]:
        spec, reader = self.spec, RangeReader(self.spec)
        opened = open_ranges(spec.store, (each.range for each in own), spec.options)

        def kind(each: Planned) -> tuple[bool, Any]:
            is_small = each.range.stop - each.range.start <= _SMALL_BYTES
            is_joined = is_small and each.is_clean and reader.takes_joined_files
            return is_joined, self.partitions.get(each.range.file.path)

        for (is_joined, partition), group in groupby(own, kind):
            ranges = list(group)
            if is_joined:
                yield from self._together(reader, ranges, islice(opened, len(ranges)), partition)
            else:
                yield from self._apart(reader, ranges, opened, partition)
        if own and own[0].rows is None:
            reader.warn()

    @property
    def _path_column(self) -> str | None:
        name = self.spec.options.path_column
        return name if name in self.spec.output.names else None

    def _apart(
        self,
        reader: RangeReader,
        ranges: list[Planned],
        opened: Iterator[OpenRange],
        partition: FolderValues | None,
    ) -> Iterator[pa.Table]:
        path_column, output = self._path_column, self.spec.output
        for planned in ranges:
            name, constants = planned.range.file.name, dict(partition or {})
            if path_column:
                constants[path_column] = name
            for table in reader.tables(planned, next(opened).windows(WINDOW_BYTES)):
                if path_column:
                    table = _without_path(table, path_column)
                yield from with_added_columns(table, output, constants, name)

    def _together(
        self,
        reader: RangeReader,
        ranges: list[Planned],
        opened: Iterable[OpenRange],
        partition: FolderValues | None,
    ) -> Iterator[pa.Table]:
        """A call to a decoder costs as much as 30 KB of text: apart, small files take 7x longer."""
        spec, path_column = self.spec, self._path_column
        names = [each.range.file.name for each in ranges]
        ends, done = np.cumsum([each.rows or 0 for each in ranges]), 0
        step = rows_per_table(max(names, key=len))
        try:
            for whole in reader.tables(_joined(ranges), joined_windows(opened)):
                for table in _slices(whole, step):
                    if path_column:
                        owners = ends[:-1].searchsorted(done + np.arange(len(table)), "right")
                        paths = pa.array(names, pa.large_string()).take(owners)
                        table = _without_path(table, path_column).append_column(path_column, paths)
                        done += len(table)
                    yield from with_added_columns(table, spec.output, partition or {}, names[0])
        except SchemaError:  # Read apart, the same value fails with its own file and line.
            again = open_ranges(spec.store, (each.range for each in ranges), spec.options)
            deque(self._apart(reader, ranges, again, partition), maxlen=0)
            raise


class _RowIds:
    """The ids of a task's rows, in the order in which they are read."""

    def __init__(self, ranges: list[Planned]) -> None:
        self._starts = offsets_of(np.array([each.rows for each in ranges]))[:-1]
        self._firsts = np.array([each.first_row_id for each in ranges])
        self._taken = 0

    def take(self, count: int) -> np.ndarray:
        positions = np.arange(self._taken, self._taken + count)
        owners = self._starts.searchsorted(positions, "right") - 1
        self._taken += count
        return np.asarray(self._firsts[owners] + positions - self._starts[owners], np.int64)


def _slices(table: pa.Table, rows: int) -> Iterator[pa.Table]:
    for start in range(0, table.num_rows, rows):
        yield table.slice(start, min(rows, table.num_rows - start))


def _without_path(table: pa.Table, name: str) -> pa.Table:
    """A declared schema may list the path column, but the data may not fill it."""
    if name not in table.column_names:
        return table
    if table[name].null_count < table.num_rows:
        raise path_clash(name)
    return table.drop_columns(name)


def _joined(ranges: list[Planned]) -> Planned:
    return Planned(ranges[0].range, sum(each.rows or 0 for each in ranges), is_clean=True)


def _first_rows(tables: Iterator[pa.Table], limit: int | None) -> Iterator[pa.Table]:
    for table in tables:
        if limit is not None and (limit := limit - table.num_rows) <= 0:
            yield copy_block(table.slice(0, table.num_rows + limit))
            return
        yield table
