"""The type rules, applied to data that is in Arrow already: one schema from several."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

from raysafe.blocks.fields import FieldPath, children, is_within, map_fields, walk_fields
from raysafe.blocks.json_text import is_json_text, json_text_field, json_text_paths
from raysafe.blocks.layout import list_parts
from raysafe.blocks.types import is_any_list, large_type
from raysafe.options import MAX_STRUCT_KEYS
from raysafe.schema import shape as kind
from raysafe.schema.promotion import TypeAndKinds, promoted
from raysafe.schema.shape import Shape, integer_kinds, walk_shapes

# What a type does not tell: 0 for a field of nulls, the kinds of its integers, and OBJECT for JSON
# text that is only `{}`. Nothing is known of a field that is left out.
Facts = Mapping[FieldPath, int]
_SOMETHING = kind.STRING


class Part(NamedTuple):
    """The schema of one table or file to merge, and what is known about its values."""

    schema: pa.Schema
    facts: Facts
    # For a scan, the shapes of the fields that are JSON text only if the policy leaves them so.
    undecided: Mapping[FieldPath, Shape] = {}

    def encoded_in(self, merged: pa.Schema) -> list[FieldPath]:
        """The fields that hold values of a plain type here, and are JSON text in `merged`."""
        texts = set(json_text_paths(merged))
        return [
            path
            for path, field in walk_fields(self.schema)
            if path in texts and not is_json_text(field) and self.facts.get(path) != 0
        ]


NO_PART = Part(pa.schema([]), {})


class _FieldOfPart(NamedTuple):
    """A field as one part has it."""

    field: pa.Field
    facts: Facts


def normalized(schema: pa.Schema) -> pa.Schema:
    """Large and nullable, with JSON text marked our way and no other metadata on fields."""

    def change(path: FieldPath, field: pa.Field) -> pa.Field:
        name = "item" if path[-1] is None else field.name
        return json_text_field(name) if is_json_text(field) else pa.field(name, field.type)

    plain = map_fields(schema, change)
    return pa.schema([field.with_type(large_type(field.type)) for field in plain], schema.metadata)


class Merger:
    """Merges the fields of several schemas by the type rules.

    `unsure` gets the columns in which a missing fact could change the result.
    """

    def __init__(self, parts: Sequence[Part], max_keys: int = MAX_STRUCT_KEYS) -> None:
        self._max_keys = max_keys
        self.unsure: set[str] = set()
        roots = [
            _FieldOfPart(pa.field("", pa.struct(list(normalized(p.schema)))), p.facts)
            for p in parts
        ]
        self.schema = pa.schema(self._keys((), roots))

    def _keys(self, path: FieldPath, structs: list[_FieldOfPart]) -> list[pa.Field]:
        by_key: dict[str, list[_FieldOfPart]] = {}
        for field, facts in structs:
            for child in field.type:
                by_key.setdefault(child.name, []).append(_FieldOfPart(child, facts))
        return [self._field((*path, key), key, seen) for key, seen in by_key.items()]

    def _field(self, path: FieldPath, name: str, seen: list[_FieldOfPart]) -> pa.Field:
        typed = [each for each in seen if not types.is_null(each.field.type)]
        filled = [each for each in typed if each.facts.get(path) != 0] or typed[:1]
        if not filled:
            return pa.field(name, pa.large_string())
        merged = self._type(path, filled, typed)
        field = json_text_field(name) if merged is None else pa.field(name, merged)
        may_be_empty_objects = any(types.is_struct(each.field.type) for each in filled)
        if len({_label(each.field) for each in filled}) > 1:
            for each in filled:
                if path not in each.facts and (
                    _label(each.field) != _label(field) or may_be_empty_objects
                ):
                    self.unsure.add(str(path[0]))
        return field

    def _type(
        self, path: FieldPath, filled: list[_FieldOfPart], typed: list[_FieldOfPart]
    ) -> pa.DataType | None:
        """None for JSON text."""
        texts = [each for each in filled if is_json_text(each.field)]
        kinds = [each.field.type for each in filled if not is_json_text(each.field)]
        if all(map(types.is_struct, kinds)) and all(
            t.facts.get(path) == kind.OBJECT for t in texts
        ):
            structs = [each for each in typed if types.is_struct(each.field.type)]
            fields = self._keys(path, structs)
            most = max([self._max_keys, *(each.field.type.num_fields for each in structs)])
            return pa.struct(fields) if 0 < len(fields) <= most else None
        if texts:
            return None
        for is_such in (is_any_list, types.is_map):
            if all(map(is_such, kinds)):
                items = [
                    _FieldOfPart(children(s.field.type)[0][1], s.facts)
                    for s in typed
                    if is_such(s.field.type)
                ]
                return _container(kinds, self._field((*path, None), "item", items))
        return promoted([TypeAndKinds(each.field.type, each.facts.get(path)) for each in filled])


def _label(field: pa.Field) -> str:
    if is_json_text(field):
        return "JSON text"
    if is_any_list(field.type):
        return "list"
    if types.is_struct(field.type):
        return "struct"
    return str(field.type)


def _container(kinds: list[pa.DataType], item: pa.Field) -> pa.DataType | None:
    if types.is_map(kinds[0]):
        key = promoted([TypeAndKinds(each.key_type) for each in kinds])
        return None if key is None else pa.map_(key, item)
    sizes = {getattr(each, "list_size", None) for each in kinds}
    return pa.large_list(item) if len(sizes) > 1 or None in sizes else pa.list_(item, *sizes)


def joined_facts(parts: Iterable[Part]) -> Facts:
    """Of the fields whose values are known in every part that has them."""
    facts: dict[FieldPath, int] = {}
    unknown = set()
    for part in parts:
        for path, field in walk_fields(part.schema):
            if path not in part.facts and not types.is_null(field.type):
                unknown.add(path)
            facts[path] = facts.get(path, 0) | part.facts.get(path, 0)
    return {path: kinds for path, kinds in facts.items() if path not in unknown}


def facts_of_shapes(columns: Mapping[str, Shape], without: Iterable[FieldPath] = ()) -> Facts:
    """From a scan. `without` are fields whose types are not the scan's."""
    skipped = set(without)
    return {
        path: _SOMETHING if shape.is_text else shape.kinds
        for path, shape in walk_shapes(columns)
        if not is_within(path, skipped)
    }


