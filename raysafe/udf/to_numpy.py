"""Arrow columns as numpy arrays that lose no value."""

from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from raysafe.blocks.layout import is_valid, list_parts
from raysafe.blocks.null_floats import floats_of
from raysafe.blocks.types import contains, is_any_list, is_extension, is_number
from raysafe.blocks.values import to_values


def objects(values: Iterable[Any]) -> np.ndarray:
    """A 1-D array of the values, even if they are sequences of equal length."""
    return np.fromiter(values, object)


def to_numpy(column: pa.ChunkedArray, is_nested: bool = False) -> np.ndarray:
    """As Ray's numpy batches, except that a null among integers is None in an object array.

    A null among a column's floats is NaN, unless the column holds real NaNs too.
    """
    kind = column.type
    if is_extension(kind):
        return _extension(column)
    if types.is_fixed_size_list(kind) and (matrix := _matrix(column)) is not None:
        return matrix
    if is_any_list(kind):
        return objects(chain.from_iterable(map(_lists, column.chunks)))
    if types.is_floating(kind):
        if not column.null_count or not (is_nested or pc.any(pc.is_nan(column)).as_py()):
            return floats_of(column)
    elif types.is_integer(kind) or types.is_boolean(kind):
        if not column.null_count:
            return column.to_numpy()
    elif types.is_timestamp(kind) or types.is_duration(kind) or types.is_date(kind):
        return column.to_numpy()
    if contains(kind, lambda inner: inner == pa.time64("ns")):  # `to_pylist` drops three digits.
        return objects(chain.from_iterable(map(_with_all_digits, column.chunks)))
    return objects(column.to_pylist())


def _with_all_digits(chunk: pa.Array) -> list[Any]:
    return to_values(chunk, pa.field("", chunk.type), special=_as_pairs)


def _as_pairs(array: pa.Array, field: pa.Field, _: object) -> list[Any] | None:
    """Maps, as `to_pylist` gives them."""
    if not types.is_map(field.type):
        return None
    offsets, entries = list_parts(array)
    pairs = list(zip(*map(_with_all_digits, entries.flatten()), strict=True))
    spans = zip(pairwise(offsets.tolist()), is_valid(array).tolist(), strict=True)
    return [pairs[start:stop] if valid else None for (start, stop), valid in spans]


def _matrix(column: pa.ChunkedArray) -> np.ndarray | None:
    """Lists of a fixed size as one more dimension, if they hold only numbers and no null."""
    kind = column.type
    items = pa.chunked_array([list_parts(chunk)[1] for chunk in column.chunks], kind.value_type)
    if column.null_count or items.null_count:
        return None
    if is_number(kind.value_type):
        values = items.to_numpy()
    else:
        values = _matrix(items) if types.is_fixed_size_list(kind.value_type) else None
    return (
        None if values is None else values.reshape(len(column), kind.list_size, *values.shape[1:])
    )


def _lists(chunk: pa.Array) -> Iterable[np.ndarray | None]:
    offsets, items = list_parts(chunk)
    values = to_numpy(pa.chunked_array([items]), is_nested=True).copy()
    spans = zip(pairwise(offsets.tolist()), is_valid(chunk).tolist(), strict=True)
    return (values[start:stop] if valid else None for (start, stop), valid in spans)


def _extension(column: pa.ChunkedArray) -> np.ndarray:
    """Tensor types know their own numpy form. The others are their storage."""
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    if chunks and not column.null_count:
        if isinstance(column.type, pa.FixedShapeTensorType):
            return np.concatenate([chunk.to_numpy_ndarray() for chunk in chunks])
        if type(chunks[0]).to_numpy is not pa.Array.to_numpy:
            parts = [chunk.to_numpy(zero_copy_only=False) for chunk in chunks]
            if all(p.dtype != object and p.shape[1:] == parts[0].shape[1:] for p in parts):
                return np.concatenate(parts)
            return objects(np.array(row) for row in chain.from_iterable(parts))
    return to_numpy(pa.chunked_array([c.storage for c in chunks], column.type.storage_type))
