"""Bring a table to a schema that the type rules have merged from its own and others."""

from collections.abc import Iterator

import pyarrow as pa
from pyarrow import types

from raysafe.blocks import layout
from raysafe.blocks.convert import convert
from raysafe.blocks.fields import FieldPath, children, path_text
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.split import split_block
from raysafe.blocks.to_json import as_json_text
from raysafe.blocks.types import is_any_list
from raysafe.blocks.values import parsed_json_text
from raysafe.errors import SchemaError
from raysafe.messages import printable
from raysafe.schema.fitting import fitted
from raysafe.schema.from_values import array_of
from raysafe.schema.rescued import Rescued

_STEP_BYTES = 16 << 20  # JSON text is made by way of Python's values.
_NULL_BYTES = 8


def reconciled(table: pa.Table, schema: pa.Schema) -> Iterator[pa.Table]:
    """Missing fields are null, and values that go into a JSON-text field are encoded.

    A field to which `schema` gives the null type loses its values.
    """
    if table.schema.equals(schema, check_metadata=True):
        yield table
        return
    if extra := set(table.column_names) - set(schema.names):
        raise SchemaError(f"A block has the column '{printable(min(extra))}', which others lack.")
    rows = max(_STEP_BYTES // (_NULL_BYTES * max(len(schema), 1)), 1)
    for part in split_block(table, _STEP_BYTES):
        for batch in part.to_batches(rows):
            own = dict(
                zip(batch.schema.names, zip(batch.columns, batch.schema, strict=True), strict=True)
            )
            columns = [[_or_nulls(own, field, len(batch), ())] for field in schema]
            yield layout.make_table(schema, columns, len(batch))


def _or_nulls(
    own: dict[str, tuple[pa.Array, pa.Field]], target: pa.Field, count: int, path: FieldPath
) -> pa.Array:
    if target.name not in own:
        return pa.nulls(count, target.type)
    return reconciled_array(*own[target.name], target, (*path, target.name))


def reconciled_array(
    array: pa.Array, source: pa.Field, target: pa.Field, path: FieldPath
) -> pa.Array:
    """The values of the field `source` in the type of the field `target`."""
    kind = target.type
    if array.null_count == len(array) or types.is_null(kind):
        return pa.nulls(len(array), kind)
    if is_json_text(target):
        return convert(array if is_json_text(source) else as_json_text(array, source), kind, "")
    if is_json_text(source):
        return _parsed(array, source, target, path)
    if (
        types.is_struct(source.type)
        and types.is_struct(kind)
        and set(source.type.names) <= set(kind.names)
    ):
        own = dict(
            zip(source.type.names, zip(array.flatten(), source.type, strict=True), strict=True)
        )
        inner = [_or_nulls(own, field, len(array), path) for field in kind]
        return layout.make_struct(kind, len(array), inner, layout.validity(array))
    is_list = is_any_list(source.type) and is_any_list(kind)
    if is_list or (types.is_map(source.type) and types.is_map(kind)):
        offsets, items = layout.list_parts(array)
        fields = children(source.type)[0][1], children(kind)[0][1]
        values = reconciled_array(items if is_list else items.field(1), *fields, (*path, None))
        if is_list:
            array = layout.make_list(
                pa.large_list(fields[1]), offsets, values, layout.validity(array)
            )
        else:
            keys = convert(items.field(0), kind.key_type, path_text(path))
            _ = keys.null_count  # pyarrow 23 aborts on keys whose nulls it has not counted yet.
            entries = layout.make_struct(kind.field(0).type, len(keys), [keys, values], None)
            return layout.make_list(kind, offsets, entries, layout.validity(array))
    return convert(array, kind, path_text(path))


def _parsed(array: pa.Array, source: pa.Field, target: pa.Field, path: FieldPath) -> pa.Array:
    """JSON text as plain values, which must all fit: such as `{}` where others have keys."""
    values = parsed_json_text(array, source, path) or []
    misfits: list[Rescued] = []
    values = [fitted(value, target, (), misfits) for value in values]
    if misfits:
        name = printable(path_text(path))
        raise SchemaError(f"Field '{name}' is JSON text in one block and {target.type} in others.")
    return array_of(values, target)
