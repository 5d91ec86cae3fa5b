"""How many values of each kind a field holds, and where the first of each stands."""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, arrays_at, walk_fields
from raysafe.blocks.json_text import is_json_text
from raysafe.schema import shape as bits
from raysafe.schema.promotion import FOREIGN, kinds_of_type

STRAYS_AT_MOST_ONE_IN = 20


class ValueKind(Enum):
    """A kind of JSON value. Of two that are equally frequent, the earlier one here is kept."""

    STRING = "string"
    NUMBER = "number"
    BOOLEAN = "boolean"
    ARRAY = "array"
    OBJECT = "object"
    OTHER = "other value"  # One that JSON lacks, such as a time.


KIND_OF_VALUE = {
    str: ValueKind.STRING,
    int: ValueKind.NUMBER,
    float: ValueKind.NUMBER,
    bool: ValueKind.BOOLEAN,
    list: ValueKind.ARRAY,
    dict: ValueKind.OBJECT,
}
_KIND_BY_START = {'"': ValueKind.STRING, "[": ValueKind.ARRAY, "{": ValueKind.OBJECT}
_KIND_BY_START |= dict.fromkeys("tf", ValueKind.BOOLEAN)
SCALARS = {ValueKind.STRING, ValueKind.NUMBER, ValueKind.BOOLEAN}
# The bits that a shape has for each kind.
BITS_OF_KIND = {
    ValueKind.STRING: bits.STRING,
    ValueKind.NUMBER: bits.NUMBER,
    ValueKind.BOOLEAN: bits.BOOL,
    ValueKind.ARRAY: bits.ARRAY,
    ValueKind.OBJECT: bits.OBJECT,
    ValueKind.OTHER: FOREIGN,
}


class Seen(NamedTuple):
    """The values of one kind in one field."""

    values: int  # How many there are.
    where: str  # Such as "first at a.jsonl, line 2".

    def after(self, earlier: "Seen | None") -> "Seen":
        """These values together with the earlier ones, whose place is kept."""
        return self if earlier is None else Seen(earlier.values + self.values, earlier.where)


class KindCount(NamedTuple):
    """How many values of one kind a field has."""

    path: FieldPath
    kind: ValueKind
    values: int


class Tally:
    """The values of some fields, by kind. They are added in the order of the input."""

    def __init__(self, paths: Iterable[FieldPath]) -> None:
        self.by_field: dict[FieldPath, dict[ValueKind, Seen]] = {path: {} for path in paths}

    def add(self, path: FieldPath, kind: ValueKind, seen: Seen) -> None:
        self.by_field[path][kind] = seen.after(self.by_field[path].get(kind))

    def add_all(self, counts: Iterable[KindCount], where: str) -> None:
        for path, kind, values in counts:
            self.add(path, kind, Seen(values, where))

    def values(self, path: FieldPath, kind: ValueKind) -> int:
        seen = self.by_field[path].get(kind)
        return 0 if seen is None else seen.values

    def others(self, path: FieldPath, kind: ValueKind) -> int:
        """How many of the field's values are not of this kind."""
        return sum(self.values(path, other) for other in ValueKind if other is not kind)

    def has_strays(self, path: FieldPath) -> bool:
        others = self.others(path, ValueKind.STRING)
        return others * STRAYS_AT_MOST_ONE_IN <= others + self.values(path, ValueKind.STRING)


def kind_of_field(field: pa.Field) -> ValueKind | None:
    """The kind of value that a field holds. None for JSON text and for the null type."""
    if is_json_text(field) or pa.types.is_null(field.type):
        return None
    kinds = kinds_of_type(field.type)
    return next(kind for kind, own in BITS_OF_KIND.items() if kinds & own)


def count_values(table: pa.Table, paths: Iterable[FieldPath]) -> Iterator[KindCount]:
    """For those of these fields in which the table has values."""
    fields = dict(walk_fields(table.schema))
    for path in paths:
        for array in arrays_at(table, path) if path in fields else ():
            if is_json_text(fields[path]):
                firsts = Counter(text.lstrip()[:1] for text in array.drop_null().to_pylist())
                for first, count in firsts.items():
                    yield KindCount(path, _KIND_BY_START.get(first, ValueKind.NUMBER), count)
            elif array.null_count < len(array) and (kind := kind_of_field(fields[path])):
                yield KindCount(path, kind, len(array) - array.null_count)
