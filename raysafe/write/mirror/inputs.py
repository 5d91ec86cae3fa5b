"""What a mirror must know of its inputs, as plain values that can travel with a dataset."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from raysafe.corpus.checksums import read_checksums
from raysafe.corpus.reader import Reader
from raysafe.corpus.request import Request
from raysafe.corpus.row_options import Settings
from raysafe.policies import OnBadFiles, OnBadLines
from raysafe.read.columns import FolderValues, hive_partition
from raysafe.read.plan import FILE
from raysafe.stores.checksums import digest_of
from raysafe.stores.files import File
from raysafe.stores.identity import id_of
from raysafe.stores.relative_names import top_folder
from raysafe.stores.stamps import Stamp, stamp_of, will_show_changes
from raysafe.unpack.codecs import codec_by_name
from raysafe.write.mirror.names import InputPlace
from raysafe.write.mirror.record import Leniency


class MirrorInput(NamedTuple):
    """One input file. Until it is scanned, only its path, its stamp and its suffix are known."""

    path: str
    stamp: Stamp
    codec: str | None
    digest: str | None = None
    leniency: Leniency = Leniency()  # What it needs.
    folder_values: FolderValues | None = None


@dataclass(frozen=True)
class MirrorInputs:
    """The input files of one run, and how they are read."""

    files: Sequence[MirrorInput]
    place: InputPlace
    top: str  # The folder that the read names.
    folder_ids: dict[str, str]  # Of each folder above any of the files, with a slash at its end.
    options: dict[str, str]  # Those that change rows, as a record has them.
    leniency: Leniency  # What the run allows.
    folder_columns: Sequence[str] = ()  # Those that only `key=value` folders give.

    def only(self, numbers: Sequence[int]) -> "MirrorInputs":
        return replace(self, files=[self.files[number] for number in numbers])


def listed_inputs(request: Request, files: Sequence[File], settings: Settings) -> MirrorInputs:
    store, options = request.location.store, request.options
    place, top = InputPlace.of(request.location), top_folder(request.location.paths, files)
    folders = {top}
    for folder in {file.stored.name.rpartition("/")[0] for file in files}:
        parts = folder.split("/")
        folders.update("/".join([*parts[:count], ""]) for count in range(1, len(parts) + 1))
    leniency = Leniency(
        None if options.on_bad_files is OnBadFiles.ERROR else options.on_bad_files,
        options.max_row_bytes if options.on_bad_lines is OnBadLines.SKIP else None,
    )
    return MirrorInputs(
        [MirrorInput(file.name, _lasting_stamp(file), codec_by_name(file.name)) for file in files],
        place,
        top,
        {each: _folder_id(f"{place.store_kind} {store.real_path(each)}", each) for each in folders},
        option_ids(settings),
        leniency,
    )


def scanned_inputs(reader: Reader, settings: Settings) -> MirrorInputs:
    """One for each file in the reader's plan."""
    plan, scanned = reader.plan, reader.scanned
    inputs = listed_inputs(reader.request, plan.files, settings)
    has_records = set(np.unique(scanned.plan.ranges[:, FILE]).tolist())
    files, digests = [], reader.digests()
    for number, (file, found) in enumerate(zip(plan.files, scanned.by_file, strict=True)):
        has_bad_lines = found.bad_count or (found.others and scanned.found.has_objects)
        each = inputs.files[number]._replace(
            digest=digests[number],
            leniency=Leniency(
                inputs.leniency.on_bad_files if file.path in scanned.damaged_paths else None,
                inputs.leniency.max_row_bytes if has_bad_lines else None,
            ),
            folder_values=scanned.partitions.get(file.path),
        )
        if number in has_records:
            each = each._replace(codec=plan.layout(number).form.codec)
        files.append(each)
    folder_columns = reader.folder_columns - set(reader.inference.schema.names)
    return replace(inputs, files=files, folder_columns=sorted(folder_columns))


def with_versions(request: Request, files: Sequence[File]) -> Sequence[File]:
    """A time in whole seconds would miss a quick change."""
    store = request.location.store
    return store.each(lambda file: file if file.member else store.with_version(file), files)


def read_digests(request: Request, files: Sequence[File], numbers: Sequence[int]) -> list[str]:
    """The digests of some files, from their bytes as they are now. No index is asked."""
    chosen = [files[number] for number in numbers]
    checksums = read_checksums(request, chosen)
    return [digest_of(checksums[file.path]) for file in chosen]


def option_ids(settings: Settings) -> dict[str, str]:
    return {name: id_of(json.dumps(value, sort_keys=True)) for name, value in settings.items()}


def gives_same_values(folder_id: str, other_id: str) -> bool:
    """Whether the `key=value` folders down to these two give a row the same columns."""
    return folder_id.partition("-")[2] == other_id.partition("-")[2]


def _folder_id(place: str, folder: str) -> str:
    values = hive_partition(folder)
    return f"{id_of(place)}-{id_of(ascii(values))[:8]}" if values else id_of(place)


def _lasting_stamp(file: File) -> Stamp:
    """Of a file whose next change might not show, only the size is noted."""
    stamp = stamp_of(file)
    return stamp.hashed() if will_show_changes(stamp) else Stamp(stamp.size, None, None)
