"""Join tables whose schemas differ in nulls, offset widths or fields."""

from collections.abc import Iterable
from functools import reduce

import pyarrow as pa
from pyarrow import types

from raysafe.blocks import layout
from raysafe.blocks.convert import convert_column
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.types import (
    child_fields,
    is_any_list,
    is_number,
    large_type,
    with_fields,
)
from raysafe.errors import OptionError, SchemaError
from raysafe.messages import child_path, printable


def concat_blocks(tables: Iterable[pa.Table | pa.RecordBatch]) -> pa.Table:
    """Stack tables under one schema. Chunks that already have their type are not copied.

    Null goes with any type, small offsets with large ones, and a narrow number with a wider one
    that holds its values. A missing field reads as null. Anything else is a `SchemaError`.

    Args:
        tables: At least one table or record batch.
    """
    tables = list(map(layout.as_table, tables))
    if not tables:
        raise OptionError("concat_blocks needs at least one table.")
    fields = reduce(lambda a, b: _unify_fields(a, b, ""), (list(t.schema) for t in tables))
    metadata = {k: v for t in reversed(tables) for k, v in (t.schema.metadata or {}).items()}
    schema = pa.schema(fields, metadata or None)
    columns: list[list[pa.Array]] = [[] for _ in fields]
    for table in tables:
        for chunks, column, field in zip(columns, _aligned(table, schema), fields, strict=True):
            chunks += convert_column(column, field)
    return layout.make_table(schema, columns, sum(table.num_rows for table in tables))


def _aligned(table: pa.Table, schema: pa.Schema) -> list[pa.ChunkedArray]:
    if table.column_names == schema.names:
        return table.columns
    columns = dict(zip(table.column_names, table.columns, strict=True))
    absent = pa.chunked_array([pa.nulls(table.num_rows)])
    return [columns.get(name, absent) for name in schema.names]


def _unify_fields(left: list[pa.Field], right: list[pa.Field], path: str) -> list[pa.Field]:
    if [field.name for field in left] == [field.name for field in right]:
        return [_unify(a, b, child_path(path, a.name)) for a, b in zip(left, right, strict=True)]
    lefts, rights = ({field.name: field for field in side} for side in (left, right))
    if len(lefts) < len(left) or len(rights) < len(right):
        raise SchemaError(f"Fields of '{printable(path)}' differ, and some names occur twice.")
    return [
        _unify(
            lefts.get(name, pa.field(name, pa.null())),
            rights.get(name, pa.field(name, pa.null())),
            child_path(path, name),
        )
        for name in lefts | rights
    ]


def _unify(left: pa.Field, right: pa.Field, path: str) -> pa.Field:
    if left.equals(right, check_metadata=True):
        return left
    if types.is_null(left.type) or types.is_null(right.type):
        kind = right.type if types.is_null(left.type) else left.type
    elif is_json_text(left) != is_json_text(right):
        raise _conflict(path, "JSON text", right.type if is_json_text(left) else left.type)
    else:
        kind = _unify_types(left.type, right.type, path)
    metadata = (right.metadata or {}) | (left.metadata or {})
    return pa.field(left.name, kind, left.nullable or right.nullable, metadata or None)


def _unify_types(left: pa.DataType, right: pa.DataType, path: str) -> pa.DataType:
    if types.is_struct(left) and types.is_struct(right):
        return pa.struct(_unify_fields(child_fields(left), child_fields(right), path))
    if (is_any_list(left) and is_any_list(right)) or (types.is_map(left) and types.is_map(right)):
        item = _unify(left.field(0), right.field(0), f"{path}[]")
        rebuilt = with_fields(left, [item])
        if rebuilt == with_fields(right, [item]):
            return rebuilt
        return pa.map_(*item.type) if types.is_map(left) else pa.large_list(item)
    if left == right:
        return left
    if large_type(left) == large_type(right):
        return large_type(left)
    if types.is_dictionary(left) and types.is_dictionary(right):
        indices = _unify_types(left.index_type, right.index_type, path)
        return pa.dictionary(indices, _unify_types(left.value_type, right.value_type, path))
    if types.is_dictionary(left) or types.is_dictionary(right):
        left, right = (k.value_type if types.is_dictionary(k) else k for k in (left, right))
        return large_type(_unify_types(left, right, path))
    if is_number(left) and is_number(right):
        schemas = [pa.schema([("n", kind)]) for kind in (left, right)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    raise _conflict(path, left, right)


def _conflict(path: str, left: object, right: object) -> SchemaError:
    return SchemaError(printable(f"Field '{path}' is {left} in one table and {right} in another."))
