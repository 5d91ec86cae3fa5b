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

_STEP_BYTES = 16 << 20  # JSON text is made by way of Python's values.
_NULL_BYTES = 8


def reconciled(table: pa.Table, schema: pa.Schema) -> Iterator[pa.Table]:
    """Missing fields are null, and values that go into a JSON-text field are encoded."""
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
    return _array(*own[target.name], target, (*path, target.name))


def _array(array: pa.Array, source: pa.Field, target: pa.Field, path: FieldPath) -> pa.Array:
    kind = target.type
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if is_json_text(target):
        return convert(array if is_json_text(source) else as_json_text(array, source), kind, "")
    if is_json_text(source):
        if not types.is_struct(kind) or any(
            v not in (None, {}) for v in parsed_json_text(array, source, path) or ()
        ):
            name = printable(path_text(path))
            raise SchemaError(f"Field '{name}' is JSON text in one block and {kind} in others.")
        return layout.make_struct(
            kind, len(array), [pa.nulls(len(array), f.type) for f in kind], layout.validity(array)
        )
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
        values = _array(items if is_list else items.field(1), *fields, (*path, None))
        if is_list:
            array = layout.make_list(
                pa.large_list(fields[1]), offsets, values, layout.validity(array)
            )
        else:
            keys = convert(items.field(0), kind.key_type, path_text(path))
            entries = layout.make_struct(kind.field(0).type, len(keys), [keys, values], None)
            return layout.make_list(kind, offsets, entries, layout.validity(array))
    return convert(array, kind, path_text(path))
