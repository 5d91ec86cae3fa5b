"""Give the values that a function returned the types that their column had, where they fit."""

from collections.abc import Sequence

import pyarrow as pa
from pyarrow import types

from raysafe.blocks.absence import is_marked
from raysafe.blocks.convert import convert
from raysafe.blocks.fields import children
from raysafe.blocks.layout import list_parts
from raysafe.blocks.types import (
    is_any_list,
    is_bytes,
    is_extension,
    is_text,
    large_field,
    large_type,
    with_fields,
)
from raysafe.errors import SchemaError
from raysafe.schema.promotion import are_of_one_family


def restored(found: Sequence[pa.Array], before: pa.Field) -> pa.Field:
    """The field as it was, as far as the values that were `found` come back equal from it.

    A field whose values do not, such as 0.1 for `float32`, gets the type that they show. The keys
    that are marked as absent stay, although no row may have them.
    """
    kind, own = before.type, found[0].type
    if types.is_null(own) or own == kind:
        return before
    if is_extension(kind):
        stored = before.with_type(kind.storage_type)
        if restored(found, stored) == stored:
            return before
    elif types.is_struct(own) and types.is_struct(kind):
        return before.with_type(pa.struct(_keys(found, kind)))
    elif is_any_list(own) and is_any_list(kind):
        items = [list_parts(array)[1] for array in found]
        item = restored(items, kind.value_field)
        return before.with_type(with_fields(kind, [item]))
    elif types.is_map(own) and types.is_map(kind):
        entries = [list_parts(array)[1] for array in found]
        keys = restored([each.field(0) for each in entries], kind.key_field)
        item = restored([e.field(1) for e in entries], children(kind)[0][1])
        return before.with_type(pa.map_(keys.with_nullable(False), item))
    elif _holds(kind.value_type if types.is_dictionary(kind) else kind, found):
        return before
    return pa.field(before.name, large_type(own))


def _keys(found: Sequence[pa.Array], kind: pa.DataType) -> list[pa.Field]:
    known, fields = {field.name: field for field in kind}, {}
    values = [array.flatten() for array in found]
    for at, field in enumerate(found[0].type):
        fields[field.name] = large_field(field)
        if field.name in known:
            fields[field.name] = restored([each[at] for each in values], known[field.name])
    if any(map(is_marked, known.values())):
        fields = {n: f for n, f in known.items() if n in fields or is_marked(f)} | fields
    return list(fields.values())


def _holds(kind: pa.DataType, found: Sequence[pa.Array]) -> bool:
    own = found[0].type
    if any(is_such(kind) and is_such(own) for is_such in (is_text, is_bytes)):
        return True
    is_whole_float = types.is_floating(kind) and types.is_integer(own)
    is_date = types.is_date64(kind) and own == pa.timestamp("ms")  # numpy has one dtype for both.
    if not (kind == own or is_whole_float or is_date or are_of_one_family([kind, own])):
        return False
    try:
        for array in found:
            convert(array, kind, "")
    except SchemaError:
        return False
    return True
