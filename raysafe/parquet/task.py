"""One read task: row groups in, bounded blocks of one schema out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from raysafe.advice import argument
from raysafe.errors import SchemaError
from raysafe.messages import printable
from raysafe.read.columns import FolderValues, with_added_columns
from raysafe.read.packing import as_blocks
from raysafe.schema.reconcile import reconciled
from raysafe.schema.rescued import RESCUED
from raysafe.schema.rescuing import Targets, with_kept_types
from raysafe.stores.files import File
from raysafe.stores.store import Store
from raysafe.write.files import DataFile
from raysafe.write.formats.parquet_reading import read_tables


class ParquetSpec(NamedTuple):
    """What all tasks of one read share."""

    store: Store
    schema: pa.Schema
    targets: Targets  # Values that do not fit these fields are rescued.


class FilePart(NamedTuple):
    """Some row groups of one file."""

    file: File
    described: DataFile  # Its schema has only the columns that are read.
    values: FolderValues  # For the columns that the file lacks.
    groups: Sequence[int]

    @property
    def rows(self) -> int:
        return sum(self.described.row_groups[number].rows for number in self.groups)

    @property
    def size(self) -> int:
        """Unpacked, but still encoded."""
        return sum(self.described.row_groups[number].size for number in self.groups)


@dataclass(frozen=True)
class ParquetTask:
    """A read task. One without rows yields an empty block, which has the schema."""

    spec: ParquetSpec
    parts: Sequence[FilePart]
    max_block_bytes: int

    __name__ = "read_parquet_task"  # Ray names a task's function in its warnings.

    def __call__(self) -> Iterator[pa.Table]:
        if not self.parts:
            yield pa.Table.from_batches([], self.spec.schema)
        tables = (table for part in self.parts for table in self._tables(part))
        yield from as_blocks(tables, self.max_block_bytes)

    def _tables(self, part: FilePart) -> Iterator[pa.Table]:
        store, schema, targets = self.spec
        assert part.described.schema is not None
        own = [name for name in part.described.schema.names if name in schema.names]
        in_file = pa.schema([field for field in schema if field.name in {*own, RESCUED}])
        store.check_unchanged(part.file)
        try:
            for table in read_tables(store, part.described, own, part.groups):
                for each in reconciled(with_kept_types(table, targets), in_file):
                    yield from with_added_columns(each, schema, part.values, part.file.name)
        except SchemaError as error:  # Such as the year 9999, where other files have nanoseconds.
            raise SchemaError(
                f"{printable(part.file.name)}: {error} Read that file apart from the others, or "
                f"leave the column out with {argument('columns')}."
            ) from None
        store.check_unchanged(part.file)
