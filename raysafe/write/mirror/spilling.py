"""What a write task of a mirror does: sort its rows by their ids, and spill them by section."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.advice import cure
from raysafe.blocks.layout import make_table
from raysafe.blocks.split import table_bytes
from raysafe.blocks.take import take_rows
from raysafe.errors import OptionError, SchemaError
from raysafe.messages import printable
from raysafe.stores.output import writing
from raysafe.write.files import DataFile
from raysafe.write.formats import spill
from raysafe.write.formats.spill import RowsWithIds
from raysafe.write.mirror.layout import MirrorLayout
from raysafe.write.mirror.output import MirroredFile
from raysafe.write.partitioning.partitions import Partition
from raysafe.write.staging import MAX_FILE_BYTES, Stager

HELD_BYTES = 32 << 20  # So many bytes of rows are sorted at a time.


class Segment(NamedTuple):
    """Rows of one section in a spill file. Their ids rise from `first_id` to `last_id`."""

    section: int
    first_id: int
    last_id: int
    path: str
    offset: int
    size: int


@dataclass(frozen=True)
class Spilled:
    """What a task has spilled. Each file has one schema."""

    files: list[DataFile]
    segments: list[Segment]


def missing_ids_error(column: str = "_row_id") -> OptionError:
    return OptionError(
        f"{cure(mirror=True)} places each row by its {printable(column)}, and some rows have none. "
        f"Read with raysafe.read_remaining or with {cure(include_row_id=True)}, and let every "
        "step keep that column: a function returns it with each row, and select_columns names it."
    )


def spill_rows(stager: Stager, layout: MirrorLayout, tables: Iterable[pa.Table]) -> Spilled:
    """The rows are prepared for their format here, so that this work is spread over all tasks."""
    prepared = (
        each for held in _held(tables) for each in _prepared(stager, layout, _sorted(layout, held))
    )
    spilled, following = Spilled([], []), next(prepared, None)
    while following is not None:
        schema = following[1].table.schema
        path = stager.placement.new_path(stager.store, Partition(), spill.SUFFIX) + spill.SUFFIX
        with writing(stager.store, path) as file:
            while following is not None and file.tell() < MAX_FILE_BYTES:
                section, rows = following
                if not rows.table.schema.equals(schema, check_metadata=True):
                    break
                offset = file.tell()
                spill.write_segment(file, rows)
                first, last, size = int(rows.ids[0]), int(rows.ids[-1]), file.tell() - offset
                spilled.segments.append(Segment(section, first, last, path, offset, size))
                following = next(prepared, None)
            spilled.files.append(DataFile(path, file.tell(), schema=schema))
    return spilled


def _held(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small tables of one schema, since each table gives a segment in each of its sections."""
    for _, alike in groupby(tables, lambda table: table.schema.serialize()):
        held, size = [], 0
        for table in alike:
            held.append(table)
            size += table_bytes(table)
            if size >= HELD_BYTES:
                yield pa.concat_tables(held)
                held, size = [], 0
        if held:
            yield pa.concat_tables(held)


def _sorted(layout: MirrorLayout, table: pa.Table) -> RowsWithIds:
    name = layout.id_column
    if name not in table.column_names or table[name].null_count:
        raise missing_ids_error(name)
    if not pa.types.is_integer(table[name].type):
        raise _foreign_ids_error(name)
    ids = table[name].to_numpy().astype(np.int64)
    if (ids[1:] < ids[:-1]).any():
        order = np.argsort(ids, kind="stable")
        table, ids = take_rows(table, order), ids[order]
    return RowsWithIds(table, ids)


def _prepared(
    stager: Stager, layout: MirrorLayout, rows: RowsWithIds
) -> Iterator[tuple[int, RowsWithIds]]:
    """The rows of each section in turn, without the columns that are not written."""
    starts, stops, owners = layout.sections
    sections = starts.searchsorted(rows.ids, "right") - 1
    if sections[0] < 0 or (rows.ids >= stops[sections]).any():
        raise _foreign_ids_error(layout.id_column)
    bounds = [0, *(np.flatnonzero(np.diff(sections)) + 1).tolist(), len(sections)]
    for start, stop in pairwise(bounds):
        section, table = int(sections[start]), rows.table.slice(start, stop - start)
        in_folders = [name for name in layout.folder_columns if name in table.column_names]
        file = layout.files[owners[section]]
        _require_folder_values(table, in_folders, file)
        if layout.path_column is not None:
            _require_path(table, layout.path_column, file)
        table = table.drop_columns([layout.id_column, *in_folders])
        if not table.num_columns:
            table = make_table(table.schema, [], stop - start)
        for part in stager.format.prepare(table):
            yield section, RowsWithIds(part, rows.ids[start : start + part.num_rows])
            start += part.num_rows


def _require_folder_values(table: pa.Table, names: Iterable[str], file: MirroredFile) -> None:
    """Only the output's folder has such a column, so a step that has changed it would be undone."""
    for name in names:
        value = file.folder_values.get(name)
        if any(str(each) != str(value) for each in table[name].unique().to_pylist()):
            raise SchemaError(
                f"The column '{printable(name)}' came from the folder of "
                f"{printable(file.input_path)}, which a mirror keeps, but a step has changed its "
                "values. Give the new values a column of their own."
            )


def _require_path(table: pa.Table, column: str, file: MirroredFile) -> None:
    paths = table[column].unique().to_pylist() if column in table.column_names else [None]
    if others := [path for path in paths if path != file.input_path]:
        found = "nothing" if others[0] is None else printable(str(others[0]))
        raise OptionError(
            f"A row has the id of a row of {printable(file.input_path)}, but {found} in its column "
            f"{printable(column)}. After materialize, split or a union, a mirror needs that column "
            "as it was read, and takes no rows of another read."
        )


def _foreign_ids_error(column: str) -> OptionError:
    return OptionError(
        f"The column {printable(column)} holds values that this read did not give, so those rows "
        "have no place in a mirror. No step may change it, or add the rows of another read."
    )
