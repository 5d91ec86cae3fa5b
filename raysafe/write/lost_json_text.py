"""Notice JSON text that a step has turned into plain strings, by dropping the field's metadata."""

import json
import logging
from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, children, path_text, walk_fields
from raysafe.blocks.json_text import is_json_text, json_text_paths
from raysafe.blocks.layout import list_parts
from raysafe.blocks.types import is_text
from raysafe.messages import listed

logger = logging.getLogger("raysafe")

_SAMPLED_VALUES = 16  # Of each field in each block.


class Marks:
    """What the blocks of a write say about their string fields."""

    def __init__(self) -> None:
        self.marked: set[FieldPath] = set()
        self.plain: dict[FieldPath, bool] = {}  # Whether the values of some block look like JSON.

    def observe(self, table: pa.Table) -> None:
        seen: dict[FieldPath, bool] = {}
        for field, column in zip(table.schema, table.columns, strict=True):
            for chunk in column.chunks:
                for path, inner, values in _strings(chunk, field, (field.name,)):
                    if is_json_text(inner):
                        self.marked.add(path)
                    elif path not in seen:
                        seen[path] = all(map(_is_json, _sample(values)))
        self._add(seen)

    def merge(self, other: "Marks") -> None:
        self.marked |= other.marked
        self._add(other.plain)

    def _add(self, plain: dict[FieldPath, bool]) -> None:
        self.plain |= {path: looks or self.plain.get(path, False) for path, looks in plain.items()}

    def warn(
        self, read: Iterable[pa.Schema], is_certain: bool, named: Collection[FieldPath]
    ) -> None:
        """`read` are the schemas that the data had, or if not `is_certain`, may have had."""
        plain = {path: looks for path, looks in self.plain.items() if path not in named}
        if mixed := [path for path in plain if path in self.marked]:
            logger.warning(
                "These fields are JSON text in some blocks and plain strings in others, and each "
                "block is written as it says: %s. After a union that is right. If a step dropped "
                "the metadata, name them in json_fields=.",
                listed(map(path_text, mixed)),
            )
        lost: dict[FieldPath, None] = {}
        for schema in read:
            texts = set(json_text_paths(schema))
            known = {path for path, _ in walk_fields(schema)} if texts else set()
            is_one_missing = bool(
                texts - self.marked - self.plain.keys()
            )  # It may have a new name.
            for path, looks in plain.items():
                is_renamed = is_one_missing and looks and path not in known
                if path not in self.marked and (
                    is_renamed or (path in texts and (looks or is_certain))
                ):
                    lost[path] = None
        if lost:
            logger.warning(
                "Writing as plain strings what was read as JSON text: %s. A step has dropped the "
                "fields' metadata. If they still hold JSON, name them in json_fields=.",
                listed(map(path_text, lost)),
            )

    def warn_if_joined(self, marked_in_some: set[FieldPath]) -> None:
        """Where Ray joins marked and plain blocks into one, the first block's mark covers all."""
        if joined := marked_in_some & self.marked - self.plain.keys():
            logger.warning(
                "These fields are JSON text in one read and plain strings in another, and are all "
                "written as JSON text: %s. If Ray's union and a later step have joined the two, a "
                'string such as "42" has become a number. raysafe.union keeps them apart.',
                listed(sorted(map(path_text, joined))),
            )


def _strings(
    array: pa.Array, field: pa.Field, path: FieldPath
) -> Iterator[tuple[FieldPath, pa.Field, pa.Array]]:
    if array.null_count == len(array):
        return
    if is_json_text(field) or is_text(field.type):
        yield path, field, array
    elif pa.types.is_struct(field.type):
        for child, values in zip(field.type, array.flatten(), strict=True):
            yield from _strings(values, child, (*path, child.name))
    elif inner := children(field.type):
        items = list_parts(array)[1]
        yield from _strings(
            items.field(1) if pa.types.is_map(field.type) else items, inner[0][1], (*path, None)
        )


def _sample(values: pa.Array) -> Iterator[str]:
    filled = values.drop_null() if values.null_count else values
    return (filled[at].as_py() for at in range(0, len(filled), -(-len(filled) // _SAMPLED_VALUES)))


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
