"""`schema_overrides`: other types for single fields."""

import logging
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeAlias

import pyarrow as pa
from pyarrow import types

from raysafe.advice import option
from raysafe.blocks.fields import FieldPath, find_path, map_fields, path_text, walk_fields
from raysafe.errors import OptionError
from raysafe.messages import listed, printable
from raysafe.options import FieldName, is_field_name
from raysafe.schema.declared import declared_field, field_of, normalize
from raysafe.schema.origin import Origin

logger = logging.getLogger("raysafe")

Overrides: TypeAlias = Mapping[FieldName, pa.Field] | pa.Schema


def checked_overrides(overrides: Any) -> Overrides:
    if isinstance(overrides, pa.Schema):
        return normalize(overrides)
    overrides = {} if overrides is None else overrides
    if not isinstance(overrides, Mapping) or not all(
        is_field_name(name) and isinstance(kind, pa.DataType | str)
        for name, kind in overrides.items()
    ):
        raise OptionError(
            "schema_overrides must map field paths to pyarrow types or their names, "
            f"not {printable(repr(overrides))}."
        )
    try:
        return {name: field_of("", kind) for name, kind in overrides.items()}
    except OptionError as error:
        raise OptionError(f"{option('schema_overrides')}: {error}") from None


def apply_overrides(
    schema: pa.Schema, overrides: Overrides, origin: Origin
) -> tuple[pa.Schema, frozenset[FieldPath]]:
    """The schema with the given types, and the paths that have them.

    Unless the schema was scanned, a path may name a new column or a new field of a struct.
    """
    paths: list[FieldPath] = []
    if isinstance(overrides, pa.Schema):
        given, found = (pa.field("", pa.struct(list(each))) for each in (overrides, schema))
        fields = list(_overlay(given, found, (), paths).type)
        return pa.schema(fields, schema.metadata), frozenset(paths)
    for name, field in overrides.items():
        known = dict(walk_fields(schema))
        path = find_path(name, list(known), "schema_overrides")
        if path is None and origin is not Origin.SCANNED:
            path = _new_path(name, known, warns=origin is Origin.SAMPLED)
        if path is None:
            raise OptionError(
                f"{option('schema_overrides')} names '{printable(str(name))}', which is no field, "
                f"or lies inside JSON text. The fields are {listed(map(path_text, known))}."
            )
        key = known[path].name if path in known else str(path[-1])
        schema = _with_field(schema, path, declared_field(field.with_name(key), path_text(path)))
        paths.append(path)
    return schema, frozenset(paths)


def _new_path(name: FieldName, known: dict[FieldPath, pa.Field], warns: bool) -> FieldPath | None:
    outer, key = name.rpartition(".")[::2] if isinstance(name, str) else (name[:-1], name[-1])
    parent: FieldPath | None = ()
    if outer:
        parent = find_path(outer, list(known), "schema_overrides")
        while parent and (*parent, None) in known:
            parent = (*parent, None)
    if parent is None or key is None or (parent and not types.is_struct(known[parent].type)):
        return None
    siblings = [path[-1] for path in known if path[:-1] == parent and path[-1] is not None]
    if warns:
        for near in get_close_matches(key, siblings, 1, 0.75):
            logger.warning(
                "%s adds the field '%s', which the sample lacks. Did you mean '%s'?",
                option("schema_overrides"),
                *(printable(path_text((*parent, each))) for each in (key, near)),
            )
    return (*parent, key)


def _with_field(schema: pa.Schema, path: FieldPath, new: pa.Field) -> pa.Schema:
    def replaced(fields: Any) -> list[pa.Field]:
        return list(({field.name: field for field in fields} | {new.name: new}).values())

    def change(at: FieldPath, field: pa.Field) -> pa.Field:
        if at == path[:-1] and path[-1] is not None:
            return field.with_type(pa.struct(replaced(field.type)))
        return new if at == path else field

    if len(path) == 1:
        return pa.schema(replaced(schema), schema.metadata)
    return map_fields(schema, change)


def _overlay(
    given: pa.Field, found: pa.Field | None, path: FieldPath, paths: list[FieldPath]
) -> pa.Field:
    """The given field, followed at each depth by the fields that only the data has."""
    if found is not None and types.is_struct(given.type) and types.is_struct(found.type):
        rest = {field.name: field for field in found.type}
        first = [_overlay(f, rest.pop(f.name, None), (*path, f.name), paths) for f in given.type]
        return given.with_type(pa.struct([*first, *rest.values()]))
    if found is not None and types.is_large_list(given.type) and types.is_large_list(found.type):
        item = _overlay(given.type.value_field, found.type.value_field, (*path, None), paths)
        return given.with_type(pa.large_list(item))
    paths.append(path)
    return given
