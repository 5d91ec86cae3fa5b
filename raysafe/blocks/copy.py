"""Copies that own only their own bytes, in chunks that 32-bit offsets can address."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from raysafe.blocks import layout
from raysafe.blocks.split import MAX_ARRAY_BYTES, bounded_runs
from raysafe.blocks.types import (
    contains,
    is_byte_view,
    is_extension,
    is_list_view,
    is_text,
    shares_values,
)
from raysafe.options import positive_int

# What Arrow raises when offsets or dictionary indices overflow, or dictionaries do not merge.
CANNOT_JOIN = (pa.ArrowInvalid, pa.ArrowCapacityError, pa.ArrowNotImplementedError)


def slice_block(
    table: pa.Table | pa.RecordBatch, start: int, stop: int, copy: bool = False
) -> pa.Table:
    """Rows `start` to `stop`, as in `table[start:stop]`.

    Args:
        table: Any table or record batch.
        start: The first row.
        stop: The row after the last.
        copy: Return a copy that owns only its own bytes.

    Returns:
        A table of those rows.

    Examples:
        >>> raysafe.slice_block(pa.table({"n": [1, 2, 3]}), 1, 3, copy=True).to_pydict()
        {'n': [2, 3]}
    """
    table = layout.as_table(table)
    start, stop, _ = slice(start, stop).indices(table.num_rows)
    part = table.slice(start, max(stop - start, 0))
    return copy_block(part) if copy else part


def copy_block(table: pa.Table | pa.RecordBatch) -> pa.Table:
    """A copy that holds no byte outside its own rows, so that it pickles at its real size.

    Args:
        table: Any table or record batch, also a slice, or one with dictionaries or views.

    Returns:
        A table with the same schema and rows.

    Examples:
        >>> part = pa.table({"n": range(1000)}).slice(0, 2)
        >>> raysafe.copy_block(part).get_total_buffer_size() < 100
        True
    """
    return combine_chunks(table)


def combine_chunks(
    table: pa.Table | pa.RecordBatch, max_chunk_bytes: int = MAX_ARRAY_BYTES
) -> pa.Table:
    """Copy each column into as few chunks as fit in `max_chunk_bytes` and in 2 GiB.

    Args:
        table: Any table or record batch.
        max_chunk_bytes: The largest chunk.

    Returns:
        A table with the same schema and rows.

    Raises:
        OptionError: The size is not a positive whole number.

    Examples:
        >>> table = pa.table({"n": pa.chunked_array([[1], [2]])})
        >>> raysafe.combine_chunks(table)["n"].num_chunks
        1
    """
    table = layout.as_table(table)
    limit = min(positive_int("max_chunk_bytes", max_chunk_bytes), MAX_ARRAY_BYTES)
    columns = [combined(column, limit) for column in table.columns]
    return layout.make_table(table.schema, columns, table.num_rows)


def combined(column: pa.ChunkedArray, limit: int = MAX_ARRAY_BYTES) -> list[pa.Array]:
    """One column's chunks after `combine_chunks`."""
    return [array for run in bounded_runs(column.chunks, limit) for array in _join_or_halve(run)]


def join(arrays: Sequence[pa.Array]) -> pa.Array:
    """One compact copy of the arrays, which the caller knows to be small enough."""
    if contains(arrays[0].type, shares_values):
        arrays = [_drop_unused(array) for array in arrays]
    return pa.concat_arrays(arrays)


def pick(array: pa.Array, indices: np.ndarray) -> pa.Array:
    """`array.take(indices)`, also for the layouts that have no take kernel."""
    if not contains(array.type, lambda k: is_byte_view(k) or types.is_run_end_encoded(k)):
        return array.take(indices)
    ones = np.ones(len(indices), np.int64)
    return pa.LargeListViewArray.from_arrays(indices.astype(np.int64), ones, array).flatten()


def _join_or_halve(arrays: list[pa.Array]) -> list[pa.Array]:
    try:
        return [join(arrays)]
    except CANNOT_JOIN:
        if len(arrays) == 1:
            raise
    middle = len(arrays) // 2
    return _join_or_halve(arrays[:middle]) + _join_or_halve(arrays[middle:])


def _drop_unused(array: pa.Array) -> pa.Array:
    """Rebuild dictionaries and views, which `concat_arrays` would keep whole."""
    kind = array.type
    if not contains(kind, shares_values):
        return array
    if is_extension(kind):
        return pa.ExtensionArray.from_storage(kind, _drop_unused(array.storage))
    if is_byte_view(kind):
        return array.cast(pa.large_string() if is_text(kind) else pa.large_binary()).cast(kind)
    if types.is_dictionary(kind):
        used = pc.unique(array.indices).drop_null().sort()
        indices = pc.index_in(array.indices, used).cast(kind.index_type)
        values = _drop_unused(pick(array.dictionary, used.to_numpy()))
        return pa.DictionaryArray.from_arrays(indices, values, ordered=kind.ordered)
    if types.is_struct(kind):
        children = [_drop_unused(child) for child in layout.struct_parts(array)]
        return layout.make_struct(kind, len(array), children, layout.validity(array))
    if types.is_union(kind) or types.is_run_end_encoded(kind):
        return array
    offsets, items = layout.list_parts(array)
    items = join([items]) if is_list_view(kind) else _drop_unused(items)
    return layout.make_list(kind, offsets, items, layout.validity(array))
