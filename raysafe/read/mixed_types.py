"""Apply `on_mixed_types` to what a scan or a sample has found."""

from collections.abc import Callable, Collection, Mapping, Sequence

from raysafe.blocks.fields import FieldPath
from raysafe.policies import OnMixedTypes
from raysafe.scan.inference import Inference
from raysafe.schema.mixed import (
    Census,
    KeptKinds,
    Kind,
    Seen,
    mixed_columns_error,
    scalar_fields,
    usual_kind,
)

# The fields of an output that new rows would make JSON text, or that are so already. Each has the
# kind of its stored values, or None if those are not scalars of one kind.
StoredKinds = Mapping[FieldPath, Kind | None]


def mixed_fields(
    found: Inference, columns: Collection[str], declared: Collection[FieldPath], stored: StoredKinds
) -> list[FieldPath]:
    """In the `columns` that are read, at any depth, less those with a `declared` type."""
    mixed = []
    for path, kinds in scalar_fields(found.shapes):
        outer = [path[:length] for length in range(1, len(path))]
        if path[0] not in columns or any(each in declared for each in (*outer, path)):
            continue
        if any(each in stored for each in outer):
            continue
        if path in stored:
            if (kind := stored[path]) is None:
                continue
            kinds.add(kind)
        if len(kinds) > 1:
            mixed.append(path)
    return mixed


def kinds_to_keep(
    policy: OnMixedTypes,
    mixed: Sequence[FieldPath],
    stored: StoredKinds,
    count: Callable[[Sequence[FieldPath]], Census],
    may_override: bool,
) -> KeptKinds:
    """Raises under the policy "error". A stored kind is kept however rare it is."""
    columns = [path for path in mixed if len(path) == 1]
    if policy is OnMixedTypes.JSON or not (mixed if policy is OnMixedTypes.RESCUE else columns):
        return {}
    census = count(mixed)  # Also for an error, so that a second try with "rescue" finds it cached.
    if policy is OnMixedTypes.RESCUE:
        return {path: stored.get(path) or usual_kind(census[path]) for path in mixed}
    for path in columns:
        if kind := stored.get(path):
            census[path].setdefault(kind, Seen(None, "in the output"))
    raise mixed_columns_error({path: census[path] for path in columns}, may_override)
