"""Count the kinds of value in a few fields. A scan knows only which kinds there are."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from raysafe.blocks.fields import FieldPath
from raysafe.blocks.values import values_at
from raysafe.corpus.field_values import Fields, WindowValues
from raysafe.corpus.passes import over_plan
from raysafe.corpus.scanning import ScannedInput
from raysafe.framing.ranges import Range, find_line
from raysafe.messages import place
from raysafe.read import plan as column
from raysafe.read.plan import Planned
from raysafe.scan.sample import sampled_ranges
from raysafe.scan.stored_findings import StoredFindings, Topic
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


class CountedKinds(msgspec.Struct, array_like=True):
    """What is stored of one file. It also serves a read that asks about fewer fields."""

    paths: list[FieldPath]
    wraps_rows: bool
    counts: list[_Count]


def count_kinds(scanned: ScannedInput, paths: Sequence[FieldPath]) -> Tally:
    """The counts are those of the whole input if that was scanned, and else of the sample."""
    spec = _fields(scanned, paths)
    if scanned.inference.origin is Origin.SCANNED:
        counted = count_kinds_by_file(scanned, paths)
        return _tally_of(spec, ((file, counted[file.path].counts) for file in scanned.plan.files))
    ranges, share = sampled_ranges(scanned.spec, scanned.sound_files)
    return _count_in_sample(spec, [each for _, each in ranges], share)


def count_kinds_by_file(
    scanned: ScannedInput, paths: Sequence[FieldPath]
) -> dict[str, CountedKinds]:
    """Each file's counts, by its path. They are stored, so that a second try reads nothing."""
    spec, plan = _fields(scanned, paths), scanned.plan
    with scanned.stored_findings() as stored:
        counted: dict[str, CountedKinds] = {}
        new: dict[int, File] = {}  # By their numbers in the plan, the files that must be read.
        for number, file in enumerate(plan.files):
            if file.path not in counted:
                known = _known_counts(stored, file, spec)
                counted[file.path] = CountedKinds(list(paths), spec.wraps_rows, known or [])
                if known is None:
                    new[number] = file
        uncounted = plan.where(np.isin(plan.ranges[:, column.FILE], list(new)))
        work = partial(_count_planned, spec)
        for of_task in over_plan("Counting mixed values", work, uncounted, scanned.request):
            for path, found in of_task:
                counted[path].counts += found
        for file in new.values():
            stored.put(file, Topic.KINDS, counted[file.path])
    return counted


def _fields(scanned: ScannedInput, paths: Sequence[FieldPath]) -> Fields:
    return Fields(scanned.spec.store, scanned.spec.options, paths, scanned.inference.wraps_rows)


def _known_counts(stored: StoredFindings, file: File, spec: Fields) -> list[_Count] | None:
    for entry in (stored.indexed(file, Topic.KINDS), stored.load(file, Topic.KINDS)):
        if entry is not None:
            known = msgspec.msgpack.decode(entry, type=CountedKinds)
            if known.wraps_rows == spec.wraps_rows and set(spec.paths) <= set(known.paths):
                return [each for each in known.counts if each.field in spec.paths]
    return None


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
