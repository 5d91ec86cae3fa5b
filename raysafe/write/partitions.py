"""Hive folders for the values of some columns."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.measure import groups
from raysafe.blocks.take import take_rows
from raysafe.blocks.to_json import to_json
from raysafe.errors import OptionError
from raysafe.messages import listed, printable
from raysafe.read.columns import HIVE_NULL

_MAX_NAME_BYTES = 255


def split_by_partition(table: pa.Table, names: Sequence[str]) -> Iterator[tuple[str, pa.Table]]:
    """Each folder, such as "day=1/", with its rows in their order, less those columns."""
    if not names:
        yield "", table
        return
    check_partition_columns(table.schema, names)
    labels = np.zeros(table.num_rows, np.int64)
    for name in (name for name in names if table[name].null_count < table.num_rows):
        column = table[name].combine_chunks()
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        codes = column.dictionary_encode(null_encoding="encode").indices.to_numpy()
        labels = np.unique(labels * (int(codes.max()) + 1) + codes, return_inverse=True)[1]
    rest, found = table.drop_columns(list(names)), groups(labels)
    for _, rows in found:
        folder = "".join(_folder(name, table[name][int(rows[0])].as_py()) for name in names)
        yield folder, rest if len(found) == 1 else take_rows(rest, rows)


def check_partition_columns(schema: pa.Schema, names: Sequence[str]) -> None:
    if missing := [name for name in names if name not in schema.names]:
        known = listed(schema.names)
        raise OptionError(f"Cannot partition by {listed(missing)}. The columns are {known}.")
    if len(names) == len(schema):
        raise OptionError("Cannot partition by every column: the files would have none.")
    for field in (schema.field(name) for name in names):
        if field.type.num_fields or is_json_text(field):
            what = "JSON text" if is_json_text(field) else field.type
            raise OptionError(printable(f"Cannot partition by '{field.name}', which is {what}."))
        if field.name.startswith((".", "_")) or not field.name:
            raise OptionError(
                f"Cannot partition by '{printable(field.name)}': readers leave out folders whose "
                'names start with "." or "_". Rename the column.'
            )


def folder_key(name: str) -> str:
    return quote(name, safe="")


def _folder(name: str, value: Any) -> str:
    """With "/" and "%" escaped, no value leaves the folder."""
    text = (
        HIVE_NULL
        if value is None
        else value
        if isinstance(value, str)
        else to_json(value).strip('"')
    )
    if value == HIVE_NULL:
        raise OptionError(f"Cannot partition by '{printable(name)}': its value {value} means null.")
    folder = f"{folder_key(name)}={quote(text, safe='')}"
    if len(folder) > _MAX_NAME_BYTES:
        shown = printable(text, 60)
        raise OptionError(f"Cannot partition by '{printable(name)}': '{shown}' is too long a name.")
    return f"{folder}/"
