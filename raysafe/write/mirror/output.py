"""A mirror that is open for one write: its plan, and commits that keep its record true."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from raysafe.errors import FileError, OptionError
from raysafe.messages import listed, printable
from raysafe.policies import OnBadFiles, Policies
from raysafe.read.columns import FolderValues
from raysafe.stores.identity import id_of
from raysafe.tasks.mapping import Mapper
from raysafe.write.destinations.destination import Change
from raysafe.write.destinations.folder import Folder
from raysafe.write.files import DataFile
from raysafe.write.formats.format import Format
from raysafe.write.mirror import adoption
from raysafe.write.mirror.inputs import MirrorInputs
from raysafe.write.mirror.names import format_suffix, require_storable, stem_of
from raysafe.write.mirror.planning import Digests, MirrorPlan, plan_mirror
from raysafe.write.mirror.record import MirrorRecord, Origin, load_record
from raysafe.write.mode import Mode
from raysafe.write.stored_files import StoredFiles

logger = logging.getLogger("raysafe")


class MirroredFile(NamedTuple):
    """One output file that is to be made."""

    input_path: str
    name: str  # In the output.
    codec: str | None  # That of the input.
    folder_values: FolderValues


def plan_for(
    folder: Folder, mode: Mode, inputs: MirrorInputs, policies: Policies, digests: Digests
) -> MirrorPlan:
    record = _record_of(folder, inputs) if mode is Mode.APPEND else MirrorRecord()
    plan = plan_mirror(record, inputs, policies, digests, folder.name)
    for warning in plan.warnings:
        logger.warning("%s", warning)
    return plan


def save_record(folder: Folder, plan: MirrorPlan) -> None:
    """Commit what a plan has learnt of the inputs that are done."""
    if (markers := plan.record.markers()) != folder.contents.markers:
        folder.commit(Change(markers=markers))


class Mirror:
    """The outputs that a plan has left to make. Each is committed together with its origin."""

    def __init__(
        self, folder: Folder, file_format: Format, mode: Mode, mapper: Mapper, plan: MirrorPlan
    ) -> None:
        self._folder, self._format, self._plan = folder, file_format, plan
        self.stored = StoredFiles(folder, file_format, mode, mapper, record=plan.record)
        if others := [name for name in plan.record.files if not file_format.owns(name)]:
            raise OptionError(
                f"{folder.name} is a mirror in another format ({listed(others, 1)}), so "
                f"{file_format.title} files cannot be appended. Name another folder."
            )
        for name in plan.replaced.values():  # Their types have no say in the schema.
            del self.stored.kept[name]
        self._waiting: dict[str, tuple[Origin, str | None]] = {}  # With the output it replaces.

    def files_to_make(self, inputs: MirrorInputs) -> list[MirroredFile]:
        """One for each input that is left. It refuses names that the output cannot take."""
        plan, files = self._plan, []
        for at in plan.left:
            each, stem = inputs.files[at], stem_of(plan.names[at])
            name = stem + self._format.packed_like(each.codec).suffix
            files.append(MirroredFile(each.path, name, each.codec, each.folder_values or {}))
            origin = Origin(id_of(stem), plan.top, each.stamp, each.digest, each.leniency)
            self._waiting[name] = origin, plan.replaced.get(at)
        self._require_no_loss(inputs)
        names = [file.name for file in files]
        require_storable(self._folder.store, self._folder.path, names)
        if taken := [name for name in names if name in self.stored.kept]:
            raise FileError(
                f"{self._folder.name} has {listed(taken, 3)} already, for an input that has been "
                "renamed since. Give the new input another name."
            )
        return files

    def _require_no_loss(self, inputs: MirrorInputs) -> None:
        """An input that is skipped for its damage has an empty output."""
        for at, name in self._plan.replaced.items():
            was, now = self._plan.record.files[name].leniency, inputs.files[at].leniency
            if now.on_bad_files is OnBadFiles.SKIP and was.on_bad_files is not OnBadFiles.SKIP:
                raise FileError(
                    f"{printable(inputs.files[at].path)} is damaged, and an empty file would take "
                    f"the place of {printable(name)}. Nothing was changed. Fetch the input again, "
                    "or delete that output."
                )

    def columns_in_folders(self, inputs: MirrorInputs) -> list[str]:
        """The columns that only `key=value` folders gave, where the mirror has those too."""
        columns = set(inputs.folder_columns)
        for each, name in zip(inputs.files, self._plan.names, strict=True):
            columns -= {key for key in each.folder_values or () if f"/{key}=" not in f"/{name}"}
        return sorted(columns)

    def note(self, staged: Sequence[DataFile]) -> None:
        """Have the next commit, which adds these files, record them and remove their old ones."""
        for file in staged:
            assert file.name is not None
            origin, old = self._waiting.pop(file.name)
            if old is not None:
                self.stored.removed.append(old)
                del self._plan.record.files[old]
            self._plan.record.files[file.name] = origin


def _record_of(folder: Folder, inputs: MirrorInputs) -> MirrorRecord:
    contents = folder.contents
    if contents.manifest is not None:
        raise FileError(f"{folder.name} was written by an append, not as a mirror.")
    data_files = {name: file for name, file in contents.listed.items() if format_suffix(name)}
    if not contents.markers:
        paths = (each.path for each in inputs.files)
        return adoption.unclaimed_record(data_files, paths, folder.name)
    record = load_record(contents.markers, data_files, folder.name)
    suffixes = set(map(format_suffix, record.files or data_files))
    unknown = [n for n in data_files if n not in record.files and format_suffix(n) in suffixes]
    if unknown:
        raise FileError(
            f"The record of the mirror {folder.name} does not have {listed(unknown, 3)}, so an "
            "append could double rows. Nothing was changed. Move such files out of the folder."
        )
    return record
