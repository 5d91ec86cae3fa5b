"""The log of a Delta table, through `deltalake`. Each commit follows the version that was read."""

import contextlib
import datetime
import decimal
import json
import re
import secrets
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa
from deltalake import (
    CommitProperties,
    DeltaTable,
    Schema,
    TableFeatures,
    Transaction,
    write_deltalake,
)
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from raysafe.errors import FileError, RaySafeError
from raysafe.messages import listed, printable
from raysafe.write.destinations.delta.address import Address
from raysafe.write.destinations.delta.types import has_local_times
from raysafe.write.files import DataFile
from raysafe.write.partitioning.time_keys import in_utc

_APPLICATION = "raysafe"
_RANDOM_BITS = 32
_UNESCAPED = "!$&'()+,/:;=@"  # In the paths that `deltalake` logs.
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")  # `deltalake` puts a terminal's codes into its errors.


class VersionFiles(NamedTuple):
    """The files of one version. Each list has an item, and the table a row, for each file."""

    names: list[str]
    sizes: list[int]
    has_deleted_rows: list[bool]  # A deletion vector hides some of its rows.
    partition_values: pa.Table


class Commit(NamedTuple):
    """What one version changes."""

    added: Mapping[str, DataFile]
    removed: Mapping[str, DataFile]
    schema: pa.Schema  # In Delta's types, with the partition columns.
    partition_columns: list[str]
    number: int  # Kept as our transaction's version, which checkpoints carry along.
    changes_rows: bool


class Restore(NamedTuple):
    """A `RESTORE` brings back the files of an earlier version, but not our number of that time."""

    number: int | None  # It names our commit whose files the table has again, if that is known.
    version_before: int  # The last version that had the files of our last commit.


