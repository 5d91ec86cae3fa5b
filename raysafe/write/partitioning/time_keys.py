"""Partitions by time: `day(ts)` gives the folder `ts_day=2031-03-04`, in UTC."""

import datetime
import re
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from dateutil.parser import isoparse
from pyarrow import types

from raysafe.advice import cure
from raysafe.blocks.fields import FieldPath, arrays_at, find_path, walk_fields
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.types import is_text
from raysafe.errors import OptionError
from raysafe.messages import printable

_KEY = re.compile(r"(?P<unit>year|month|day|hour)\((?P<field>.+)\)")
_WHOLE_DATE = re.compile(r"\d{4}-?\d\d-?\d\d($|[Tt ])")
_SECONDS = r"^(\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d):(?:[0-5]\d|60)(?:[.,]\d+)?"
_EPOCH = datetime.datetime(1970, 1, 1)
_PER_HOUR = {"s": 3600, "ms": 3600 * 10**3, "us": 3600 * 10**6, "ns": 3600 * 10**9}


class Unit(Enum):
    """How much time a folder holds. Each is so many characters of "2031-03-04-05"."""

    YEAR = 4
    MONTH = 7
    DAY = 10
    HOUR = 13


class TimeKey(NamedTuple):
    """A partition column that is made from a field."""

    unit: Unit
    field: str

    @property
    def column(self) -> str:
        """Readers leave out folders that start with "_", and take a dot for a nested field."""
        return f"{self.field.replace('.', '_').lstrip('_')}_{self.unit.name.lower()}"

    def path_in(self, schema: pa.Schema) -> FieldPath | None:
        """The field's path, or None if it is absent. It raises if the field holds no times."""
        if self.column in schema.names:
            raise self._refusal(f"the data has a column '{self.column}' of its own")
        fields = dict(walk_fields(schema))
        path = find_path(self.field, list(fields), "partition_cols")
        if path is None:
            return None
        kind = fields[path].type
        kind = kind.value_type if types.is_dictionary(kind) else kind
        if None in path:
            raise self._refusal("a row has many such values")
        if types.is_integer(kind) or types.is_floating(kind):
            how = cure(schema_overrides={self.field: "timestamp[us, epoch=s]"})
            raise self._refusal("it holds numbers", f" If they are seconds since 1970, pass {how}.")
        has_times = is_text(kind) or types.is_timestamp(kind) or types.is_date(kind)
        if not (has_times or types.is_null(kind) or is_json_text(fields[path])):
            raise self._refusal(f"it is {kind}, not a time or a string")
        return path

    def values(self, table: pa.Table) -> pa.ChunkedArray:
        """Each row's folder value. It is null for a row without a time."""
        path = self.path_in(table.schema)
        if path is None:
            return pa.chunked_array([pa.nulls(table.num_rows, pa.string())])
        is_json = is_json_text(dict(walk_fields(table.schema))[path])
        chunks = [self._names(array, is_json) for array in arrays_at(table, path)]
        return pa.chunked_array(chunks, pa.string())

    def _names(self, array: pa.Array, is_json: bool) -> pa.Array:
        """Python sees each distinct hour or minute once."""
        if types.is_timestamp(array.type) or types.is_date(array.type):
            coded = _hours(array).dictionary_encode()
            times = list(map(_of_hours, coded.dictionary.to_pylist()))
        else:
            coded = _without_seconds(array, is_json).dictionary_encode()
            times = list(map(_parsed, coded.dictionary.to_pylist()))
        names = [None if t is None else t.isoformat("-")[: self.unit.value] for t in times]
        return pa.array(names, pa.string()).take(coded.indices)

    def _refusal(self, why: str, advice: str = "") -> OptionError:
        problem = f"Cannot partition by {self.unit.name.lower()}({self.field}): {why}."
        return OptionError(printable(problem) + advice)


def time_key(name: str) -> TimeKey | None:
    """The key that a name such as "day(ts)" stands for. A plain column has none."""
    found = _KEY.fullmatch(name)
    return TimeKey(Unit[found["unit"].upper()], found["field"]) if found else None


def folder_columns(names: Sequence[str]) -> list[str]:
    """The keys of the folders."""
    return [key.column if (key := time_key(name)) else name for name in names]


def in_utc(time: datetime.datetime) -> datetime.datetime:
    """The time in UTC, without a zone. A time that has no offset counts as UTC."""
    return time.replace(tzinfo=None) - (time.utcoffset() or datetime.timedelta())


def _hours(array: pa.Array) -> pa.Array:
    """Whole hours since 1970. Arrow stores a time with a zone in UTC."""
    if types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    counts = array.cast(pa.int64()).fill_null(0).to_numpy()
    missing = array.is_null().to_numpy(zero_copy_only=False)
    return pa.array(counts // _PER_HOUR[array.type.unit], mask=missing)


def _of_hours(hours: int) -> datetime.datetime | None:
    try:
        return _EPOCH + datetime.timedelta(hours=hours)
    except OverflowError:
        return None


def _without_seconds(array: pa.Array, is_json: bool) -> pa.Array:
    texts = getattr(array, "storage", array).cast(pa.large_string())
    if is_json:
        is_string = pc.starts_with(texts, '"')
        texts = pc.if_else(is_string, pc.utf8_trim(texts, '"'), pa.scalar(None, texts.type))
    return pc.replace_substring_regex(texts, _SECONDS, r"\1")


def _parsed(text: str) -> datetime.datetime | None:
    if not _WHOLE_DATE.match(text):
        return None
    try:
        return in_utc(isoparse(text.replace(" UTC", "Z")))
    except (ValueError, OverflowError):
        return None
