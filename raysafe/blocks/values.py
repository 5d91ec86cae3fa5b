"""Arrow arrays as plain Python values that lose nothing."""

import datetime
import json
from collections.abc import Callable, Container, Iterable
from itertools import pairwise
from typing import Any

import pyarrow as pa
from pyarrow import types

from raysafe.blocks.fields import FieldPath, children, path_text
from raysafe.blocks.json_text import is_json_text, marked
from raysafe.blocks.layout import is_valid, list_parts
from raysafe.blocks.types import is_any_list, is_extension
from raysafe.errors import DataError
from raysafe.messages import printable
from raysafe.options import FieldName

_LISTS = (list, tuple)

# Gives the values of a field in place of the usual ones, or None to leave the field alone.
Special = Callable[[pa.Array, pa.Field, FieldPath], list[Any] | None]


class _EveryField(Container[FieldPath]):
    """The set of all paths."""

    def __contains__(self, path: object) -> bool:
        return True


EVERY_FIELD = _EveryField()


class NanoTime(datetime.time):
    """A time of day with the three digits that `datetime.time` has no room for."""

    nanosecond = 0

    def isoformat(self, timespec: str = "auto") -> str:
        if timespec != "auto" or not self.nanosecond:
            return super().isoformat(timespec)
        return f"{super().isoformat('microseconds')}{self.nanosecond:03}"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return time_of_day, (nanoseconds_of(self),)


def time_of_day(nanoseconds: int) -> datetime.time:
    seconds, rest = divmod(nanoseconds, 10**9)
    parts = seconds // 3600, seconds // 60 % 60, seconds % 60, rest // 1000
    if not rest % 1000:
        return datetime.time(*parts)
    time = NanoTime(*parts)
    time.nanosecond = rest % 1000
    return time


def nanoseconds_of(time: datetime.time) -> int:
    seconds = 3600 * time.hour + 60 * time.minute + time.second
    return 10**9 * seconds + 1000 * time.microsecond + int(getattr(time, "nanosecond", 0))


def to_values(
    array: pa.Array,
    field: pa.Field,
    path: FieldPath = (),
    special: Special | None = None,
    omitted: Container[FieldPath] = (),
) -> list[Any]:
    """Structs and maps become dicts. A null key is left out if its field is `omitted`."""
    if special and (values := special(array, field, path)) is not None:
        return values
    kind = field.type
    if is_extension(kind) and kind.storage_type.num_fields:
        return to_values(array.storage, field.with_type(kind.storage_type), path, special, omitted)
    if kind == pa.time64("ns"):
        return [None if n is None else time_of_day(n) for n in array.cast(pa.int64()).to_pylist()]
    if types.is_struct(kind):
        values = _dicts(array.flatten(), list(kind), len(array), path, special, omitted)
    elif is_any_list(kind) or types.is_map(kind):
        offsets, items = list_parts(array)
        keys, items = items.flatten() if types.is_map(kind) else (None, items)
        flat = to_values(items, children(kind)[0][1], (*path, None), special, omitted)
        flat = flat if keys is None else list(zip(keys.to_pylist(), flat, strict=True))
        values = [flat[start:stop] for start, stop in pairwise(offsets.tolist())]
        values = values if keys is None else list(map(dict, values))
    else:
        return _scalars(array)
    if array.null_count:
        return [v if ok else None for v, ok in zip(values, is_valid(array).tolist(), strict=True)]
    return values


def _scalars(array: pa.Array) -> list[Any]:
    """numpy is several times quicker than `to_pylist`, where it gives the same."""
    kind = array.type
    is_number = types.is_integer(kind) or types.is_float64(kind)
    if types.is_large_string(kind) or (is_number and not array.null_count):
        return list(array.to_numpy(zero_copy_only=False).tolist())
    return list(array.to_pylist())


def _dicts(
    arrays: list[pa.Array],
    fields: list[pa.Field],
    count: int,
    path: FieldPath,
    special: Special | None,
    omitted: Container[FieldPath],
) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for array, field in zip(arrays, fields, strict=True):
        name, is_sparse = field.name, array.null_count and (*path, field.name) in omitted
        if is_sparse and array.null_count == count:
            continue
        values = to_values(array, field, (*path, name), special, omitted)
        for row, value in zip(rows, values, strict=True):
            if not is_sparse or value is not None:
                row[name] = value
    return rows


def to_rows(
    table: pa.Table,
    schema: pa.Schema | None = None,
    special: Special | None = None,
    omitted: Container[FieldPath] = (),
) -> list[dict[str, Any]]:
    """`schema` may differ from the table's own in its marks."""
    fields = list(table.schema if schema is None else schema)
    return [
        row
        for batch in table.to_batches()
        for row in _dicts(batch.columns, fields, batch.num_rows, (), special, omitted)
    ]


def parsed_json_text(array: pa.Array, field: pa.Field, path: FieldPath) -> list[Any] | None:
    if not is_json_text(field):
        return None
    return [None if text is None else parse(text, path) for text in _scalars(array)]


def parse(text: str, path: FieldPath) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError):
        name, shown = printable(path_text(path)), printable(repr(text), 80)
        raise DataError(f"JSON-text field '{name}' holds {shown}: not JSON.") from None


def decode_table(table: pa.Table, json_fields: Iterable[FieldName] = ()) -> list[dict[str, Any]]:
    """The rows as dicts, with JSON-text fields parsed and maps as dicts."""
    return to_rows(table, marked(table.schema, json_fields), parsed_json_text)


def values_at(values: list[Any], path: FieldPath) -> list[Any]:
    """The values of one field in some rows. An absent key gives None."""
    for key in path:
        if key is None:
            values = [item for each in values if isinstance(each, _LISTS) for item in each]
        else:
            values = [each.get(key) for each in values if isinstance(each, dict)]
    return values
