"""Tables as Parquet, with JSON-text fields in Parquet's JSON type.

The type is put on only here: Ray's own writers crash on `pa.json_` inside a struct. Its
storage is the small `string`, since `datasets` 5.0 does not decode it on `large_string`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from raysafe.blocks.convert import convert_column
from raysafe.blocks.json_text import map_json_text, marked
from raysafe.blocks.layout import make_table
from raysafe.blocks.reconcile import reconciled
from raysafe.blocks.split import split_block
from raysafe.errors import FileError
from raysafe.io.store import Store
from raysafe.messages import printable
from raysafe.options import FieldName
from raysafe.schema.merge import Merger, Part

CODECS = ("zstd", "snappy", "gzip", "brotli", "lz4", "none", None)
_PART_BYTES = 16 << 20


def is_parquet_file(name: str) -> bool:
    return name.endswith(".parquet")


def stored_schema(schema: pa.Schema) -> pa.Schema:
    return map_json_text(schema, lambda text: text.with_type(pa.json_()))


def read_back_schema(schema: pa.Schema) -> pa.Schema:
    """Parquet lacks some types, such as timestamps in seconds."""
    pq.ParquetWriter(out := pa.BufferOutputStream(), stored_schema(schema)).close()
    return pq.read_schema(pa.BufferReader(out.getvalue()))


@dataclass(frozen=True)
class Parquet:
    compression: str | None = "zstd"
    schema: pa.Schema | None = (
        None  # Of all files. None: each table's own, as the type rules have it.
    )
    json_fields: Sequence[FieldName] = ()

    suffix = ".parquet"

    def prepare(self, table: pa.Table) -> Iterator[pa.Table]:
        schema = self.schema
        if schema is None:
            own = marked(table.schema, self.json_fields)
            pairs = zip(table.columns, own, strict=True)
            table = make_table(own, [convert_column(*pair) for pair in pairs], table.num_rows)
            schema = Merger([Part(own, {})]).schema
        for part in split_block(table, _PART_BYTES):
            yield from reconciled(part, stored_schema(schema))

    def open(self, path: str, schema: pa.Schema) -> pq.ParquetWriter:
        return pq.ParquetWriter(path, schema, compression=self.compression or "none")

    def read(self, store: Store, path: str) -> Iterator[pa.Table]:
        return read_tables(store, path)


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
    store: Store, path: str, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """In bounded parts, also where a row group is huge."""
    file = read_footer(store, path)
    groups = (file.metadata.row_group(at) for at in range(file.num_row_groups))
    row_bytes = max((g.total_byte_size / max(g.num_rows, 1) for g in groups), default=1)
    rows = min(max(int(_PART_BYTES / max(row_bytes, 1)), 1), 1 << 14)
    # pyarrow reads a dot in a column's name as a path, so such a name gets all columns.
    names = None if columns is None or any("." in name for name in columns) else columns
    batches = file.iter_batches(rows, columns=names, use_threads=False)
    yield from (pa.Table.from_batches([batch]) for batch in batches)
