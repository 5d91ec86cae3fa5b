"""The column `_rescued`, which holds the values of each row that did not fit their fields.

Each value stands in its place within the row, and a list's index becomes a key. So a misfit 5 as
the first item of the list `a` gives {"a":{"0":5}}.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from raysafe.blocks.json_text import json_text_field
from raysafe.blocks.layout import text_array
from raysafe.blocks.to_json import json_bytes
from raysafe.blocks.values import decode_table

RESCUED = "_rescued"

Trail = tuple[str | int, ...]  # The keys and indices that lead to a value.


class Rescued(NamedTuple):
    """One value that did not fit."""

    trail: Trail
    text: bytes  # The value as JSON.


def rescued_text(values: Iterable[Rescued]) -> bytes:
    """What `_rescued` holds for a row with these misfits. It is empty if there are none."""
    tree: dict[str, Any] = {}
    for (*steps, last), text in values:
        branch = tree
        for step in steps:
            branch = branch.setdefault(str(step), {})
        branch[str(last)] = text
    return _encoded(tree) if tree else b""


def with_rescued(table: pa.Table, misfits: Sequence[Sequence[Rescued]]) -> pa.Table:
    """Add each row's misfits to what `_rescued` holds of it already."""
    earlier = [None] * table.num_rows
    if RESCUED in table.column_names:
        earlier = [row[RESCUED] for row in decode_table(table.select([RESCUED]))]
        table = table.drop_columns(RESCUED)
    texts = [
        rescued_text([*_held_in(old), *new]) for old, new in zip(earlier, misfits, strict=True)
    ]
    return table.append_column(json_text_field(RESCUED), text_array(texts))


def _held_in(value: Any) -> list[Rescued]:
    """Anything but an object was the data's own column of that name, and is rescued as such."""
    if not value and (value is None or isinstance(value, dict)):
        return []
    return _leaves(value, () if isinstance(value, dict) else (RESCUED,))


def _leaves(value: Any, trail: Trail) -> list[Rescued]:
    if isinstance(value, dict) and value:
        return [leaf for key, inner in value.items() for leaf in _leaves(inner, (*trail, key))]
    return [Rescued(trail, json_bytes(value))]


def _encoded(tree: dict[str, Any] | bytes) -> bytes:
    if isinstance(tree, bytes):
        return tree
    entries = (json_bytes(key) + b":" + _encoded(inner) for key, inner in tree.items())
    return b"{" + b",".join(entries) + b"}"
