"""Fill `bad_lines_path` after a scan, which alone knows all line numbers and what the rows are."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, pairwise

import numpy as np

from raysafe.framing.ranges import MAX_RANGE_BYTES, open_ranges
from raysafe.read.plan import FILE, START, TEXT_BYTES, Plan, Planned
from raysafe.read.tables import WINDOW_BYTES, RangeReader, ReadSpec
from raysafe.tasks.mapping import Mapper, batched, for_size, task_bytes


def save_bad_lines(plan: Plan, spec: ReadSpec, mapper: Mapper) -> None:
    """One file for each 64 MiB of a seekable source, whatever else is read beside it."""
    is_seekable = np.array([plan.layout(i).form.is_seekable for i in range(len(plan.files))])
    files = plan.ranges[:, FILE]
    cells = plan.ranges[:, START] // MAX_RANGE_BYTES * is_seekable[files]
    firsts = np.flatnonzero((np.diff(files, prepend=-1) != 0) | (np.diff(cells, prepend=-1) != 0))
    is_dirty = np.logical_or.reduceat(plan.are_dirty(), firsts)
    size = int(np.add.reduceat(plan.ranges[:, TEXT_BYTES], firsts)[is_dirty].sum())
    bounds = (
        b for b, dirty in zip(pairwise([*firsts, len(files)]), is_dirty, strict=True) if dirty
    )
    ranges = chain.from_iterable(plan.between(*each) for each in bounds)
    tasks = batched(
        ranges,
        lambda each: each.range.stop - each.range.start,
        task_bytes(size),
        lambda earlier, later: later.range.file.follows_in_stream(earlier.range.file),
    )
    for _ in for_size(mapper, size)(partial(_reread, spec), tasks):
        pass


def _reread(spec: ReadSpec, ranges: Sequence[Planned]) -> None:
    reader = RangeReader(spec)
    opened = open_ranges(spec.store, (each.range for each in ranges), spec.options)
    for planned, each in zip(ranges, opened, strict=True):
        for _ in reader.tables(planned, each.windows(WINDOW_BYTES)):
            pass
