"""How many values of each kind a field holds, and where the first of each stands."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from raysafe.blocks.fields import FieldPath
from raysafe.schema import shape as bits


class ValueKind(Enum):
    """A kind of JSON value. Of two that are equally frequent, the earlier one here is kept."""

    STRING = "string"
    NUMBER = "number"
    BOOLEAN = "boolean"
    ARRAY = "array"
    OBJECT = "object"


KIND_OF_VALUE = {
    str: ValueKind.STRING,
    int: ValueKind.NUMBER,
    float: ValueKind.NUMBER,
    bool: ValueKind.BOOLEAN,
    list: ValueKind.ARRAY,
    dict: ValueKind.OBJECT,
}
# Each kind of scalar, with the bits that a shape has for it.
SCALAR_BITS = {
    ValueKind.STRING: bits.STRING,
    ValueKind.NUMBER: bits.NUMBER,
    ValueKind.BOOLEAN: bits.BOOL,
}


class Seen(NamedTuple):
    """The values of one kind in one field."""

    values: int | None  # How many there are. None: they were not counted.
    where: str  # Such as "first at a.jsonl, line 2".

    def after(self, earlier: "Seen | None") -> "Seen":
        """These values together with the earlier ones, whose place is kept."""
        if earlier is None:
            return self
        if earlier.values is None and self.values is None:
            return earlier
        return Seen((earlier.values or 0) + (self.values or 0), earlier.where)


class Tally:
    """The values of some fields, by kind. They are added in the order of the input."""

    def __init__(self, paths: Iterable[FieldPath]) -> None:
        self.by_field: dict[FieldPath, dict[ValueKind, Seen]] = {path: {} for path in paths}

    def add(self, path: FieldPath, kind: ValueKind, seen: Seen) -> None:
        self.by_field[path][kind] = seen.after(self.by_field[path].get(kind))

    def values(self, path: FieldPath, kind: ValueKind) -> int:
        seen = self.by_field[path].get(kind)
        return 0 if seen is None else seen.values or 0

    def others(self, path: FieldPath, kind: ValueKind) -> int:
        """How many of the field's values are not of this kind."""
        return sum(self.values(path, other) for other in ValueKind if other is not kind)
