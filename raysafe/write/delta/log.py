"""The log of a Delta table, through `deltalake`. Each commit follows the version that was read."""

import contextlib
import datetime
import decimal
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, TableFeatures, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from raysafe.errors import FileError, RaySafeError
from raysafe.messages import listed, printable
from raysafe.write.delta.address import Address
from raysafe.write.delta.types import has_local_times
from raysafe.write.files import DataFile
from raysafe.write.time_keys import in_utc

_APPLICATION = "raysafe"


class Listed(NamedTuple):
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


class Log:
    """A table at one version, or the place for one."""

    def __init__(self, address: Address, name: str) -> None:
        self._address, self._name = address, name
        self._table = self._open()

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

    def number(self) -> int | None:
        """Of our last commit."""
        with self._errors():
            return None if self._table is None else self._table.transaction_version(_APPLICATION)

    def files(self) -> Listed:
        if self._table is None:
            return Listed([], [], [], pa.table({}))
        with self._errors():
            actions = pa.table(self._table.get_add_actions())
        names = [unquote(path) for path in actions["path"].to_pylist()]
        has_deleted_rows = [False] * len(names)
        if "deletion_vector" in actions.column_names:
            has_deleted_rows = actions["deletion_vector"].is_valid().to_pylist()
        values = pa.table({})
        if self.partition_columns and names:
            values = pa.Table.from_struct_array(actions["partition"])
        return Listed(names, actions["size_bytes"].to_pylist(), has_deleted_rows, values)

    def require_plain(self) -> None:
        """Refuse a table whose rules only a writer that goes through `deltalake` would keep."""
        if self._table is None:
            return
        settings = self._table.metadata().configuration
        rules = [key for key in settings if key.startswith("delta.constraints.")]
        if settings.get("delta.columnMapping.mode", "none") != "none":
            rules.append("delta.columnMapping.mode")
        rules += [f"{each.name} NOT NULL" for each in self.schema if not each.nullable]
        if rules:
            raise FileError(
                f"The table {self._name} has {listed(rules)}, which raysafe cannot keep to. Drop "
                "that, or name another folder."
            )

    def require_latest(self) -> None:
        latest = self._open()
        if latest is not None and latest.version() != self.version:
            raise self._overtaken()

    def create(self, commit: Commit) -> None:
        """Only so can a table get other partition columns."""
        with self._committing():
            create_table_with_add_actions(
                self._address.uri,
                Schema.from_arrow(commit.schema),
                _add_actions(commit),
                mode="overwrite" if self.exists else "error",
                partition_by=commit.partition_columns,
                storage_options=self._address.options,
                commit_properties=_properties(commit.number),
            )

    def replace_all(self, commit: Commit) -> None:
        """With any schema. `deltalake` would leave out the feature, and so break the table."""
        assert self._table is not None
        if has_local_times(commit.schema) and not has_local_times(self.schema):
            with self._committing():
                self._table.alter.add_feature(
                    TableFeatures.TimestampWithoutTimezone,
                    allow_protocol_versions_increase=True,
                    commit_properties=_properties(),
                )
        self._write(_add_actions(commit), "overwrite", commit)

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
            cause = printable(str(error), 600)
            raise FileError(f"Cannot use the Delta table {self._name}: {cause}") from None

    def _overtaken(self) -> FileError:
        return FileError(
            f"Another write has changed {self._name} while this one ran, so this one stops. The "
            "table is whole. Run it again to add what is still missing."
        )


def _properties(number: int | None = None) -> CommitProperties:
    """Without retries, a commit on an outdated version is refused."""
    transactions = None if number is None else [Transaction(_APPLICATION, number)]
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
        return in_utc(value).isoformat(" ", "microseconds")
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return f"{value:f}"
    return json.dumps(value)


def _now() -> int:
    return time.time_ns() // 10**6
