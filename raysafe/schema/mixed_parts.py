"""`on_mixed_types` for data that is in Arrow already, where each part has one kind in a field."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, arrays_at, map_fields, walk_fields
from raysafe.blocks.json_text import json_text_field, json_text_paths
from raysafe.blocks.layout import text_array
from raysafe.blocks.to_json import json_bytes
from raysafe.blocks.values import decode_table
from raysafe.schema.merge import Part
from raysafe.schema.mixed import RESCUED, KeptKinds, Kind, kind_of_field
from raysafe.schema.reconcile import reconciled

Trail = tuple[str, ...]  # The keys that lead to a value, with a list's index as a key.


class KindCount(NamedTuple):
    """How many values of one kind a field has."""

    path: FieldPath
    kind: Kind
    values: int


def kinds_by_part(parts: Sequence[Part], merged: pa.Schema) -> dict[FieldPath, list[Kind | None]]:
    """For each field that is JSON text once merged, the kind in each part that may have values."""
    found: dict[FieldPath, list[Kind | None]] = {path: [] for path in json_text_paths(merged)}
    for part in parts:
        for path, field in walk_fields(part.schema):
            if path in found and part.facts.get(path) != 0 and not pa.types.is_null(field.type):
                found[path].append(kind_of_field(field))
    return found


def mixed_paths(parts: Sequence[Part], merged: pa.Schema) -> list[FieldPath]:
    found = kinds_by_part(parts, merged)
    found.pop((RESCUED,), None)
    return [path for path, kinds in found.items() if None not in kinds and len(set(kinds)) > 1]


def count_values(table: pa.Table, paths: Iterable[FieldPath]) -> Iterator[KindCount]:
    """For those of these fields in which the table has scalars."""
    fields = dict(walk_fields(table.schema))
    for path in paths:
        if path in fields and (kind := kind_of_field(fields[path])):
            count = sum(len(array) - array.null_count for array in arrays_at(table, path))
            if count:
                yield KindCount(path, kind, count)


def rescued_parts(parts: Sequence[Part], kept: KeptKinds) -> list[Part]:
    """What is to be merged once the parts have gone through `rescued_tables`."""
    result = []
    for part in parts:
        fields = [field for field in _without_misfits(part.schema, kept) if field.name != RESCUED]
        result.append(Part(pa.schema(fields), part.facts))
    return [*result, Part(pa.schema([json_text_field(RESCUED)]), {})]


def rescued_tables(table: pa.Table, kept: KeptKinds) -> Iterator[pa.Table]:
    """Values of another kind than the kept one move into `_rescued`, in their places in the row."""
    moved = _misfits(table.schema, kept)
    if not moved:
        yield table
        return
    names = {str(path[0]) for path in moved}
    rows = decode_table(table.select([name for name in table.column_names if name in names]))
    found = [[each for path in moved for each in _found_at(row, path, ())] for row in rows]
    table = with_rescued(table, found)
    yield from reconciled(table, _without_misfits(table.schema, kept))


def with_rescued(table: pa.Table, misfits: Sequence[Sequence[tuple[Trail, Any]]]) -> pa.Table:
    """Add each row's misfits to what `_rescued` holds of it."""
    earlier = [None] * table.num_rows
    if RESCUED in table.column_names:
        earlier = [row[RESCUED] for row in decode_table(table.select([RESCUED]))]
        table = table.drop_columns(RESCUED)
    texts = text_array(list(map(_rescued_text, earlier, misfits)))
    return table.append_column(json_text_field(RESCUED), texts)


def _misfits(schema: pa.Schema, kept: KeptKinds) -> list[FieldPath]:
    if not kept:
        return []
    fields = walk_fields(schema)
    return [p for p, field in fields if p in kept and kind_of_field(field) not in (None, kept[p])]


def _without_misfits(schema: pa.Schema, kept: KeptKinds) -> pa.Schema:
    moved = set(_misfits(schema, kept))
    return map_fields(
        schema, lambda p, field: pa.field(field.name, pa.null()) if p in moved else field
    )


def _rescued_text(earlier: Any, misfits: Sequence[tuple[Trail, Any]]) -> bytes:
    """As the reader has it: {"a":{"0":5}} for the first item of the list `a`."""
    tree = earlier
    if not isinstance(tree, dict):
        tree = {} if tree is None else {RESCUED: tree}
    for trail, value in misfits:
        branch = tree
        for step in trail[:-1]:
            branch = branch.setdefault(step, {})
        branch[trail[-1]] = value
    return json_bytes(tree) if tree else b""


def _found_at(value: Any, path: FieldPath, trail: Trail) -> Iterator[tuple[Trail, Any]]:
    if value is None:
        return
    if not path:
        yield trail, value
    elif path[0] is not None:
        yield from _found_at(value[path[0]], path[1:], (*trail, path[0]))
    else:
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _found_at(item, path[1:], (*trail, str(step)))
