"""An input column while a user's function has it, and the type it has when it comes back."""

import pickle
from collections.abc import Container
from functools import cached_property
from operator import is_
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from raysafe.blocks.convert import convert_column
from raysafe.blocks.fields import FieldPath
from raysafe.blocks.json_text import is_json_text, json_text_paths, map_json_text
from raysafe.blocks.types import (
    is_extension,
    is_text,
    large_field,
)
from raysafe.blocks.values import decode_table
from raysafe.errors import DataError, SchemaError
from raysafe.udf.from_python import dtype_of, to_arrow, with_zone_of
from raysafe.udf.lineage import Resemblance, is_telling
from raysafe.udf.restoring import restored
from raysafe.udf.to_numpy import objects, to_numpy


class Column:
    """One column on its way into a user's function and back, with what restores its type."""

    def __init__(
        self,
        field: pa.Field,
        data: pa.ChunkedArray,
        is_parsed: bool = False,
        omitted: Container[FieldPath] = (),
    ) -> None:
        """With `is_parsed`, its JSON text is handed over as values, and comes back encoded.

        The null keys of the `omitted` fields are not handed over.
        """
        self.field, self._data, self.is_parsed, self._omitted = field, data, is_parsed, omitted
        self.handed: Any = data
        self._numpy: np.ndarray | None = None  # A shallow copy of what was handed over.
        self._parsed: np.ndarray | None = None  # The same, if it was handed over parsed.
        self._date_dtypes: list[Any] = []
        self._shows_zone = False  # Its times were handed over with their zone.

    def as_parsed(self, values: np.ndarray) -> None:
        self.handed, self._parsed = values, values.copy()

    def as_numpy(self) -> np.ndarray:
        self._numpy = to_numpy(self._data)
        self.handed = self._numpy.copy()
        self._date_dtypes.append(self._numpy.dtype)
        return self.handed

    def as_series(self) -> pd.Series:
        kind = self._data.type
        values = self.as_numpy()
        if types.is_timestamp(kind) and kind.tz:
            self._shows_zone = True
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
        if self._numpy is not None and not self._shows_zone:
            data = with_zone_of(kind, values, data)
        if self._chose_its_type(values, data):
            return large_field(pa.field(self.field.name, data.type)), data
        for candidate in self._candidates(values, data):
            arrays = candidate.chunks or [pa.nulls(0, candidate.type)]
            field = restored(arrays, self.field, (self.field.name,), self._omitted)
            try:
                result = pa.chunked_array(convert_column(candidate, field), field.type)
            except SchemaError:
                continue
            if not self.is_parsed and not _parses(field, result):
                (field,) = map_json_text(
                    pa.schema([field]), lambda text: pa.field(text.name, pa.large_string())
                )
            return field, result
        return large_field(pa.field(self.field.name, data.type)), data

    def likeness(self, values: Any) -> Resemblance:
        """Whether an output column holds only this column's values, as a copy or a part does."""
        own = self._numpy if self._parsed is None else self._parsed
        dtype = getattr(values, "dtype", np.dtype(object))
        if isinstance(values, pa.Array | pa.ChunkedArray) or not isinstance(dtype, np.dtype):
            return self._likeness_of_texts(values)
        if own is None or self._shows_zone:
            return Resemblance.NONE
        if dtype.kind == own.dtype.kind == "M":
            times = np.asarray(values)[~np.isnat(np.asarray(values))]
            if not np.isin(times, own).all():
                return Resemblance.NONE
            return Resemblance.STRONG if len(times) else Resemblance.WEAK
        if dtype.kind != "O" or own.dtype != object:
            return Resemblance.NONE
        if all(value is None or id(value) in self._identities for value in values):
            return Resemblance.STRONG if any(map(is_telling, values)) else Resemblance.WEAK
        return Resemblance.STRONG if self._is_deep_copy(values, own) else Resemblance.NONE

    @cached_property
    def _identities(self) -> set[int]:
        own = self._numpy if self._parsed is None else self._parsed
        return set(map(id, () if own is None else own))

    def _is_deep_copy(self, values: Any, own: np.ndarray) -> bool:
        if len(values) != len(own) or not (self._data.type.num_fields or self.is_parsed):
            return False
        if not any(isinstance(value, dict | list | np.ndarray) for value in own):
            return False
        return all(map(_are_equal, values, own))

    def _likeness_of_texts(self, values: Any) -> Resemblance:
        """Arrow's and pandas' own arrays keep every type, and lose only the mark of JSON text."""
        is_array = isinstance(values, pa.Array | pa.ChunkedArray | pd.Series)
        if not is_array or self.is_parsed or not is_json_text(self.field):
            return Resemblance.NONE
        if isinstance(values, pd.Series) and not isinstance(values.dtype, pd.StringDtype):
            return Resemblance.NONE
        texts = to_arrow(values).drop_null()
        if not (is_text(texts.type) and is_text(self._data.type)):
            return Resemblance.NONE
        if not pc.all(pc.is_in(texts, self._data.combine_chunks()), min_count=0).as_py():
            return Resemblance.NONE
        is_json = pc.any(pc.match_substring_regex(texts, r'^["\[{]')).as_py()
        return Resemblance.STRONG if is_json else Resemblance.WEAK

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


def _are_equal(one: Any, other: Any) -> bool:
    try:
        np.testing.assert_equal(one, other)
    except (AssertionError, TypeError, ValueError):
        return False
    return True


def _parses(field: pa.Field, data: pa.ChunkedArray) -> bool:
    """Whether what was JSON text still is. The function may have put plain strings there."""
    schema = pa.schema([field])
    try:
        return (
            not json_text_paths(schema) or decode_table(pa.table([data], schema=schema)) is not None
        )
    except DataError:
        return False
