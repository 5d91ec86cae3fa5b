"""Compare an input's values with the fields that an output has already."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from raysafe.blocks.fields import FieldPath, spellings, walk_fields
from raysafe.blocks.values import values_at
from raysafe.corpus.field_values import Fields
from raysafe.corpus.passes import over_plan
from raysafe.corpus.scanning import ScannedInput
from raysafe.decode.records import Records
from raysafe.framing.ranges import Range
from raysafe.messages import place
from raysafe.options import Options
from raysafe.read.plan import Planned
from raysafe.scan.sample import sampled_ranges
from raysafe.schema.comparison import Compared, Comparisons, compare, comparisons_for, emptied
from raysafe.schema.merge import Part
from raysafe.schema.origin import Origin
from raysafe.schema.promotion import FOREIGN
from raysafe.schema.selection import picked, wanted_keys


def compare_input(scanned: ScannedInput, stored: Part, paths: Sequence[FieldPath]) -> Compared:
    """The whole input is compared if it was scanned, and else its sample.

    A field is left out if an option declares its type, or if JSON has no such type.
    """
    request, options = scanned.request, scanned.request.options
    declared = {path for path, _ in walk_fields(stored.schema) if is_declared(options, path)}
    paths = [path for path in paths if path[0] in scanned.inference.shapes and path not in declared]
    empty = {
        path: each
        for path, each in comparisons_for(stored, paths, options.max_struct_keys, declared).items()
        if all(inner.stored != FOREIGN or inner.takes_anything for inner in each.walk())
    }
    if not empty:
        return Compared({}, [])
    store, wraps_rows = request.location.store, scanned.inference.wraps_rows
    fields = Fields(store, scanned.spec.options, list(empty), wraps_rows)

    def run(start: Comparisons) -> Iterator[Comparisons]:
        if scanned.inference.origin is Origin.SCANNED:
            work = partial(_compare_planned, fields, start)
            yield from over_plan("Comparing types", work, scanned.plan, request)
        else:
            ranges, share = sampled_ranges(scanned.spec, scanned.sound_files)
            yield _compare(replace(fields, budget=share), start, [each for _, each in ranges])

    return compare(empty, run)


def is_declared(options: Options, path: FieldPath) -> bool:
    return any(spellings(name, [path]) for name in options.schema_overrides or ())


def _compare_planned(fields: Fields, start: Comparisons, task: Sequence[Planned]) -> Comparisons:
    return _compare(fields, start, [each.range for each in task])


def _compare(fields: Fields, start: Comparisons, ranges: Sequence[Range]) -> Comparisons:
    found, columns = emptied(start), fields.options.columns
    wanted = None if columns is None else wanted_keys(columns)
    for windows in fields.rows(ranges):
        for rows, owners, records in windows:
            for row, owner in zip(rows, owners, strict=True):
                locate = partial(_where, records, owner)
                for path, comparison in found.items():
                    for value in values_at([picked(row, wanted)], path):
                        comparison.observe(value, locate)
    return found


def _where(records: Records, index: int) -> str:
    offset, line = records.position(index)
    return f"first at {place(records.name, line, None if line else offset)}"
