"""A field's identity is the keys that lead to it. Their joined text is only how users spell it."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence

import pyarrow as pa

from raysafe import advice
from raysafe.blocks.layout import list_parts
from raysafe.blocks.types import child_fields, is_any_list, with_fields
from raysafe.errors import OptionError
from raysafe.messages import printable
from raysafe.options import FieldName

FieldPath = tuple[str | None, ...]  # None stands for the items of a list, or a map's values.


def path_text(path: Sequence[str | int | None]) -> str:
    """Such as `messages[].content`."""
    return "".join(f".{key}" if isinstance(key, str) else "[]" for key in path).removeprefix(".")


def is_within(path: FieldPath, fields: Container[FieldPath]) -> bool:
    """Whether the path is one of these fields, or lies inside one."""
    return any(path[:length] in fields for length in range(1, len(path) + 1))


def children(kind: pa.DataType) -> list[tuple[str | None, pa.Field]]:
    """The fields inside a type, each with its step in a path."""
    if pa.types.is_struct(kind):
        return [(field.name, field) for field in kind]
    if pa.types.is_map(kind):
        return [(None, kind.item_field)]
    return [(None, kind.value_field)] if is_any_list(kind) else []


def walk_fields(
    fields: Iterable[pa.Field], parent: FieldPath = ()
) -> Iterator[tuple[FieldPath, pa.Field]]:
    """Every field at every depth, with its path."""
    for field in fields:
        yield from _walk(field, (*parent, field.name))


def _walk(field: pa.Field, path: FieldPath) -> Iterator[tuple[FieldPath, pa.Field]]:
    yield path, field
    for key, child in children(field.type):
        yield from _walk(child, (*path, key))


def map_fields(
    schema: pa.Schema, change: Callable[[FieldPath, pa.Field], pa.Field | None]
) -> pa.Schema:
    """The schema with each field changed, outer ones first. None drops a key."""

    def changed(path: FieldPath, old: pa.Field) -> pa.Field | None:
        field = change(path, old)
        if field is None or not (inner := children(field.type)):
            return field
        kept = [f for key, child in inner if (f := changed((*path, key), child)) is not None]
        if pa.types.is_map(field.type):
            entries = field.type.field(0)
            kept = [entries.with_type(pa.struct([child_fields(entries.type)[0], *kept]))]
        return field.with_type(with_fields(field.type, kept))

    fields = (changed((field.name,), field) for field in schema)
    return pa.schema([field for field in fields if field is not None], schema.metadata)


def spellings(name: FieldName, paths: Sequence[FieldPath]) -> list[FieldPath]:
    """The paths that a user's name may mean. `[]` may be left out, except at the end."""
    if not isinstance(name, str):
        return [path for path in paths if _without_inner_items(path) == _without_inner_items(name)]
    exact = [path for path in paths if path_text(path) == name]
    return exact or [path for path in paths if _spells(name, path)]


def find_path(name: FieldName, paths: Sequence[FieldPath], option: str) -> FieldPath | None:
    """The one path that a user's name means."""
    found = spellings(name, paths)
    if len(found) > 1:
        raise OptionError(
            f"{advice.option(option)} names {printable(repr(name))}, which could mean "
            f"{len(found)} fields. Name one by its keys: {' or '.join(map(advice.keys, found))}."
        )
    return found[0] if found else None


def _without_inner_items(path: FieldPath) -> FieldPath:
    last = max((at for at, key in enumerate(path) if key is not None), default=0)
    return (*(key for key in path[:last] if key is not None), *path[last:])


def _spells(text: str, path: FieldPath) -> bool:
    text = f".{text}"
    for at, key in enumerate(path):
        step = "[]" if key is None else f".{key}"
        if text.startswith(step):
            text = text[len(step) :]
        elif key is not None or not any(later is not None for later in path[at:]):
            return False
    return not text


def arrays_at(table: pa.Table, path: FieldPath) -> Iterator[pa.Array]:
    """The values of a field that the table has, chunk by chunk."""
    for array in table[path[0]].chunks:
        for key in path[1:]:
            if key is not None:
                array = array.flatten()[array.type.get_field_index(key)]
            elif pa.types.is_map(array.type):
                array = list_parts(array)[1].field(1)
            else:
                array = list_parts(array)[1]
        yield array
