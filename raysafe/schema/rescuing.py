"""Give fields of a table the types that an output keeps, and move misfits into `_rescued`."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, is_within, map_fields, path_text, walk_fields
from raysafe.blocks.values import parsed_json_text, to_values
from raysafe.errors import SchemaError
from raysafe.messages import printable
from raysafe.schema.fitting import fitted
from raysafe.schema.from_values import CANNOT_CONVERT, array_of
from raysafe.schema.merge import normalized
from raysafe.schema.rescued import Rescued, Trail, with_rescued

Targets = Mapping[FieldPath, pa.Field]
_Misfits = list[Rescued]


def with_kept_types(table: pa.Table, targets: Targets) -> pa.Table:
    """The table with these fields in the types that `targets` has for them."""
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
        return parsed_json_text(array, field, path) if is_within(path, targets) else None

    for name in {str(path[0]) for path in targets}:
        field, index = table.schema.field(name), table.schema.get_field_index(name)
        chunks = (to_values(c, field, (name,), parsed_in_targets) for c in table[name].chunks)
        values = [
            _sift(value, (name,), (name,), targets, its_misfits)
            for value, its_misfits in zip((v for c in chunks for v in c), misfits, strict=True)
        ]
        try:
            column = array_of(values, wanted.field(name))
        except CANNOT_CONVERT as error:
            names = ", ".join(map(path_text, targets))
            raise SchemaError(printable(f"Cannot keep the type of {names}: {error}")) from None
        table = table.set_column(index, wanted.field(name), column)
    return with_rescued(table, misfits) if any(misfits) else table


def _sift(value: Any, path: FieldPath, trail: Trail, targets: Targets, misfits: _Misfits) -> Any:
    """Goes down to the targets."""
    if path in targets:
        return fitted(value, targets[path], trail, misfits)
    if value is None or not any(target[: len(path)] == path for target in targets):
        return value
    if isinstance(value, list):
        return [
            _sift(item, (*path, None), (*trail, at), targets, misfits)
            for at, item in enumerate(value)
        ]
    is_map = any(target[: len(path) + 1] == (*path, None) for target in targets)
    return {
        key: _sift(item, (*path, None if is_map else key), (*trail, str(key)), targets, misfits)
        for key, item in value.items()
    }
