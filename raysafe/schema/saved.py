"""The saved form of a schema: readable JSON with a format version."""

import json
from typing import Any

import pyarrow as pa
from pyarrow import types

from raysafe.blocks.json_text import is_json_text, json_text_field
from raysafe.errors import OptionError
from raysafe.messages import printable
from raysafe.schema.declared import normalize

_FORMAT, _VERSION = "raysafe-schema", 1
_DECIMALS = {32: pa.decimal32, 64: pa.decimal64, 128: pa.decimal128, 256: pa.decimal256}


def schema_to_dict(schema: pa.Schema) -> dict[str, Any]:
    fields = [_field_to_dict(field) for field in normalize(schema)]
    return {"format": _FORMAT, "version": _VERSION, "fields": fields, **_metadata(schema)}


def schema_from_bytes(data: bytes, name: str) -> pa.Schema:
    try:
        saved = json.loads(data)
        if not isinstance(saved, dict) or saved.get("format") != _FORMAT:
            raise ValueError(f'it lacks "format": "{_FORMAT}"')
        if saved["version"] != _VERSION:
            raise ValueError(f"it has version {saved['version']}; upgrade raysafe")
        return pa.schema(map(_field_from_dict, saved["fields"]), saved.get("metadata"))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"an entry lacks {error}" if isinstance(error, KeyError) else error
        raise OptionError(printable(f"{name} is not a usable saved schema: {cause}.")) from None


def is_saved_schema(head: bytes) -> bool:
    """Whether a file was saved as a schema, of any version."""
    try:
        saved = json.loads(head)
    except (ValueError, RecursionError):
        return False
    return isinstance(saved, dict) and saved.get("format") == _FORMAT


def _metadata(holder: pa.Schema | pa.Field) -> dict[str, Any]:
    pairs = (holder.metadata or {}).items()
    try:
        return {"metadata": {key.decode(): text.decode() for key, text in pairs}} if pairs else {}
    except UnicodeDecodeError:
        raise OptionError("A schema with binary metadata cannot be saved as text.") from None


def _field_to_dict(field: pa.Field) -> dict[str, Any]:
    if is_json_text(field):
        return {"name": field.name, "type": "json"}
    return {"name": field.name, **_type_to_dict(field.type), **_metadata(field)}


def _type_to_dict(kind: pa.DataType) -> dict[str, Any]:
    if types.is_struct(kind):
        return {"type": "struct", "fields": [_field_to_dict(field) for field in kind]}
    if types.is_large_list(kind):
        return {"type": "list", "item": _field_to_dict(kind.value_field)}
    if types.is_fixed_size_list(kind):
        return {"type": "list", "size": kind.list_size, "item": _field_to_dict(kind.value_field)}
    if types.is_map(kind):
        return {"type": "map", "item": _field_to_dict(kind.item_field)}
    if types.is_dictionary(kind):
        return {"type": "dictionary", "index": str(kind.index_type), "ordered": kind.ordered}
    if types.is_timestamp(kind):
        return {"type": "timestamp", "unit": kind.unit, "zone": kind.tz}
    if types.is_decimal(kind):
        digits = {"precision": kind.precision, "scale": kind.scale}
        return {"type": "decimal", "bits": kind.bit_width, **digits}
    plain = {"double": "float64", "float": "float32"}
    return {"type": plain.get(str(kind), str(kind).removeprefix("large_"))}


def _field_from_dict(saved: dict[str, Any]) -> pa.Field:
    if saved["type"] == "json":
        return json_text_field(saved["name"])
    return pa.field(saved["name"], _type_from_dict(saved), metadata=saved.get("metadata"))


def _type_from_dict(saved: dict[str, Any]) -> pa.DataType:
    match saved["type"]:
        case "struct":
            return pa.struct(map(_field_from_dict, saved["fields"]))
        case "list":
            return pa.list_(_field_from_dict(saved["item"]), saved.get("size", -1))
        case "map":
            return pa.map_(pa.string(), _field_from_dict(saved["item"]))
        case "dictionary":
            return pa.dictionary(pa.type_for_alias(saved["index"]), pa.string(), saved["ordered"])
        case "timestamp":
            return pa.timestamp(saved["unit"], saved.get("zone"))
        case "decimal":
            return _DECIMALS[saved["bits"]](saved["precision"], saved["scale"])
    return pa.type_for_alias(saved["type"])
