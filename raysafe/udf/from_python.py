"""The columns that a function returns, in any container and of any size, as Arrow data."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from raysafe.blocks.split import MAX_ARRAY_BYTES
from raysafe.blocks.types import is_any_list
from raysafe.schema.concat import stack
from raysafe.schema.from_values import SEQUENCES, inferred_array


def to_arrow(
    values: Any, expected: pa.DataType | None = None, nan_is_null: bool = False
) -> pa.ChunkedArray:
    """`expected` is used only where values cannot tell their own type, as for maps."""
    if isinstance(values, pd.Series):
        values = _from_series(values, expected)
    if not isinstance(values, (pa.Array, pa.ChunkedArray, *SEQUENCES)):
        values = np.asarray(values) if hasattr(values, "__array__") else list(values)
    if isinstance(values, SEQUENCES):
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
        return stack([pa.table({"values": part}) for part in parts])["values"]
    return inferred_array(values, expected, nan_is_null)


def _array_bytes(values: Any) -> int:
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.nbytes
    return sum(8 * len(row) if type(row) is list else getattr(row, "nbytes", 0) for row in values)


def dtype_of(values: Any) -> np.dtype | None:
    """The dtype of an array's numbers, also in an array of arrays. None for Python's values."""
    dtype = getattr(values, "dtype", None)
    if not isinstance(dtype, np.dtype) or dtype.kind in "US":
        return None
    if dtype.kind != "O":
        return dtype
    return dtype_of(next((row for row in values if isinstance(row, np.ndarray) and row.size), None))


def with_zone_of(kind: pa.DataType, values: Any, data: pa.ChunkedArray) -> pa.ChunkedArray:
    """numpy's times have no zone, and stand for UTC where the column's type `kind` has one."""
    dtype = dtype_of(values)
    if dtype is None or dtype.kind != "M":
        return data

    def zoned(own: pa.DataType, wanted: pa.DataType) -> pa.DataType:
        if is_any_list(own) and is_any_list(wanted):
            return pa.large_list(zoned(own.value_type, wanted.value_type))
        if pa.types.is_timestamp(own) and pa.types.is_timestamp(wanted):
            return pa.timestamp(own.unit, wanted.tz)
        return own

    return data.cast(zoned(data.type, kind))
