"""One read task: ranges in, bounded blocks out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import pyarrow as pa

from raysafe.blocks.copy import copy_block
from raysafe.io.files import File
from raysafe.io.ranges import open_ranges
from raysafe.read.columns import Partition, path_clash, with_added_columns
from raysafe.read.packing import as_blocks
from raysafe.read.plan import Plan, Planned
from raysafe.read.tables import WINDOW_BYTES, RangeReader, ReadSpec, joined_windows
from raysafe.scan.findings import DIRTY, NONFINITE

_SMALL_BYTES = 256 << 10


@dataclass(frozen=True, slots=True)
class Task:
    """It carries plain values, and its own files only. It always gives the same blocks."""

    spec: ReadSpec
    share: Plan | list[Planned]
    partitions: Mapping[str, Partition]  # By path.
    row_limit: int | None = None

    __name__ = "read_json_task"  # Ray names a task's function in its warnings.

    def __call__(self) -> Iterator[pa.Table]:
        """Without rows, one empty block has the schema."""
        tables = _first_rows(self.tables(), self.row_limit)
        is_empty = True
        for block in as_blocks(tables, self.spec.max_block_bytes):
            is_empty = False
            yield block
        if is_empty:
            yield self.spec.output.empty_table()

    @property
    def ranges(self) -> list[Planned]:
        share = self.share
        return share.between(0, len(share.ranges)) if isinstance(share, Plan) else share

    def files(self) -> list[File]:
        if isinstance(self.share, Plan):
            return list(self.share.files.values())
        return list({each.range.file.path: each.range.file for each in self.share}.values())

    def tables(
        self,
    ) -> Iterator[pa.Table]:
        """The table of each window."""
        spec, reader, own = self.spec, RangeReader(self.spec), self.ranges
        opened = open_ranges(spec.store, (each.range for each in own), spec.options)
        path_column = spec.options.path_column
        if path_column not in spec.output.names:
            path_column = None
        may_join = not (path_column or reader.needs_places)

        def kind(each: Planned) -> tuple[bool, Any]:
            is_small = each.range.stop - each.range.start <= _SMALL_BYTES
            is_clean = not each.flags & DIRTY
            return may_join and is_small and is_clean, self.partitions.get(each.range.file.path)

        for (is_joined, partition), group in groupby(own, kind):
            ranges = list(group)
            # A call to a decoder costs as much as 30 KB of text: apart, small files take 7x longer.
            sources: Any = (
                [(_joined(ranges), joined_windows(islice(opened, len(ranges))))]
                if is_joined
                else ((each, next(opened).windows(WINDOW_BYTES)) for each in ranges)
            )
            for planned, windows in sources:
                file = planned.range.file
                constants = dict(partition or {})
                if path_column:
                    constants[path_column] = file.name
                for table in reader.tables(planned, windows):
                    if path_column and _has_values(table, path_column):
                        raise path_clash(path_column)
                    yield from with_added_columns(table, spec.output, constants, file.name)
        if own and own[0].rows is None:
            reader.warn()


def _has_values(table: pa.Table, name: str) -> bool:
    return name in table.column_names and table[name].null_count < table.num_rows


def _joined(ranges: list[Planned]) -> Planned:
    flags = NONFINITE * any(each.flags & NONFINITE for each in ranges)
    return Planned(ranges[0].range, sum(each.rows or 0 for each in ranges), flags)


def _first_rows(tables: Iterator[pa.Table], limit: int | None) -> Iterator[pa.Table]:
    for table in tables:
        if limit is not None and (limit := limit - table.num_rows) <= 0:
            yield copy_block(table.slice(0, table.num_rows + limit))
            return
        yield table
