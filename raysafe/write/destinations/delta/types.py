"""Our types as Delta's, and back. docs/delta.md lists them.

Where Delta holds a type as a wider one, the field's metadata has ours, as a saved schema.
"""

import json
from collections.abc import Iterable

import pyarrow as pa
from pyarrow import types

from raysafe.advice import argument, cure, field_name
from raysafe.blocks.fields import FieldPath, children, map_fields, path_text, walk_fields
from raysafe.blocks.json_text import with_item_marks, with_items_noted
from raysafe.blocks.types import is_any_list
from raysafe.errors import SchemaError
from raysafe.messages import printable
from raysafe.schema.merge import normalized
from raysafe.schema.saved import schema_from_bytes, schema_to_dict

_OWN_TYPE = b"raysafe.type"
_MOST_DIGITS = 38
_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.date64(): pa.date32(),
}


def delta_schema(schema: pa.Schema) -> pa.Schema:
    """The schema in the types that Delta has. It raises for a field that none of them holds."""
    schema = normalized(schema).remove_metadata()
    _require_distinct_names(schema)
    own = dict(walk_fields(schema))

    def noted(path: FieldPath, field: pa.Field) -> pa.Field:
        """Delta keeps no metadata on the items of a list, so the list has theirs."""
        if path[-1] is None or _holds_structs(field.type) or field.type == own[path].type:
            return field
        saved = json.dumps(schema_to_dict(pa.schema([own[path]])))
        return field.with_metadata({**(field.metadata or {}), _OWN_TYPE: saved})

    return with_items_noted(map_fields(_in_deltas_types(schema), noted))


def own_schema(schema: pa.Schema) -> pa.Schema:
    """What `delta_schema` was given."""

    def restored(_: FieldPath, field: pa.Field) -> pa.Field:
        saved = (field.metadata or {}).get(_OWN_TYPE)
        if saved is None:
            return field
        own = normalized(schema_from_bytes(saved, f"The metadata of '{field.name}'"))
        is_current = _in_deltas_types(own).types == normalized(pa.schema([field])).types
        return own.field(0).with_name(field.name) if is_current else field

    return normalized(map_fields(with_item_marks(schema), restored))


def has_local_times(schema: pa.Schema) -> bool:
    """Timestamps without a zone need a feature of the table."""
    return any(types.is_timestamp(f.type) and f.type.tz is None for _, f in walk_fields(schema))


def _in_deltas_types(schema: pa.Schema) -> pa.Schema:
    return map_fields(schema, lambda path, field: field.with_type(_holder(path, field.type)))


def _holder(path: FieldPath, kind: pa.DataType) -> pa.DataType:
    """Only the outermost level of the type is looked at."""
    if types.is_timestamp(kind):
        if kind.unit == "ns":
            raise _refusal(path, f"few readers take {kind}", "string")
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if types.is_decimal(kind):
        if not 0 <= kind.scale <= kind.precision <= _MOST_DIGITS:
            raise _refusal(path, f"it has no {kind}", "json")
        return pa.decimal128(kind.precision, kind.scale)
    if types.is_time(kind):
        raise _refusal(path, f"it has no {kind}", "string")
    if types.is_duration(kind):
        raise _refusal(path, f"it has no {kind}", "int64")
    if types.is_fixed_size_list(kind) and _holds_structs(kind):
        raise _refusal(path, "its lists of objects have no fixed size", "json")
    if types.is_dictionary(kind):
        return pa.large_string()
    if is_any_list(kind):
        return pa.large_list(kind.value_field)
    return _WIDER.get(kind, kind)


def _holds_structs(kind: pa.DataType) -> bool:
    return types.is_struct(kind) or any(_holds_structs(each.type) for _, each in children(kind))


def _refusal(path: FieldPath, why: str, instead: str) -> SchemaError:
    problem = printable(f"A Delta table cannot hold the field '{path_text(path)}': {why}.")
    way_out = cure(schema_overrides={field_name(path): instead})
    return SchemaError(f"{problem} To keep its values as they are, pass {way_out}.")


def _require_distinct_names(fields: Iterable[pa.Field]) -> None:
    seen: dict[tuple[FieldPath, str], FieldPath] = {}
    for path, _ in walk_fields(fields):
        parent, key = path[:-1], path[-1]
        if key is None or (other := seen.setdefault((parent, key.lower()), path)) == path:
            continue
        names = f"'{path_text(other)}' and '{path_text(path)}'"
        raise name_error(f"both {names}, which differ only by case", parent)


def name_error(what: str, parent: FieldPath) -> SchemaError:
    """The error for a key that no column can have, in the object at the path `parent`."""
    problem = printable(f"A Delta table cannot hold {what}.")
    if parent:
        way_out = cure(schema_overrides={field_name(parent): "json"})
        return SchemaError(f"{problem} To keep that object's values as they are, pass {way_out}.")
    return SchemaError(
        f"{problem} Pass {argument('schema')} without such a column, and "
        f"{cure(on_extra_fields='rescue')} to keep its values in _rescued. Or leave it out with "
        f"{argument('columns')}."
    )
