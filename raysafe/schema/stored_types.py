"""The types that an output has already, which an append must not turn into JSON text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from raysafe.advice import cure
from raysafe.blocks.fields import FieldPath, map_fields, path_text, walk_fields
from raysafe.blocks.json_text import is_json_text, json_text_paths
from raysafe.errors import SchemaError
from raysafe.messages import counted, listed, printable
from raysafe.schema.merge import Facts, Merger, Part, facts_of_shapes
from raysafe.schema.resolve import resolve
from raysafe.schema.shape import Shape
from raysafe.schema.tally import Seen

_LISTED_FIELDS = 20
_AS_JSON_TEXT = (
    "To make such a field JSON text, also in all older rows and with every string in quotes, pass\n"
    f"  {cure(on_mixed_types='json')}"
)


class StoredTypes(NamedTuple):
    """The one schema of an output's files, and what is known of their values."""

    schema: pa.Schema
    facts: Facts

    @classmethod
    def of(cls, parts: Sequence[Part], max_keys: int) -> "StoredTypes":
        facts: dict[FieldPath, int] = {}
        for part in parts:
            for path, kinds in part.facts.items():
                facts[path] = facts.get(path, 0) | kinds
        return cls(Merger(parts, max_keys).schema, facts)

    def threatened(self, merged: pa.Schema) -> list[FieldPath]:
        """The fields that hold values of a plain type, and are JSON text in `merged`."""
        texts = set(json_text_paths(merged))
        return [
            path
            for path, field in walk_fields(self.schema)
            if path in texts and not is_json_text(field) and self.facts.get(path) != 0
        ]


class Misfits(NamedTuple):
    """The new values that one stored field cannot hold."""

    path: FieldPath
    stored: str  # Such as "holds strings".
    seen: Seen


def reshaped(part: Part, shapes: Mapping[FieldPath, Shape], max_keys: int) -> Part:
    """The part with the types of these shapes, in those of the fields that it has."""
    present = shapes.keys() & dict(walk_fields(part.schema)).keys()
    facts = dict(part.facts)
    for path in present:
        inner = facts_of_shapes({"": shapes[path]})
        facts |= {(*path, *rest[1:]): kinds for rest, kinds in inner.items()}

    def retyped(path: FieldPath, field: pa.Field) -> pa.Field:
        if path not in present:
            return field
        schema, _ = resolve({field.name: shapes[path]}, max_keys, str)
        return schema.field(0)

    return Part(map_fields(part.schema, retyped), facts)


def misfits_error(found: Sequence[Misfits]) -> SchemaError:
    lines = ["New values do not fit the types that the output has, so nothing was changed:"]
    for path, stored, seen in found[:_LISTED_FIELDS]:
        values = counted(seen.values or 0, "misfit")
        lines.append(f"  '{printable(path_text(path))}' {stored}: {values}, {seen.where}")
    if len(found) > _LISTED_FIELDS:
        lines.append(f"  and {len(found) - _LISTED_FIELDS:,} more fields")
    lines += [
        "To keep those types, and move the misfits into the column _rescued, pass",
        f"  {cure(on_mixed_types='rescue')}",
        _AS_JSON_TEXT,
    ]
    return SchemaError("\n".join(lines))


def unkept_error(paths: Iterable[FieldPath]) -> SchemaError:
    """For a conflict with a type that does not come from JSON values, so none can be rescued."""
    return SchemaError(
        f"The new rows and the output have different types for {listed(map(path_text, paths))}, so "
        f"nothing was changed. Give each the type that it has in the output. {_AS_JSON_TEXT}"
    )
