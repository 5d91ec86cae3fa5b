"""What this process's reads knew of their fields. Ray's steps drop marks, and keep no facts."""

import gc
import weakref
from collections import deque
from typing import NamedTuple

import pyarrow as pa
from ray.data import Dataset

from raysafe.blocks.fields import FieldPath, walk_fields
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.types import is_text
from raysafe.corpus import Corpus
from raysafe.schema.merge import Facts

UNITED = "raysafe.union"  # In the context of its result, and of all that follows from that.
_REMEMBERED_READS = 32


class Read(NamedTuple):
    """What an earlier read in this process found out about its files."""

    first_file: str
    file_count: int
    schema: pa.Schema
    facts: Facts
    corpus: weakref.ref[Corpus]  # Alive while some dataset comes from it.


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


def marked_in_some(reads: list[Read]) -> set[FieldPath]:
    """Fields that one read in use has as JSON text, and another as plain strings."""

    def conflicts() -> set[FieldPath]:
        fields = [each for read in reads if read.corpus() for each in walk_fields(read.schema)]
        plain = {path for path, f in fields if is_text(f.type) and not is_json_text(f)}
        return plain & {path for path, field in fields if is_json_text(field)}

    if conflicts():
        gc.collect()  # Ray's plans have cycles, which keep a read alive after its last use.
    return conflicts()
