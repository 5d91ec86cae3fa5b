"""The type rules: from a shape to Arrow fields, with the reason for each JSON-text field."""

from collections.abc import Callable

import pyarrow as pa

from raysafe.advice import argument
from raysafe.blocks.fields import FieldPath
from raysafe.blocks.json_text import json_text_field
from raysafe.errors import DataError
from raysafe.options import MAX_FIELDS, MAX_TYPED_DEPTH
from raysafe.schema import shape as kind
from raysafe.schema.shape import Place, Shape, conflicts

# The last sentence of an error about too many fields. Making an index leaves it out.
OR_CHOOSE_COLUMNS = f" Or read only some columns, with {argument('columns')}."

_NAMES = (
    (kind.HUGE, "an integer beyond 64 bits"),
    (kind.UNSIGNED, "an integer from 2^63 up"),
    (kind.WIDE, "an integer beyond 2^53"),
    (kind.NEGATIVE, "a negative integer"),
    (kind.INT, "an integer"),
    (kind.FLOAT, "a float"),
    (kind.STRING, "a string"),
    (kind.BOOL, "a boolean"),
    (kind.ARRAY, "an array"),
    (kind.OBJECT, "an object"),
)
_SCALARS = (
    (kind.FLOAT, pa.float64()),
    (kind.UNSIGNED, pa.uint64()),
    (kind.INT, pa.int64()),
    (kind.BOOL, pa.bool_()),
)


def resolve(
    columns: dict[str, Shape], max_keys: int, describe: Callable[[Place], str]
) -> tuple[pa.Schema, dict[FieldPath, str]]:
    """The schema, and why each JSON-text field in it is one."""
    reasons: dict[FieldPath, str] = {}
    count = 0

    def field(name: str, path: FieldPath, shape: Shape) -> pa.Field:
        nonlocal count
        if (count := count + 1) > MAX_FIELDS:
            raise too_many_fields()
        if shape.is_text or (shape.kinds == kind.OBJECT and not shape.keys):
            reasons[path] = _reason(shape, max_keys, describe)
            return json_text_field(name)
        if shape.keys:
            children = [field(key, (*path, key), s) for key, s in shape.keys.items()]
            return pa.field(name, pa.struct(children))
        if shape.item is not None:
            return pa.field(name, pa.large_list(field("item", (*path, None), shape.item)))
        matches = (scalar for bit, scalar in _SCALARS if shape.kinds & bit)
        return pa.field(name, next(matches, pa.large_string()))

    return pa.schema([field(name, (name,), shape) for name, shape in columns.items()]), reasons


def too_many_fields() -> DataError:
    return DataError(
        f"The input has more than {MAX_FIELDS:,} nested fields. Lower "
        f"{argument('max_struct_keys')}, so that objects keyed by data become JSON text."
        f"{OR_CHOOSE_COLUMNS}"
    )


def _reason(shape: Shape, max_keys: int, describe: Callable[[Place], str]) -> str:
    if not shape.is_text:
        return "only empty objects"
    if not shape.firsts:
        return "it is JSON text in the output"
    firsts, seen = [], 0
    for first in shape.firsts:  # Up to the value that brought the conflict.
        firsts.append(first)
        if conflicts(seen := seen | first.kinds):
            break
    if seen & kind.CROWDED:
        return f"more than {max_keys:,} distinct keys"
    last = firsts[-1]
    if seen & kind.DEEP:
        return f"nested below depth {MAX_TYPED_DEPTH} at {describe(last.place)}"
    earlier = [first for first in firsts[:-1] if conflicts(first.kinds | last.kinds)]
    culprits = [last] if conflicts(last.kinds) else [earlier[0], last]
    return " and ".join(
        f"{next(name for bit, name in _NAMES if kinds & bit)} at {describe(place)}"
        for kinds, place in culprits
    )
