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

# Gives a copy of a value in which the function has been applied to what stands for JSON text.
Visit = Callable[[Any, Callable[[Any, FieldPath], Any]], Any]


def visitor(field: pa.Field, path: FieldPath) -> Visit | None:
    """None if the field has no JSON text. A value of another form is left alone."""
    if is_json_text(field):
        return lambda value, change: None if value is None else change(value, path)
    found = {key: visitor(child, (*path, key)) for key, child in children(field.type)}
    inner = {key: visit for key, visit in found.items() if visit}
    each = inner.get(None)

    def in_struct(value: Any, change: Any) -> Any:
        if isinstance(value, list | tuple | np.ndarray):  # A pin may leave out the [] of a list.
            return [in_struct(item, change) for item in value]
        if not isinstance(value, dict):
            return value
        return value | {k: visit(value[k], change) for k, visit in inner.items() if k in value}

    def in_items(value: Any, change: Any) -> Any:
        assert each is not None
        if isinstance(value, dict) and pa.types.is_map(field.type):
            return {key: each(item, change) for key, item in value.items()}
        if isinstance(value, list | tuple | np.ndarray):
            return [each(item, change) for item in value]
        return value

    if each:
        return in_items
    return in_struct if inner else None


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
