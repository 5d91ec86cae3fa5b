"""The mark of a field whose nulls all stand for absent keys. Arrow has one null for both.

Where Ray joins blocks, all rows get the marks of the first. A read's marks hold for all of its
rows, so that does no harm. The marks that a step has made hold for one block, and so they carry a
*seal*: the step's id, and a hash of that block. A mark whose seal does not fit counts for nothing.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from raysafe.blocks.convert import with_schema
from raysafe.blocks.fields import FieldPath, children, map_fields, walk_fields
from raysafe.blocks.layout import is_valid, list_parts, raw_offsets
from raysafe.blocks.types import is_number, is_text

_KEY = b"raysafe.absent"
OF_READ = b"all"  # In the whole read, no row has this key as `null`.
AMBIGUOUS = b"some"  # The read has the key both as `null` and absent, so the nulls are written.
UNSEALED = b"block"  # It is checked, and must be sealed before Ray has the block again.


class _Level(NamedTuple):
    """One chunk of one field."""

    path: FieldPath
    array: pa.Array
    own_nulls: int  # Those that are not there only because an object around them is null.


def marks_of(schema: pa.Schema) -> dict[FieldPath, bytes]:
    found = ((path, (field.metadata or {}).get(_KEY)) for path, field in walk_fields(schema))
    return {path: mark for path, mark in found if mark is not None}


def is_marked(field: pa.Field) -> bool:
    return (field.metadata or {}).get(_KEY) in (OF_READ, UNSEALED)


def marked_fields(schema: pa.Schema) -> list[FieldPath]:
    """The fields whose nulls stand for absent keys, in a block whose marks have been checked."""
    return [path for path, field in walk_fields(schema) if is_marked(field)]


def keys_of(schema: pa.Schema) -> list[FieldPath]:
    """All fields but the items of lists, which cannot be absent."""
    return [path for path, _ in walk_fields(schema) if path[-1] is not None]


def remarked(schema: pa.Schema, marks: dict[FieldPath, bytes]) -> pa.Schema:
    """The schema with these marks, and no others."""

    def change(path: FieldPath, field: pa.Field) -> pa.Field:
        noted = {key: text for key, text in (field.metadata or {}).items() if key != _KEY}
        if path in marks:
            noted[_KEY] = marks[path]
        return field.with_metadata(noted) if noted else field.remove_metadata()

    return schema if marks == marks_of(schema) else map_fields(schema, change)


def unmarked(schema: pa.Schema) -> pa.Schema:
    return remarked(schema, {})


def with_marks(table: pa.Table, marks: dict[FieldPath, bytes]) -> pa.Table:
    schema = remarked(table.schema, marks)
    return table if schema.equals(table.schema, check_metadata=True) else with_schema(table, schema)


def unsealed(paths: Collection[FieldPath]) -> dict[FieldPath, bytes]:
    return dict.fromkeys(paths, UNSEALED)


def fields_with_nulls(table: pa.Table) -> set[FieldPath]:
    return {each.path for each in _levels(table) if each.own_nulls and each.path[-1] is not None}


def digest_of(table: pa.Table) -> bytes:
    """A hash that tells these rows from others, however they are cut into chunks."""
    states: dict[tuple[FieldPath, int], xxhash.xxh3_64] = {}
    for path, array, _ in _levels(table):
        parts: list[Any] = [is_valid(array)]
        if is_text(array.type):
            texts = array.cast(pa.large_string()).drop_null()
            ends, data = raw_offsets(texts), texts.buffers()[2]
            parts.append(data[int(ends[0]) : int(ends[-1])] if data else b"")
        elif is_number(array.type) or pa.types.is_boolean(array.type):
            parts.append(array.drop_null().to_numpy(zero_copy_only=False))
        for at, part in enumerate(parts):
            states.setdefault((path, at), xxhash.xxh3_64()).update(part)
    return xxhash.xxh3_64_hexdigest(b"".join(each.digest() for each in states.values())).encode()


def _levels(table: pa.Table) -> Iterator[_Level]:
    def walk(path: FieldPath, array: pa.Array, outer_nulls: int) -> Iterator[_Level]:
        yield _Level(path, array, array.null_count - outer_nulls)
        if pa.types.is_struct(array.type):
            for field, inner in zip(array.type, array.flatten(), strict=True):
                yield from walk((*path, field.name), inner, array.null_count)
        elif children(array.type):
            items, is_map = list_parts(array)[1], pa.types.is_map(array.type)
            yield from walk((*path, None), items.field(1) if is_map else items, 0)

    for name, column in zip(table.column_names, table.columns, strict=True):
        for chunk in column.chunks:
            yield from walk((name,), chunk, 0)
