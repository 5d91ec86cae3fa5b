"""An input column while a user's function has it, and the type it has when it comes back."""

import pickle
from functools import cached_property
from operator import is_
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

from raysafe.blocks.convert import convert_column
from raysafe.blocks.types import (
    is_extension,
    large_field,
)
from raysafe.errors import SchemaError
from raysafe.udf.from_python import dtype_of, to_arrow, with_zone_of
from raysafe.udf.lineage import CONTAINERS
from raysafe.udf.restoring import restored
from raysafe.udf.to_numpy import objects, to_numpy


class Column:
    """One column on its way into a user's function and back, with what restores its type."""

    def __init__(self, field: pa.Field, data: pa.ChunkedArray) -> None:
        self.field, self.data = field, data
        self.handed: Any = data
        self._numpy: np.ndarray | None = None  # A shallow copy of what was handed over.
        self._date_dtypes: list[Any] = []
        self._shows_zone = False  # Its times were handed over with their zone.

    def as_numpy(self) -> np.ndarray:
        self._numpy = to_numpy(self.data)
        self.handed = self._numpy.copy()
        self._date_dtypes.append(self._numpy.dtype)
        return self.handed

    def as_series(self) -> pd.Series:
        kind = self.data.type
        values = self.as_numpy()
        if types.is_timestamp(kind) and kind.tz:
            self._shows_zone = True
            return self.data.to_pandas()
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
            return self.field, self.data
        kind = self.field.type
        was_floats = self._numpy is not None and self._numpy.dtype.kind == "f"
        nan_is_null = was_floats and types.is_floating(kind) and self.data.null_count
        data = to_arrow(values, pinned or kind, bool(nan_is_null))
        if self._numpy is not None and not self._shows_zone:
            data = with_zone_of(kind, values, data)
        if self._chose_its_type(values, data):
            return large_field(pa.field(self.field.name, data.type)), data
        for candidate in self._candidates(values, data):
            arrays = candidate.chunks or [pa.nulls(0, candidate.type)]
            field = restored(arrays, self.field)
            try:
                return field, pa.chunked_array(convert_column(candidate, field), field.type)
            except SchemaError:
                continue
        return large_field(pa.field(self.field.name, data.type)), data

    def holds(self, values: Any) -> bool:
        """Whether an output column is a copy or a part of this one, by its containers or times."""
        own, dtype = self._numpy, getattr(values, "dtype", np.dtype(object))
        if own is None or self._shows_zone or not isinstance(dtype, np.dtype):
            return False
        if dtype.kind == own.dtype.kind == "M":
            times = np.asarray(values)[~np.isnat(np.asarray(values))]
            return bool(len(times) and np.isin(times, own).all())
        if dtype.kind != "O" or not self._containers:
            return False
        present = {id(value) for value in values if value is not None}
        return bool(present) and present <= self._containers

    @cached_property
    def _containers(self) -> set[int]:
        if self._numpy is None or self._numpy.dtype != object:
            return set()
        return {id(value) for value in self._numpy if isinstance(value, CONTAINERS)}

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
            return values.type == self.data.type and values.equals(self.data)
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
        if not (self.data.type.num_fields or is_extension(self.data.type)):
            return True
        try:  # The same lists and dicts, but they may have been edited inside.
            return pickle.dumps(values) == pickle.dumps(to_numpy(self.data))
        except Exception:
            return False

    def _chose_its_type(self, values: Any, data: pa.ChunkedArray) -> bool:
        """Python's values have no width or zone, but an array of another dtype is meant so."""
        kind = self.field.type
        if isinstance(values, pa.Array | pa.ChunkedArray):
            return data.type != kind
        if self._shows_zone and isinstance(values, pd.Series) and types.is_timestamp(data.type):
            return bool(data.type.tz != kind.tz)
        dtype, before = dtype_of(values), dtype_of(self._numpy)
        return dtype is not None and before is not None and dtype != before

    def _candidates(self, values: Any, data: pa.ChunkedArray) -> list[pa.ChunkedArray]:
        """Tensor types store each row flat."""
        before = self._numpy
        if not is_extension(self.field.type) or before is None or before.ndim < 2:
            return [data]
        if not isinstance(values, np.ndarray) or values.shape[1:] != before.shape[1:]:
            return []
        return [to_arrow(values.reshape(len(values), before[:1].size)), data]
