"""The types that `schema=` gives to a function's output."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

from raysafe.blocks.fields import FieldPath, path_text, spellings, walk_fields
from raysafe.blocks.json_text import is_json_text, json_text_paths, with_json_text
from raysafe.blocks.types import is_any_list, large_field, with_fields
from raysafe.errors import OptionError, SchemaError
from raysafe.messages import printable
from raysafe.options import FieldName, is_field_name
from raysafe.schema.declared import field_of

logger = logging.getLogger("raysafe")


class Pin(NamedTuple):
    """One field's type."""

    path: FieldPath
    field: pa.Field
    encodes: bool  # It is "json", so any values become JSON text.


@dataclass(frozen=True)
class Pins:
    """The types that a user has pinned. "a.b" lies in the column `a`, unless it names a column."""

    by_name: Mapping[FieldName, Pin]
    _warned_of: set[FieldPath] = field(default_factory=set, compare=False)

    @classmethod
    def checked(cls, schema: Any) -> "Pins":
        pins: dict[FieldName, Pin] = {}
        try:
            if isinstance(schema, Mapping):
                if not all(map(is_field_name, schema)):
                    raise TypeError
                for name, kind in schema.items():
                    encodes = isinstance(kind, str) and kind == "json"
                    pins[name] = Pin(_steps(name), _stored(field_of("", kind)), encodes)
            else:
                for each in schema if isinstance(schema, pa.Schema) else pa.schema(schema or ()):
                    pins[each.name] = Pin((each.name,), _stored(each), encodes=False)
        except (TypeError, ValueError):
            raise OptionError(
                'schema must be a pyarrow.Schema, or map names to types or "json".'
            ) from None
        return cls(pins)

    def by_column(self, columns: Collection[Any]) -> dict[str, list[Pin]]:
        """The pins as they apply to an output with these columns."""
        found: dict[str, list[Pin]] = {}
        for name, pin in self.by_name.items():
            if isinstance(name, str) and name in columns:
                pin = pin._replace(path=(name,))
            found.setdefault(str(pin.path[0]), []).append(pin)
        return found

    def warn_if_absent(self, pins: Iterable[Pin], found: pa.Field | None) -> None:
        """`found` is their column as the function gave it. Each task warns once of a pin."""
        paths = [path for path, _ in walk_fields([] if found is None else [found])]
        for pin in pins:
            if not spellings(pin.path, paths) and pin.path not in self._warned_of:
                self._warned_of.add(pin.path)
                logger.warning(
                    "schema= pins '%s', which no row of a block has, so it is null there. Is it "
                    "misspelt?",
                    printable(path_text(pin.path)),
                )


def _stored(field: pa.Field) -> pa.Field:
    """Large, and with `pa.json_` as a marked string."""
    return with_json_text(pa.schema([large_field(field)]), json_text_paths([field])).field(0)


def pinned(column: pa.Field, pins: Iterable[Pin]) -> pa.Field:
    """The column's field with these types. What leads to a pin is added where it is missing."""
    for pin in pins:
        column = _with_pin(column, pin.path[1:], pin)
    return column


def _with_pin(outer: pa.Field, rest: FieldPath, pin: Pin) -> pa.Field:
    kind = outer.type
    if not rest:
        return pin.field.with_name(outer.name)
    if is_json_text(outer):
        shown = printable(path_text(pin.path))
        raise SchemaError(f"schema= pins '{shown}', which lies inside JSON text.")
    if is_any_list(kind):  # An inner [] may be left out.
        item = _with_pin(kind.value_field, rest[1:] if rest[0] is None else rest, pin)
        return outer.with_type(with_fields(kind, [item]))
    if rest[0] is None:
        return outer.with_type(pa.large_list(_with_pin(pa.field("item", pa.null()), rest[1:], pin)))
    inner = {each.name: each for each in kind} if types.is_struct(kind) else {}
    inner[rest[0]] = _with_pin(inner.get(rest[0], pa.field(rest[0], pa.null())), rest[1:], pin)
    return outer.with_type(pa.struct(inner.values()))


def _steps(name: FieldName) -> FieldPath:
    if not isinstance(name, str):
        return name
    steps = re.findall(r"\[\]|(?:(?!\[\])[^.])+", name)
    if not steps or steps[0] == "[]":
        return (name,)
    return tuple(None if step == "[]" else step for step in steps)
