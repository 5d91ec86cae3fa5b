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
from raysafe.blocks.tensors import without_tensors
from raysafe.decode.row_spec import ITEM
from raysafe.errors import SchemaError
from raysafe.messages import printable
from raysafe.read.schemas import with_a_column
from raysafe.schema.merge import Merger, Part
from raysafe.schema.metadata import with_others_metadata
from raysafe.schema.reconcile import reconciled
from raysafe.stores.store import Store
from raysafe.write.files import DataFile
from raysafe.write.formats.format import Room, Writer
from raysafe.write.formats.packed_room import PackedRoom
from raysafe.write.formats.parquet_reading import ARROW_SCHEMA, read_footer, read_tables

CODECS = ("zstd", "snappy", "gzip", "brotli", "lz4", "none", None)
_PART_BYTES = 16 << 20
_WHOLE_BYTES = 40 << 20  # A table up to this size is not cut into parts.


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
    metadata = {**(schema.metadata or {}), ARROW_SCHEMA: base64.b64encode(plain.serialize())}
    writer.add_key_value_metadata(metadata)
    return writer
