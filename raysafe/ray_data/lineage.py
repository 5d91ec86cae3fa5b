"""What this process's reads knew of their fields. Ray's steps drop marks, and keep no facts."""

from collections import deque
from typing import NamedTuple

import pyarrow as pa
from ray.data import Dataset

from raysafe.schema.merge import Facts

_REMEMBERED_READS = 32


class Read(NamedTuple):
    first_file: str
    file_count: int
    schema: pa.Schema
    facts: Facts


_reads: deque[Read] = deque(maxlen=_REMEMBERED_READS)


def remember(read: Read) -> None:
    _reads.append(read)


def reads_behind(ds: Dataset) -> tuple[list[Read], bool]:
    """The reads that a dataset may come from, latest first, and whether that is certain.

    After a join or `materialize`, Ray no longer knows the input files.
    """
    files = set(ds.input_files()) if _reads else set()
    found = [read for read in reversed(_reads) if not files or read.first_file in files]
    return found, bool(files)
