"""Which row ids belong to which input file. A read leaves this with its dataset for the writer."""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raysafe.corpus.reader import Reader
from raysafe.read.columns import FolderValues
from raysafe.read.plan import FILE, FIRST_ROW_ID, TEXT_BYTES
from raysafe.unpack.codecs import codec_by_name, zstd
from raysafe.write.formats.format import Format
from raysafe.write.mirror.names import InputPlace, relative_names, stem_of

SECTION_BYTES = 64 << 20  # Rows are sorted within sections of about this much input text.


class MirroredFile(NamedTuple):
    """One input file, as far as its output depends on it."""

    name: str  # Below the folder that the read names.
    codec: str | None
    folder_values: FolderValues

    def output_name(self, file_format: Format) -> str:
        return stem_of(self.name) + file_format.packed_like(self.codec).suffix


@dataclass(frozen=True)
class MirrorLayout:
    """Some input files, and their row ids in *sections*: stretches that lie within one file."""

    files: list[MirroredFile]
    place: InputPlace
    id_column: str
    folder_columns: list[str]  # The outputs' own folders have these, so the files must not.
    starts: np.ndarray  # Each section's first row id, in rising order.
    stops: np.ndarray
    owners: np.ndarray  # Each section's file, by its position in `files`.

    @classmethod
    def of(cls, reader: Reader, numbers: Iterable[int]) -> "MirrorLayout":
        """The layout of the files with these numbers in the plan, which has no others' ranges."""
        numbers = list(numbers)
        ranges = reader.plan.ranges[np.argsort(reader.plan.ranges[:, FIRST_ROW_ID])]
        rows = ranges[:, reader.plan.rows_column]
        cells = (np.cumsum(ranges[:, TEXT_BYTES]) - ranges[:, TEXT_BYTES]) // SECTION_BYTES
        is_first = (np.diff(ranges[:, FILE], prepend=-1) != 0) | (np.diff(cells, prepend=-1) != 0)
        is_last = np.append(is_first[1:], True)[: len(ranges)]
        position_of = {number: position for position, number in enumerate(numbers)}
        files = mirrored_files(reader)
        return cls(
            [files[number] for number in numbers],
            InputPlace.of(reader.request.location),
            str(reader.request.options.row_id_column),
            columns_in_folders(reader, files),
            starts=ranges[is_first, FIRST_ROW_ID],
            stops=(ranges[:, FIRST_ROW_ID] + rows)[is_last],
            owners=np.array([position_of[each] for each in ranges[is_first, FILE].tolist()], int),
        )

    def packed(self) -> bytes:
        return zstd.compress(pickle.dumps(self))

    @staticmethod
    def unpacked(packed: bytes) -> "MirrorLayout":
        return pickle.loads(zstd.decompress(packed))


def mirrored_files(reader: Reader) -> list[MirroredFile]:
    """One for each file in the reader's plan."""
    plan, partitions = reader.plan, reader.scanned.partitions
    names = relative_names(reader.request.location, plan.files)
    has_rows = set(np.unique(reader.scanned.plan.ranges[:, FILE]).tolist())
    files = []
    for number, (file, name) in enumerate(zip(plan.files, names, strict=True)):
        codec = plan.layout(number).form.codec if number in has_rows else codec_by_name(name)
        files.append(MirroredFile(name, codec, partitions.get(file.path, {})))
    return files


def columns_in_folders(reader: Reader, files: Iterable[MirroredFile]) -> list[str]:
    """The columns that only `key=value` folders gave, where the mirror has those folders too."""
    columns = reader.folder_columns - set(reader.inference.schema.names)
    for file in files:
        columns -= {key for key in file.folder_values if f"/{key}=" not in f"/{file.name}"}
    return sorted(columns)
