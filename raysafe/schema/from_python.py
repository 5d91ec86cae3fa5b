"""Columns that users return, as Arrow data. Arrays of any shape become plain nested lists."""

import datetime
import decimal
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from raysafe.blocks.layout import bitmap_of, make_list, make_struct, offsets_of
from raysafe.blocks.split import MAX_ARRAY_BYTES
from raysafe.blocks.types import contains
from raysafe.blocks.values import NanoTime, nanoseconds_of
from raysafe.schema.concat import concat_blocks

CANNOT_CONVERT = (pa.ArrowException, ValueError, TypeError, OverflowError)
_SEQUENCES = (list, tuple, np.ndarray)
_NUMBERS = (int, float, decimal.Decimal, np.integer, np.floating)
_FAMILIES = (
    (bool, np.bool_),
    (datetime.timedelta, np.timedelta64),
    _NUMBERS,
    str,
    (bytes, bytearray, memoryview),
    (datetime.datetime, np.datetime64),
    datetime.time,
)


def to_arrow(
    values: Any, expected: pa.DataType | None = None, nan_is_null: bool = False
) -> pa.ChunkedArray:
    """`expected` is used only where values cannot tell their own type, as for maps."""
    if isinstance(values, pd.Series):
        values = _from_series(values, expected)
    if not isinstance(values, (pa.Array, pa.ChunkedArray, *_SEQUENCES)):
        values = np.asarray(values) if hasattr(values, "__array__") else list(values)
    if isinstance(values, _SEQUENCES):
        values = _infer_in_parts(values, expected, nan_is_null)
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def _from_series(series: pd.Series, expected: pa.DataType | None) -> Any:
    if not isinstance(series.dtype, np.dtype):
        is_tensor = getattr(series.dtype, "element_shape", None) is not None  # Ray's dtype.
        return series.to_numpy() if is_tensor else pa.array(series)
    if series.dtype != object or (expected is not None and pa.types.is_floating(expected)):
        return series.to_numpy()
    return np.where(series.isna(), None, series.to_numpy())


def _infer_in_parts(values: Any, expected: pa.DataType | None, nan_is_null: bool) -> Any:
    if len(values) > 1 and _array_bytes(values) > MAX_ARRAY_BYTES // 2:
        middle = len(values) // 2
        parts = (to_arrow(v, expected, nan_is_null) for v in (values[:middle], values[middle:]))
        return concat_blocks(pa.table({"values": part}) for part in parts)["values"]
    if expected is not None and contains(expected, pa.types.is_map):
        try:
            return pa.array(values, expected)
        except CANNOT_CONVERT:
            pass
    return _infer(values, nan_is_null)


def _array_bytes(values: Any) -> int:
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.nbytes
    return sum(8 * len(row) if type(row) is list else getattr(row, "nbytes", 0) for row in values)


def _infer(values: Any, nan_is_null: bool = False) -> pa.Array:
    if isinstance(values, np.ndarray) and values.ndim > 1:
        items = _whole(values.reshape(len(values) * values.shape[1], *values.shape[2:]))
        return _list_of(np.arange(len(values) + 1) * values.shape[1], items, None)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pa.array(values, from_pandas=nan_is_null)
    first = next((value for value in values if value is not None), None)
    if isinstance(first, dict):
        return _structs(values)
    if isinstance(first, _SEQUENCES) or getattr(first, "ndim", 0) > 0:
        return _lists(values)
    return _scalars(values, nan_is_null)


def _scalars(values: Any, nan_is_null: bool) -> pa.Array:
    """Left to itself, pyarrow makes 1.0 of True, a time of a number, and drops nanoseconds."""
    kinds = set(map(type, values)) - {type(None), type(pd.NaT)}
    families = {next((f for f in _FAMILIES if issubclass(kind, f)), kind) for kind in kinds}
    if len(families) > 1:
        raise TypeError(f"it mixes {' and '.join(sorted(kind.__name__ for kind in kinds))}")
    if NanoTime in kinds:
        return pa.array([v if v is None else nanoseconds_of(v) for v in values], pa.time64("ns"))
    try:
        array = pa.array(values, from_pandas=nan_is_null)
    except (OverflowError, pa.ArrowInvalid):
        if kinds != {int}:
            raise
        return pa.array(values, pa.uint64())
    if pd.Timestamp in kinds and any(getattr(value, "nanosecond", 0) for value in values):
        return pa.array(values, pa.timestamp("ns", array.type.tz))
    if pd.Timedelta in kinds and any(getattr(value, "nanoseconds", 0) for value in values):
        return pa.array(values, pa.duration("ns"))
    return array


def _whole(values: Any) -> pa.Array:
    """One array for the inside of a list or struct. Arrow chunks strings from 2 GiB up."""
    array = _infer(values)
    if isinstance(array, pa.ChunkedArray):
        raise OverflowError("it holds more than 2 GiB of nested strings; lower batch_size")
    return array


def _validity(values: Sequence[Any]) -> pa.Buffer | None:
    return bitmap_of(np.array([value is not None for value in values], bool))


def _structs(values: Sequence[Any]) -> pa.Array:
    if not all(value is None or isinstance(value, dict) for value in values):
        raise TypeError("it mixes dicts with other values")
    keys = list(dict.fromkeys(chain.from_iterable(filter(None, values))))
    children = [_whole([row.get(key) if row else None for row in values]) for key in keys]
    kind = pa.struct([(key, child.type) for key, child in zip(keys, children, strict=True)])
    return make_struct(kind, len(values), children, _validity(values))


def _lists(values: Sequence[Any]) -> pa.Array:
    rows = [() if row is None else row for row in values]
    rows = [row if isinstance(row, _SEQUENCES) else np.asarray(row) for row in rows]
    if any(isinstance(row, np.ndarray) and row.ndim == 0 for row in rows):
        raise TypeError("it mixes lists with other values")
    # An empty row says nothing of the type, unless all are empty.
    filled = [row for row in rows if len(row)] or [r for r in rows if isinstance(r, np.ndarray)][:1]
    layouts = {(r.dtype, r.shape[1:]) if isinstance(r, np.ndarray) else None for r in filled}
    if len(layouts) == 1 and None not in layouts:
        items = _whole(np.concatenate(filled))
    else:
        items = _whole(list(chain.from_iterable(filled)))
    offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
    return _list_of(offsets, items, _validity(values))


def _list_of(offsets: np.ndarray, items: pa.Array, valid: pa.Buffer | None) -> pa.Array:
    return make_list(pa.large_list(items.type), offsets, items, valid)
