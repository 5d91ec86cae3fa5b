"""The columns that a user's function returned, as one table."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.batches.column import Column
from raysafe.batches.from_python import CANNOT_CONVERT, to_arrow
from raysafe.blocks.convert import convert_column
from raysafe.blocks.fields import map_fields
from raysafe.blocks.json_text import json_text_field, json_text_paths
from raysafe.blocks.layout import make_table
from raysafe.blocks.to_json import to_json
from raysafe.blocks.types import is_text, large_field
from raysafe.errors import OptionError, RaySafeError, SchemaError
from raysafe.messages import printable
from raysafe.schema.declared import field_of


class Output(NamedTuple):
    """A column that a function returned."""

    name: str
    values: Any
    source: Column | None = None  # The input column that it came from.
    encoded: pa.Field | None = None  # The field whose JSON text has been encoded in the values.
    own: pa.Field | None = None  # Its field, if the function returned a table.


class Pins(NamedTuple):
    """The types that `schema=` gives to output columns."""

    fields: Mapping[str, pa.Field]
    encoded: frozenset[str]  # Pinned as "json".

    @classmethod
    def checked(cls, schema: Any) -> "Pins":
        try:
            if isinstance(schema, Mapping):
                fields = [field_of(name, kind) for name, kind in schema.items()]
                encoded = frozenset(
                    n for n, k in schema.items() if isinstance(k, str) and k == "json"
                )
            else:
                fields = list(schema if isinstance(schema, pa.Schema) else pa.schema(schema or ()))
                encoded = frozenset()
        except (TypeError, ValueError):
            raise OptionError(
                'schema must be a pyarrow.Schema, or map names to types or "json".'
            ) from None
        return cls({field.name: large_field(field) for field in fields}, encoded)


def is_column(values: Any) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str | bytes | Mapping | np.generic)


def output_table(outputs: Iterable[Output], pins: Pins) -> pa.Table:
    fields: list[pa.Field] = []
    columns: list[list[pa.Array]] = []
    rows = 0
    for output in outputs:
        field, data = _column(output, pins.fields.get(output.name))
        if columns and len(data) != rows:
            raise SchemaError(
                f"Output column '{printable(field.name)}' has {len(data)} rows, but "
                f"'{printable(fields[0].name)}' has {rows}."
            )
        rows = len(data)
        fields.append(field)
        columns.append(convert_column(data, field))
    return make_table(pa.schema(fields), columns, rows)


def _column(output: Output, pinned: pa.Field | None) -> tuple[pa.Field, pa.ChunkedArray]:
    """The output field, and data that converts to it."""
    name, values, source, encoded, own = output
    pinned_type = None if pinned is None else pinned.type
    if not is_column(values):
        kind = type(values).__name__
        raise SchemaError(f"Output column '{printable(name)}' is {kind}, not a list or array.")
    try:
        if source is not None:
            field, data = source.take_back(values, pinned_type)
        else:
            data = to_arrow(values, pinned_type)
            field = large_field(pa.field(name, data.type))
    except RaySafeError:
        raise
    except CANNOT_CONVERT as error:
        problem = printable(f"Output column '{name}' fits no one Arrow type: {error}")
        pin = printable(f'schema={{{to_json(name)}: "json"}}')
        raise SchemaError(f"{problem}. Return values of one type, or pass {pin}.") from None
    field = field.with_name(name)
    if encoded is not None:
        field = _marked_like(field, encoded)
    elif own is not None and own.metadata:
        field = field.with_metadata(own.metadata)
    if pinned is not None:
        is_parsed = source is not None and source.is_parsed
        # JSON text that is pinned as a string, and was not parsed, keeps its mark.
        if field.type != pinned.type or pinned.metadata or is_parsed:
            field = pinned
        if not pinned.nullable and data.null_count:
            raise SchemaError(f"Output column '{printable(name)}' must not hold nulls.")
    return field, data


def _marked_like(field: pa.Field, encoded: pa.Field) -> pa.Field:
    paths = set(json_text_paths([encoded.with_name(field.name)]))

    def mark(path: Any, inner: pa.Field) -> pa.Field:
        is_such = path in paths and (is_text(inner.type) or pa.types.is_null(inner.type))
        return json_text_field(inner.name) if is_such else inner

    return map_fields(pa.schema([field]), mark).field(0)
