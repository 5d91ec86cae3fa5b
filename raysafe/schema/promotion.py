"""The one table of which scalar types merge into which.

| Types                                 | Merge into                                             |
|---------------------------------------|--------------------------------------------------------|
| integers                              | the narrowest that holds them; uint64 only from 2^63 up |
| floats                                | the widest                                             |
| integers up to 2^53, and floats       | float64                                                |
| decimals                              | one with the digits of both, on each side of the point |
| timestamps, all with a zone or none   | the finest unit, and so do times, durations and dates  |
| timestamps of several zones           | the same instants in UTC                               |
| a dictionary, and another type        | what the dictionary's values merge into                |

Every other pair is a conflict. Which kinds of JSON value conflict is told by `shape.conflicts`,
which this table calls for its numbers.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

from raysafe.blocks.types import is_any_list, is_number, is_text
from raysafe.schema import shape as bits
from raysafe.schema.shape import conflicts, integer_kinds, kinds_of

FOREIGN = bits.DEEP  # Stands for a type that JSON lacks, such as a time. It goes with no other.
_FAMILIES = (
    types.is_integer,
    types.is_floating,
    types.is_decimal,
    types.is_timestamp,
    types.is_time,
    types.is_duration,
    types.is_date,
    types.is_large_string,
)


class TypeAndKinds(NamedTuple):
    """A type, and the kinds of the values that it holds, if those are known."""

    type: pa.DataType
    kinds: int | None = None


def promoted(held: Sequence[TypeAndKinds]) -> pa.DataType | None:
    """The type that holds the values of all these large types. None if they conflict."""
    if all(each.type == held[0].type for each in held):
        return held[0].type
    kinds = [_values_type(each.type) for each in held]
    if not all(map(is_number, kinds)):
        return _widest(kinds)
    together = 0
    for each in held:
        together |= kinds_of_type(each.type, each.kinds)
    if conflicts(together):
        return None
    if together & bits.FLOAT:
        return _widest(kinds) or pa.float64()
    if pa.uint64() in kinds:
        return pa.uint64() if together & bits.UNSIGNED else pa.int64()
    return _widest(kinds)


def kinds_of_any(value: Any) -> int:
    """The kinds of a Python value that is not null, also of one that JSON lacks."""
    return kinds_of(value) if type(value) in (str, bool, int, float, list, dict) else FOREIGN


def kinds_of_type(kind: pa.DataType, known: int | None = None) -> int:
    """The kinds of value in a field of this type. `known` are those found in its values."""
    kind = _values_type(kind)
    if known == 0:
        return 0
    if types.is_integer(kind):
        return known or integer_kinds(2**63 if types.is_uint64(kind) else 0)
    for is_such, kinds in (
        (is_text, bits.STRING),
        (types.is_boolean, bits.BOOL),
        (types.is_floating, bits.FLOAT),
        (is_any_list, bits.ARRAY),
        (types.is_struct, bits.OBJECT),
    ):
        if is_such(kind):
            return kinds
    return FOREIGN


def are_of_one_family(kinds: Sequence[pa.DataType]) -> bool:
    """Whether the types differ only in their width, unit or zone."""
    return any(all(map(is_such, kinds)) for is_such in _FAMILIES)


def _values_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if types.is_dictionary(kind) else kind


def _widest(kinds: list[pa.DataType]) -> pa.DataType | None:
    if all(kind == kinds[0] for kind in kinds):
        return kinds[0]
    if not are_of_one_family(kinds):
        return None
    zones = {getattr(kind, "tz", None) for kind in kinds}
    if len(zones) > 1 and None not in zones:
        kinds = [pa.timestamp(kind.unit, "UTC") for kind in kinds]
    try:
        schemas = [pa.schema([("", each)]) for each in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:  # Such as times with and without a zone.
        return None
