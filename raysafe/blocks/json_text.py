"""JSON text: string fields whose values are JSON, for data that no one Arrow type holds."""

from collections.abc import Callable, Iterable

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, children, find_path, map_fields, path_text, walk_fields
from raysafe.blocks.types import is_text
from raysafe.errors import OptionError
from raysafe.messages import listed, printable
from raysafe.options import FieldName, field_names

_KEY, _VALUE = b"raysafe.encoding", b"json"
_PLAIN = b"plain"
_ITEMS_KEY = b"raysafe.item_encoding"


def json_text_field(name: str) -> pa.Field:
    return pa.field(name, pa.large_string(), metadata={_KEY: _VALUE})


def is_json_text(field: pa.Field) -> bool:
    return (field.metadata or {}).get(_KEY) == _VALUE or isinstance(field.type, pa.JsonType)


def as_plain(field: pa.Field) -> pa.Field:
    """With a mark that says it holds no JSON text, for a field that might be taken for such."""
    return field.with_metadata({**(field.metadata or {}), _KEY: _PLAIN})


def is_unmarked_string(field: pa.Field) -> bool:
    return is_text(field.type) and _KEY not in (field.metadata or {})


def map_json_text(schema: pa.Schema, change: Callable[[pa.Field], pa.Field]) -> pa.Schema:
    """The schema with `change` applied to each JSON-text field in it."""
    return map_fields(schema, lambda _, field: change(field) if is_json_text(field) else field)


def json_text_paths(fields: Iterable[pa.Field]) -> list[FieldPath]:
    return [path for path, field in walk_fields(fields) if is_json_text(field)]


def with_json_text(schema: pa.Schema, paths: Iterable[FieldPath]) -> pa.Schema:
    """The schema with JSON text at these paths, as far as it has them."""
    if not (chosen := set(paths)):
        return schema
    return map_fields(
        schema, lambda p, field: json_text_field(field.name) if p in chosen else field
    )


def marked(schema: pa.Schema, names: Iterable[FieldName]) -> pa.Schema:
    """The schema with the mark put back on the fields that `json_fields` names."""
    names = field_names(names)
    if not names:
        return schema
    fields, chosen = dict(walk_fields(schema)), set()
    for name in names:
        if (path := find_path(name, list(fields), "json_fields")) is None:
            known = listed(map(path_text, fields))
            raise OptionError(f"json_fields names '{printable(str(name))}', not one of {known}.")
        while [key for key, _ in children(fields[path].type)] == [None]:
            path = (*path, None)
        chosen.add(path)

    def mark(path: FieldPath, field: pa.Field) -> pa.Field:
        is_chosen = path in chosen and is_text(field.type)
        return field.with_metadata({_KEY: _VALUE}) if is_chosen else field

    return map_fields(schema, mark)


def with_items_noted(schema: pa.Schema) -> pa.Schema:
    """For a format without metadata on items: a list or map of JSON text says so itself."""

    def note(path: FieldPath, field: pa.Field) -> pa.Field:
        item_path, item = _innermost_item(path, field)
        if path[-1] is None or item_path == path or not is_json_text(item):
            return field
        return field.with_metadata({**(field.metadata or {}), _ITEMS_KEY: _VALUE})

    return map_fields(schema, note)


def with_item_marks(schema: pa.Schema) -> pa.Schema:
    """The marks that `with_items_noted` stood in for."""
    noted = {
        _innermost_item(path, field)[0]
        for path, field in walk_fields(schema)
        if (field.metadata or {}).get(_ITEMS_KEY) == _VALUE
    }

    def mark(path: FieldPath, field: pa.Field) -> pa.Field:
        if path in noted and is_text(field.type):
            return field.with_metadata({_KEY: _VALUE})
        others = {key: text for key, text in (field.metadata or {}).items() if key != _ITEMS_KEY}
        return field.with_metadata(others) if others else field.remove_metadata()

    return map_fields(schema, mark) if noted else schema


def _innermost_item(path: FieldPath, field: pa.Field) -> tuple[FieldPath, pa.Field]:
    while item := dict(children(field.type)).get(None):
        path, field = (*path, None), item
    return path, field
