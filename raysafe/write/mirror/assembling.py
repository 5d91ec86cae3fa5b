"""Put each output file of a mirror together from the segments that the write tasks have spilled."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.blocks.split import split_block
from raysafe.blocks.take import take_rows
from raysafe.read.schemas import with_a_column
from raysafe.schema.rescuing import Targets, with_kept_types
from raysafe.tasks.mapping import Mapper, batched, task_bytes
from raysafe.write.files import DataFile
from raysafe.write.formats import spill
from raysafe.write.formats.spill import RowsWithIds
from raysafe.write.manifest.runs import NO_SOURCE, Run, TracedRows
from raysafe.write.mirror.layout import MirrorLayout
from raysafe.write.mirror.output import MirroredFile
from raysafe.write.mirror.spilling import Segment, Spilled
from raysafe.write.partitioning.partitions import Partition
from raysafe.write.staging import Stager
from raysafe.write.transaction import Transaction

SORTED_BYTES = 256 << 20  # About this much is in memory while segments that overlap are merged.
_PART_BYTES = 16 << 20


class _Output(NamedTuple):
    """One file to write, and its segments in the order in which the tasks gave them."""

    file: MirroredFile
    segments: list[Segment]

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)


def assemble(
    transaction: Transaction,
    layout: MirrorLayout,
    spilled: Sequence[Spilled],
    mapper: Mapper,
    schema_without_rows: pa.Schema | None,
) -> list[DataFile]:
    """Stage one file for each input. `schema_without_rows` serves if no task had a row."""
    kept: Targets = {}
    if transaction.stager.format.has_schema:
        files = [file for each in spilled for file in each.files]
        if not files and transaction.is_first:
            files = [_without_rows(transaction.stager, layout, schema_without_rows)]
        kept = transaction.settle_schema_of(files).in_new_files
    by_file = defaultdict(list)
    for segment in (segment for each in spilled for segment in each.segments):
        by_file[int(layout.sections.owners[segment.section])].append(segment)
    outputs = [_Output(file, by_file[at]) for at, file in enumerate(layout.files)]
    tasks = batched(outputs, lambda each: each.size, task_bytes(sum(o.size for o in outputs)))
    return list(chain.from_iterable(mapper(partial(_stage_all, transaction.stager, kept), tasks)))


def _without_rows(stager: Stager, layout: MirrorLayout, schema: pa.Schema | None) -> DataFile:
    """An empty file that brings only a schema. An unknown one gives way to that of later rows."""
    unwritten = {layout.id_column, *layout.folder_columns}
    fields = [field for field in schema or () if field.name not in unwritten]
    empty = with_a_column(pa.schema(fields)).empty_table()
    return stager.stage_one_file(Partition(), [TracedRows(empty, [])])


def stage_output(stager: Stager, file: MirroredFile, prepared: Iterable[pa.Table]) -> DataFile:
    """Write one input's output, from tables that have been through the format's `prepare`."""
    own = replace(stager, format=stager.format.packed_like(file.codec))
    rows = (TracedRows(table, [Run(NO_SOURCE, table.num_rows)]) for table in prepared)
    return replace(own.stage_prepared(Partition(), rows), name=file.name)


def _stage_all(stager: Stager, kept: Targets, outputs: list[_Output]) -> list[DataFile]:
    staged = []
    for file, segments in outputs:
        merged = (_merged(stager, kept, group) for group in _overlapping(segments))
        staged.append(stage_output(stager, file, chain.from_iterable(merged)))
    return staged


def _overlapping(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Groups of segments, in the order of their ids. No id of a group lies within another group.

    Unless the rows were shuffled, most groups are one segment. Within a group the segments keep
    their order, so that the rows which `flat_map` made of one row keep theirs.
    """
    group: list[int] = []
    last_id = -1
    for at in sorted(range(len(segments)), key=lambda at: segments[at].first_id):
        if group and segments[at].first_id > last_id:
            yield [segments[each] for each in sorted(group)]
            group = []
        group.append(at)
        last_id = max(last_id, segments[at].last_id)
    if group:
        yield [segments[each] for each in sorted(group)]


def _merged(stager: Stager, kept: Targets, group: list[Segment]) -> Iterator[pa.Table]:
    """The group's rows in order. A group that is too large is read once for each share of ids."""
    if all(earlier.last_id <= later.first_id for earlier, later in pairwise(group)):
        for segment in group:
            yield _read(stager, kept, segment).table
        return
    for first_id, stop_id in pairwise(_share_bounds(stager, group)):
        tables, ids = [], []
        for segment in group:
            if segment.first_id < stop_id and segment.last_id >= first_id:
                rows = _read(stager, kept, segment)
                start, stop = rows.ids.searchsorted([first_id, stop_id])
                is_whole = stop - start == len(rows.ids)
                chosen = np.arange(start, stop)
                tables.append(rows.table if is_whole else take_rows(rows.table, chosen))
                ids.append(rows.ids[chosen])
        order = np.argsort(np.concatenate(ids), kind="stable")
        yield from split_block(take_rows(pa.concat_tables(tables), order), _PART_BYTES)


def _share_bounds(stager: Stager, group: list[Segment]) -> list[int]:
    """Row ids that cut a group into shares of about equally many rows."""
    end = max(segment.last_id for segment in group) + 1
    shares = -(-sum(segment.size for segment in group) // SORTED_BYTES)
    if shares == 1:
        return [min(segment.first_id for segment in group), end]
    segments = (spill.read_segment(stager.store, s.path, s.offset, s.size) for s in group)
    ids = np.sort(np.concatenate([rows.ids.copy() for rows in segments]))
    return [*np.unique(ids[np.arange(shares) * len(ids) // shares]).tolist(), end]


def _read(stager: Stager, kept: Targets, segment: Segment) -> RowsWithIds:
    """A segment's rows, under the output's schema if its format has one."""
    rows = spill.read_segment(stager.store, segment.path, segment.offset, segment.size)
    if not stager.format.has_schema:
        return rows
    parts = stager.format.prepare(with_kept_types(rows.table, kept))
    return RowsWithIds(pa.concat_tables(parts), rows.ids)
