"""Take a nested array apart and put it together again, whatever its slice offset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from raysafe.blocks.types import is_list_view, is_variable_list

_WIDE = (pa.large_string().id, pa.large_binary().id, pa.large_list(pa.null()).id)


def offset_dtype(kind: pa.DataType) -> type[np.int32] | type[np.int64]:
    return np.int64 if kind.id in _WIDE or types.is_large_list_view(kind) else np.int32


def raw_offsets(array: pa.Array) -> np.ndarray:
    """A view of the `len + 1` offsets of a string, binary, list or map array."""
    dtype = offset_dtype(array.type)
    if len(array) == 0:
        return np.zeros(1, dtype)
    start = array.offset * dtype().itemsize
    return np.frombuffer(array.buffers()[1], dtype, len(array) + 1, start)


def is_valid(array: pa.Array) -> np.ndarray:
    return array.is_valid().to_numpy(zero_copy_only=False)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Running totals from 0."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.result_type(lengths, np.int64))])


def bitmap_of(valid: np.ndarray) -> pa.Buffer | None:
    return None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))


def validity(array: pa.Array) -> pa.Buffer | None:
    """A validity bitmap that starts at bit 0, or None if nothing is null."""
    return bitmap_of(is_valid(array)) if array.null_count else None


def list_parts(array: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Offsets from 0 and only the items that they cover, for any list or map array."""
    kind = array.type
    if is_list_view(kind):
        sizes = array.sizes.to_numpy() * is_valid(array)
        return offsets_of(sizes), array.flatten()
    if types.is_fixed_size_list(kind):
        size = kind.list_size
        items = array.values.slice(array.offset * size, len(array) * size)
        return np.arange(len(array) + 1) * size, items
    offsets = raw_offsets(array)
    return offsets - offsets[0], array.values.slice(offsets[0], offsets[-1] - offsets[0])


def make_list(
    kind: pa.DataType, offsets: np.ndarray, items: pa.Array, valid: pa.Buffer | None
) -> pa.Array:
    """The inverse of `list_parts`."""
    buffers = [valid]
    if is_variable_list(kind) or types.is_map(kind):
        offsets = offsets.astype(offset_dtype(kind), copy=False)
        buffers.append(pa.py_buffer(offsets))
        if is_list_view(kind):
            buffers.append(pa.py_buffer(np.diff(offsets)))
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers, children=[items])


def struct_parts(array: pa.Array) -> list[pa.Array]:
    return [array.field(index) for index in range(array.type.num_fields)]


def make_struct(
    kind: pa.DataType, length: int, children: list[pa.Array], valid: pa.Buffer | None
) -> pa.Array:
    return pa.Array.from_buffers(kind, length, [valid], children=children)


def make_table(schema: pa.Schema, columns: list[list[pa.Array]], rows: int) -> pa.Table:
    """A table from each column's chunks. One without columns still has its `rows`."""
    if not columns:
        return pa.table([pa.nulls(rows)], ["rows"], metadata=schema.metadata).select([])
    arrays = [
        pa.chunked_array(chunks, field.type) for chunks, field in zip(columns, schema, strict=True)
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def text_array(texts: Sequence[Any]) -> pa.Array:
    """A `large_string` array of bytes that are known to be UTF-8. Empty ones are null."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    buffers = pa.py_buffer(offsets_of(lengths)), pa.py_buffer(b"".join(texts))
    return pa.LargeStringArray.from_buffers(len(texts), *buffers, bitmap_of(lengths > 0))


def as_table(table: pa.Table | pa.RecordBatch) -> pa.Table:
    return pa.Table.from_batches([table]) if isinstance(table, pa.RecordBatch) else table
