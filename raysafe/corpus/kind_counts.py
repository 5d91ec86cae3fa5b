"""Count the kinds of value in a few fields. A scan knows only which kinds there are."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from raysafe.blocks.fields import FieldPath
from raysafe.corpus.field_values import Fields, WindowValues, values_at
from raysafe.corpus.passes import over_plan
from raysafe.corpus.request import Request
from raysafe.corpus.scanning import ScannedInput
from raysafe.framing.ranges import Range, find_line
from raysafe.messages import place
from raysafe.read import plan as column
from raysafe.read.plan import Plan, Planned
from raysafe.scan.cache import ScanCache
from raysafe.scan.findings import ANY_GRID
from raysafe.scan.sample import sampled_ranges
from raysafe.schema.origin import Origin
from raysafe.schema.tally import KIND_OF_VALUE, Seen, Tally, ValueKind
from raysafe.stores.files import File


class _Count(msgspec.Struct, array_like=True):
    """The values of one kind in one field of a range, and the place of the first."""

    field: FieldPath
    kind: ValueKind
    values: int
    offset: int
    line: int | None


class _Counted(msgspec.Struct, array_like=True):
    """What the cache keeps of one file. It also serves a read that asks about fewer fields."""

    paths: list[FieldPath]
    counts: list[_Count]


def count_kinds(scanned: ScannedInput, paths: Sequence[FieldPath]) -> Tally:
    """The counts are those of the whole input if that was scanned, and else of the sample."""
    request = scanned.request
    spec = Fields(request.location.store, scanned.spec.options, paths, scanned.inference.wraps_rows)
    if scanned.inference.origin is Origin.SCANNED:
        return _count_in_plan(spec, scanned.plan, request)
    ranges, share = sampled_ranges(scanned.spec, scanned.sound_files)
    return _count_in_sample(spec, [each for _, each in ranges], share)


def _count_in_plan(spec: Fields, plan: Plan, request: Request) -> Tally:
    """Each file's counts are cached, so that the second try after an error reads nothing."""
    scope = None
    if spec.options.scan_cache:
        scope = "census", spec.options.scan_key(), spec.wraps_rows
    with contextlib.closing(ScanCache(spec.store, scope)) as cache:
        counts: dict[str, list[_Count]] = {}  # By path.
        new: dict[int, bytes | None] = {}  # The cache's key for each file that it does not know.
        for index, file in enumerate(plan.files):
            if file.path not in counts:
                entry = cache.load(key := cache.key(file), ANY_GRID)
                known = None if entry is None else msgspec.msgpack.decode(entry, type=_Counted)
                if known is None or not set(spec.paths) <= set(known.paths):
                    counts[file.path], new[index] = [], key
                else:
                    counts[file.path] = [each for each in known.counts if each.field in spec.paths]
        uncounted = plan.where(np.isin(plan.ranges[:, column.FILE], list(new)))
        work = partial(_count_planned, spec)
        for of_task in over_plan("Counting mixed values", work, uncounted, request):
            for path, found in of_task:
                counts[path] += found
        for index, key in new.items():
            cache.put(key, _Counted(list(spec.paths), counts[plan.files[index].path]), ANY_GRID)
    return _tally_of(spec, ((file, counts[file.path]) for file in plan.files))


def _count_in_sample(spec: Fields, ranges: Sequence[Range], budget: int) -> Tally:
    counted = _count_ranges(replace(spec, budget=budget), ranges)
    return _tally_of(spec, ((r.file, found) for r, (_, found) in zip(ranges, counted, strict=True)))


def _tally_of(spec: Fields, counts: Iterable[tuple[File, list[_Count]]]) -> Tally:
    tally = Tally(spec.paths)
    for file, found in counts:
        for each in found:
            path, where = each.field, ""
            if each.kind not in tally.by_field[path]:
                line = each.line or find_line(spec.store, file, spec.options, each.offset)
                where = f"first at {place(file.name, line, None if line else each.offset)}"
            tally.add(path, each.kind, Seen(each.values, where))
    return tally


def _count_planned(spec: Fields, task: Sequence[Planned]) -> list[tuple[str, list[_Count]]]:
    return _count_ranges(spec, [each.range for each in task])


def _count_ranges(spec: Fields, ranges: Sequence[Range]) -> list[tuple[str, list[_Count]]]:
    found = []
    for each, windows in zip(ranges, spec.rows(ranges), strict=True):
        counts: dict[tuple[int, type], _Count] = {}
        for rows in windows:
            _count_window(spec.paths, rows, counts)
        found.append((each.file.path, list(counts.values())))
    return found


def _count_window(
    paths: Sequence[FieldPath], window: WindowValues, counts: dict[tuple[int, type], _Count]
) -> None:
    rows, owners, records = window
    for field, path in enumerate(paths):
        kinds = list(map(type, values_at(rows, path)))
        for kind in filter(KIND_OF_VALUE.__contains__, dict.fromkeys(kinds)):
            if (field, kind) not in counts:
                has_it = (kind in map(type, values_at([row], path)) for row in rows)
                first = next(owner for owner, is_so in zip(owners, has_it, strict=True) if is_so)
                position = records.position(first)
                counts[field, kind] = _Count(path, KIND_OF_VALUE[kind], 0, *position)
            counts[field, kind].values += kinds.count(kind)
