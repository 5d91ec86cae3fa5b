"""An input column while a user's function has it, and the type it has when it comes back."""

import pickle
from operator import is_
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

from raysafe.batches.to_numpy import objects, to_numpy
from raysafe.blocks.convert import convert_column
from raysafe.blocks.json_text import json_text_paths, map_json_text
from raysafe.blocks.types import (
    is_any_list,
    is_bytes,
    is_extension,
    is_text,
    large_field,
    large_type,
    with_fields,
)
from raysafe.blocks.values import decode_table
from raysafe.errors import DataError, SchemaError
from raysafe.schema.from_python import to_arrow


class Column:
    """One column on its way into a user's function and back, with what restores its type."""

    def __init__(self, field: pa.Field, data: pa.ChunkedArray, is_parsed: bool = False) -> None:
        """`is_parsed`: its JSON text is handed over as values, and comes back encoded."""
        self.field, self._data, self.is_parsed = field, data, is_parsed
        self.handed: Any = data
        self._numpy: np.ndarray | None = None  # A shallow copy of what was handed over.
        self._date_dtypes: list[Any] = []

    def as_numpy(self) -> np.ndarray:
        self._numpy = to_numpy(self._data)
        self.handed = self._numpy.copy()
        self._date_dtypes.append(self._numpy.dtype)
        return self.handed

    def as_series(self) -> pd.Series:
        kind = self._data.type
        values = self.as_numpy()
        if types.is_timestamp(kind) and kind.tz:
            return self._data.to_pandas()
        if types.is_integer(kind) and values.dtype == object:
            return pd.Series(pd.array(values, str(kind).title().replace("Uint", "UInt")))
        values = objects(values) if values.ndim > 1 else values
        series = pd.Series(values, dtype=object if values.dtype == object else None)
        self._date_dtypes.append(series.dtype)
        return series

    def take_back(
        self, values: Any, pinned: pa.DataType | None
    ) -> tuple[pa.Field, pa.ChunkedArray]:
        """What came back under this column's name: itself, a selection, or something new."""
        values = self._as_dates(values)
        if self._is_unchanged(values):
            return self.field, self._data
        kind = self.field.type
        was_floats = self._numpy is not None and self._numpy.dtype.kind == "f"
        nan_is_null = was_floats and types.is_floating(kind) and self._data.null_count
        data = to_arrow(values, pinned or kind, bool(nan_is_null))
        if self._chose_its_type(values, data):
            return large_field(pa.field(self.field.name, data.type)), data
        for candidate in self._candidates(values, data):
            field = _restored(candidate.type, self.field)
            try:
                restored = pa.chunked_array(convert_column(candidate, field), field.type)
            except SchemaError:
                continue
            if not self.is_parsed and not _parses(field, restored):
                (field,) = map_json_text(
                    pa.schema([field]), lambda text: pa.field(text.name, pa.large_string())
                )
            return field, restored
        return large_field(pa.field(self.field.name, data.type)), data

    def _as_dates(self, values: Any) -> Any:
        """pandas has no unit of days."""
        is_times = isinstance(getattr(values, "dtype", None), np.dtype) and values.dtype.kind == "M"
        if not (is_times and types.is_date(self.field.type) and self._numpy is not None):
            return values
        times = np.asarray(values)
        days = times.astype("datetime64[D]")
        if times.dtype not in self._date_dtypes or not np.array_equal(days, times, equal_nan=True):
            return values
        return pa.chunked_array([pa.array(days).cast(self.field.type)])

    def _is_unchanged(self, values: Any) -> bool:
        if isinstance(values, pa.ChunkedArray):
            return values.type == self._data.type and values.equals(self._data)
        before = self._numpy
        if isinstance(values, pd.Series) and isinstance(values.dtype, np.dtype):
            values = values.to_numpy()
        if before is None or not isinstance(values, np.ndarray) or np.ma.isMaskedArray(values):
            return False
        if (values.dtype, values.shape) != (before.dtype, before.shape):
            return False
        if values.dtype != object:
            return values.tobytes() == before.tobytes()
        if not all(map(is_, values, before)):
            return False
        if not (self._data.type.num_fields or is_extension(self._data.type)):
            return True
        try:  # The same lists and dicts, but they may have been edited inside.
            return pickle.dumps(values) == pickle.dumps(to_numpy(self._data))
        except Exception:
            return False

    def _chose_its_type(self, values: Any, data: pa.ChunkedArray) -> bool:
        """Python's values have no width or zone, but an array of another dtype is meant so."""
        kind = self.field.type
        if isinstance(values, pa.Array | pa.ChunkedArray):
            return data.type != kind
        dtype, before = _dtype(values), _dtype(self._numpy)
        return dtype is not None and before is not None and dtype != before

    def _candidates(self, values: Any, data: pa.ChunkedArray) -> list[pa.ChunkedArray]:
        """Tensor types store each row flat."""
        before = self._numpy
        if not is_extension(self.field.type) or before is None or before.ndim < 2:
            return [data]
        if not isinstance(values, np.ndarray) or values.shape[1:] != before.shape[1:]:
            return []
        return [to_arrow(values.reshape(len(values), before[:1].size)), data]


def _dtype(values: Any) -> np.dtype | None:
    """The dtype of an array's numbers, also in an array of arrays. None for Python's values."""
    dtype = getattr(values, "dtype", None)
    if not isinstance(dtype, np.dtype) or dtype.kind in "US":
        return None
    if dtype.kind != "O":
        return dtype
    return _dtype(next((row for row in values if isinstance(row, np.ndarray) and row.size), None))


def _restored(found: pa.DataType, before: pa.Field) -> pa.Field:
    """The field as it was, as far as the values that were `found` are of the same kind."""
    kind = before.type
    if types.is_null(found) or found == kind:
        return before
    if is_extension(kind):
        stored = before.with_type(kind.storage_type)
        if _restored(found, stored) == stored:
            return before
    elif types.is_struct(found) and types.is_struct(kind):
        known = {field.name: field for field in kind}
        fields = [
            _restored(f.type, known[f.name]) if f.name in known else large_field(f) for f in found
        ]
        return before.with_type(pa.struct(fields))
    elif is_any_list(found) and is_any_list(kind):
        return before.with_type(with_fields(kind, [_restored(found.value_type, kind.value_field)]))
    elif _holds(kind.value_type if types.is_dictionary(kind) else kind, found):
        return before
    return pa.field(before.name, large_type(found))


def _holds(kind: pa.DataType, found: pa.DataType) -> bool:
    if types.is_floating(kind) and types.is_integer(found):
        return True
    if types.is_date64(kind) and found == pa.timestamp("ms"):  # numpy has one dtype for both.
        return True
    tests = (
        types.is_integer,
        types.is_floating,
        types.is_decimal,
        types.is_timestamp,
        types.is_date,
        types.is_time,
        types.is_duration,
        is_text,
        is_bytes,
    )
    return kind == found or any(test(kind) and test(found) for test in tests)


def _parses(field: pa.Field, data: pa.ChunkedArray) -> bool:
    """Whether what was JSON text still is. The function may have put plain strings there."""
    schema = pa.schema([field])
    try:
        return (
            not json_text_paths(schema) or decode_table(pa.table([data], schema=schema)) is not None
        )
    except DataError:
        return False