class Log:
    """A table at one version, or the place for one."""

    def __init__(self, address: Address, name: str, version: int | None = None) -> None:
        self._address, self._name = address, name
        self._table = self._open(version)
        self._foreign_spellings: set[str] = set()  # Among the names that `files` has given.

    @property
    def exists(self) -> bool:
        return self._table is not None

    @property
    def version(self) -> int:
        return -1 if self._table is None else self._table.version()

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([] if self._table is None else self._table.schema().to_arrow())

    @property
    def partition_columns(self) -> list[str]:
        return [] if self._table is None else self._table.metadata().partition_columns

    @property
    def settings(self) -> dict[str, str]:
        return {} if self._table is None else self._table.metadata().configuration

    def number(self) -> int | None:
        """The number of our last commit, or None if we have made none."""
        with self._errors():
            return None if self._table is None else self._table.transaction_version(_APPLICATION)

    def new_number(self) -> int:
        """A number for our next commit. It holds the first version that this commit may get."""
        return (self.version + 1) << _RANDOM_BITS | secrets.randbits(_RANDOM_BITS)

    def restore(self) -> Restore | None:
        """What `RESTORE` has done to the table since our last commit, if anything."""
        return self._restore_in(self)

    def _restore_in(self, log: "Log") -> Restore | None:
        """The same for the table at this or an earlier version."""
        number = log.number()
        if self._table is None or number is None:
            return None
        with self._errors():
            # A history always starts at the latest commit, whichever version was loaded.
            history = self._table.history(self.version - (number >> _RANDOM_BITS) + 1)
            restores = [
                each
                for each in history
                if each.get("operation") == "RESTORE" and each["version"] <= log.version
            ]
        if not restores:
            return None
        target = (restores[0].get("operationParameters") or {}).get("version")
        restored = None if target is None else self._number_in_force_at(int(target))
        return Restore(restored, version_before=restores[-1]["version"] - 1)

    def _number_in_force_at(self, version: int) -> int | None:
        """The number of our commit whose files that version has. It may be a restore itself."""
        try:
            earlier = Log(self._address, self._name, version)
            restore = self._restore_in(earlier)
            return earlier.number() if restore is None else restore.number
        except FileError:  # The log no longer reaches back so far.
            return None

    def files(self) -> VersionFiles:
        if self._table is None:
            return VersionFiles([], [], [], pa.table({}))
        with self._errors():
            actions = pa.table(self._table.get_add_actions())
        paths = actions["path"].to_pylist()
        names = [unquote(path) for path in paths]
        self._foreign_spellings = {
            name for name, path in zip(names, paths, strict=True) if quote(name, _UNESCAPED) != path
        }
        has_deleted_rows = [False] * len(names)
        if "deletion_vector" in actions.column_names:
            has_deleted_rows = actions["deletion_vector"].is_valid().to_pylist()
        values = pa.table({})
        if self.partition_columns and names:
            values = pa.Table.from_struct_array(actions["partition"])
        return VersionFiles(names, actions["size_bytes"].to_pylist(), has_deleted_rows, values)

    def require_removable(self, names: Collection[str]) -> None:
        """Refuse to remove a file whose path `deltalake` would spell otherwise than the log does.

        Readers match a removal by its spelling, so the file would stay, beside its replacement.
        Spark logs `city=Zürich/a.parquet`, which `deltalake` spells `city=Z%C3%BCrich/a.parquet`.
        """
        if foreign := self._foreign_spellings.intersection(names):
            raise FileError(
                f"Another program has logged {listed(sorted(foreign), 3)} in {self._name} under a "
                "spelling that deltalake cannot remove, so the old rows would stay beside the new "
                "ones. Nothing was changed. Let that program make this change, or write to a new "
                "table."
            )

    def require_latest(self) -> None:
        latest = self._open()
        if latest is not None and latest.version() != self.version:
            raise self._overtaken()

    def create(self, commit: Commit) -> None:
        with self._committing():
            create_table_with_add_actions(
                self._address.uri,
                Schema.from_arrow(commit.schema),
                _add_actions(commit),
                mode="error",
                partition_by=commit.partition_columns,
                storage_options=self._address.options,
                commit_properties=_properties(commit.number),
            )

    def replace_all(self, commit: Commit) -> None:
        """Replace all files, under any schema that has the table's partition columns."""
        self._allow_types(commit.schema)
        self._write(_add_actions(commit), "overwrite", commit)

    def repartition(self, commit: Commit, rows: Iterable[pa.Table]) -> None:
        """Replace all files, under other partition columns. `rows` are those of the new files.

        `deltalake` keeps the table's id and settings through such a change only if it writes the
        files itself. So it is given the rows once, and then our files take the place of its own.
        The table has the new rows, each once, after either commit.
        """
        assert self._table is not None
        self._allow_types(commit.schema)
        batches = (batch for table in rows for batch in table.cast(commit.schema).to_batches())
        with self._committing():
            write_deltalake(
                self._table,
                pa.RecordBatchReader.from_batches(commit.schema, batches),
                mode="overwrite",
                schema_mode="overwrite",
                partition_by=commit.partition_columns,
                commit_properties=_properties(commit.number),
            )
        self.replace_all(commit)

    def _allow_types(self, schema: pa.Schema) -> None:
        """An overwrite by `deltalake` would leave out the feature, and so break the table."""
        assert self._table is not None
        if has_local_times(schema) and not has_local_times(self.schema):
            with self._committing():
                self._table.alter.add_feature(
                    TableFeatures.TimestampWithoutTimezone,
                    allow_protocol_versions_increase=True,
                    commit_properties=_properties(),
                )

    def add_fields(self, columns: Sequence[pa.Field]) -> None:
        """New columns, and those with new fields inside. An append ignores a wider schema."""
        assert self._table is not None
        with self._committing():
            fields = Schema.from_arrow(pa.schema(columns)).fields
            self._table.alter.add_columns(fields, commit_properties=_properties())

    def append(self, commit: Commit) -> None:
        removals = [
            RemoveAction(name, commit.changes_rows, _now(), file.size, _values(file, commit))
            for name, file in commit.removed.items()
        ]
        self._write([*_add_actions(commit), *removals], "append", commit)

    def _write(self, actions: list[Any], mode: str, commit: Commit) -> None:
        assert self._table is not None
        with self._committing():
            self._table.create_write_transaction(
                actions,
                mode,
                Schema.from_arrow(commit.schema),
                commit.partition_columns,
                commit_properties=_properties(commit.number),
            )

    def _open(self, version: int | None = None) -> DeltaTable | None:
        uri, options = self._address
        with self._errors():
            return (
                DeltaTable(uri, version, options)
                if DeltaTable.is_deltatable(uri, options)
                else None
            )

    @contextlib.contextmanager
    def _committing(self) -> Iterator[None]:
        """Goes on from our own version, so that the next commit notices any that follows it."""
        version = self.version + 1
        with self._errors():
            try:
                yield
            except CommitFailedError:
                self.require_latest()
                raise
            except DeltaError:
                if not self.exists:  # Perhaps it was created in the meantime.
                    self.require_latest()
                raise
        self._table = self._open(version)

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except RaySafeError:
            raise
        except (DeltaError, OSError) as error:
            cause = printable(_COLOURS.sub("", str(error)), 600)
            raise FileError(f"Cannot use the Delta table {self._name}: {cause}") from None

    def _overtaken(self) -> FileError:
        return FileError(
            f"Another write has changed {self._name} while this one ran, so this one stops. The "
            "table is whole. Run it again to add what is still missing."
        )


def _properties(number: int | None = None) -> CommitProperties:
    """Without retries, a commit on an outdated version is refused."""
    transactions = None if number is None else [Transaction(_APPLICATION, number, _now())]
    return CommitProperties(max_commit_retries=0, app_transactions=transactions)


def _add_actions(commit: Commit) -> list[AddAction]:
    return [
        AddAction(
            name,
            file.size,
            _values(file, commit),
            _now(),
            commit.changes_rows,
            file.statistics or "",
        )
        for name, file in commit.added.items()
    ]


def _values(file: DataFile, commit: Commit) -> dict[str, str | None]:
    values = dict(file.partition.values)
    return {name: _text(values.get(name)) for name in commit.partition_columns}


def _text(value: Any) -> str | None:
    """A partition value as the log has it. There, an empty string means null."""
    if value is None or isinstance(value, str):
        return value or None
    if isinstance(value, datetime.datetime):
        if value.tzinfo is None:
            return value.isoformat(" ", "microseconds")
        return in_utc(value).isoformat("T", "microseconds") + "Z"
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return f"{value:f}"
    return json.dumps(value)


def _now() -> int:
    return time.time_ns() // 10**6
