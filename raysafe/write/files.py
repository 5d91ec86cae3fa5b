"""A data file of an output, whether it is staged or stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import xxhash

from raysafe.write.manifest.runs import Run, count_rows
from raysafe.write.partitioning.partitions import Partition


class RowGroup(NamedTuple):
    """What a Parquet footer says of one row group."""

    rows: int
    size: int  # Unpacked, but still encoded.


class RangeIndex(NamedTuple):
    """A named index that pandas has kept only in a file's metadata."""

    name: str
    values: range


@dataclass(frozen=True)
class DataFile:
    """Where a file lies now, and what is known of its rows."""

    path: str
    size: int
    partition: Partition = field(default_factory=Partition)
    runs: list[Run] = field(default_factory=list)  # A stored file's come from the manifest.
    checksum: str | None = None
    schema: pa.Schema | None = None  # A stored file has one once its footer has been read.
    row_groups: Sequence[RowGroup] = ()  # These two come with the schema.
    index: RangeIndex | None = None
    is_outdated: bool = False  # Some reader cannot take it beside a new file.
    name: str | None = None  # A staged file of a mirror has its name in the output already.
    statistics: str | None = None  # A staged file has them if its destination keeps them.

    @property
    def rows(self) -> int:
        return count_rows(self.runs)


def checksum_of(parts: Iterable[bytes]) -> str:
    state = xxhash.xxh3_64()
    for part in parts:
        state.update(part)
    return state.hexdigest()
