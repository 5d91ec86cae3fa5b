"""The columns that a user's function returned, as one table."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.blocks.convert import convert_column
from raysafe.blocks.fields import FieldPath, map_fields
from raysafe.blocks.json_text import is_json_text, json_text_field
from raysafe.blocks.layout import make_table
from raysafe.blocks.to_json import to_json
from raysafe.blocks.types import is_text, large_field
from raysafe.errors import RaySafeError, SchemaError
from raysafe.messages import printable
from raysafe.schema.from_values import CANNOT_CONVERT
from raysafe.udf.column import Column
from raysafe.udf.from_python import to_arrow, with_zone_of
from raysafe.udf.pins import Pin, Pins, pinned


class Output(NamedTuple):
    """A column that a function returned."""

    name: str
    values: Any
    source: Column | None = None  # The input column that it came from.
    texts: Collection[FieldPath] = ()  # The fields at which its strings are JSON text.
    own: pa.Field | None = None  # Its field, if the function returned a table.


def is_column(values: Any) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str | bytes | Mapping | np.generic)


def no_one_type(name: str, cause: object) -> SchemaError:
    problem = printable(f"Output column '{name}' fits no one Arrow type: {cause}")
    pin = printable(f'schema={{{to_json(name)}: "json"}}')
    return SchemaError(
        f"{problem}. Return values of one type, or pass {pin} to the step that makes them."
    )


def output_table(outputs: Sequence[Output], pins: Pins) -> pa.Table:
    by_column = pins.by_column([output.name for output in outputs])
    fields: list[pa.Field] = []
    columns: list[list[pa.Array]] = []
    rows = 0
    for output in outputs:
        own = by_column.get(output.name, [])
        inner = [pin for pin in own if len(pin.path) > 1]
        field, data = _column(output, next((pin for pin in own if len(pin.path) == 1), None))
        if data.null_count < len(data):
            pins.warn_if_absent(inner, field)
        field = pinned(field, inner)
        if columns and len(data) != rows:
            raise SchemaError(
                f"Output column '{printable(field.name)}' has {len(data)} rows, but "
                f"'{printable(fields[0].name)}' has {rows}."
            )
        rows = len(data)
        fields.append(field)
        columns.append(
            convert_column(data, field, may_round=True)
        )  # Only a pin changes a type here.
    return make_table(pa.schema(fields), columns, rows)


def _column(output: Output, pin: Pin | None) -> tuple[pa.Field, pa.ChunkedArray]:
    """The output field, and data that converts to it."""
    name, values, source, texts, own = output
    pinned_type = None if pin is None else pin.field.type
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
        raise no_one_type(name, error) from None
    field = field.with_name(name)
    if own is not None and own.metadata:
        field = field.with_metadata(own.metadata)
    field = _with_texts(field, texts)
    if pin is not None:
        if pa.types.is_timestamp(data.type) and data.type.tz is None:
            data = with_zone_of(pin.field.type, values, data)
        field = pin.field.with_name(name)
        if not pin.field.nullable and data.null_count:
            raise SchemaError(f"Output column '{printable(name)}' must not hold nulls.")
    return field, data


def _with_texts(field: pa.Field, texts: Collection[FieldPath]) -> pa.Field:
    """The field with the mark of JSON text at these paths, and at no others."""

    def mark(path: FieldPath, inner: pa.Field) -> pa.Field:
        if path in texts and (is_text(inner.type) or pa.types.is_null(inner.type)):
            return json_text_field(inner.name)
        return inner.remove_metadata() if is_json_text(inner) else inner

    return map_fields(pa.schema([field]), mark).field(0)
