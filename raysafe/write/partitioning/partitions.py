"""Hive's `key=value` folders for the values of some columns."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from raysafe.advice import cure, field_name
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.measure import groups
from raysafe.blocks.to_json import to_json
from raysafe.errors import OptionError, SchemaError
from raysafe.messages import listed, printable
from raysafe.read.columns import HIVE_NULL
from raysafe.schema.merge import Merger, Part
from raysafe.schema.shape import FLOAT_EXACT
from raysafe.stores.store import MAX_NAME_BYTES
from raysafe.write.partitioning.time_keys import folder_columns, time_key

_ESCAPED_BY_HIVE = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")


@dataclass(frozen=True)
class Partition:
    """A folder such as "day=1/kind=a/", or "" for the output itself.

    For staged rows, `values` has the value of each partition column that the rows had.
    """

    folder: str = ""
    values: tuple[tuple[str, Any], ...] = ()


class Share(NamedTuple):
    """The positions of a table's rows that belong to one partition."""

    partition: Partition
    positions: np.ndarray


@dataclass(frozen=True)
class Partitioner:
    """Sorts rows into partitions. A folder that is there already keeps its spelling."""

    keys: Sequence[str] = ()  # As users give them: a column, or such as "day(ts)".
    known_names: Collection[str] = frozenset()  # The folders that are there, such as "day=1".

    @cached_property
    def columns(self) -> list[str]:
        """The columns that become folders, and so are not in the files."""
        return folder_columns(self.keys)

    def shares(self, table: pa.Table) -> Iterator[Share]:
        """A column that the table lacks is null."""
        check_partition_types(table.schema, self.keys)
        for key in filter(None, map(time_key, self.keys)):
            table = table.append_column(key.column, key.values(table))
        present = [name for name in self.columns if name in table.column_names]
        labels = np.zeros(table.num_rows, np.int64)
        for name in present:
            if table[name].null_count < table.num_rows:
                codes = _codes(table[name])
                labels = np.unique(labels * (int(codes.max()) + 1) + codes, return_inverse=True)[1]
        keys = {name: self._key(name) for name in self.columns}
        for _, positions in groups(labels):
            values = {name: table[name][int(positions[0])].as_py() for name in present}
            names = (self._name(name, key, values.get(name)) for name, key in keys.items())
            yield Share(Partition("/".join(names) + "/", _comparable(values)), positions)

    def _key(self, column: str) -> str:
        for name in self.known_names:
            key = name.partition("=")[0]
            if unquote(key) == column:
                return key
        return _escaped(column)

    def _name(self, column: str, key: str, value: Any) -> str:
        if value == HIVE_NULL:
            shown = printable(column)
            raise OptionError(f"Cannot partition by '{shown}': its value {value} means null.")
        if value is None:
            return f"{key}={HIVE_NULL}"
        text = _text(value)
        spellings = [_escaped(text), quote(text, safe="")]
        if _is_whole_number(value):
            spellings.append(f"{text}.0")
        for spelling in spellings:
            if f"{key}={spelling}" in self.known_names:
                return f"{key}={spelling}"
        name = f"{key}={spellings[0] or HIVE_NULL}"  # As in Hive, since Spark refuses "key=".
        if len(name.encode()) > MAX_NAME_BYTES:
            shown = f"'{printable(column)}': '{printable(text, 60)}'"
            raise OptionError(f"Cannot partition by {shown} is too long a name.")
        return name


def partitioner_for(
    columns: Sequence[str], stored: Iterable[Partition], output: str
) -> Partitioner:
    """The partitioner for an output that keeps these partitions. Their keys must be `columns`."""
    known_names: set[str] = set()
    for folders in {tuple(each.folder.split("/")[:-1]) for each in stored}:
        keys = [unquote(folder.partition("=")[0]) for folder in folders]
        if keys != folder_columns(columns):
            raise OptionError(
                f"{output} is partitioned by {listed(keys) or 'nothing'}, and this write by "
                f"{listed(columns) or 'nothing'}. Partition alike, or name another folder."
            )
        known_names.update(folders)
    return Partitioner(columns, _sorted_set(known_names))


def _sorted_set(names: Iterable[str]) -> Collection[str]:
    """Quick to look in, and in the same order in every process."""
    return dict.fromkeys(sorted(names))


def check_partition_types(schema: pa.Schema, columns: Sequence[str]) -> None:
    for name in columns:
        if key := time_key(name):
            key.path_in(schema)
        elif name.startswith((".", "_")) or not name:
            raise OptionError(
                f"Cannot partition by '{printable(name)}': readers leave out folders whose "
                'names start with "." or "_". Rename the column.'
            )
        elif name in schema.names:
            column = schema.field(name)
            if column.type.num_fields or is_json_text(column):
                what = "JSON text" if is_json_text(column) else column.type
                raise OptionError(printable(f"Cannot partition by '{name}', which is {what}."))


def partition_types(columns: Sequence[str], stored: Part | None, new: Part) -> pa.Schema:
    """Merge the stored and new types of partition columns. A column that no row has is a string."""
    parts = [new] if stored is None else [stored, new]
    own = [
        Part(pa.schema([each for each in part.schema if each.name in columns]), part.facts)
        for part in parts
    ]
    merged = {column.name: column for column in Merger(own).schema}
    if mixed := [name for name, column in merged.items() if is_json_text(column)]:
        name = mixed[0]
        was, now = (part.schema.field(name).type for part in own)
        how = cure(schema_overrides={field_name((name,)): str(was)}, on_extra_fields="rescue")
        problem = f"The partition column '{name}' is {was} in the output, but {now} in this input."
        raise SchemaError(f"{printable(problem)} To move its misfits into _rescued, pass {how}.")
    return pa.schema([merged.get(name, pa.field(name, pa.large_string())) for name in columns])


def require_partition_columns(
    schemas: Sequence[pa.Schema], in_folders: Collection[str], keys: Sequence[str]
) -> None:
    """Refuse a key that none of an output's first rows has, since that is likely a typo."""
    found = [name for name in in_folders if name in keys]
    found += dict.fromkeys(name for schema in schemas for name in schema.names)

    def is_there(name: str) -> bool:
        if (key := time_key(name)) and schemas:
            return any(key.path_in(schema) for schema in schemas)
        return key is not None or name in found

    if missing := [name for name in keys if not is_there(name)]:
        raise OptionError(
            f"Cannot partition by {listed(missing)}. The columns are {listed(found)}."
        )


def _codes(column: pa.ChunkedArray) -> np.ndarray:
    array = column.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    return np.asarray(array.dictionary_encode(null_encoding="encode").indices.to_numpy())


def _comparable(values: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    """A NaN equals no other, but a tuple takes an object as equal to itself."""
    return tuple((name, np.nan if value != value else value) for name, value in values.items())


def _is_whole_number(value: Any) -> bool:
    if type(value) is float:
        return value.is_integer() and abs(value) <= FLOAT_EXACT
    return type(value) is int


def _text(value: Any) -> str:
    """The number 1 is "1", also where it stood among floats."""
    if isinstance(value, str):
        return value
    if _is_whole_number(value):
        return str(int(value))
    return to_json(value).strip('"')


def _escaped(text: str) -> str:
    """With "/" and "%" escaped, no value leaves the folder."""
    return _ESCAPED_BY_HIVE.sub(lambda match: f"%{ord(match[0]):02X}", text)
