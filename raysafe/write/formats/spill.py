"""A spill file holds rows of a mirror until all tasks have ended. It never reaches the output.

It is a series of segments. Each is its length, and then an Arrow stream of rows with their ids in
the last column.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.stores.files import File
from raysafe.stores.store import Store
from raysafe.write.files import DataFile

SUFFIX = ".spill"
_LENGTH = struct.Struct("<q")
_ID_COLUMN = "raysafe.row_id"


class RowsWithIds(NamedTuple):
    """A table, and the row id of each of its rows."""

    table: pa.Table
    ids: np.ndarray


def write_segment(file: IO[bytes], rows: RowsWithIds) -> None:
    table, out = rows.table.append_column(_ID_COLUMN, pa.array(rows.ids)), pa.BufferOutputStream()
    with pa.ipc.new_stream(out, table.schema) as stream:
        stream.write_table(table)
    data = out.getvalue()
    file.write(_LENGTH.pack(data.size))
    file.write(data)


def read_segment(store: Store, path: str, offset: int, size: int) -> RowsWithIds:
    data = _read(store, path, offset + _LENGTH.size, size - _LENGTH.size)
    table = pa.ipc.open_stream(data).read_all()
    last = table.num_columns - 1
    return RowsWithIds(table.remove_column(last), table.column(last).to_numpy())


def read_tables(
    store: Store, file: DataFile, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    offset = 0
    while offset < file.size:
        size = _LENGTH.size + _LENGTH.unpack(_read(store, file.path, offset, _LENGTH.size))[0]
        table = read_segment(store, file.path, offset, size).table
        yield table if columns is None else table.select(list(columns))
        offset += size


def _read(store: Store, path: str, offset: int, size: int) -> bytes:
    def attempt() -> bytes:
        return store.try_open(File(path, offset + size, None)).read(offset, size)

    return store.call("read", path, attempt)
