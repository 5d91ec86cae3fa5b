"""What the user is asked where types conflict, with the ways out."""

from collections.abc import Iterable, Mapping, Sequence

from raysafe.advice import cure, field_name
from raysafe.blocks.fields import FieldPath, path_text
from raysafe.errors import SchemaError
from raysafe.messages import counted, listed, printable
from raysafe.schema.comparison import Misfits
from raysafe.schema.tally import Seen, ValueKind

_LISTED_FIELDS = 20
_AS_JSON_TEXT = (
    "To make such a field JSON text, also in all older rows and with every string in quotes, pass\n"
    f"  {cure(on_mixed_types='json')}"
)


def about_kinds(
    found: Mapping[FieldPath, Mapping[ValueKind, Seen]], may_override: bool
) -> SchemaError:
    noun = "column" if all(len(path) == 1 for path in found) else "field"
    lines = [
        f"Values of more than one kind are in {counted(len(found), noun)}, where JSON text "
        "would put every string in quotes:"
    ]
    for path, seen in found.items():
        present = (kind for kind in ValueKind if kind in seen)
        kinds = (f"{counted(seen[k].values, k.value)}, {seen[k].where}" for k in present)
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


def about_misfits(found: Sequence[Misfits]) -> SchemaError:
    lines = ["New values do not fit the types that the output has, so nothing was changed:"]
    for path, stored, seen in found[:_LISTED_FIELDS]:
        values = counted(seen.values, "misfit")
        lines.append(f"  '{printable(path_text(path))}' {stored}: {values}, {seen.where}")
    if len(found) > _LISTED_FIELDS:
        lines.append(f"  and {len(found) - _LISTED_FIELDS:,} more fields")
    lines += [
        "To keep those types, and move the misfits into the column _rescued, pass",
        f"  {cure(on_mixed_types='rescue')}",
        _AS_JSON_TEXT,
    ]
    return SchemaError("\n".join(lines))


def about_unkept_types(paths: Iterable[FieldPath]) -> SchemaError:
    """For a conflict with a type that does not come from JSON values, so none can be rescued."""
    return SchemaError(
        f"The new rows and the output have different types for {listed(map(path_text, paths))}, so "
        f"nothing was changed. Give each the type that it has in the output. {_AS_JSON_TEXT}"
    )
