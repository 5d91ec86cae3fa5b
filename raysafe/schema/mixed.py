"""Fields that hold only scalars, of more than one kind: what `on_mixed_types` is about."""

from collections.abc import Iterator, Mapping
from enum import Enum
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

from raysafe.advice import cure, field_name
from raysafe.blocks.fields import FieldPath, path_text
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.types import is_number, is_text
from raysafe.errors import SchemaError
from raysafe.messages import counted, printable
from raysafe.schema import shape as bits
from raysafe.schema.shape import Shape, conflicts


class Kind(Enum):
    """A kind of scalar. Of two that are equally frequent, the earlier one here is kept."""

    STRING = "string"
    NUMBER = "number"
    BOOLEAN = "boolean"


RESCUED = "_rescued"
KIND_OF_VALUE = {str: Kind.STRING, int: Kind.NUMBER, float: Kind.NUMBER, bool: Kind.BOOLEAN}
_BITS = {Kind.STRING: bits.STRING, Kind.NUMBER: bits.NUMBER, Kind.BOOLEAN: bits.BOOL}
_LEAST_BITS = _BITS | {Kind.NUMBER: bits.INT}


class Seen(NamedTuple):
    """The values of one kind in one field."""

    values: int | None  # How many. None: they were not counted.
    where: str  # Such as "first at a.jsonl, line 2".


Census = dict[FieldPath, dict[Kind, Seen]]
KeptKinds = Mapping[FieldPath, Kind]


def kind_of_field(field: pa.Field) -> Kind | None:
    """None for JSON text, containers, and types such as times."""
    kind = field.type.value_type if types.is_dictionary(field.type) else field.type
    if is_json_text(field):
        return None
    if is_text(kind):
        return Kind.STRING
    if is_number(kind):
        return Kind.NUMBER
    return Kind.BOOLEAN if types.is_boolean(kind) else None


def scalar_fields(columns: Mapping[str, Shape]) -> Iterator[tuple[FieldPath, set[Kind]]]:
    """Each field that holds no array and no object, with the kinds that it does hold."""

    def walk(path: FieldPath, shape: Shape) -> Iterator[tuple[FieldPath, set[Kind]]]:
        if not shape.kinds & (bits.ARRAY | bits.OBJECT):
            yield path, {kind for kind in Kind if shape.kinds & _BITS[kind]}
        if shape.item is not None:
            yield from walk((*path, None), shape.item)
        for key, inner in shape.keys.items():
            yield from walk((*path, key), inner)

    for name, shape in columns.items():
        yield from walk((name,), shape)


def shapes_of_kept_kinds(columns: Mapping[str, Shape], kept: KeptKinds) -> dict[FieldPath, Shape]:
    """The shapes that those fields would have if they held no other kind."""
    shapes = {}
    for path, kind in kept.items():
        shape = Shape(keys=dict(columns))
        for key in path:
            shape = shape.keys[key] if key is not None else shape.item or Shape()
        kinds = shape.kinds & _BITS[kind]
        firsts = [first for first in shape.firsts if first.kinds & kinds]
        shapes[path] = Shape(kinds or _LEAST_BITS[kind], firsts, is_text=conflicts(kinds))
    return shapes


def with_shapes(columns: Mapping[str, Shape], new: Mapping[FieldPath, Shape]) -> dict[str, Shape]:
    def change(path: FieldPath, shape: Shape) -> Shape:
        if path in new:
            return new[path]
        keys = {key: change((*path, key), inner) for key, inner in shape.keys.items()}
        item = None if shape.item is None else change((*path, None), shape.item)
        return Shape(shape.kinds, shape.firsts, keys, item, shape.is_text)

    return {name: change((name,), shape) for name, shape in columns.items()}


def usual_kind(seen: Mapping[Kind, Seen]) -> Kind:
    return max((kind for kind in Kind if kind in seen), key=lambda kind: seen[kind].values or 0)


def mixed_columns_error(census: Census, may_override: bool = False) -> SchemaError:
    """`may_override`: the types can be chosen with `schema_overrides`."""
    lines = [
        f"Values of more than one kind are in {counted(len(census), 'column')}, where JSON text "
        "would put every string in quotes:"
    ]
    for path, seen in census.items():
        kinds = (_described(kind, seen[kind]) for kind in Kind if kind in seen)
        lines.append(f"  '{printable(path_text(path))}': {'; '.join(kinds)}")
    lines += [
        "To keep the usual kind of each, and move the other values into the column _rescued, pass",
        f"  {cure(on_mixed_types='rescue')}",
    ]
    if may_override and not any(Kind.BOOLEAN in seen for seen in census.values()):
        overrides = {field_name(path): "string" for path in census}
        lines += ["To read the numbers as strings, pass", f"  {cure(schema_overrides=overrides)}"]
    lines += ["To have JSON text all the same, pass", f"  {cure(on_mixed_types='json')}"]
    return SchemaError("\n".join(lines))


def _described(kind: Kind, seen: Seen) -> str:
    values = f"{kind.value}s" if seen.values is None else counted(seen.values, kind.value)
    return f"{values}, {seen.where}"
