"""The one policy for a field whose values conflict: `on_mixed_types`.

As JSON text, a field of strings with one stray value would have every string in quotes. So two
kinds of field are not made JSON text unasked:

- A field of *mixed scalars* holds only strings, numbers and booleans, and more than one of these.
  The policy "error" refuses such a top-level column, and "rescue" keeps its most frequent kind.
- A field of *strings with strays* has a string for 19 in 20 of its values, whatever the others
  are. Only a read into Ray or Python asks about it, at any depth, and "rescue" keeps its strings.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from raysafe.advice import cure, field_name
from raysafe.blocks.fields import FieldPath, path_text
from raysafe.errors import SchemaError
from raysafe.messages import counted, printable
from raysafe.policies import OnMixedTypes
from raysafe.schema.tally import Seen, Tally, ValueKind

STRAYS_AT_MOST_ONE_IN = 20

KeptKinds = Mapping[FieldPath, ValueKind]


class Choice(NamedTuple):
    """The kind that each field keeps, and how many of its values go into `_rescued`."""

    kept: KeptKinds
    rescued: dict[FieldPath, int]


def choose_kinds(
    policy: OnMixedTypes,
    mixed: Sequence[FieldPath],
    count: Callable[[Sequence[FieldPath]], Tally],
    may_have_strays: Sequence[FieldPath] = (),
    may_override: bool = False,
) -> Choice:
    """Apply the policy. Under "error", this raises for the fields that it refuses.

    Args:
        policy: What the user has asked for.
        mixed: The fields that seem to hold mixed scalars.
        count: Counts the values of some fields. It is called only if the counts matter.
        may_have_strays: The fields that may be strings with strays.
        may_override: The message may advise `schema_overrides`.
    """
    certain = [path for path in mixed if policy is OnMixedTypes.RESCUE or len(path) == 1]
    if policy is OnMixedTypes.JSON or not (certain or may_have_strays):
        return Choice({}, {})
    # An error counts the same fields as "rescue" would, so that the second try finds them cached.
    tally = count(list(dict.fromkeys([*mixed, *may_have_strays])))
    found = {
        path: seen
        for path, seen in tally.by_field.items()
        if len(seen) > 1 and (path in certain or (path in may_have_strays and _has_strays(seen)))
    }
    if found and policy is OnMixedTypes.ERROR:
        raise _refusal(found, may_override)
    kept = {path: _usual_kind(seen) for path, seen in found.items()}
    return Choice(kept, {path: tally.others(path, kind) for path, kind in kept.items()})


def _has_strays(seen: Mapping[ValueKind, Seen]) -> bool:
    others = sum(each.values or 0 for kind, each in seen.items() if kind is not ValueKind.STRING)
    return others * STRAYS_AT_MOST_ONE_IN <= sum(each.values or 0 for each in seen.values())


def _usual_kind(seen: Mapping[ValueKind, Seen]) -> ValueKind:
    present = (kind for kind in ValueKind if kind in seen)
    return max(present, key=lambda kind: seen[kind].values or 0)


def _refusal(
    found: Mapping[FieldPath, Mapping[ValueKind, Seen]], may_override: bool
) -> SchemaError:
    noun = "column" if all(len(path) == 1 for path in found) else "field"
    lines = [
        f"Values of more than one kind are in {counted(len(found), noun)}, where JSON text "
        "would put every string in quotes:"
    ]
    for path, seen in found.items():
        kinds = (_described(kind, seen[kind]) for kind in ValueKind if kind in seen)
        lines.append(f"  '{printable(path_text(path))}': {'; '.join(kinds)}")
    lines += [
        "To keep the usual kind of each, and move the other values into the column _rescued, pass",
        f"  {cure(on_mixed_types='rescue')}",
    ]
    fit_strings = {ValueKind.STRING, ValueKind.NUMBER}
    if may_override and all(seen.keys() <= fit_strings for seen in found.values()):
        overrides = {field_name(path): "string" for path in found}
        lines += ["To read the numbers as strings, pass", f"  {cure(schema_overrides=overrides)}"]
    lines += ["To have JSON text all the same, pass", f"  {cure(on_mixed_types='json')}"]
    return SchemaError("\n".join(lines))


def _described(kind: ValueKind, seen: Seen) -> str:
    values = f"{kind.value}s" if seen.values is None else counted(seen.values, kind.value)
    return f"{values}, {seen.where}"
