"""Give fields of a table the types that an output keeps, and move misfits into `_rescued`."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from pyarrow import types

from raysafe.blocks.fields import FieldPath, children, map_fields, path_text, walk_fields
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.to_json import json_bytes
from raysafe.blocks.values import parsed_json_text, to_values
from raysafe.errors import SchemaError
from raysafe.messages import printable
from raysafe.schema import shape as bits
from raysafe.schema.comparison import kinds_of_any, kinds_of_type
from raysafe.schema.merge import normalized
from raysafe.schema.mixed_parts import Trail, with_rescued

Targets = Mapping[FieldPath, pa.Field]
_Misfits = list[tuple[Trail, Any]]


def sifted(table: pa.Table, targets: Targets) -> pa.Table:
    own = normalized(table.schema)
    fields = dict(walk_fields(own))
    targets = {
        path: each
        for path, each in targets.items()
        if path in fields and not fields[path].equals(each, check_metadata=True)
    }
    if not targets:
        return table
    wanted = map_fields(own, lambda path, field: targets.get(path, field))
    misfits: list[_Misfits] = [[] for _ in range(table.num_rows)]

    def parsed_in_targets(array: pa.Array, field: pa.Field, path: FieldPath) -> list[Any] | None:
        is_inside = any(path[: len(target)] == target for target in targets)
        return parsed_json_text(array, field, path) if is_inside else None

    for name in {str(path[0]) for path in targets}:
        field, index = table.schema.field(name), table.schema.get_field_index(name)
        chunks = (to_values(c, field, (name,), parsed_in_targets) for c in table[name].chunks)
        values = [
            _sift(value, (name,), (name,), targets, its_misfits)
            for value, its_misfits in zip((v for c in chunks for v in c), misfits, strict=True)
        ]
        try:
            column = pa.array(values, wanted.field(name).type)
        except (pa.ArrowException, TypeError, ValueError) as error:
            names = ", ".join(map(path_text, targets))
            raise SchemaError(printable(f"Cannot keep the type of {names}: {error}")) from None
        table = table.set_column(index, wanted.field(name), column)
    return with_rescued(table, misfits) if any(misfits) else table


def _sift(value: Any, path: FieldPath, trail: Trail, targets: Targets, misfits: _Misfits) -> Any:
    """Goes down to the targets."""
    if path in targets:
        return _fitted(value, targets[path], trail, misfits)
    if value is None or not any(target[: len(path)] == path for target in targets):
        return value
    if isinstance(value, list):
        return [
            _sift(item, (*path, None), (*trail, str(at)), targets, misfits)
            for at, item in enumerate(value)
        ]
    is_map = any(target[: len(path) + 1] == (*path, None) for target in targets)
    return {
        key: _sift(item, (*path, None if is_map else key), (*trail, str(key)), targets, misfits)
        for key, item in value.items()
    }


def _fitted(value: Any, field: pa.Field, trail: Trail, misfits: _Misfits) -> Any:
    if value is None:
        return None
    if is_json_text(field):
        return json_bytes(value).decode()
    if not _fits(kinds_of_any(value), field.type):
        misfits.append((trail, value))
        return None
    inner = dict(children(field.type))
    if isinstance(value, list):
        return [
            _fitted(item, inner[None], (*trail, str(at)), misfits) for at, item in enumerate(value)
        ]
    if isinstance(value, dict):
        extra = (key for key in value if key not in inner and value[key] is not None)
        misfits += [((*trail, key), value[key]) for key in extra]
        return {
            key: _fitted(item, inner[key], (*trail, key), misfits)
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
