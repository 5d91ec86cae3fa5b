"""Where a write goes: a destination takes one change at a time, and commits it or refuses."""

import posixpath
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa

from raysafe.schema.merge import Part
from raysafe.stores.store import Store
from raysafe.write.files import DataFile

DELTA_LOG = "_delta_log"


@dataclass(frozen=True)
class Contents:
    """What a destination held when the write began. Files are given by their names in it."""

    files: dict[str, DataFile]  # In the format of the write.
    other_files: dict[str, DataFile]  # Earlier outputs in other formats.
    manifest: bytes | None
    touched: set[str]  # Files that may have been changed since the manifest was written.
    is_finished: bool  # False after a write that ended between two of its commits.
    partitions: set[str]  # The folders that are there, such as "day=1".
    is_shared: bool = False  # Other programs may rewrite its files, and delete rows.
    partition_types: Part | None = None  # Of the partition columns, if it keeps them.
    why_no_append: str | None = None  # The message, if the manifest no longer fits the files.

    def has_expired(self, name: str) -> bool:
        """Whether a file went with its whole partition, which is how people delete old data."""
        folder = posixpath.dirname(name)
        return bool(folder) and folder not in self.partitions


@dataclass(frozen=True)
class Change:
    """One commit. A name may be both added and removed: that file is replaced."""

    added: dict[str, DataFile] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    schema: pa.Schema | None = None  # Of all files afterwards, if the format has one.
    manifest: bytes | None = None  # The record of sources. None: there is none afterwards.
    is_last: bool = True  # No further commit of this write follows.
    partition_schema: pa.Schema | None = None  # Of the partition columns. None: as they were.
    changes_rows: bool = True  # False if the same rows only move to other files.


class Destination(Protocol):
    """An output that is open for one write."""

    store: Store
    path: str
    name: str  # For messages.
    staging: str  # The folder in which tasks put their files.
    prefix_in_place: str | None  # See `Stager`.
    keeps_schema: bool  # It has one of its own, so a file may lack some of the fields.

    def entries(self) -> list[str]:
        """Names that show that it is not empty."""

    @property
    def contents(self) -> Contents:
        """What it held when it was opened."""

    def require_storable(self, schema: pa.Schema, partition_schema: pa.Schema) -> None:
        """Refuses types and names that it cannot hold."""

    def require_room_for_bad_lines(self, folder: str) -> None:
        """Refuses a folder inside it, given by its relative path, where they would not be safe."""

    def name_for(self, file: DataFile, replaced: str | None = None) -> str:
        """The name that a staged file will have. It may hold the rows of the file `replaced`."""

    def commit(self, change: Change) -> None:
        """Refuses if another write has come between."""
