"""What a write task does: put its tables into files of bounded size in the staging folder."""

import contextlib
import os
import posixpath
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa

from raysafe.io.output import writing
from raysafe.io.store import Store
from raysafe.write.partitions import split_by_partition

MAX_FILE_BYTES = 940 << 20  # With one more row group, about 1 GiB. S3 copies at most 5 GB.
_HELD_BYTES = 64 << 20  # Also the size of a Parquet row group.
_OPEN_FILES = 64

Runs = list[tuple[str, int]]  # Which source gave how many rows, in the file's order.


class Writer(Protocol):
    def write(self, table: pa.Table) -> None: ...
    def close(self) -> None: ...


class Format(Protocol):
    @property
    def suffix(self) -> str: ...

    def prepare(self, table: pa.Table) -> Iterator[pa.Table]:
        """The table in bounded parts, as the writer takes them."""

    def open(self, path: str, schema: pa.Schema) -> Writer: ...

    def read(self, store: Store, path: str) -> Iterator[pa.Table]:
        """A file that `convert` wrote, as tables that `prepare` takes."""


@dataclass
class Staged:
    """A finished file that no reader sees yet."""

    name: str
    partition: str  # Such as "day=1/", or "".
    schema: pa.Schema
    runs: Runs = field(default_factory=list)
    size: int = 0
    order: int = 0  # Of its task.

    @property
    def rows(self) -> int:
        return sum(count for _, count in self.runs)


@dataclass(frozen=True)
class Stager:
    store: Store
    staging: str
    format: Format
    partition_by: Sequence[str] = ()
    is_one_file: bool = False

    def __call__(self, tables: Iterable[tuple[str, pa.Table]]) -> list[Staged]:
        """Takes each table with its source. Every attempt has names of its own."""
        files: dict[str, _OpenFile] = {}
        staged: list[Staged] = []
        held = 0
        try:
            for source, partition, table in self._parts(tables):
                file = files.get(partition)
                if file and (file.is_full or not file.staged.schema.equals(table.schema, True)):
                    files.pop(partition).close()
                if partition not in files:
                    files[partition] = _OpenFile(self, partition, table.schema)
                    staged.append(files[partition].staged)
                files[partition].add(source, table)
                if (held := held + table.nbytes) >= min(_HELD_BYTES, MAX_FILE_BYTES):
                    held = 0
                    for partition in list(files):
                        files[partition].flush()
                        if len(files) > _OPEN_FILES:
                            files.pop(partition).close()
            while files:
                files.popitem()[1].close()
        except BaseException as error:
            for file in files.values():
                file.abandon(error)
            raise
        return staged

    def empty_file(self, schema: pa.Schema) -> Staged:
        file = _OpenFile(self, "", schema)
        file.close()
        return file.staged

    def _parts(self, tables: Iterable[tuple[str, pa.Table]]) -> Iterator[tuple[str, str, pa.Table]]:
        for source, table in tables:
            for partition, rows in (
                split_by_partition(table, self.partition_by) if len(table) else ()
            ):
                yield from ((source, partition, part) for part in self.format.prepare(rows))


class _OpenFile:
    def __init__(self, stager: Stager, partition: str, schema: pa.Schema) -> None:
        self._stager, self.staged = stager, Staged(f"{uuid.uuid4().hex}.tmp", partition, schema)
        self._path = posixpath.join(stager.staging, self.staged.name)
        self._held: list[pa.Table] = []
        self._stack = contextlib.ExitStack()
        self._writer: Writer | None = None
        self._local, self.is_full = "", False

    def add(self, source: str, table: pa.Table) -> None:
        runs = self.staged.runs
        before = runs.pop()[1] if runs and runs[-1][0] == source else 0
        runs.append((source, before + table.num_rows))
        self._held.append(table)

    def flush(self) -> None:
        with self._stack as stack:  # A failure ends the file.
            if self._writer is None:
                self._local = stack.enter_context(
                    writing(self._stager.store, self._path, is_hidden=True)
                )
                writer = self._stager.format.open(self._local, self.staged.schema)
                self._writer = stack.enter_context(contextlib.closing(writer))
            if self._held:
                self._writer.write(pa.concat_tables(self._held))
            self._held, self._stack = [], stack.pop_all()
        self.staged.size = os.path.getsize(self._local)
        self.is_full = self.staged.size >= MAX_FILE_BYTES and not self._stager.is_one_file

    def close(self) -> None:
        self.flush()
        self._stack.close()

    def abandon(self, error: BaseException) -> None:
        with contextlib.suppress(Exception):
            self._stack.__exit__(type(error), error, None)
