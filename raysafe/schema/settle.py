"""The one policy for conflicting types. Every door only brings it evidence.

The stages come in this order:

1. A stored field keeps its type. New values that it cannot hold are *misfits*.
2. As JSON text, a field would have every string in quotes. So it is not made JSON text unasked if
   it holds *mixed scalars*, or *strings with strays*: a string for 19 in 20 of its values.
3. Every other conflict is JSON text.

In the first two stages, `on_mixed_types` chooses between a question, a rescue and JSON text.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, map_fields, path_text, walk_fields
from raysafe.blocks.json_text import is_json_text, json_text_field, json_text_paths
from raysafe.errors import SchemaError
from raysafe.messages import listed
from raysafe.options import MAX_STRUCT_KEYS
from raysafe.policies import OnMixedTypes
from raysafe.schema import questions
from raysafe.schema import shape as bits
from raysafe.schema.comparison import Compared, reshaped
from raysafe.schema.merge import NO_PART, Merger, Part, joined_facts
from raysafe.schema.promotion import kinds_of_type
from raysafe.schema.rescued import RESCUED
from raysafe.schema.shape import Shape, conflicts
from raysafe.schema.tally import BITS_OF_KIND, SCALARS, Tally, ValueKind, kind_of_field

logger = logging.getLogger("raysafe")

KeptKinds = Mapping[FieldPath, ValueKind]


class Case(NamedTuple):
    """What is to get one schema."""

    new: Sequence[Part]
    policy: OnMixedTypes
    stored: Part = NO_PART  # What an output holds already.
    max_keys: int = MAX_STRUCT_KEYS
    may_override: bool = False  # A question may advise `schema_overrides`.


class NeedsComparison(NamedTuple):
    """The new values of these fields must be compared with their stored types."""

    paths: list[FieldPath]


class NeedsCounts(NamedTuple):
    """The new values of these fields must be counted by their kinds."""

    paths: list[FieldPath]


class Settlement(NamedTuple):
    """One schema, and what happens to the new values on their way to it."""

    whole: Part  # The stored and the new rows together.
    targets: dict[FieldPath, pa.Field]  # Values that do not fit these fields are rescued.
    shapes: dict[FieldPath, Shape]  # The same fields as shapes, for a part that is still JSON.
    rescued: dict[FieldPath, int]  # How many values go into `_rescued`.
    encoded: list[FieldPath]  # The fields that become JSON text, but are plain in some part.


def settle(
    case: Case, compared: Compared | None = None, counts: Tally | None = None
) -> Settlement | SchemaError | NeedsComparison | NeedsCounts:
    """The schema, a question for the user, or the evidence that is still missing."""
    stored, new = case.stored, list(case.new)
    keeps_types = case.policy is not OnMixedTypes.JSON
    shapes: dict[FieldPath, Shape] = {}
    rescued: dict[FieldPath, int] = {}

    def merged() -> pa.Schema:
        return Merger([stored, *new], case.max_keys).schema

    schema = merged()
    if keeps_types and (threatened := stored.encoded_in(schema)):
        if compared is None:
            return NeedsComparison(threatened)
        if compared.misfits and case.policy is OnMixedTypes.ERROR:
            return questions.about_misfits(compared.misfits)
        shapes |= compared.shapes
        for misfit in compared.misfits:
            rescued[misfit.path] = rescued.get(misfit.path, 0) + misfit.seen.values
        new = [reshaped(part, shapes, case.max_keys) for part in new]
        schema = merged()
        if unkept := stored.encoded_in(schema):
            return questions.about_unkept_types(unkept)

    kept: KeptKinds = {}
    were_text = {(RESCUED,), *json_text_paths(stored.schema)}
    doubtful = [path for path in doubtful_fields(new, schema) if path not in were_text]
    if keeps_types and doubtful:
        if counts is None:
            return NeedsCounts(doubtful)
        kept = _usual_kinds(counts, case.policy, new)
        if kept and case.policy is OnMixedTypes.ERROR:
            return questions.about_kinds({p: counts.by_field[p] for p in kept}, case.may_override)
        for part in new:
            shapes |= _shapes_of_kinds(part, kept)
        rescued |= {path: counts.others(path, kind) for path, kind in kept.items()}
        new = [_with_kinds(reshaped(part, shapes, case.max_keys), kept, counts) for part in new]
        schema = merged()

    if rescued:
        fields = [field for field in schema if field.name != RESCUED]
        schema = pa.schema([*fields, json_text_field(RESCUED)])
    targets = {path: f for path, f in walk_fields(schema) if path in shapes or path in kept}
    plain = (path for part in (stored, *new) for path in part.encoded_in(schema))
    encoded = [path for path in dict.fromkeys(plain) if path not in were_text]
    return Settlement(Part(schema, joined_facts([stored, *new])), targets, shapes, rescued, encoded)


def settled(
    case: Case,
    count: Callable[[Sequence[FieldPath]], Tally],
    compare: Callable[[Part, Sequence[FieldPath]], Compared] | None = None,
) -> Settlement:
    """Bring `settle` the evidence that it needs, raise its question, and report new JSON text.

    Only a case with stored rows needs `compare`.
    """
    compared = counts = None
    while not isinstance(answer := settle(case, compared, counts), Settlement):
        if isinstance(answer, SchemaError):
            raise answer
        if isinstance(answer, NeedsCounts):
            counts = count(answer.paths)
        else:
            assert compare is not None
            compared = compare(case.stored, answer.paths)
    if answer.encoded:
        logger.warning(
            "No one Arrow type holds all values of %s, so that becomes JSON text, with strings in "
            "quotes.",
            listed(map(path_text, answer.encoded)),
            extra={"topic": "json_text"},
        )
    return answer


def doubtful_fields(parts: Sequence[Part], merged: pa.Schema) -> list[FieldPath]:
    """The fields that only counts can tell from JSON text."""
    found = dict.fromkeys(json_text_paths(merged), 0)
    for part in parts:
        for path, field in walk_fields(part.schema):
            if path not in found or part.facts.get(path) == 0 or pa.types.is_null(field.type):
                continue
            if (shape := part.undecided.get(path)) is not None:
                # A final shape notes no further kinds, so it may have missed strings.
                found[path] |= shape.kinds | (bits.STRING if shape.is_final else 0)
            elif not is_json_text(field):
                found[path] |= kinds_of_type(field.type)
    return [path for path, kinds in found.items() if _may_be_asked_about(kinds)]


def _may_be_asked_about(kinds: int) -> bool:
    return bool(kinds & bits.STRING or (kinds & bits.BOOL and kinds & bits.NUMBER))


def _usual_kinds(counts: Tally, policy: OnMixedTypes, parts: Sequence[Part]) -> KeptKinds:
    """The most frequent kind of each field that the policy is about.

    Mixed scalars inside a column are no reason to stop, but a rescue keeps their usual kind too.
    Where a part has them as JSON text already, the user has chosen that.
    """
    chosen = {p for part in parts for p in json_text_paths(part.schema) if p not in part.undecided}
    kept = {}
    for path, seen in counts.by_field.items():
        is_mixed = seen.keys() <= SCALARS and (len(path) == 1 or policy is OnMixedTypes.RESCUE)
        if len(seen) > 1 and ((is_mixed and path not in chosen) or counts.has_strays(path)):
            kept[path] = max(ValueKind, key=lambda kind: counts.values(path, kind))
    return kept


def _shapes_of_kinds(part: Part, kept: KeptKinds) -> dict[FieldPath, Shape]:
    """The shapes that its undecided fields would have if they held no other kind."""
    shapes = {}
    for path in kept.keys() & part.undecided.keys():
        shape, wanted = part.undecided[path], BITS_OF_KIND[kept[path]]
        kinds = shape.kinds & wanted or wanted
        firsts = [first for first in shape.firsts if first.kinds & kinds]
        shapes[path] = Shape(kinds, firsts, is_text=conflicts(kinds))
    return shapes


def _with_kinds(part: Part, kept: KeptKinds, counts: Tally) -> Part:
    """The part without the fields whose values are all rescued, or were found to be all null."""
    facts = dict(part.facts)

    def without_others(path: FieldPath, field: pa.Field) -> pa.Field:
        kind = kind_of_field(field)
        if kind is None:  # JSON text gives way to the strings of another part.
            stays = kept.get(path) is not ValueKind.STRING
        else:
            is_counted = path in counts.by_field
            stays = not is_counted or (
                counts.values(path, kind) > 0 and kept.get(path, kind) is kind
            )
        if stays:
            return field
        facts[path] = 0
        return field.with_type(pa.null())

    return Part(map_fields(part.schema, without_others), facts, part.undecided)
