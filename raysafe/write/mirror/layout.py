"""Which row ids belong to which input file. A read leaves this with its dataset for the writer."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raysafe.corpus.reader import Reader
from raysafe.read.plan import FILE, FIRST_ROW_ID, TEXT_BYTES
from raysafe.unpack.codecs import zstd
from raysafe.write.mirror.inputs import MirrorInputs
from raysafe.write.mirror.output import MirroredFile

SECTION_BYTES = 64 << 20  # Rows are sorted within sections of about this much input text.


class Sections(NamedTuple):
    """The row ids of some files, in stretches that each lie within one file."""

    starts: np.ndarray  # Each section's first row id, in rising order.
    stops: np.ndarray
    owners: np.ndarray  # Each section's file, by its position among those files.


@dataclass(frozen=True)
class NumberedRead:
    """The files of a read with row ids."""

    inputs: MirrorInputs
    sections: Sections
    id_column: str
    path_column: str | None
    is_round: bool = False  # It is one round of `read_remaining`.
    replaces_changed: bool = False  # That round was read under `on_changed_source="replace"`.

    @classmethod
    def of(cls, reader: Reader, inputs: MirrorInputs, numbers: Sequence[int]) -> "NumberedRead":
        """For the files with these rising numbers in the plan, which has no others' ranges."""
        ranges = reader.plan.ranges[np.argsort(reader.plan.ranges[:, FIRST_ROW_ID])]
        rows = ranges[:, reader.plan.rows_column]
        cells = (np.cumsum(ranges[:, TEXT_BYTES]) - ranges[:, TEXT_BYTES]) // SECTION_BYTES
        is_first = (np.diff(ranges[:, FILE], prepend=-1) != 0) | (np.diff(cells, prepend=-1) != 0)
        is_last = np.append(is_first[1:], True)[: len(ranges)]
        sections = Sections(
            starts=ranges[is_first, FIRST_ROW_ID],
            stops=(ranges[:, FIRST_ROW_ID] + rows)[is_last],
            owners=np.searchsorted(numbers, ranges[is_first, FILE]),
        )
        options = reader.request.options
        id_column = str(options.row_id_column)
        return cls(inputs.only(numbers), sections, id_column, options.path_column)

    def packed(self) -> bytes:
        return zstd.compress(pickle.dumps(self))

    @staticmethod
    def unpacked(packed: bytes) -> "NumberedRead":
        return pickle.loads(zstd.decompress(packed))


@dataclass(frozen=True)
class MirrorLayout:
    """Where the rows of one write go."""

    files: list[MirroredFile]
    sections: Sections
    id_column: str
    folder_columns: list[str]  # The outputs' own folders have these, so the files must not.
    path_column: str | None = None  # If it is given, each row must name its file there.
