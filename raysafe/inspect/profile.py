"""Count the kinds of value in each field, and the sizes of the rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from raysafe.blocks.fields import FieldPath
from raysafe.corpus.passes import over_plan
from raysafe.corpus.reader import Reader
from raysafe.decode.records import Records
from raysafe.decode.row_spec import ITEM
from raysafe.decode.syntax import NotARow
from raysafe.framing.ranges import open_ranges
from raysafe.options import Options
from raysafe.read.plan import Planned
from raysafe.read.tables import WINDOW_BYTES
from raysafe.schema.shape import Shape
from raysafe.stores.store import Store

KINDS = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "float",
    str: "string",
    list: "array",
    dict: "object",
}
Where = tuple[str, int | None]  # A file and a line.
Outline = dict[str | None, Any]  # The fields inside a field, each with its own outline.


def outline_of(columns: Mapping[str, Shape]) -> Outline:
    """The fields of these columns. A field of JSON text has none inside it."""

    def inside(shape: Shape) -> Outline:
        return outline_of(shape.keys) if shape.item is None else {None: inside(shape.item)}

    return {name: inside(shape) for name, shape in columns.items()}


class FieldProfile:
    """What one field holds: how many values of each kind, and where the first of them is."""

    def __init__(self, outline: Outline) -> None:
        self.counts: dict[type, int] = {}
        self.firsts: dict[type, Where] = {}
        self.inner = {key: FieldProfile(inside) for key, inside in outline.items()}

    def add(self, value: Any, where: Where) -> None:
        kind = type(value)
        if kind in self.counts:
            self.counts[kind] += 1
        else:
            self.counts[kind], self.firsts[kind] = 1, where
        if not self.inner:
            return
        if kind is dict:
            for key, item in value.items():
                if tally := self.inner.get(key):
                    tally.add(item, where)
        elif kind is list and (tally := self.inner.get(None)):
            for item in value:
                tally.add(item, where)

    def merge(self, later: "FieldProfile") -> None:
        self.counts = dict(Counter(self.counts) + Counter(later.counts))
        self.firsts = later.firsts | self.firsts
        for key, tally in self.inner.items():
            tally.merge(later.inner[key])

    def walk(self, path: FieldPath = ()) -> Iterable["Profiled"]:
        """Yield each field inside this one, at every depth."""
        for key, tally in self.inner.items():
            places = sum(tally.counts.values()) if key is None else self.counts.get(dict, 0)
            yield Profiled((*path, key), tally, places)
            yield from tally.walk((*path, key))


class Profiled(NamedTuple):
    """A field with its profile."""

    path: FieldPath
    profile: FieldProfile
    places: int  # How many objects or list items could have held it.


@dataclass
class Profile:
    """What the rows of an input hold, field by field, and how long they are."""

    root: FieldProfile
    sizes: Counter[int] = field(default_factory=Counter)  # How many rows have each length.

    def merge(self, later: "Profile") -> None:
        self.root.merge(later.root)
        self.sizes.update(later.sizes)


def profile_of(reader: Reader) -> Profile:
    """Counts for each field of a scanned input."""
    request, plan, found = reader.request, reader.plan, reader.inference
    outline = outline_of(found.shapes)
    store, options = request.location.store, request.options.for_tasks()
    work = partial(_profile_ranges, store, options, outline, found.wraps_rows)
    total = Profile(FieldProfile(outline))
    for profile in over_plan("Profiling", work, plan, request):
        total.merge(profile)
    return total


def _profile_ranges(
    store: Store, options: Options, outline: Outline, wraps_rows: bool, ranges: Sequence[Planned]
) -> Profile:
    """The profile of some scanned ranges. Bad lines are left out."""
    profile = Profile(FieldProfile(outline))
    for planned, opened in zip(
        ranges, open_ranges(store, (p.range for p in ranges), options), strict=True
    ):
        line = planned.range.line or 1
        for window in opened.windows(WINDOW_BYTES):
            records = Records(window, opened.name, line, options.max_row_bytes)
            line += records.split.line_count
            for index in range(len(records)):
                try:
                    values, texts, _ = records.parse(index)
                except NotARow:
                    continue
                for value, text in zip(values, texts, strict=True):
                    if wraps_rows or type(value) is dict:
                        row = {ITEM: value} if wraps_rows else value
                        profile.root.add(row, (opened.name, records.position(index).line))
                        profile.sizes[
                            records.size(index) if len(values) == 1 else len(text.encode())
                        ] += 1
    return profile
