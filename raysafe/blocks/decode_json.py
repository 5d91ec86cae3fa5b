"""Rows with their JSON text parsed, from a table or from what Ray's `take` and its like give."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from raysafe.blocks.fields import FieldPath, find_path, path_text
from raysafe.blocks.layout import as_table
from raysafe.blocks.values import decode_table, parse
from raysafe.errors import OptionError
from raysafe.messages import listed, printable
from raysafe.options import FieldName, field_names


def decode_json(table: Any, json_fields: Iterable[FieldName] | None = None) -> list[dict[str, Any]]:
    """The rows as dicts, with JSON-text fields parsed and maps as dicts.

    Args:
        table: A table or record batch. Or else a list of rows, a dict of arrays or a DataFrame, as
            `take`, `take_batch` and `to_pandas` give them. Those need `json_fields`.
        json_fields: JSON-text fields that have lost their metadata, such as `"meta.args"`,
            `"messages[].content"` or `("a.b",)`.

    Returns:
        One dict for each row.

    Raises:
        OptionError: `json_fields` is needed and missing, or names no field.

    Examples:
        >>> (table,) = raysafe.Corpus("corpus/").blocks(["payload"])
        >>> raysafe.decode_json(table)
        [{'payload': {'a': 1}}, {'payload': 'plain'}]
    """
    if isinstance(table, pa.Table | pa.RecordBatch):
        return decode_table(as_table(table), json_fields or ())
    if json_fields is None:
        raise OptionError(
            f"A {type(table).__name__} does not say which fields are JSON text. Name them in "
            "json_fields=; source.report.json_text_fields lists them."
        )
    rows = [_plain(row) for row in _rows(table)]
    known = list(dict.fromkeys(path for row in rows for path in _paths(row, ())))
    paths = {_path_of(name, known) for name in field_names(json_fields)} if rows else set()
    for path in filter(None, paths):
        rows = [_parsed(row, path, path) for row in rows]
    return rows


def _rows(data: Any) -> Iterable[Any]:
    if not hasattr(data, "items"):
        return data
    columns = {name: _column(values) for name, values in data.items()}
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _column(values: Any) -> list[Any]:
    """pandas has several signs for a missing value, of which only NaN among floats is a value."""
    if not hasattr(values, "isna") or (
        isinstance(values.dtype, np.dtype) and values.dtype.kind == "f"
    ):
        return list(values)
    pairs = zip(values.tolist(), values.isna().tolist(), strict=True)
    return [None if is_missing else value for value, is_missing in pairs]


def _plain(value: Any) -> Any:
    """A copy in Python's own lists and numbers."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return [_plain(item) for item in value]
    is_scalar = isinstance(value, np.number | np.bool_ | np.str_)
    return value.item() if is_scalar and not isinstance(value, np.timedelta64) else value


def _paths(value: Any, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else ((None, x) for x in value):
            yield (*path, key)
            yield from _paths(item, (*path, key))


def _path_of(name: FieldName, known: list[FieldPath]) -> FieldPath | None:
    """None for a field inside a column that these few rows leave null or empty."""
    path = find_path(name, known, "json_fields")
    if path is None:
        text = f"{name if isinstance(name, str) else path_text(name)}."
        outer = [
            each
            for each in known
            if text.startswith((f"{path_text(each)}.", f"{path_text(each)}["))
        ]
        deepest = max(outer, key=len, default=())
        if not outer or any(each[:-1] == deepest for each in known):
            there = listed(map(path_text, known))
            raise OptionError(f"json_fields names '{printable(str(name))}', not one of {there}.")
    return path


def _parsed(value: Any, rest: FieldPath, path: FieldPath) -> Any:
    """A field that is a list stands for its items, as in a table."""
    if isinstance(value, list):
        return [_parsed(item, rest[1:], path) for item in value]
    if isinstance(value, dict) and rest and rest[0] in value:
        return value | {rest[0]: _parsed(value[rest[0]], rest[1:], path)}
    return parse(value, path) if isinstance(value, str) and not rest else value
