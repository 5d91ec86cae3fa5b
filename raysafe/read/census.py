"""Count the kinds of scalar in a few fields. A scan knows only which kinds there are."""

import contextlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from raysafe.blocks.fields import FieldPath
from raysafe.decode import msgspec_types, nonfinite
from raysafe.decode.quick_pass import Decode, QuickPass
from raysafe.decode.records import Records
from raysafe.decode.row_spec import ITEM
from raysafe.decode.syntax import NotARow
from raysafe.errors import Damage
from raysafe.framing.ranges import OpenRange, Range, find_line, open_ranges
from raysafe.messages import place
from raysafe.options import Options
from raysafe.read import plan as column
from raysafe.read.first_look import FirstLook
from raysafe.read.passes import over_plan
from raysafe.read.plan import Plan, Planned
from raysafe.read.request import Request
from raysafe.scan.cache import ScanCache
from raysafe.scan.findings import Grid
from raysafe.scan.range_scan import WINDOW_BYTES
from raysafe.scan.sample import sampled_ranges
from raysafe.schema.mixed import KIND_OF_VALUE, Census, Kind, Seen
from raysafe.schema.origin import Origin
from raysafe.stores.files import File
from raysafe.stores.store import Store

_ANY_GRID = Grid(0, 0)


@dataclass(frozen=True)
class CensusSpec:
    """What to count."""

    store: Store
    options: Options
    paths: Sequence[FieldPath]
    wraps_rows: bool
    budget: float = math.inf  # A range is left after this many bytes of text.


class _Count(msgspec.Struct, array_like=True):
    """The values of one kind in one field of a range, and the place of the first."""

    field: int  # Its index among the paths.
    kind: Kind
    values: int
    offset: int
    line: int | None


def take_census(request: Request, look: FirstLook, paths: Sequence[FieldPath]) -> Census:
    """Of the whole input if that was scanned, and else of the sample."""
    spec = CensusSpec(request.location.store, look.spec.options, paths, look.inference.wraps_rows)
    if look.inference.origin is Origin.SCANNED:
        return _census_of_plan(spec, look.plan, request)
    ranges, share = sampled_ranges(look.spec, look.sound_files)
    return _census_of_sample(spec, [each for _, each in ranges], share)


def _census_of_plan(spec: CensusSpec, plan: Plan, request: Request) -> Census:
    """Each file's counts are cached, so that the second try after an error reads nothing."""
    scope = None
    if spec.options.scan_cache:
        scope = "census", spec.options.scan_key(), list(spec.paths), spec.wraps_rows
    with contextlib.closing(ScanCache(spec.store, scope)) as cache:
        counts: dict[str, list[_Count]] = {}  # By path.
        new: dict[int, bytes | None] = {}  # The cache's key for each file that it does not know.
        for index, file in enumerate(plan.files):
            if file.path not in counts:
                entry = cache.load(key := cache.key(file), _ANY_GRID)
                if entry is None:
                    counts[file.path], new[index] = [], key
                else:
                    counts[file.path] = msgspec.msgpack.decode(entry, type=list[_Count])
        uncounted = plan.where(np.isin(plan.ranges[:, column.FILE], list(new)))
        work = partial(_count_planned, spec)
        for of_task in over_plan("Counting mixed values", work, uncounted, request):
            for path, found in of_task:
                counts[path] += found
        for index, key in new.items():
            cache.put(key, counts[plan.files[index].path], _ANY_GRID)
    return _census(spec, ((file, counts[file.path]) for file in plan.files))


def _census_of_sample(spec: CensusSpec, ranges: Sequence[Range], budget: int) -> Census:
    counted = _count_ranges(replace(spec, budget=budget), ranges)
    return _census(spec, ((r.file, found) for r, (_, found) in zip(ranges, counted, strict=True)))


def _census(spec: CensusSpec, counts: Iterable[tuple[File, list[_Count]]]) -> Census:
    census: Census = {path: {} for path in spec.paths}
    for file, found in counts:
        for each in found:
            seen = census[spec.paths[each.field]]
            if each.kind in seen:
                values, where = seen[each.kind]
                seen[each.kind] = Seen((values or 0) + each.values, where)
            else:
                line = each.line or find_line(spec.store, file, spec.options, each.offset)
                where = place(file.name, line, None if line else each.offset)
                seen[each.kind] = Seen(each.values, f"first at {where}")
    return census


def _count_planned(spec: CensusSpec, task: Sequence[Planned]) -> list[tuple[str, list[_Count]]]:
    return _count_ranges(spec, [each.range for each in task])


def _count_ranges(spec: CensusSpec, ranges: Sequence[Range]) -> list[tuple[str, list[_Count]]]:
    decode: Decode = msgspec.json.decode
    if not spec.wraps_rows:
        decode = msgspec_types.some_keys([str(path[0]) for path in spec.paths])
    opened = open_ranges(spec.store, ranges, spec.options, only_glances=spec.budget < math.inf)
    return [(each.file.path, _count_range(spec, decode, each)) for each in opened]


def _count_range(spec: CensusSpec, decode: Decode, opened: OpenRange) -> list[_Count]:
    counts: dict[tuple[int, type], _Count] = {}
    line, text_bytes = opened.range.line, 0
    with contextlib.suppress(Damage):  # The read will tell.
        for window in opened.windows(int(min(WINDOW_BYTES, spec.budget))):
            records = Records(window, opened.name, line, spec.options.max_row_bytes)
            _count_window(spec, decode, records, counts)
            if line is not None:
                line += records.split.line_count
            if (text_bytes := text_bytes + window.size) >= spec.budget:
                break
    return list(counts.values())


def _count_window(
    spec: CensusSpec, decode: Decode, records: Records, counts: dict[tuple[int, type], _Count]
) -> None:
    rows, owners = _rows(records, decode)
    if spec.wraps_rows:
        rows = [{ITEM: row} for row in rows]
    for field, path in enumerate(spec.paths):
        kinds = list(map(type, _values_at(rows, path)))
        for kind in filter(KIND_OF_VALUE.__contains__, dict.fromkeys(kinds)):
            if (field, kind) not in counts:
                has_it = (kind in map(type, _values_at([row], path)) for row in rows)
                first = next(owner for owner, is_so in zip(owners, has_it, strict=True) if is_so)
                counts[field, kind] = _Count(
                    field, KIND_OF_VALUE[kind], 0, *records.position(first)
                )
            counts[field, kind].values += kinds.count(kind)


def _rows(records: Records, decode: Decode) -> tuple[list[Any], list[int]]:
    """The values of the good records, and the index of each one's record."""
    rows: list[Any] = []
    owners: list[int] = []
    quick_pass, start = QuickPass(nonfinite.with_stand_ins(records)), 0
    quick_pass.guard()
    while (refused := quick_pass.run(decode, rows.extend)) is not None:
        owners += range(start, refused)
        with contextlib.suppress(NotARow):
            values = records.parse(refused).values
            rows += values
            owners += [refused] * len(values)
        start = refused + 1
    return rows, [*owners, *range(start, len(records))]


def _values_at(values: list[Any], path: FieldPath) -> list[Any]:
    for key in path:
        if key is None:
            values = [item for value in values if type(value) is list for item in value]
        else:
            values = [value.get(key) for value in values if type(value) is dict]
    return values
