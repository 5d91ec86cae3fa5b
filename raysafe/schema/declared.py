"""Types that the user gives, as they are read."""

import re
from typing import Any

import pyarrow as pa
from pyarrow import types

from raysafe.blocks.absence import unmarked
from raysafe.blocks.json_text import is_json_text, json_text_field
from raysafe.blocks.types import child_fields, is_any_list, is_text, large_type, with_fields
from raysafe.errors import OptionError
from raysafe.messages import child_path, listed, printable

_LEAVES = (
    types.is_boolean,
    types.is_integer,
    types.is_float32,
    types.is_float64,
    types.is_decimal,
    types.is_large_string,
    types.is_large_binary,
    types.is_timestamp,
    types.is_date,
    types.is_time,
    types.is_duration,
)
_EPOCH_SECONDS = {b"raysafe.epoch": b"s"}
# Such as list<float32> or list<float32, 768>. Arrow prints fixed_size_list<item: float>[768].
_LIST = re.compile(
    r"(?:large_|fixed_size_)?list<(?:item: )?(?P<item>.+?)(?:, *(?P<size>\d+))?>"
    r"(?:\[(?P<arrows_size>\d+)\])?"
)


def counts_epoch_seconds(field: pa.Field) -> bool:
    """Whether a timestamp's numbers are seconds, whatever its unit."""
    return (
        types.is_timestamp(field.type) and _EPOCH_SECONDS.items() <= (field.metadata or {}).items()
    )


def normalize(schema: pa.Schema) -> pa.Schema:
    """The schema as it is read: large, nullable and free of the null type."""
    return pa.schema(_fields(list(unmarked(schema)), ""), schema.metadata)


def _fields(fields: list[pa.Field], parent: str) -> list[pa.Field]:
    if len({field.name for field in fields}) < len(fields):
        raise OptionError(f"The schema repeats a name among {listed(f.name for f in fields)}.")
    return [declared_field(field, child_path(parent, field.name)) for field in fields]


def declared_field(field: pa.Field, path: str) -> pa.Field:
    kind = field.type
    if is_json_text(field) or kind == pa.struct([]):
        return json_text_field(field.name)
    if types.is_null(kind):
        kind = pa.large_string()
    elif types.is_struct(kind):
        kind = pa.struct(_fields(child_fields(kind), path))
    elif is_any_list(kind):
        kind = large_type(with_fields(kind, [declared_field(kind.value_field, f"{path}[]")]))
    elif types.is_map(kind) and is_text(kind.key_type):
        kind = pa.map_(pa.large_string(), declared_field(kind.item_field, f"{path}[]"))
    elif types.is_dictionary(kind) and is_text(kind.value_type):
        kind = large_type(kind)
    elif not any(test(kind := large_type(kind)) for test in _LEAVES):
        raise OptionError(printable(f"Field '{path}' is declared {kind}: JSON has no such values."))
    return pa.field(field.name, kind, metadata=field.metadata)


def field_of(name: str, kind: Any) -> pa.Field:
    """A field from a pyarrow type, or from a name such as "json", "int32" or "timestamp[s]"."""
    if isinstance(kind, pa.DataType):
        return pa.field(name, kind)
    if kind == "json":
        return json_text_field(name)
    try:
        if items := _LIST.fullmatch(kind):
            size = int(items["size"] or items["arrows_size"] or -1)
            return pa.field(name, pa.list_(field_of("item", items["item"]), size))
        if epoch := re.fullmatch(r"(timestamp\[.*), *epoch=s\]", kind):
            return field_of(name, f"{epoch[1]}]").with_metadata(_EPOCH_SECONDS)
        if zoned := re.fullmatch(r"timestamp\[(\w+), *(?:tz=)?(.+)\]", kind):
            return pa.field(name, pa.timestamp(*zoned.groups()))
        if digits := re.fullmatch(r"decimal(32|64|128|256|)\((\d+), *(-?\d+)\)", kind):
            make = getattr(pa, f"decimal{digits[1] or 128}")
            return pa.field(name, make(int(digits[2]), int(digits[3])))
        return pa.field(name, pa.type_for_alias(kind))
    except (ValueError, TypeError, OverflowError):
        raise OptionError(
            f"{printable(repr(kind))} is no type. Give a pyarrow type, or a name such as "
            '"json", "int32", "timestamp[s]", "timestamp[us, tz=UTC]", "timestamp[us, epoch=s]", '
            '"decimal128(9, 2)", "list<float32>" or "list<float32, 768>".'
        ) from None
