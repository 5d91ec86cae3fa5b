"""What a pass over the data found in each file."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from raysafe.corpus.scanning import ScannedInput
from raysafe.read.plan import FILE, OBJECTS, STOP
from raysafe.stores.files import File


class FileCounts(NamedTuple):
    """One file's rows, and what was wrong with it."""

    file: File
    rows: int
    has_objects: bool
    may_have_bad_lines: bool
    is_damaged: bool
    end: int  # The offset in the text at which its last record ends.


def file_counts(scanned: ScannedInput) -> Iterator[FileCounts]:
    """The input must have been scanned with `counts_rows`, or for its schema."""
    plan = scanned.plan
    owners, count = plan.ranges[:, FILE], len(plan.files)
    rows = np.bincount(owners, plan.rows, count).astype(np.int64).tolist()
    are_dirty = (np.bincount(owners, plan.are_dirty(), count) > 0).tolist()
    ends = np.array([file.skipped.text_bytes for file in plan.files], np.int64)
    np.maximum.at(ends, owners, plan.ranges[:, STOP])
    for at, file in enumerate(plan.files):
        yield FileCounts(
            file,
            rows[at],
            has_objects=rows[at] > 0 and plan.rows_column == OBJECTS,
            may_have_bad_lines=are_dirty[at],
            is_damaged=file.path in scanned.damaged_paths,
            end=int(ends[at]),
        )
