"""Read a Parquet file that any program has written: its footer, and its rows in bounded tables."""

import base64
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raysafe.blocks.fields import arrays_at, path_text, walk_fields
from raysafe.blocks.layout import make_table
from raysafe.blocks.tensors import has_tensors, without_tensors
from raysafe.blocks.types import contains
from raysafe.errors import DataError, FileError
from raysafe.messages import printable
from raysafe.stores.store import Store
from raysafe.write.files import DataFile, RangeIndex, RowGroup

ARROW_SCHEMA = b"ARROW:schema"
_USUAL_BYTES = 16 << 20  # Of a table whose rows are of the average size.
_MOST_BYTES = 128 << 20  # Of a table whose every row has the longest value of a dictionary.
_MOST_ROWS = 1 << 17
_FEW_ROWS = 1 << 10
_DICTIONARY_BYTES = 1 << 20  # Writers end a dictionary at about this size.
_FETCHED_BYTES = 256 << 20  # A remote row group up to this size is fetched in a few requests.
_VALUE_BYTES = 8


def read_footer(store: Store, path: str, **options: Any) -> pq.ParquetFile:
    """Spark's INT96 times are taken in microseconds. In nanoseconds, the year 9999 overflows."""
    options = {"pre_buffer": False, "coerce_int96_timestamp_unit": "us"} | options

    def attempt() -> pq.ParquetFile:
        try:
            opened = store.filesystem.open_input_file(path)
            return pq.ParquetFile(opened, buffer_size=1 << 20, **options)
        except pa.ArrowInvalid as error:
            cause = printable(f"{path} is not a whole Parquet file ({error})", 600)
            raise FileError(f"{cause}. Move it out of the folder.") from None

    return store.call("read", path, attempt)


def described(store: Store, file: DataFile) -> DataFile:
    """A stored file with what its footer says."""
    footer = read_footer(store, file.path)
    is_outdated, metadata = False, footer.metadata
    if saved := (metadata.metadata or {}).get(ARROW_SCHEMA):
        fields = walk_fields(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))))
        is_outdated = any(isinstance(field.type, pa.JsonType) for _, field in fields)
    schema = footer.schema_arrow.remove_metadata()
    if any(contains(kind, _is_pickled) for kind in schema.types):
        raise DataError(
            f"{printable(file.path)} has a column of pickled Python objects, and to read those "
            "runs code. If you trust the file, read it with ray.data.read_parquet."
        )
    if has_tensors(schema):
        schema, is_outdated = without_tensors(pa.Table.from_batches([], schema)).schema, True
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return replace(
        file,
        schema=schema,
        is_outdated=is_outdated,
        row_groups=[RowGroup(each.num_rows, each.total_byte_size) for each in groups],
        index=_range_index(footer),
    )


def _is_pickled(kind: pa.DataType) -> bool:
    return "pickled" in getattr(kind, "extension_name", "")


def _range_index(footer: pq.ParquetFile) -> RangeIndex | None:
    """Each part of a partitioned frame has the note of the whole, which does not fit its rows."""
    schema = footer.schema_arrow
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *schema.names):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == footer.metadata.num_rows:
                return RangeIndex(str(index["name"]), values)
    return None


def read_tables(
    store: Store,
    file: DataFile,
    columns: Sequence[str] | None = None,
    groups: Iterable[int] | None = None,
) -> Iterator[pa.Table]:
    """Read some row groups of a file, or all, under its `schema`."""
    is_small = max((each.size for each in file.row_groups), default=0) <= _FETCHED_BYTES
    fetches = bool(file.row_groups) and is_small and not store.is_local
    opened = read_footer(store, file.path, pre_buffer=fetches)
    reader, metadata = _GroupReader(store, file.path, opened, columns), opened.metadata
    firsts = np.cumsum([0, *(metadata.row_group(n).num_rows for n in range(opened.num_row_groups))])
    for group in range(opened.num_row_groups) if groups is None else groups:
        at = int(firsts[group])
        for table in reader.tables(group):
            if file.index is not None and file.schema and file.index.name in file.schema.names:
                values = file.index.values[at : at + table.num_rows]
                numbers = np.arange(values.start, values.stop, values.step)
                table = table.append_column(file.index.name, pa.array(numbers))
            at += table.num_rows
            if file.schema is not None:
                fields = [f for f in file.schema if columns is None or f.name in columns]
                table = _under(table, fields)
            yield table


