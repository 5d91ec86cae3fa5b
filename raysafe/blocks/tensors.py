"""The tensor types of Arrow and Ray as plain nested lists, which every reader of Parquet takes."""

import math

import numpy as np
import pyarrow as pa

from raysafe.blocks import layout
from raysafe.blocks.convert import convert
from raysafe.blocks.types import child_fields, contains, with_fields
from raysafe.errors import SchemaError
from raysafe.messages import printable


def has_tensors(schema: pa.Schema) -> bool:
    return any(contains(kind, _is_tensor) for kind in schema.types)


def without_tensors(table: pa.Table) -> pa.Table:
    """A tensor of shape (2, 3) becomes a list of two lists of three."""
    if not has_tensors(table.schema):
        return table
    schema = pa.schema(map(_field, table.schema), table.schema.metadata)
    columns = [
        [_array(chunk, field.type) for chunk in column.chunks]
        for column, field in zip(table.columns, schema, strict=True)
    ]
    return layout.make_table(schema, columns, table.num_rows)


def _is_tensor(kind: pa.DataType) -> bool:
    name = getattr(kind, "extension_name", "")
    return isinstance(kind, pa.FixedShapeTensorType) or (
        name.startswith("ray.data.") and "tensor" in name
    )


def _is_ragged(tensor: pa.DataType) -> bool:
    """Ray stores such a row as its flat `data` and its `shape`."""
    return bool(pa.types.is_struct(tensor.storage_type))


def _field(field: pa.Field) -> pa.Field:
    kind = field.type
    if _is_tensor(kind) and _is_ragged(kind):
        lists = kind.storage_type["data"].type.value_type
        for _ in range(kind.ndim):
            lists = pa.large_list(lists)
        return pa.field(field.name, lists)
    if _is_tensor(kind):
        order = list(getattr(kind, "permutation", None) or ())
        if order != sorted(order):
            name = printable(field.name)
            raise SchemaError(f"The tensor '{name}' has a permutation. Transpose its values.")
        lists = kind.storage_type.value_type
        for size in reversed(kind.shape):
            lists = pa.list_(lists, size)
        return pa.field(field.name, lists)
    if kind.num_fields and contains(kind, _is_tensor):
        return field.with_type(with_fields(kind, list(map(_field, child_fields(kind)))))
    return field


def _array(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if not contains(array.type, _is_tensor):
        return convert(array, kind, "")
    valid = layout.validity(array)
    if _is_tensor(array.type) and _is_ragged(array.type):
        return _ragged(array, kind)
    if _is_tensor(array.type):
        flat = pa.list_(array.storage.type.value_type, math.prod(array.type.shape))
        items = layout.list_parts(convert(array.storage, flat, ""))[1]
        for size in reversed(array.type.shape[1:]):
            items = pa.FixedSizeListArray.from_arrays(items, size)
        return pa.Array.from_buffers(kind, len(array), [valid], children=[items])
    if pa.types.is_struct(kind):
        parts = zip(layout.struct_parts(array), kind, strict=True)
        return layout.make_struct(kind, len(array), [_array(a, f.type) for a, f in parts], valid)
    offsets, items = layout.list_parts(array)
    return layout.make_list(kind, offsets, _array(items, kind.field(0).type), valid)


def _ragged(array: pa.Array, kind: pa.DataType) -> pa.Array:
    data, shape = array.storage.flatten()
    shapes = np.zeros((len(array), array.type.ndim), np.int64)
    shapes[layout.is_valid(array)] = shape.flatten().to_numpy().reshape(-1, array.type.ndim)
    items = data.flatten()
    for axis in reversed(range(array.type.ndim)):
        sizes = shapes[:, axis].repeat(shapes[:, :axis].prod(axis=1))
        valid = None if axis else layout.validity(array)
        items = layout.make_list(pa.large_list(items.type), layout.offsets_of(sizes), items, valid)
    return convert(items, kind, "")
