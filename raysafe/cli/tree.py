"""A schema as an indented tree."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from raysafe.blocks.fields import FieldPath
from raysafe.blocks.json_text import is_json_text
from raysafe.messages import printable


def schema_tree(schema: pa.Schema, reasons: Mapping[FieldPath, str]) -> str:
    return "\n".join(line for field in schema for line in _lines(field, (field.name,), reasons))


def _lines(field: pa.Field, path: FieldPath, reasons: Mapping[FieldPath, str]) -> Iterator[str]:
    label = f"{printable(field.name) or repr('')}: "
    while pa.types.is_large_list(field.type):
        field, path, label = field.type.value_field, (*path, None), f"{label}list of "
    if is_json_text(field):
        yield f"{label}JSON text" + (f"  <- {reasons[path]}" if path in reasons else "")
    elif pa.types.is_struct(field.type):
        yield f"{label}struct"
        for child in field.type:
            yield from (f"  {x}" for x in _lines(child, (*path, child.name), reasons))
    else:
        yield label + type_name(field)


def type_name(field: pa.Field) -> str:
    """As in a saved schema."""
    if is_json_text(field):
        return "json"
    if pa.types.is_struct(field.type) or pa.types.is_large_list(field.type):
        return "struct" if pa.types.is_struct(field.type) else "list"
    names = {"large_string": "string", "double": "float64", "float": "float32"}
    return names.get(str(field.type), printable(str(field.type)))
