"""Stop where a step of Ray's has dropped the mark of JSON text, which would then pass for strings.

The mark is not simply put back, since that step may have put plain strings there.
"""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from raysafe.advice import cure, field_name
from raysafe.blocks.convert import with_schema
from raysafe.blocks.fields import FieldPath, arrays_at, map_fields, path_text, walk_fields
from raysafe.blocks.json_text import as_plain, is_json_text, is_unmarked_string
from raysafe.errors import SchemaError
from raysafe.messages import listed


class Watch(NamedTuple):
    """What the reads behind a dataset say of its string fields."""

    texts: frozenset[FieldPath] = frozenset()  # JSON text wherever they come from.
    disputed: frozenset[FieldPath] = frozenset()  # JSON text in one read, and strings in another.
    plain: frozenset[FieldPath] = frozenset()  # Strings in some read.

    @classmethod
    def of(cls, reads: Iterable[pa.Schema], stated: Iterable[FieldPath] = ()) -> "Watch":
        """`stated` are JSON text whatever a read says."""
        fields = [each for schema in reads for each in walk_fields(schema)]
        texts = frozenset(path for path, field in fields if is_json_text(field))
        plain = frozenset(path for path, field in fields if is_unmarked_string(field))
        certain = (texts - plain) | frozenset(stated)
        return cls(certain, texts - certain, plain)

    def check(self, table: pa.Table) -> None:
        lost = [path for path in self._suspects(table.schema) if self._has_lost_mark(table, path)]
        if lost:
            names = tuple(field_name(path) for path in lost)
            raise SchemaError(
                "A step of Ray's, such as map, with_column or join, has dropped the mark of JSON "
                f"text from {listed(map(path_text, lost))}, so it would pass for plain strings. "
                f"After that step, call raysafe.protect(ds, {cure(json_fields=names)}), or with "
                f"{cure(json_fields=())} if the step has put plain strings there."
            )

    def vouched(self, table: pa.Table) -> pa.Table:
        """For a table whose marks are right: later checks will not take its strings for lost."""
        paths = set(self._suspects(table.schema))
        if not paths:
            return table
        schema = map_fields(table.schema, lambda p, f: as_plain(f) if p in paths else f)
        return with_schema(table, schema)

    def _suspects(self, schema: pa.Schema) -> list[FieldPath]:
        """Where JSON text is gone, a string field that no read has may be it under a new name."""
        watched = self.texts | self.disputed
        if not watched:
            return []
        fields = dict(walk_fields(schema))
        is_one_gone = bool(watched - fields.keys())
        return [
            path
            for path, field in fields.items()
            if is_unmarked_string(field)
            and (path in watched or (is_one_gone and path not in self.plain))
        ]

    def _has_lost_mark(self, table: pa.Table, path: FieldPath) -> bool:
        if all(array.null_count == len(array) for array in arrays_at(table, path)):
            return False
        if path in self.texts:
            return True
        if path in self.disputed:
            return any(text[:1] in '"[{' and _is_json(text) for text in _strings(table, path))
        return all(map(_is_json, _strings(table, path)))


def joined_blocks_error(paths: Iterable[FieldPath]) -> SchemaError:
    return SchemaError(
        f"One read has JSON text in {listed(map(path_text, paths))}, and another plain strings, "
        "but all blocks are marked as JSON text. A sort, a shuffle or a batch after Ray's union "
        'does that, and makes a number of the string "42". Use raysafe.union in its place.'
    )


def _strings(table: pa.Table, path: FieldPath) -> Iterator[str]:
    for array in arrays_at(table, path):
        yield from (value.as_py() for value in array if value.is_valid)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
