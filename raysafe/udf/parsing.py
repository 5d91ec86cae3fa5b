"""JSON text as values while a user's function has it. An unchanged value keeps its bytes."""

import marshal
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.blocks.fields import FieldPath, children
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.to_json import json_bytes
from raysafe.blocks.values import parse
from raysafe.errors import SchemaError
from raysafe.messages import printable

Change = Callable[[Any, FieldPath], Any]
Note = Callable[[Any, pa.Field], None]


def _ignore(value: Any, field: pa.Field) -> None:
    pass


class Visitor:
    """Walks the values of a field down to its JSON text. A value of another form is left alone."""

    def __init__(self, field: pa.Field, path: FieldPath) -> None:
        self._field, self._path, self._is_text = field, path, is_json_text(field)
        inner = {key: Visitor(child, (*path, key)) for key, child in children(field.type)}
        self._inner = {key: each for key, each in inner.items() if each.has_text}
        self._is_map = pa.types.is_map(field.type)
        self.has_text: bool = self._is_text or bool(self._inner)

    def changed(self, value: Any, change: Change, note: Note = _ignore) -> Any:
        """A copy with `change` applied at each JSON text. `note` sees each level of that copy."""
        if value is None:
            return None
        items = self._inner.get(None)
        if self._is_text:
            value = change(value, self._path)
        elif isinstance(value, list | tuple | np.ndarray) and self.has_text:
            each = items or self  # A pin may leave out the [] of a list.
            value = [each.changed(item, change, note) for item in value]
        elif isinstance(value, dict) and items and self._is_map:
            value = {key: items.changed(item, change, note) for key, item in value.items()}
        elif isinstance(value, dict) and self._inner:
            found = ((key, each) for key, each in self._inner.items() if key in value)
            value = value | {key: each.changed(value[key], change, note) for key, each in found}
        note(value, self._field)
        return value


class _Original(NamedTuple):
    """A parsed value. It is held, so that no other object gets its id."""

    value: Any
    content: bytes | None  # What it was, before the function had it.
    text: str


class Originals:
    """The texts of one row or batch, by the values that they were parsed into."""

    def __init__(self) -> None:
        self._by_identity: dict[int, _Original] = {}
        self._by_content: dict[bytes | None, str] = {}

    def parse(self, text: str, path: FieldPath) -> Any:
        value = parse(text, path)
        content = _content(value)
        self._by_identity[id(value)] = _Original(value, content, text)
        self._by_content.setdefault(content, text)
        return value

    def has(self, value: Any) -> bool:
        """Whether this very object was parsed from one of the texts."""
        return id(value) in self._by_identity

    def encode(self, value: Any, path: FieldPath) -> str:
        if self._by_content and (content := _content(value)) is not None:
            original = self._by_identity.get(id(value))
            if original is not None and original.content == content:
                return original.text
            if content in self._by_content:
                return self._by_content[content]
        try:
            return json_bytes(value).decode()
        except (TypeError, ValueError) as error:
            raise SchemaError(printable(f"Output column '{path[0]}' is no JSON: {error}")) from None


def _content(value: Any) -> bytes | None:
    """Unlike `==`, this tells 1 from 1.0 and True, and finds NaN equal to itself."""
    try:
        return marshal.dumps(value, 2)  # Later versions depend on which objects are shared.
    except ValueError:
        return None
