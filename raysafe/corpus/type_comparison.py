"""Compare an input's values with the fields that an output has already."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from raysafe.corpus.field_values import Fields, values_at
from raysafe.corpus.passes import over_plan
from raysafe.corpus.scanning import ScannedInput
from raysafe.decode.records import Records
from raysafe.framing.ranges import Range
from raysafe.messages import place
from raysafe.read.plan import Planned
from raysafe.scan.sample import sampled_ranges
from raysafe.schema.comparison import Comparisons, Kept, compare, emptied
from raysafe.schema.origin import Origin
from raysafe.schema.selection import picked, wanted_keys


def compare_input(scanned: ScannedInput, empty: Comparisons) -> Kept:
    """The whole input is compared if it was scanned, and else its sample."""
    request = scanned.request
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