class _GroupReader:
    """Reads some columns of one file, a row group at a time."""

    def __init__(
        self, store: Store, path: str, opened: pq.ParquetFile, columns: Sequence[str] | None
    ) -> None:
        self._store, self._path, self._opened = store, path, opened
        # Each leaf is one of Parquet's own columns. By name, pyarrow would take a dot for a path.
        paths = opened.reader.column_paths
        self._leaves = [n for n, keys in enumerate(paths) if columns is None or keys[0] in columns]
        kinds = {leaf: opened.schema.column(leaf).physical_type for leaf in self._leaves}
        self._texts = [leaf for leaf, kind in kinds.items() if kind == "BYTE_ARRAY"]
        old = {paths[leaf][0] for leaf, kind in kinds.items() if kind == "INT96"}
        self._beside_int96 = [leaf for leaf in self._leaves if paths[leaf][0] in old]

    def tables(self, group: int) -> Iterator[pa.Table]:
        if not self._opened.metadata.row_group(group).num_rows:
            return
        rows = self._rows_at_a_time(group)
        finer: Iterator[pa.Table] | None = None
        if self._beside_int96:
            again = self._again(coerce_int96_timestamp_unit="ns")
            finer = self._read(again, group, rows, self._beside_int96)
        for table in self._read(self._opened, group, rows, self._leaves):
            if finer is not None:
                self._require_all_digits(table, next(finer))
            yield without_tensors(table)

    def _rows_at_a_time(self, group: int) -> int:
        """A footer has the size of the encoded values, which a dictionary makes tiny."""
        metadata = self._opened.metadata.row_group(group)
        chunks = {leaf: metadata.column(leaf) for leaf in self._leaves}
        size = sum(c.total_uncompressed_size + c.num_values * _VALUE_BYTES for c in chunks.values())
        rows = min(_USUAL_BYTES * metadata.num_rows // max(size, 1), metadata.num_rows, _MOST_ROWS)
        for leaf in self._texts:
            chunk = chunks[leaf]
            for_each_row = max(chunk.num_values / metadata.num_rows, 1)
            if "DELTA_BYTE_ARRAY" in chunk.encodings:  # A value may repeat most of the last one.
                rows = min(rows, _FEW_ROWS)
            may_overflow = rows * for_each_row * chunk.total_uncompressed_size > _MOST_BYTES
            if chunk.has_dictionary_page and may_overflow:
                longest = self._longest_entry(group, leaf) or _DICTIONARY_BYTES
                rows = min(rows, int(_MOST_BYTES / longest / for_each_row))
        return max(rows, 1)

    def _longest_entry(self, group: int, leaf: int) -> int | None:
        """Of a column's dictionary, all of which comes with the first rows that have a value."""
        opened = self._again(read_dictionary=[leaf], arrow_extensions_enabled=False)
        for table in self._read(opened, group, _FEW_ROWS // 16, [leaf]):
            (array,) = table.column(0).chunks
            while not pa.types.is_dictionary(array.type):
                array = getattr(array, "storage", array)
                if not array.type.num_fields:
                    return None
                array = array.field(0) if pa.types.is_struct(array.type) else array.values
            if len(array.dictionary):
                return max(int(pc.max(pc.binary_length(array.dictionary)).as_py()), 1)
        return 1

    def _again(self, **options: Any) -> pq.ParquetFile:
        return read_footer(self._store, self._path, metadata=self._opened.metadata, **options)

    def _read(
        self, opened: pq.ParquetFile, group: int, rows: int, leaves: list[int]
    ) -> Iterator[pa.Table]:
        start = partial(opened.reader.iter_batches, rows, [group], leaves, use_threads=False)
        for batch in _resumed(self._store, self._path, start):
            yield pa.Table.from_batches([batch])

    def _require_all_digits(self, table: pa.Table, in_nanoseconds: pa.Table) -> None:
        """Nanoseconds may have overflowed, and so they are compared modulo 2^64."""
        own = dict(walk_fields(table.schema))
        for path, field in walk_fields(in_nanoseconds.schema):
            if field.type == own[path].type or not pa.types.is_timestamp(field.type):
                continue
            for pair in zip(arrays_at(table, path), arrays_at(in_nanoseconds, path), strict=True):
                micros, nanos = (each.drop_null().cast(pa.int64()).to_numpy() for each in pair)
                if (micros * 1000 != nanos).any():
                    raise DataError(
                        f"{printable(self._path)} has INT96 times with nanoseconds in "
                        f"'{printable(path_text(path))}', and raysafe reads that type in "
                        "microseconds. Write the file without INT96, or leave that column out."
                    )


def _resumed(store: Store, path: str, start: Callable[[], Iterator[Any]]) -> Iterator[Any]:
    """After a transient failure, the batches start again, and those that were done are skipped."""
    batches: Iterator[Any] | None = None
    done = 0

    def attempt() -> Any:
        nonlocal batches
        running, batches = batches or islice(start(), done, None), None
        batch = next(running, None)
        batches = running
        return batch

    while (batch := store.call("read", path, attempt)) is not None:
        done += 1
        yield batch


def _under(table: pa.Table, fields: list[pa.Field]) -> pa.Table:
    """A file of a Delta table may lack fields and marks, and has wider types for some of ours."""
    schema = pa.schema(fields, table.schema.metadata)
    if table.schema.equals(schema, check_metadata=True):
        return table
    columns = [
        table[field.name].cast(field.type).chunks
        if field.name in table.column_names
        else [pa.nulls(table.num_rows, field.type)]
        for field in fields
    ]
    return make_table(schema, columns, table.num_rows)
