"""Where a write goes: a destination takes one change at a time, and commits it or refuses."""

import posixpath
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import pyarrow as pa

from raysafe.schema.merge import Part
from raysafe.stores.files import File
from raysafe.stores.store import Store
from raysafe.write.files import DataFile
from raysafe.write.manifest.entries import Manifest
from raysafe.write.staging import Placement

DELTA_LOG = "_delta_log"


@dataclass(frozen=True)
class Contents:
    """What a destination held when the write began. Files are given by their names in it."""

    files: dict[str, DataFile]  # The files that are in the format of the write.
    other_files: dict[str, DataFile]  # Earlier outputs in other formats.
    manifest: bytes | None
    touched: set[str]  # Files that may have been changed since the manifest was written.
    is_finished: bool  # False after a write that ended between two of its commits.
    partitions: set[str]  # The folders that are there, such as "day=1".
    why_no_append: str | None = None  # The message, if the manifest no longer fits the files.
    listed: dict[str, File] = field(default_factory=dict)  # All visible files, of any kind.
    markers: Set[str] = frozenset()  # The record of a mirror.

    def has_expired(self, name: str) -> bool:
        """Whether a file went with its whole partition, which is how people delete old data."""
        folder = posixpath.dirname(name)
        return bool(folder) and folder not in self.partitions


@dataclass(frozen=True)
class Change:
    """One commit. A name may be both added and removed: that file is replaced."""

    added: dict[str, DataFile] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    schema: pa.Schema | None = None  # What all files have afterwards, if the format has a schema.
    manifest: bytes | None = None  # The record of sources. None: there is none afterwards.
    markers: Set[str] = frozenset()  # The whole record of a mirror afterwards.
    is_last: bool = True  # No further commit of this write follows.
    changes_rows: bool = True  # False if the same rows only move to other files.


class TracedFiles(NamedTuple):
    """Stored files whose rows are known by their sources."""

    files: dict[str, DataFile]
    expired_rows: int = 0  # The rows that went with deleted partitions.


class Destination(Protocol):
    """An output that is open for one write."""

    store: Store
    path: str
    name: str  # For messages.
    placement: Placement  # Where tasks put their files.

    def entries(self) -> list[str]:
        """The names of what it holds. An empty output has none."""

    @property
    def contents(self) -> Contents:
        """What it held when it was opened."""

    def with_sources(self, files: dict[str, DataFile], manifest: Manifest) -> TracedFiles:
        """Give these stored files the sources of their rows. `manifest` learns what is gone."""

    def take_types(
        self, schema: pa.Schema, partition_columns: Sequence[str], new: Part, keeps_files: bool
    ) -> bool:
        """Prepare for rows of this schema, or refuse types and names that it cannot hold.

        `new` has the partition columns too. Returns whether all stored files must be rewritten.
        """

    def files_to_rewrite(self, files: Sequence[DataFile], schema: pa.Schema) -> list[bool]:
        """For each file, whether it must be rewritten to be part of an output of this schema."""

    def warn(
        self, added: Sequence[DataFile], keys: Sequence[str], from_folders: Collection[str]
    ) -> None:
        """Warn about what readers of this kind of output will get wrong in the partitions."""

    def require_room_for_bad_lines(self, folder: str) -> None:
        """Refuse to keep bad lines in this folder, a relative path, if they are not safe there."""

    def require_deletable(self, names: Collection[str]) -> None:
        """Refuse an overwrite of files that may not be the output's own."""

    def name_for(self, file: DataFile, replaced: str | None = None) -> str:
        """The name that a staged file will have. It may hold the rows of the file `replaced`."""

    def commit(self, change: Change) -> None:
        """Make the change, or refuse it if another write has come between."""
