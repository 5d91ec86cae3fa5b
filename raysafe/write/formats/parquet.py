"""Tables as Parquet, with JSON-text fields in Parquet's JSON type.

The type is put on only here: Ray's own writers crash on `pa.json_` inside a struct. Its
storage is the small `string`, since `datasets` 5.0 does not decode it on `large_string`.
"""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from raysafe.blocks.fields import FieldPath, arrays_at, path_text, walk_fields
from raysafe.blocks.json_text import map_json_text
from raysafe.blocks.split import split_block
from raysafe.blocks.tensors import has_tensors, without_tensors
from raysafe.decode.row_spec import ITEM
from raysafe.errors import FileError, SchemaError
from raysafe.messages import printable
from raysafe.read.schemas import with_a_column
from raysafe.schema.merge import Merger, Part
from raysafe.schema.metadata import with_others_metadata
from raysafe.schema.reconcile import reconciled
from raysafe.stores.store import Store
from raysafe.write.files import DataFile
from raysafe.write.formats.format import Room, Writer
from raysafe.write.formats.packed_room import PackedRoom

CODECS = ("zstd", "snappy", "gzip", "brotli", "lz4", "none", None)
_PART_BYTES = 16 << 20
_WHOLE_BYTES = 40 << 20  # A table up to this size is not cut into parts.
_ARROW_SCHEMA = b"ARROW:schema"


def stored_schema(schema: pa.Schema) -> pa.Schema:
    return map_json_text(schema, lambda text: text.with_type(pa.json_()))


def read_back_schema(schema: pa.Schema) -> pa.Schema:
    """The schema that a reader will see. For example, Parquet has no timestamps in seconds."""
    out = pa.BufferOutputStream()
    _open_writer(out, stored_schema(schema), None).close()
    return pq.ParquetFile(pa.BufferReader(out.getvalue())).schema_arrow


def is_placeholder(schema: pa.Schema) -> bool:
    """Whether this may be the column of nulls that rows without any column get."""
    return bool(schema.names == [ITEM] and schema.types == [pa.large_string()])


@dataclass(frozen=True)
class Parquet:
    """The Parquet format. Without a `schema`, each table has its own, as the type rules have it."""

    compression: str | None = "zstd"
    schema: pa.Schema | None = None

    title = "Parquet"
    suffix = ".parquet"
    has_schema = True

    def owns(self, name: str) -> bool:
        return name.endswith(self.suffix)

    def resembles(self, name: str) -> bool:
        return self.owns(name)

    def under(self, schema: pa.Schema | None) -> "Parquet":
        return replace(self, schema=schema)

    def packed_like(self, codec: str | None) -> "Parquet":
        return self

    def in_place_of(self, store: Store, file: DataFile) -> "Parquet":
        if self.schema is None:
            return self
        before = read_footer(store, file.path).schema_arrow
        return replace(self, schema=with_others_metadata(self.schema, before))

    @cached_property
    def _stored_schema(self) -> pa.Schema | None:
        return None if self.schema is None else stored_schema(self.schema)

    def prepare(self, table: pa.Table) -> Iterator[pa.Table]:
        stored = self._stored_schema
        is_ready = stored is not None and table.schema.equals(stored, check_metadata=True)
        if is_ready and table.get_total_buffer_size() <= _WHOLE_BYTES:
            yield table  # With thousands of columns, any closer look takes longer than the write.
            return
        table = without_tensors(table)
        if stored is None:
            stored = stored_schema(with_a_column(Merger([Part(table.schema, {})]).schema))
        if is_placeholder(table.schema) and table[ITEM].null_count == table.num_rows:
            table = table.select([])
        if not table.num_rows:
            yield stored.empty_table()
            return
        for part in split_block(table, _PART_BYTES):
            yield from reconciled(part, stored)

    def room(self, cap: int) -> Room:
        return PackedRoom(cap, self.open)

    def open(self, file: IO[bytes], schema: pa.Schema) -> Writer:
        return RowGroupWriter(_open_writer(file, schema, self.compression))

    def read(self, store: Store, file: DataFile) -> Iterator[pa.Table]:
        return read_tables(store, file)


