"""Fit a Python value to a field, and set apart what the field's type cannot hold."""

from typing import Any

import pyarrow as pa
from pyarrow import types

from raysafe.blocks.fields import children
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.to_json import json_bytes
from raysafe.schema import shape as bits
from raysafe.schema.promotion import kinds_of_any, kinds_of_type
from raysafe.schema.rescued import Rescued, Trail


def fitted(value: Any, field: pa.Field, trail: Trail, misfits: list[Rescued]) -> Any:
    """The value with its JSON text encoded. Each misfit in it is null, and goes into `misfits`."""
    if value is None:
        return None
    if is_json_text(field):
        return json_bytes(value).decode()
    if not _fits(kinds_of_any(value), field.type):
        misfits.append(Rescued(trail, json_bytes(value)))
        return None
    inner = dict(children(field.type))
    if isinstance(value, list):
        return [fitted(item, inner[None], (*trail, at), misfits) for at, item in enumerate(value)]
    if isinstance(value, dict):
        extra = (key for key in value if key not in inner and value[key] is not None)
        misfits += [Rescued((*trail, key), json_bytes(value[key])) for key in extra]
        return {
            key: fitted(item, inner[key], (*trail, key), misfits)
            for key, item in value.items()
            if key in inner
        }
    return value


def _fits(kinds: int, kind: pa.DataType) -> bool:
    if types.is_floating(kind):
        return not bits.conflicts(kinds | bits.FLOAT)
    if types.is_integer(kind):
        beyond = bits.NEGATIVE if types.is_uint64(kind) else bits.UNSIGNED
        return bool(kinds & bits.INT) and not kinds & (beyond | bits.HUGE)
    return kinds == kinds_of_type(kind)
