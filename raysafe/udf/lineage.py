"""Find the lists and objects that a function has handed on whole, under whatever name.

Python's values do not say that they are JSON text. But a list or a dict is an object of its own, so
the very one that a function was given still has the types that it had. A value that was parsed from
JSON text shows nothing: in another block, its field may have only strings.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.blocks.fields import FieldPath, is_within
from raysafe.blocks.json_text import is_json_text, json_text_field, json_text_paths
from raysafe.udf.pins import Pin, pinned

CONTAINERS = (dict, list, tuple, np.ndarray)


class _Given(NamedTuple):
    """A container, and its field. It is held, so that no other object gets its id."""

    container: Any
    field: pa.Field


class Lineage:
    """The containers that a function was given, and where in its output they have turned up."""

    def __init__(self, schema: pa.Schema) -> None:
        # A nested key of such a name is JSON text also in an object that the function has made.
        self._text_keys = {path[-1] for path in json_text_paths(schema) if len(path) > 1}
        self._given: dict[int, _Given] = {}
        self._found: dict[str, dict[FieldPath, pa.Field]] = defaultdict(dict)  # By column.

    def note(self, value: Any, field: pa.Field) -> None:
        if isinstance(value, CONTAINERS) and not is_json_text(field):
            self._given[id(value)] = _Given(value, field)

    def look_at_row(self, row: Mapping[Any, Any], names: Iterable[Any]) -> None:
        """Look at some of its columns. The row may itself be an object that was nested."""
        if (given := self._given.get(id(row))) and pa.types.is_struct(given.field.type):
            for field in given.field.type:
                self._found[field.name][(field.name,)] = field
            return
        for name in names:
            self.look_at([row[name]], (str(name),))

    def look_at(self, values: Iterable[Any], path: FieldPath) -> None:
        found = self._found[str(path[0])]
        for value in values if self._given or self._text_keys else ():
            if given := self._given.get(id(value)):
                found[path] = given.field
            elif isinstance(value, dict):
                for key, item in value.items():
                    if isinstance(key, str) and key in self._text_keys:
                        found[(*path, key)] = json_text_field(key)
                    elif isinstance(item, CONTAINERS):
                        self.look_at([item], (*path, str(key)))
            elif isinstance(value, CONTAINERS) and _may_hold_containers(value):
                self.look_at(value, (*path, None))

    def field_of(self, before: pa.Field) -> pa.Field:
        """An output column's field: as it was under its name, with the containers found in it."""
        for path, field in sorted(self._found[before.name].items(), key=lambda pair: len(pair[0])):
            if not is_within(path, json_text_paths([before])):
                before = pinned(before, [Pin(path, field, encodes=False)])
        return before


def _may_hold_containers(items: Any) -> bool:
    if isinstance(items, np.ndarray):
        return bool(items.ndim and items.dtype == object)
    return not {int, float}.issuperset(map(type, items))
