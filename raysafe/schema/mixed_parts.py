"""Mixed scalars in data that is in Arrow already, where each part has one kind in a field."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, arrays_at, map_fields, walk_fields
from raysafe.blocks.json_text import is_json_text, json_text_field, json_text_paths
from raysafe.schema.merge import Part
from raysafe.schema.mixed import KeptKinds
from raysafe.schema.promotion import kinds_of_type
from raysafe.schema.rescued import RESCUED
from raysafe.schema.tally import SCALAR_BITS, ValueKind


class KindCount(NamedTuple):
    """How many values of one kind a field has."""

    path: FieldPath
    kind: ValueKind
    values: int


def kind_of_field(field: pa.Field) -> ValueKind | None:
    """The kind of scalar that a field holds. None for JSON text, containers, times and the like."""
    kinds = 0 if is_json_text(field) else kinds_of_type(field.type)
    return next((kind for kind, bits in SCALAR_BITS.items() if kinds & bits), None)


def mixed_paths(parts: Sequence[Part], merged: pa.Schema) -> list[FieldPath]:
    """The fields that are JSON text in `merged` because the parts have different scalars there."""
    found: dict[FieldPath, set[ValueKind | None]] = {p: set() for p in json_text_paths(merged)}
    found.pop((RESCUED,), None)
    for part in parts:
        for path, field in walk_fields(part.schema):
            if path in found and part.facts.get(path) != 0 and not pa.types.is_null(field.type):
                found[path].add(kind_of_field(field))
    return [path for path, kinds in found.items() if None not in kinds and len(kinds) > 1]


def count_values(table: pa.Table, paths: Iterable[FieldPath]) -> Iterator[KindCount]:
    """For those of these fields in which the table has scalars."""
    fields = dict(walk_fields(table.schema))
    for path in paths:
        if path in fields and (kind := kind_of_field(fields[path])):
            count = sum(len(array) - array.null_count for array in arrays_at(table, path))
            if count:
                yield KindCount(path, kind, count)


def rescued_parts(parts: Sequence[Part], kept: KeptKinds) -> list[Part]:
    """The parts as they are once the values of other kinds have moved into `_rescued`."""

    def without_misfits(path: FieldPath, field: pa.Field) -> pa.Field | None:
        if path == (RESCUED,):
            return None
        is_misfit = path in kept and kind_of_field(field) not in (None, kept[path])
        return pa.field(field.name, pa.null()) if is_misfit else field

    result = [Part(map_fields(part.schema, without_misfits), part.facts) for part in parts]
    return [*result, Part(pa.schema([json_text_field(RESCUED)]), {})]
