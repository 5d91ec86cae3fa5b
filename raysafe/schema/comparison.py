"""Compare new values with a stored field: which of them does its type hold, or widen for?

With `user` stored as strings, the values "bob", 0 and [1] give the shape of strings, and two
misfits. With `n` stored as integers, 0.5 and "x" give the shape of floats, and one misfit.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, children, is_within, map_fields, walk_fields
from raysafe.blocks.json_text import is_json_text
from raysafe.schema import shape as bits
from raysafe.schema.merge import Part, facts_of_shapes
from raysafe.schema.promotion import FOREIGN, kinds_of_any, kinds_of_type
from raysafe.schema.resolve import resolve
from raysafe.schema.shape import Place, Shape, conflicts, conflicts_in
from raysafe.schema.tally import Seen

_NOWHERE = Place(0, 0)
_NOUNS = {
    bits.STRING: "strings",
    bits.BOOL: "booleans",
    bits.FLOAT: "floats",
    bits.INT: "integers",
    bits.ARRAY: "arrays",
    bits.OBJECT: "objects",
}

Locate = Callable[[], str]  # Says where the value is. It is called only for the first of a kind.


class Misfits(NamedTuple):
    """The new values that one stored field cannot hold."""

    path: FieldPath
    stored: str  # Such as "holds strings".
    seen: Seen


@dataclass
class Comparison:
    """The new values of one field, counted by their kinds."""

    depth: int
    max_keys: int
    stored: int = 0  # The kinds of its stored values. Without any, the new ones give it a shape.
    takes_anything: bool = False  # It is JSON text, or an option declares its type.
    seen: dict[int, Seen] = field(default_factory=dict)
    inner: dict[str | None, "Comparison"] = field(default_factory=dict)
    own: Shape = field(default_factory=Shape)  # Of a field without stored values.
    extra_keys: Seen | None = None  # Those for which `inner` had no room.

    def observe(self, value: Any, locate: Locate) -> None:
        if value is None or self.takes_anything:
            return
        if not self.stored:
            self._observe_own(value)
            return
        kinds = kinds_of_any(value)
        self.seen[kinds] = _one_more(self.seen.get(kinds), locate)
        if kinds == self.stored == bits.ARRAY:
            for item in value:
                self.inner[None].observe(item, locate)
        elif kinds == self.stored == bits.OBJECT:
            for key, item in value.items():
                if self._make_room_for(key):
                    self.inner[key].observe(item, locate)
                else:
                    self.extra_keys = _one_more(self.extra_keys, locate)

    def merge(self, later: "Comparison") -> None:
        for kinds, seen in later.seen.items():
            self.seen[kinds] = seen.after(self.seen.get(kinds))
        if later.extra_keys:
            self.extra_keys = later.extra_keys.after(self.extra_keys)
        self.own.merge(later.own, _NOWHERE, self.max_keys, self.depth)
        for key, inner in later.inner.items():
            if self._make_room_for(key):
                self.inner[key].merge(inner)
            else:
                self.extra_keys = self.extra_keys or Seen(0, "")  # A second pass counts them.

    def walk(self) -> Iterator["Comparison"]:
        yield self
        for inner in self.inner.values():
            yield from inner.walk()

    def emptied(self) -> "Comparison":
        """With the keys that have found room, and no values."""
        inner = {key: each.emptied() for key, each in self.inner.items()}
        return Comparison(self.depth, self.max_keys, self.stored, self.takes_anything, inner=inner)

    def shape(self) -> Shape:
        """Of the stored values together with the new ones that fit."""
        if self.stored == FOREIGN:
            return Shape()  # As of nulls, which leave the stored type alone.
        if self.takes_anything:
            return Shape(bits.STRING | bits.OBJECT, is_text=True)
        if not self.stored:
            return self.own
        keys = {key: each.shape() for key, each in self.inner.items() if key is not None}
        item = self.inner[None].shape() if None in self.inner else None
        return Shape(self._fitting_kinds(), keys=keys, item=item)

    def misfits(self, path: FieldPath) -> Iterator[Misfits]:
        fitting, total = self._fitting_kinds(), None
        for kinds, seen in self.seen.items():
            if kinds & ~fitting:
                total = seen.after(total)
        if total:
            nouns = (noun for kind, noun in _NOUNS.items() if self.stored & kind)
            yield Misfits(path, f"holds {next(nouns, 'a type that JSON lacks')}", total)
        if self.extra_keys:
            yield Misfits(path, f"has room for {self.max_keys:,} keys", self.extra_keys)
        for key, inner in self.inner.items():
            yield from inner.misfits((*path, key))

    def _fitting_kinds(self) -> int:
        """Those that leave the type as it is come first."""
        fitting = self.stored
        for kinds in sorted(self.seen, key=lambda each: bool(each & (bits.FLOAT | bits.UNSIGNED))):
            if not conflicts(fitting | kinds):
                fitting |= kinds
        return fitting

    def _make_room_for(self, key: str | None) -> bool:
        """Returns whether the key has a place in `inner`."""
        if key not in self.inner and len(self.inner) < self.max_keys:
            self.inner[key] = Comparison(self.depth + 1, self.max_keys)
        return key in self.inner

    def _observe_own(self, value: Any) -> None:
        try:
            self.own.observe(value, _NOWHERE, self.max_keys, self.depth)
        except KeyError:  # It is, or holds, a value that JSON lacks.
            self.own = Shape(FOREIGN | bits.OBJECT, [bits.First(FOREIGN, _NOWHERE)], is_text=True)


Comparisons = Mapping[FieldPath, Comparison]


class Compared(NamedTuple):
    """What stored fields become once they have taken the new values that fit."""

    shapes: dict[FieldPath, Shape]
    misfits: list[Misfits]


def comparisons_for(
    stored: Part,
    paths: Collection[FieldPath],
    max_keys: int,
    declared: Collection[FieldPath] = (),
) -> dict[FieldPath, Comparison]:
    def build(path: FieldPath, field: pa.Field) -> Comparison:
        if path in declared:
            return Comparison(len(path), max_keys, FOREIGN, takes_anything=True)
        if is_json_text(field):
            return Comparison(len(path), max_keys, takes_anything=True)
        kinds = kinds_of_type(field.type, stored.facts.get(path))
        made = Comparison(len(path), max_keys, kinds)
        if kinds in (bits.ARRAY, bits.OBJECT):
            made.inner = {key: build((*path, key), child) for key, child in children(field.type)}
        return made

    return {path: build(path, field) for path, field in walk_fields(stored.schema) if path in paths}


def compare(empty: Comparisons, run: Callable[[Comparisons], Iterator[Comparisons]]) -> Compared:
    """`run` makes a pass over the new data, in tasks that each fill an `emptied` copy.

    Which keys find room in a crowded object is known only after a pass, so that takes a second.
    """

    def one_pass(start: Comparisons) -> Comparisons:
        total = emptied(start)
        for of_task in run(start):
            for path, comparison in of_task.items():
                total[path].merge(comparison)
        return total

    found = one_pass(empty)
    if any(inner.extra_keys for each in found.values() for inner in each.walk()):
        found = one_pass(emptied(found))
    misfits = [misfit for path, each in found.items() for misfit in each.misfits(path)]
    return Compared({path: each.shape() for path, each in found.items()}, misfits)


def reshaped(part: Part, shapes: Mapping[FieldPath, Shape], max_keys: int) -> Part:
    """The part with the types of these shapes, in those of the fields that it has."""
    present = [path for path, _ in walk_fields(part.schema) if path in shapes]
    facts = dict(part.facts)
    undecided = {path: s for path, s in part.undecided.items() if not is_within(path, present)}
    for path in present:
        column = {"": shapes[path]}
        facts |= {(*path, *rest[1:]): kinds for rest, kinds in facts_of_shapes(column).items()}
        undecided |= {(*path, *rest[1:]): each for rest, each in conflicts_in(column).items()}

    def retyped(path: FieldPath, field: pa.Field) -> pa.Field:
        if path not in shapes:
            return field
        schema, _ = resolve({field.name: shapes[path]}, max_keys, str)
        return schema.field(0)

    return Part(map_fields(part.schema, retyped), facts, undecided)


def emptied(comparisons: Comparisons) -> Comparisons:
    return {path: each.emptied() for path, each in comparisons.items()}


def _one_more(seen: Seen | None, locate: Locate) -> Seen:
    return Seen(1, locate() if seen is None else seen.where).after(seen)
