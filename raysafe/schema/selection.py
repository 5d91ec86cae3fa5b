"""`columns=`: which columns, and which fields inside them, are read."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from raysafe.blocks.fields import FieldPath, find_path, map_fields, path_text, walk_fields
from raysafe.errors import OptionError
from raysafe.messages import listed
from raysafe.options import FieldName
from raysafe.schema.shape import CROWDED, Shape

# The keys of an object that may be wanted, each with what is wanted of its value. None: all.
Wanted = dict[str, Any] | None


def wanted_keys(names: Iterable[FieldName]) -> dict[str, Any]:
    """Before the data is seen, each dot in a name may or may not belong to a key."""
    rests: dict[str, list[FieldName] | None] = {}
    for name in names:
        for key, rest in _first_steps(name):
            known = rests.setdefault(key, [])
            rests[key] = None if known is None or not rest else [*known, rest]
    return {key: None if rest is None else wanted_keys(rest) for key, rest in rests.items()}


def _first_steps(name: FieldName) -> list[tuple[str, FieldName]]:
    if isinstance(name, tuple):
        keys = [key for key in name if key is not None]
        return [(key, tuple(keys[1:])) for key in keys[:1]]
    cuts = re.finditer(r"(?:\[\])*\.|(?:\[\])+$", name)
    return [(name, ""), *((name[: cut.start()], name[cut.end() :]) for cut in cuts)]


def picked(value: Any, wanted: Wanted) -> Any:
    """A parsed value without the keys that are not wanted."""
    if wanted is not None and type(value) is list:
        return [picked(item, wanted) for item in value]
    if wanted is not None and type(value) is dict:
        return {key: picked(item, wanted[key]) for key, item in value.items() if key in wanted}
    return value


def picked_shape(shape: Shape, wanted: Wanted) -> Shape | None:
    """The shape that the values would have had without the keys that are not wanted.

    That is unknown for an object that had too many keys, since its shape has forgotten them.
    """
    if wanted is None:
        return shape
    if shape.kinds & CROWDED:
        return None
    if shape.item is not None:
        item = picked_shape(shape.item, wanted)
        return None if item is None else replace(shape, item=item)
    keys = {}
    for key, inner in shape.keys.items():
        if key in wanted:
            if (chosen := picked_shape(inner, wanted[key])) is None:
                return None
            keys[key] = chosen
    always = None if shape.always is None else [key for key in shape.always if key in wanted]
    return replace(shape, keys=keys, always=always)


def is_wanted(name: FieldName, wanted: Wanted) -> bool:
    """Whether a field of this name may be among those that are read."""
    if wanted is None or not name:
        return True
    return any(key in wanted and is_wanted(rest, wanted[key]) for key, rest in _first_steps(name))


def select(
    schema: pa.Schema, names: Sequence[FieldName], unread: Sequence[str] = ()
) -> tuple[pa.Schema, frozenset[FieldPath]]:
    """The named fields, and the paths of the fields of which only a part is kept."""
    columns = {field.name: field for field in schema}
    is_flat = all(name in columns for name in names)
    known = [] if is_flat else [path for path, _ in walk_fields(schema)]
    chosen = [(str(n),) if n in columns else find_path(n, known, "columns") for n in names]
    if unknown := [str(name) for name, path in zip(names, chosen, strict=True) if path is None]:
        there = listed([*columns, *(path_text(p) for p in known if len(p) > 1), *unread], 50)
        inside = ""
        if any("." in name for name in unknown):
            inside = " A field inside JSON text cannot be chosen."
        raise OptionError(
            f"Unknown columns: {listed(unknown)}. The columns include {there}.{inside}"
        )
    paths = [path for path in chosen if path]
    outer = {path[:length] for path in paths for length in range(1, len(path))}
    partial = frozenset(p for p in outer if not any(p[: len(whole)] == whole for whole in paths))
    order = dict.fromkeys(str(path[0]) for path in paths)
    schema = pa.schema([columns[name] for name in order], schema.metadata)
    if not partial:
        return schema, partial
    kept = outer | set(paths)
    return map_fields(
        schema, lambda p, f: f if p in kept or p[:-1] not in partial else None
    ), partial
