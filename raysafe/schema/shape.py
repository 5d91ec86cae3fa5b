"""What has been seen in a field. Merging shapes is associative, and commutative but for order."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import msgspec

from raysafe.blocks.fields import FieldPath
from raysafe.options import MAX_TYPED_DEPTH

# Kinds of value. An integer has INT and every further kind that applies to it.
STRING, BOOL, FLOAT, INT, NEGATIVE, WIDE, UNSIGNED, HUGE, ARRAY, OBJECT, CROWDED, DEEP = (
    1 << bit for bit in range(12)
)
NUMBER = FLOAT | INT | NEGATIVE | WIDE | UNSIGNED | HUGE
FLOAT_EXACT = 2**53
_KIND_OF = {str: STRING, bool: BOOL, float: FLOAT, list: ARRAY, dict: OBJECT}


class Place(NamedTuple):
    """Where a value stands in the input."""

    file: int  # Its number in the listing.
    line: int


class First(NamedTuple):
    """A value that brought a new kind to its field."""

    kinds: int
    place: Place


@cache
def conflicts(kinds: int) -> bool:
    """Whether no Arrow type holds these kinds. More kinds never undo that."""
    families = sum(bool(kinds & family) for family in (STRING, BOOL, NUMBER, ARRAY, OBJECT))
    return bool(
        families > 1
        or kinds & (HUGE | CROWDED | DEEP)
        or (kinds & FLOAT and kinds & WIDE)
        or (kinds & NEGATIVE and kinds & UNSIGNED)
    )


def kinds_of(value: Any) -> int:
    """Of a value from `json.loads` that is not null."""
    return integer_kinds(value) if type(value) is int else _KIND_OF[type(value)]


def integer_kinds(value: int) -> int:
    kinds = INT | (NEGATIVE if value < 0 else 0)
    if abs(value) > FLOAT_EXACT:
        kinds |= WIDE | (UNSIGNED if value >= 2**63 else 0)
        kinds |= 0 if -(2**63) <= value < 2**64 else HUGE
    return kinds


class Shape(msgspec.Struct, array_like=True, gc=False):
    """The kinds of value in one field, and the shapes of its keys or items."""

    kinds: int = 0
    firsts: list[First] = []  # In input order.
    keys: dict[str, Shape] = {}
    item: Shape | None = None
    is_text: bool = False  # The kinds conflict, so nothing inside the values is recorded.
    has_null: bool = False  # Some value was written as `null`.
    always: list[str] | None = None  # The keys that every object had. None: there was no object.

    @property
    def is_final(self) -> bool:
        """Nothing more is recorded. Scalars that conflict still are, since one kind may be kept."""
        return self.is_text and bool(self.kinds & (ARRAY | OBJECT))

    def observe(self, value: Any, place: Place, max_keys: int, depth: int = 0) -> int:
        """Add one value as `json.loads` gives it. Returns the number of changes to the shape."""
        if value is None:
            is_first, self.has_null = not self.has_null, True
            return int(is_first)
        if self.is_final:
            return 0
        kinds = integer_kinds(value) if type(value) is int else _KIND_OF[type(value)]
        if kinds & (ARRAY | OBJECT) and depth >= MAX_TYPED_DEPTH:
            kinds |= DEEP
        changed = int(self._add(kinds, place))
        if self.is_text:
            return changed
        if kinds == ARRAY:
            self.item = self.item or Shape()
            for item in value:
                changed += self.item.observe(item, place, max_keys, depth + 1)
        elif kinds == OBJECT:
            changed += self._note_keys(value)
            for key, item in value.items():
                if key not in self.keys:
                    self.keys[key], changed = Shape(), changed + 1
                if self._give_up_if_crowded(place, max_keys, depth):
                    break
                changed += self.keys[key].observe(item, place, max_keys, depth + 1)
        return changed

    def merge(self, later: Shape, base: Place, max_keys: int, depth: int = 0) -> int:
        """Add the shape of later input, whose lines count from `base`. Returns the new keys."""
        self.has_null |= later.has_null
        if later.kinds & ~self.kinds:
            for kinds, place in later.firsts:
                self._add(kinds, Place(base.file, base.line + place.line))
        if self.is_text:
            return 0
        new = 0
        if later.always is not None and later.always != self.always:
            self._note_keys(dict.fromkeys(later.always))
        if later.item is not None:
            self.item = self.item or Shape()
            new += self.item.merge(later.item, base, max_keys, depth + 1)
        for key, shape in later.keys.items():
            if key not in self.keys:
                self.keys[key], new = Shape(), new + 1
                if self._give_up_if_crowded(base, max_keys, depth):
                    break
            new += self.keys[key].merge(shape, base, max_keys, depth + 1)
        return new

    def fields(self) -> int:
        """How many fields lie inside, at all depths."""
        inner = self.keys.values() if self.item is None else [self.item]
        return sum(1 + shape.fields() for shape in inner)

    def _note_keys(self, present: Collection[str]) -> bool:
        """Returns whether this object is the first to lack some key."""
        if self.always is None:
            self.always = list(present)
            return False
        before, self.always = self.always, [key for key in self.always if key in present]
        return len(self.always) < len(before)

    def _give_up_if_crowded(self, place: Place, max_keys: int, depth: int) -> bool:
        """Returns whether the field has now become JSON text. A row may have any keys."""
        if depth == 0 or len(self.keys) <= max_keys:
            return False
        return self._add(CROWDED, place)

    def _add(self, kinds: int, place: Place) -> bool:
        if self.is_final or not kinds & ~self.kinds:
            return False
        self.kinds |= kinds
        self.firsts.append(First(kinds, place))
        if conflicts(self.kinds):
            self.is_text, self.keys, self.item, self.always = True, {}, None, None
        return True


def walk_shapes(columns: Mapping[str, Shape]) -> Iterator[tuple[FieldPath, Shape]]:
    """Every field's shape at every depth, with its path. Outer fields come first."""

    def walk(path: FieldPath, shape: Shape) -> Iterator[tuple[FieldPath, Shape]]:
        yield path, shape
        if shape.item is not None:
            yield from walk((*path, None), shape.item)
        for key, inner in shape.keys.items():
            yield from walk((*path, key), inner)

    for name, shape in columns.items():
        yield from walk((name,), shape)


def conflicts_in(columns: Mapping[str, Shape]) -> dict[FieldPath, Shape]:
    """The fields in which values were seen that no one type holds."""
    return {path: shape for path, shape in walk_shapes(columns) if shape.is_text and shape.firsts}


def with_shapes(columns: Mapping[str, Shape], new: Mapping[FieldPath, Shape]) -> dict[str, Shape]:
    def change(path: FieldPath, shape: Shape) -> Shape:
        if path in new:
            shape = new[path]
        keys = {key: change((*path, key), inner) for key, inner in shape.keys.items()}
        item = None if shape.item is None else change((*path, None), shape.item)
        return msgspec.structs.replace(shape, keys=keys, item=item)

    return {name: change((name,), shape) for name, shape in columns.items()}
