"""The one conversion from Python's and numpy's values to Arrow. It changes no value.

`inferred_array` finds the type that the values show, and `blocks.convert` then checks that they
fit any other. Arrays of any shape become plain nested lists.
"""

import datetime
import decimal
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from raysafe.blocks.convert import convert
from raysafe.blocks.fields import children
from raysafe.blocks.layout import bitmap_of, make_list, make_struct, offsets_of
from raysafe.blocks.null_floats import with_nulls_back
from raysafe.blocks.values import NanoTime, nanoseconds_of

CANNOT_CONVERT = (pa.ArrowException, ValueError, TypeError, OverflowError)
SEQUENCES = (list, tuple, np.ndarray)
_MISSING = ("NoneType", "NaTType")  # By name, so that pandas need not be imported.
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


def array_of(values: Sequence[Any], field: pa.Field) -> pa.Array:
    """The values in the field's type. Raises a `SchemaError` if one would not come back equal."""
    return convert(_whole(values, field.type), field.type, field.name)


def inferred_array(
    values: Any, expected: pa.DataType | None = None, nan_is_null: bool = False
) -> pa.Array:
    """`expected` only says where a dict or a list of pairs is a map, which values cannot tell."""
    if isinstance(values, np.ndarray) and values.ndim > 1:
        items = _whole(values.reshape(len(values) * values.shape[1], *values.shape[2:]), None)
        return _list_of(np.arange(len(values) + 1) * values.shape[1], items, None)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return with_nulls_back(pa.array(values, from_pandas=nan_is_null))
    first = next((value for value in values if value is not None), None)
    inner = {} if expected is None else {key: field.type for key, field in children(expected)}
    if expected is not None and types.is_map(expected) and _is_map(values):
        return _maps(values, expected)
    if isinstance(first, dict):
        return _structs(values, inner)
    if isinstance(first, SEQUENCES) or getattr(first, "ndim", 0) > 0:
        return _lists(values, inner.get(None))
    return with_nulls_back(_scalars(values, nan_is_null))


def _scalars(values: Any, nan_is_null: bool) -> pa.Array:
    """Left to itself, pyarrow makes 1.0 of True, a time of a number, and drops nanoseconds."""
    kinds = {kind for kind in set(map(type, values)) if kind.__name__ not in _MISSING}
    families = {next((f for f in _FAMILIES if issubclass(kind, f)), kind) for kind in kinds}
    if len(families) > 1:
        raise TypeError(f"it mixes {' and '.join(sorted(kind.__name__ for kind in kinds))}")
    if families == {_NUMBERS} and len(kinds) > 1:  # pyarrow would round numpy's wide integers.
        values = [value.item() if isinstance(value, np.generic) else value for value in values]
    if any(issubclass(kind, datetime.datetime | datetime.time) for kind in kinds):
        _require_zones_kept([value for value in values if type(value) in kinds])
    if NanoTime in kinds:
        return pa.array([v if v is None else nanoseconds_of(v) for v in values], pa.time64("ns"))
    try:
        array = pa.array(values, from_pandas=nan_is_null)
    except (OverflowError, pa.ArrowInvalid):
        if not all(value is None or type(value) is int for value in values):
            raise
        return pa.array(values, pa.uint64())
    if types.is_timestamp(array.type) and any(getattr(v, "nanosecond", 0) > 0 for v in values):
        return pa.array(values, pa.timestamp("ns", array.type.tz))
    if types.is_duration(array.type) and any(getattr(v, "nanoseconds", 0) > 0 for v in values):
        return pa.array(values, pa.duration("ns"))
    return array


def _require_zones_kept(times: list[Any]) -> None:
    are_aware = {getattr(time, "tzinfo", None) is not None for time in times}
    if len(are_aware) > 1:
        raise TypeError("it mixes times with and without a zone")
    if True in are_aware and isinstance(times[0], datetime.time):
        raise TypeError("it holds a time of day with a zone")


def _whole(values: Any, expected: pa.DataType | None) -> pa.Array:
    """One array for the inside of a list or struct. Arrow chunks strings from 2 GiB up."""
    array = inferred_array(values, expected)
    if isinstance(array, pa.ChunkedArray):
        raise OverflowError("it holds more than 2 GiB of nested strings; lower batch_size")
    return array


def _validity(values: Sequence[Any]) -> pa.Buffer | None:
    return bitmap_of(np.array([value is not None for value in values], bool))


def _is_map(values: Sequence[Any]) -> bool:
    def are_pairs(row: Any) -> bool:
        return isinstance(row, SEQUENCES) and all(type(p) is tuple and len(p) == 2 for p in row)

    return all(row is None or isinstance(row, dict) or are_pairs(row) for row in values)


def _maps(values: Sequence[Any], expected: pa.DataType) -> pa.Array:
    rows = [() if r is None else list(r.items()) if isinstance(r, dict) else r for r in values]
    pairs = list(chain.from_iterable(rows))
    keys = _whole([key for key, _ in pairs], expected.key_type)
    if keys.null_count:
        raise TypeError("it holds a map with a null key")
    keys = keys if pairs else pa.array([], expected.key_type)
    items = _whole([item for _, item in pairs], expected.item_type)
    kind = pa.map_(keys.type, items.type)
    entries = make_struct(kind.field(0).type, len(pairs), [keys, items], None)
    offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
    return make_list(kind, offsets, entries, _validity(values))


def _structs(values: Sequence[Any], expected: dict[str | None, pa.DataType]) -> pa.Array:
    if not all(value is None or isinstance(value, dict) for value in values):
        raise TypeError("it mixes dicts with other values")
    keys = list(dict.fromkeys(chain.from_iterable(filter(None, values))))
    inner = [
        _whole([row.get(key) if row else None for row in values], expected.get(key)) for key in keys
    ]
    kind = pa.struct([(key, child.type) for key, child in zip(keys, inner, strict=True)])
    return make_struct(kind, len(values), inner, _validity(values))


def _lists(values: Sequence[Any], expected: pa.DataType | None) -> pa.Array:
    rows = [() if row is None else row for row in values]
    rows = [row if isinstance(row, SEQUENCES) else np.asarray(row) for row in rows]
    if any(isinstance(row, np.ndarray) and row.ndim == 0 for row in rows):
        raise TypeError("it mixes lists with other values")
    # An empty row says nothing of the type, unless all are empty.
    filled = [row for row in rows if len(row)] or [r for r in rows if isinstance(r, np.ndarray)][:1]
    layouts = {(r.dtype, r.shape[1:]) if isinstance(r, np.ndarray) else None for r in filled}
    if len(layouts) == 1 and None not in layouts:
        items = _whole(np.concatenate(filled), expected)
    else:
        items = _whole(list(chain.from_iterable(filled)), expected)
    offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
    return _list_of(offsets, items, _validity(values))


def _list_of(offsets: np.ndarray, items: pa.Array, valid: pa.Buffer | None) -> pa.Array:
    return make_list(pa.large_list(items.type), offsets, items, valid)
