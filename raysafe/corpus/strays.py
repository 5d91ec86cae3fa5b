"""Rule out, by a small sample, that a field of JSON text is really strings with a few strays.

Counting a field's values takes a pass over all the input. Most JSON text is plainly mixed, and a
sample shows that for a hundredth of the cost. A field that the sample does not clear is counted.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from raysafe.blocks.fields import FieldPath
from raysafe.corpus.field_values import Fields, values_at
from raysafe.corpus.scanning import ScannedInput
from raysafe.read.plan import TEXT_BYTES, Plan
from raysafe.scan.stored_findings import Topic
from raysafe.schema.origin import Origin

_SAMPLED_ONE_IN = 100
_FEWEST_SAMPLED_BYTES, _MOST_SAMPLED_BYTES = 256 << 10, 16 << 20
_SAMPLED_RANGES = 32
_PLAINLY_MIXED_ONE_IN, _FEWEST_OTHERS = 5, 5  # So many values in a sample are not strings.
_SURELY_MIXED_ONE_IN, _DEVIATIONS = 15, 4


def not_plainly_mixed(scanned: ScannedInput, paths: Sequence[FieldPath]) -> list[FieldPath]:
    """The fields among `paths` that the sample does not clear. Their values must be counted."""
    size = int(scanned.plan.ranges[:, TEXT_BYTES].sum())
    if not paths or scanned.inference.origin is not Origin.SCANNED or size <= _FEWEST_SAMPLED_BYTES:
        return list(paths)
    if scanned.index is not None:  # It has the exact counts.
        return list(paths)
    options, wraps_rows = scanned.spec.options, scanned.inference.wraps_rows
    variant = (list(paths), wraps_rows, scanned.spec.grid)
    with scanned.stored_findings() as stored:
        if (entry := stored.load(scanned.plan.files, Topic.STRAYS, variant)) is not None:
            return [paths[at] for at in msgspec.msgpack.decode(entry, type=list[int])]
        sampled = min(max(size // _SAMPLED_ONE_IN, _FEWEST_SAMPLED_BYTES), _MOST_SAMPLED_BYTES)
        plan = _spread(scanned.plan)
        fields = Fields(scanned.spec.store, options, paths, wraps_rows, sampled // len(plan.ranges))
        left = _uncleared(fields, plan)
        stored.put(scanned.plan.files, Topic.STRAYS, left, variant)
    return [paths[at] for at in left]


def _spread(plan: Plan) -> Plan:
    """Some ranges, at even distances in the text."""
    ends = np.cumsum(plan.ranges[:, TEXT_BYTES])
    middles = (np.arange(_SAMPLED_RANGES) + 0.5) * ends[-1] / _SAMPLED_RANGES
    return plan.where(np.isin(np.arange(len(ends)), ends.searchsorted(middles)))


def _uncleared(fields: Fields, plan: Plan) -> list[int]:
    """The indices of the fields that the sample does not show to be plainly mixed."""
    strings, others = np.zeros((2, len(fields.paths)), np.int64)
    for windows in fields.rows([each.range for each in plan.between(0, len(plan.ranges))]):
        for window in windows:
            for at, path in enumerate(fields.paths):
                kinds = [type(v) for v in values_at(window.rows, path) if v is not None]
                strings[at] += kinds.count(str)
                others[at] += len(kinds) - kinds.count(str)
    has_enough = (others >= _FEWEST_OTHERS) | ((others > 0) & (strings == 0))
    is_mixed = has_enough & (others * _PLAINLY_MIXED_ONE_IN >= strings + others)
    # A field that is only a tenth mixed is cleared too, if neither chance nor one run of strays
    # can explain that. It takes a large sample from many places.
    if len(plan.ranges) == _SAMPLED_RANGES:
        fewest_others = others - _DEVIATIONS * np.sqrt(others)
        is_mixed |= fewest_others * _SURELY_MIXED_ONE_IN > strings + others
    return [int(at) for at in np.flatnonzero(~is_mixed)]