def facts_of_tables(tables: Iterable[pa.Table]) -> Facts:
    import pyarrow.compute as pc

    facts: dict[FieldPath, int] = {}

    def add(path: FieldPath, field: pa.Field, array: pa.Array) -> None:
        held = _SOMETHING if array.null_count < len(array) else 0
        if types.is_dictionary(field.type) and types.is_integer(field.type.value_type):
            array = array.dictionary_decode()
        if held and types.is_integer(array.type):
            low, high = pc.min_max(array).as_py().values()
            held = integer_kinds(low) | integer_kinds(high)
        elif held and is_json_text(field):
            texts = getattr(array, "storage", array)
            held = (
                kind.OBJECT
                if pc.all(pc.match_substring_regex(texts, r"^\{\s*\}$")).as_py()
                else held
            )
        facts[path] = facts.get(path, 0) | held
        if types.is_struct(field.type):
            for child, values in zip(field.type, array.flatten(), strict=True):
                add((*path, child.name), child, values)
        else:
            for _, child in children(field.type):
                items = list_parts(array)[1]
                add((*path, None), child, items.field(1) if types.is_map(field.type) else items)

    for table in tables:
        for field, column in zip(table.schema, table.columns, strict=True):
            for chunk in column.chunks or [pa.nulls(0, field.type)]:
                add((field.name,), field, chunk)
    return facts


def changed_fields(old: pa.Schema, new: pa.Schema) -> dict[FieldPath, tuple[str | None, str]]:
    """The outermost fields that are new or have another type, with both types."""
    changes: dict[FieldPath, tuple[str | None, str]] = {}

    def compare(path: FieldPath, before: dict[str | None, pa.Field], kind: pa.DataType) -> None:
        for key, field in children(kind):
            label = _label(before[key]) if key in before else None
            if label != _label(field):
                changes[(*path, key)] = label, _label(field)
            else:
                compare((*path, key), dict(children(before[key].type)), field.type)

    compare((), {field.name: field for field in normalized(old)}, pa.struct(list(new)))
    return changes


def is_only_wider(old: pa.Schema, new: pa.Schema) -> bool:
    """Whether each old field, at any depth, is still there with its type."""
    fields = dict(walk_fields(normalized(new)))
    return all(
        path in fields and _outline(field) == _outline(fields[path])
        for path, field in walk_fields(normalized(old))
    )


def _outline(field: pa.Field) -> str:
    """Its type without the fields inside."""
    if types.is_map(field.type):
        return "map"
    return f"{_label(field)} {getattr(field.type, 'list_size', '')}"
