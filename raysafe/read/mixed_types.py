"""Apply `on_mixed_types` to the mixed scalars that a scan or a sample has found."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from raysafe.blocks.fields import FieldPath
from raysafe.policies import OnMixedTypes
from raysafe.scan.inference import Inference
from raysafe.schema.mixed import Census, KeptKinds, mixed_columns_error, scalar_fields, usual_kind


class Choice(NamedTuple):
    """The kind that each mixed field keeps, and how many values that leaves out."""

    kept: KeptKinds
    rescued: dict[FieldPath, int]


def mixed_fields(
    found: Inference, columns: Collection[str], settled: Collection[FieldPath]
) -> list[FieldPath]:
    """In the `columns` that are read, at any depth, less those whose type is `settled`."""
    mixed = []
    for path, kinds in scalar_fields(found.shapes):
        is_settled = any(path[: at + 1] in settled for at in range(len(path)))
        if len(kinds) > 1 and path[0] in columns and not is_settled:
            mixed.append(path)
    return mixed


def choose_kinds(
    policy: OnMixedTypes,
    mixed: Sequence[FieldPath],
    count: Callable[[Sequence[FieldPath]], Census],
    may_override: bool,
) -> Choice:
    """Raises under the policy "error"."""
    columns = [path for path in mixed if len(path) == 1]
    if policy is OnMixedTypes.JSON or not (mixed if policy is OnMixedTypes.RESCUE else columns):
        return Choice({}, {})
    census = count(mixed)  # Also for an error, so that a second try with "rescue" finds it cached.
    if policy is OnMixedTypes.ERROR:
        raise mixed_columns_error({path: census[path] for path in columns}, may_override)
    kept = {path: usual_kind(census[path]) for path in mixed}
    rescued = {
        path: sum(seen.values or 0 for kind, seen in census[path].items() if kind is not kept[path])
        for path in mixed
    }
    return Choice(kept, rescued)
