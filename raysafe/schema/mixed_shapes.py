"""The fields of a scan that `on_mixed_types` is about, and their shapes once it has chosen."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from raysafe.blocks.fields import FieldPath
from raysafe.schema import shape as bits
from raysafe.schema.mixed import KeptKinds
from raysafe.schema.shape import Shape, conflicts, walk_shapes
from raysafe.schema.tally import SCALAR_BITS


class Conflicts(NamedTuple):
    """The fields whose values no one type holds."""

    mixed_scalars: list[FieldPath]
    perhaps_strings: list[FieldPath]  # As far as a shape tells, nearly all values may be strings.


def conflicts_in(columns: Mapping[str, Shape]) -> Conflicts:
    found = Conflicts([], [])
    for path, shape in walk_shapes(columns):
        if not shape.is_text:
            continue
        if not shape.is_final and sum(bool(shape.kinds & b) for b in SCALAR_BITS.values()) > 1:
            found.mixed_scalars.append(path)
        if shape.is_final or shape.kinds & bits.STRING:  # A final shape notes no further kinds.
            found.perhaps_strings.append(path)
    return found


def shapes_of_kept_kinds(columns: Mapping[str, Shape], kept: KeptKinds) -> dict[FieldPath, Shape]:
    """The shapes that those fields would have if they held no other kind."""
    shapes = {}
    for path, shape in walk_shapes(columns):
        if path in kept:
            wanted = SCALAR_BITS[kept[path]]
            kinds = shape.kinds & wanted or wanted
            firsts = [first for first in shape.firsts if first.kinds & kinds]
            shapes[path] = Shape(kinds, firsts, is_text=conflicts(kinds))
    return shapes


def with_shapes(columns: Mapping[str, Shape], new: Mapping[FieldPath, Shape]) -> dict[str, Shape]:
    def change(path: FieldPath, shape: Shape) -> Shape:
        if path in new:
            return new[path]
        keys = {key: change((*path, key), inner) for key, inner in shape.keys.items()}
        item = None if shape.item is None else change((*path, None), shape.item)
        return msgspec.structs.replace(shape, keys=keys, item=item)

    return {name: change((name,), shape) for name, shape in columns.items()}
