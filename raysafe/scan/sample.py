"""`infer="sample"`: scan a fixed number of bytes, spread over the files and their offsets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from raysafe.errors import DataError
from raysafe.framing.ranges import StoredRange, find_line, first_range, may_be_cut
from raysafe.policies import OnBadLines
from raysafe.scan.bad_lines import refusal
from raysafe.scan.findings import Findings, Grid
from raysafe.scan.range_scan import ScanSpec, scan_ranges
from raysafe.scan.whole_input import WholeInput
from raysafe.schema.shape import Place
from raysafe.stores.files import File

SAMPLE_BYTES = 16 << 20
_MOST_RANGES = 128
_GLANCE_BYTES = 64 << 10
_ONE_CELL = Grid(1 << 62, 1 << 62)


def sample(spec: ScanSpec, files: Sequence[File]) -> Findings:
    """Shapes and bad lines of the sample. Its line numbers count from each range's start."""
    options = spec.options
    ranges, share = sampled_ranges(spec, files)
    results = scan_ranges(replace(spec, budget=share, grid=_ONE_CELL), [r for _, r in ranges])
    total = WholeInput(
        replace(options, on_bad_lines=OnBadLines.SKIP, max_bad_lines=None), spec.follows_objects
    )
    found = total.found
    for (index, each), more in zip(ranges, results, strict=False):
        found.absorb(more, Place(index, 0), options.max_struct_keys)
        total.end_file(more, each.file)
    total.end()
    if bad := found.stopping_line(options.allowed_bad_lines):
        file = next(files[i] for i, _ in ranges if files[i].name == bad.file)
        bad = bad._replace(line=find_line(spec.store, file, options, bad.offset))
        raise refusal(bad, options, has_rows=found.rows > 0)
    return found


def sampled_ranges(
    spec: ScanSpec, files: Sequence[File]
) -> tuple[list[tuple[int, StoredRange]], int]:
    """The ranges, each with the index of its file, and how much text is read of each at most."""
    filled = [index for index, file in enumerate(files) if file.size or file.is_stream]
    chosen = [filled[at] for at in _spread(len(filled) - 1, min(len(filled), _MOST_RANGES))]
    share = SAMPLE_BYTES // max(len(chosen), 1)
    return [
        (i, each) for i in chosen for each in _ranges(spec, files[i], share, len(chosen))
    ], share


def glance(spec: ScanSpec, files: Sequence[File]) -> Findings:
    """The first few records, to tell whether the rows are objects. Bad ones wait for the read."""
    options = replace(spec.options, on_bad_lines=OnBadLines.SKIP, max_bad_lines=None)
    spec = replace(spec, options=options, budget=_GLANCE_BYTES, grid=_ONE_CELL)
    for file in files[:_MOST_RANGES]:
        try:
            (found,) = scan_ranges(spec, [first_range(file, _GLANCE_BYTES)])
        except DataError:
            break
        if found.rows:
            return Findings(objects=found.objects, others=found.others)
    return Findings()


def _ranges(spec: ScanSpec, file: File, share: int, file_count: int) -> list[StoredRange]:
    """Ranges of `share` bytes in all. From two ranges up, they take in both ends of the file."""
    if file.unread_bytes <= share or not may_be_cut(file, spec.options):
        return [first_range(file, file.size)]
    count = max(_MOST_RANGES // file_count, 2)
    length = share // count
    starts = [file.start + at for at in _spread(file.unread_bytes - length, count)]
    return [StoredRange(file, start, start + length) for start in starts]


def _spread(last: int, count: int) -> list[int]:
    return [int(at) for at in np.linspace(0, last, count).round()]