class RowGroupWriter:
    """Writes each table as one row group."""

    statistics = None

    def __init__(self, writer: pq.ParquetWriter) -> None:
        self._writer = writer
        self._fixed_lists: list[FieldPath] | None = None  # They are found in the first table.

    def write(self, table: pa.Table) -> None:
        if self._fixed_lists is None:
            fields = walk_fields(table.schema)
            self._fixed_lists = [p for p, f in fields if pa.types.is_fixed_size_list(f.type)]
        _require_readable(table, self._fixed_lists)
        if table.num_rows:  # Hugging Face `datasets` fails on an empty row group.
            self._writer.write_table(table, row_group_size=table.num_rows)

    def close(self) -> None:
        self._writer.close()


def _require_readable(table: pa.Table, fixed_lists: Sequence[FieldPath]) -> None:
    for path in fixed_lists:
        has_null = any(array.null_count for array in arrays_at(table, path))
        if has_null and not _takes_null_fixed_lists():
            raise SchemaError(
                f"Field '{printable(path_text(path))}' has a null among lists of a fixed size, "
                f"which pyarrow {pa.__version__} cannot read back from Parquet. Upgrade pyarrow, "
                "or declare the lists without a size."
            )


@cache
def _takes_null_fixed_lists() -> bool:
    out = pa.BufferOutputStream()
    try:
        pq.write_table(pa.table({"v": pa.array([[1], None], pa.list_(pa.int8(), 1))}), out)
        pq.ParquetFile(pa.BufferReader(out.getvalue())).read()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return False
    return True


def _open_writer(file: IO[bytes], schema: pa.Schema, compression: str | None) -> pq.ParquetWriter:
    """The Arrow schema in the footer calls JSON text a string.

    Polars goes by that schema, and has no string functions for an extension type. pyarrow and
    DuckDB go by Parquet's own type, and see JSON.
    """
    writer = pq.ParquetWriter(file, schema, compression=compression or "none", store_schema=False)
    plain = map_json_text(schema, lambda text: text.with_type(pa.large_string()))
    metadata = {**(schema.metadata or {}), _ARROW_SCHEMA: base64.b64encode(plain.serialize())}
    writer.add_key_value_metadata(metadata)
    return writer


def described(store: Store, file: DataFile) -> DataFile:
    """A stored file with what its footer says."""
    footer = read_footer(store, file.path)
    is_outdated = False
    if saved := (footer.metadata.metadata or {}).get(_ARROW_SCHEMA):
        fields = walk_fields(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))))
        is_outdated = any(isinstance(field.type, pa.JsonType) for _, field in fields)
    schema = footer.schema_arrow.remove_metadata()
    if has_tensors(schema):
        schema, is_outdated = without_tensors(pa.Table.from_batches([], schema)).schema, True
    return replace(file, schema=schema, is_outdated=is_outdated)


def read_footer(store: Store, path: str) -> pq.ParquetFile:
    def attempt() -> pq.ParquetFile:
        try:
            return pq.ParquetFile(
                store.filesystem.open_input_file(path), buffer_size=1 << 20, pre_buffer=False
            )
        except pa.ArrowInvalid as error:
            cause = printable(f"{path} is not a whole Parquet file ({error})", 600)
            raise FileError(f"{cause}. Move it out of the folder.") from None

    return store.call("read", path, attempt)


def read_tables(
    store: Store, file: DataFile, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """Read a file under its `schema`, in parts that are bounded even if a row group is huge."""
    opened = read_footer(store, file.path)
    groups = (opened.metadata.row_group(at) for at in range(opened.num_row_groups))
    row_bytes = max((g.total_byte_size / max(g.num_rows, 1) for g in groups), default=1)
    rows = min(max(int(_PART_BYTES / max(row_bytes, 1)), 1), 1 << 14)
    # pyarrow reads a dot in a column's name as a path, so such a name gets all columns.
    names = None if columns is None or any("." in name for name in columns) else columns
    for batch in opened.iter_batches(rows, columns=names, use_threads=False):
        table = without_tensors(pa.Table.from_batches([batch]))
        if file.schema is not None:
            table = _under(table, [f for f in file.schema if names is None or f.name in names])
        yield table


def _under(table: pa.Table, fields: list[pa.Field]) -> pa.Table:
    """A file of a Delta table may lack fields and marks, and has wider types for some of ours."""
    schema = pa.schema(fields, table.schema.metadata)
    if table.schema.equals(schema, check_metadata=True):
        return table
    columns = [
        table[field.name].cast(field.type)
        if field.name in table.column_names
        else pa.nulls(table.num_rows, field.type)
        for field in fields
    ]
    return pa.Table.from_arrays(columns, schema=schema)
