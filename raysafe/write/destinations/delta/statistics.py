"""The bounds and null counts of a file's columns, by which readers skip it.

A wrong bound would hide rows. So would a missing one, in deltalake's datasets on pyarrow 23. So a
file with values that have no bounds, such as NaN, gets only its count of rows.
"""

import datetime
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from raysafe.blocks.fields import FieldPath, arrays_at

_MOST_COLUMNS = 32  # As in Delta's own writers, since the log holds them for every file.
_MOST_CHARACTERS = 32
_LAST_CHARACTER = "\U0010ffff"
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_EPOCH = datetime.datetime(1970, 1, 1)


@dataclass
class _ColumnStatistics:
    """What has been seen of a field that is not nested, and is in no list."""

    kind: pa.DataType
    nulls: int = 0
    extremes: list[Any] = field(default_factory=list)  # Each array adds two. Times are integers.
    has_nan: bool = False

    def add(self, array: pa.Array) -> None:
        self.nulls += array.null_count
        if array.null_count == len(array):
            return
        if types.is_floating(self.kind):
            self.has_nan |= pc.any(pc.is_nan(array)).as_py()
        elif types.is_temporal(self.kind):
            array = array.cast(pa.int32() if types.is_date(self.kind) else pa.int64())
        self.extremes += pc.min_max(array).as_py().values()
        self.extremes = [min(self.extremes), max(self.extremes)]

    def bounds(self) -> tuple[Any, Any] | None:
        if self.has_nan:
            return None
        low, high = self.extremes
        if isinstance(low, str):
            return _text_bounds(low, high)
        if types.is_temporal(self.kind):
            return _time_bounds(low, high, self.kind)
        return (low, high) if math.isfinite(low) and math.isfinite(high) else None


class Statistics:
    """The statistics of one file, gathered from its tables, which have Delta's types."""

    def __init__(self, schema: pa.Schema) -> None:
        self._rows = 0
        self._columns = dict(islice(_columns(schema, ()), _MOST_COLUMNS))

    def add(self, table: pa.Table) -> None:
        self._rows += table.num_rows
        for path, column in self._columns.items():
            for array in arrays_at(table, path):
                column.add(array)

    def as_json(self) -> str:
        lows: dict[Any, Any] = {}
        highs: dict[Any, Any] = {}
        nulls: dict[Any, Any] = {}
        for path, column in self._columns.items():
            _put(nulls, path, column.nulls)
            if not column.extremes:
                continue
            bounds = column.bounds()
            if bounds is None:
                return _ENCODER.encode({"numRecords": self._rows}).decode()
            _put(lows, path, bounds[0])
            _put(highs, path, bounds[1])
        found = {
            "numRecords": self._rows,
            "minValues": lows,
            "maxValues": highs,
            "nullCount": nulls,
        }
        return _ENCODER.encode(found).decode()


def _columns(
    fields: Iterable[pa.Field], parent: FieldPath
) -> Iterator[tuple[FieldPath, _ColumnStatistics]]:
    for each in fields:
        if types.is_struct(each.type):
            yield from _columns(each.type, (*parent, each.name))
        elif not (types.is_nested(each.type) or types.is_large_binary(each.type)):
            yield (*parent, each.name), _ColumnStatistics(each.type)


def _text_bounds(low: str, high: str) -> tuple[str, str] | None:
    if len(high) > _MOST_CHARACTERS:
        if high[_MOST_CHARACTERS] == _LAST_CHARACTER:
            return None
        high = high[:_MOST_CHARACTERS] + _LAST_CHARACTER
    return low[:_MOST_CHARACTERS], high


def _time_bounds(low: int, high: int, kind: pa.DataType) -> tuple[str, str] | None:
    """Timestamps are rounded outwards to the milliseconds that the log has."""

    def day(days: int) -> str:
        return (_EPOCH + datetime.timedelta(days=days)).date().isoformat()

    def time(milliseconds: int) -> str:
        moment = _EPOCH + datetime.timedelta(milliseconds=milliseconds)
        return moment.isoformat(timespec="milliseconds") + ("Z" if kind.tz else "")

    try:
        if types.is_date(kind):
            return day(low), day(high)
        return time(low // 1000), time(-(-high // 1000))
    except OverflowError:
        return None


def _put(tree: dict[Any, Any], path: FieldPath, value: Any) -> None:
    for key in path[:-1]:
        tree = tree.setdefault(key, {})
    tree[path[-1]] = value
