"""The data files of a Delta table: Parquet in Delta's types, with statistics."""

from dataclasses import dataclass
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from raysafe.errors import SchemaError
from raysafe.messages import printable
from raysafe.write.destinations.delta.statistics import Statistics
from raysafe.write.destinations.delta.types import delta_schema
from raysafe.write.formats.format import Writer
from raysafe.write.formats.parquet import Parquet, RowGroupWriter


@dataclass(frozen=True)
class DeltaParquet(Parquet):
    """The rest of a write sees our types. JSON text is a plain string in these files."""

    def open(self, file: IO[bytes], schema: pa.Schema) -> Writer:
        return _DeltaWriter(file, delta_schema(schema), self.compression)


class _DeltaWriter:
    """Casts each table to Delta's types, and keeps its statistics."""

    def __init__(self, file: IO[bytes], schema: pa.Schema, compression: str | None) -> None:
        self._schema, self._statistics = schema, Statistics(schema)
        # Told of large lists, deltalake cannot read a file whose items lack a later field.
        writer = pq.ParquetWriter(
            file, schema, compression=compression or "none", store_schema=False
        )
        self._writer = RowGroupWriter(writer)

    @property
    def statistics(self) -> str:
        return self._statistics.as_json()

    def write(self, table: pa.Table) -> None:
        try:
            table = table.cast(self._schema)
        except pa.ArrowInvalid as error:  # Such as seconds that are too many for microseconds.
            raise SchemaError(printable(f"A Delta table cannot hold a value: {error}")) from None
        self._statistics.add(table)
        self._writer.write(table)

    def close(self) -> None:
        self._writer.close()
