"""Values as JSON, and arrays as JSON text. Floats keep every digit, and NaN is written as read."""

import base64
import datetime
import decimal
import json
import uuid
from collections.abc import Container
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import types

from raysafe.blocks.fields import FieldPath
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.layout import text_array
from raysafe.blocks.types import is_extension, is_text
from raysafe.blocks.values import EVERY_FIELD, Special, parse, to_rows, to_values
from raysafe.errors import SchemaError

_encoder = msgspec.json.Encoder()
_skim = msgspec.json.Decoder(msgspec.Raw).decode


def _plain(value: Any) -> Any:
    """What stands for a value that JSON has no notation for."""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise SchemaError(f"A value of type {type(value).__name__} cannot be written as JSON.")


to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode


def json_bytes(value: Any) -> bytes:
    """A lone surrogate is written as its escape."""
    return to_json(value).encode(errors="backslashreplace")


def one_line(text: bytes, path: FieldPath) -> bytes:
    """The JSON text without line breaks, or a `DataError` if it is no JSON."""
    try:
        _skim(text)
    except (msgspec.DecodeError, RecursionError):  # Such as NaN, which only `json` takes.
        parse(text.decode(errors="replace"), path)
    return text.replace(b"\n", b" ").replace(b"\r", b" ")


def _for_msgspec(array: pa.Array, field: pa.Field, path: FieldPath) -> list[Any] | None:
    """msgspec encodes several times faster than `json`, but is only given what both write alike."""
    kind = field.type
    if is_json_text(field):
        texts = (array.storage if is_extension(kind) else array).cast(pa.large_binary())
        return [t if t is None else msgspec.Raw(one_line(t, path)) for t in texts.to_pylist()]
    if types.is_float64(kind) and np.isfinite(array.drop_null().to_numpy()).all():
        return None
    if types.is_float32(kind):  # The fewest digits that give it back: 0.1, not 0.10000000149.
        array = array.cast(pa.string()).cast(pa.float64())
        return _for_msgspec(array, field.with_type(array.type), path) or array.to_pylist()
    if is_text(kind) or types.is_integer(kind) or types.is_boolean(kind):
        return None
    if (kind.storage_type if is_extension(kind) else kind).num_fields and not types.is_union(kind):
        return None
    return [v if v is None else msgspec.Raw(json_bytes(v)) for v in to_values(array, field)]


def json_lines(
    table: pa.Table,
    schema: pa.Schema,
    omitted: Container[FieldPath],
    special: Special | None = None,
) -> bytes:
    """JSON text is written as it stands. `schema` says which fields are such."""

    def values(array: pa.Array, field: pa.Field, path: FieldPath) -> list[Any] | None:
        own = special(array, field, path) if special else None
        return _for_msgspec(array, field, path) if own is None else own

    return _encoder.encode_lines(to_rows(table, schema, values, omitted))


def as_json_text(array: pa.Array, field: pa.Field) -> pa.Array:
    """Each value as JSON text. A null key is left out, since an absent key reads as one."""
    values = to_values(array, field, (field.name,), _for_msgspec, EVERY_FIELD)
    return text_array([b"" if value is None else _encoder.encode(value) for value in values])
