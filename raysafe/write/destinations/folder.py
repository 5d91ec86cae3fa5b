"""A folder as a destination: it changes all at once, as far as a store allows, or not at all.

Tasks write into a hidden folder of the write's own, which also holds its lease and its journal.
"""

import contextlib
import io
import posixpath
import re
import uuid
from collections.abc import Collection, Sequence, Set
from dataclasses import replace
from functools import cached_property, partial
from types import TracebackType
from typing import NamedTuple

import pyarrow as pa
from pyarrow import fs

from raysafe.errors import FileError, OptionError
from raysafe.listing import is_hidden
from raysafe.messages import listed, printable
from raysafe.scan.bad_lines import is_kept_lines_file
from raysafe.schema.merge import Part
from raysafe.stores.files import File
from raysafe.stores.identity import id_of
from raysafe.stores.store import Store, name_below
from raysafe.write.destinations.destination import DELTA_LOG, Change, Contents, TracedFiles
from raysafe.write.destinations.journal import SUCCESS, Journal, Move, Steps
from raysafe.write.destinations.lease import Lease
from raysafe.write.files import DataFile
from raysafe.write.formats.format import Format
from raysafe.write.manifest import checking
from raysafe.write.manifest.entries import Manifest
from raysafe.write.mirror.record import RECORD_FOLDER, recorded_ids
from raysafe.write.partitioning.partitions import Partition
from raysafe.write.reader_warnings import warn_about_guessed_types
from raysafe.write.schemas.file_schemas import differing
from raysafe.write.staging import Placement

MANIFEST = ".raysafe-manifest.json"
_STAGING = re.compile(r"\.incomplete(-[0-9a-f]{8}(?P<exclusive>x)?)?")
_PART_FILE = re.compile(r"part-[0-9a-f]{8}-\d{6,}\.(parquet|jsonl(\.\w+)?)")


def is_part_file(name: str) -> bool:
    """Whether a file has the name that one of our writes gives it, in any format."""
    return bool(_PART_FILE.fullmatch(posixpath.basename(name)))


class _InStagingFolder(NamedTuple):
    """Files are staged in a hidden folder, and a commit moves them to their places."""

    folder: str

    def new_path(self, store: Store, partition: Partition, suffix: str) -> str:
        return posixpath.join(self.folder, f"{uuid.uuid4().hex}.tmp")


class Folder:
    """An output folder, which is open for one write inside a `with` block.

    Args:
        store: Where the folder is.
        path: The folder.
        file_format: The format of the files that are written.
        is_exclusive: No other write may be under way.
        marks_success: The last commit leaves `_SUCCESS`, also if the folder had none.
        is_mirror: The files have their inputs' names, so they may lie in any subfolder.
    """

    def __init__(
        self,
        store: Store,
        path: str,
        file_format: Format,
        is_exclusive: bool = True,
        marks_success: bool = False,
        is_mirror: bool = False,
    ) -> None:
        self.store, self.path, self.name = store, path, printable(path)
        self._format, self._is_exclusive = file_format, is_exclusive
        self._marks_success, self._is_mirror = marks_success, is_mirror
        self._id = uuid.uuid4().hex[:8]
        ending = "x" if is_exclusive else ""
        self.staging = posixpath.join(path, f".incomplete-{self._id}{ending}")
        self.placement: Placement = _InStagingFolder(self.staging)
        self._lease = Lease(store, self.staging)
        self._journal = Journal(store, path, self.staging)
        self._is_new = False
        self._named_files = 0
        self._manifest: bytes | None = None  # As this write last read or wrote it.
        self._markers: Set[str] = frozenset()  # Likewise.

    def __enter__(self) -> "Folder":
        there = self.store.find(self.path)
        self._is_new = there == fs.FileType.NotFound
        if isinstance(there, File):
            raise FileError(f"{self.name} is a file. Name a folder for the output.")
        if self.store.list(self._below(DELTA_LOG), False).files:
            raise FileError(
                f"{self.name} is a Delta table, which this write would break. Only `raysafe "
                "convert --to delta` writes to one."
            )
        self.store.make_folder(self.staging)
        try:
            self._lease.take()
            for folder in self.store.list(self.path, False).folders:
                name = posixpath.basename(folder)
                match = _STAGING.fullmatch(name)
                if match and name != posixpath.basename(self.staging):
                    self._meet(self._below(name), is_exclusive=bool(match["exclusive"]))
            self._manifest = self._read_manifest()
        except BaseException:
            self._leave()
            raise
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._leave()
        if error is not None and self._is_new:
            self.store.delete_if_empty(self.path)

    def entries(self) -> list[str]:
        found = self.store.list(self.path, False)
        names = [posixpath.basename(file.path) for file in found.files]
        for folder in found.folders:
            name = posixpath.basename(folder)
            if _STAGING.fullmatch(name):
                continue
            # An object store keeps the markers of folders whose files are long deleted.
            if self.store.is_local or self.store.list(folder, True).files:
                names.append(name)
        return sorted(names)

    @cached_property
    def contents(self) -> Contents:
        """Data files are the visible ones in the folder and in its `key=value` folders.

        In a mirror, they may lie in any folder that is not hidden.
        """
        found = self.store.list(self.path, True)
        listed = {name_below(self.path, file.path): file for file in found.files}
        in_record = (name for name in listed if name.startswith(f"{RECORD_FOLDER}/"))
        self._markers = {name for name in map(posixpath.basename, in_record) if name[0] != "."}
        for folder in found.denied:
            name = name_below(self.path, folder)
            if self._may_hold_data(name) or name == RECORD_FOLDER:
                raise FileError(f"Cannot list {printable(folder)}: permission denied.")
        manifest_time = (listed[MANIFEST].mtime_ns or 0) if MANIFEST in listed else 0
        recorded = set(recorded_ids(self._markers))
        files, other_files, visible, touched = {}, {}, {}, set()
        for name, file in sorted(listed.items()):
            folder, base = posixpath.split(name)
            if not self._may_hold_data(folder) or is_hidden(base) or is_kept_lines_file(base):
                continue
            visible[name] = file
            partition = Partition() if self._is_mirror else Partition(name.removesuffix(base))
            data_file = DataFile(self._below(name), file.size, partition)
            if self._format.owns(base):
                files[name] = data_file
            elif is_part_file(base) or id_of(name) in recorded:
                other_files[name] = data_file
            if (file.mtime_ns or 0) > manifest_time:
                touched.add(name)
        partitions = {posixpath.dirname(name) for name in files}
        if self.store.is_local:  # An object store keeps the markers of folders that are deleted.
            partitions |= {name_below(self.path, folder) for folder in found.folders}
        return Contents(
            files,
            other_files,
            self._manifest,
            touched,
            SUCCESS in listed,
            partitions,
            listed=visible,
            markers=self._markers,
        )

    def with_sources(self, files: dict[str, DataFile], manifest: Manifest) -> TracedFiles:
        """No other program writes here, so each file must be as the manifest has it."""
        if others := manifest.files.keys() & self.contents.other_files.keys():
            raise OptionError(
                f"{self.name} was converted to another format ({listed(others, 1)}), "
                f"so {self._format.title} files cannot be appended. Name another folder."
            )
        staying = replace(self.contents, files=files)
        traced = checking.traced(self.store, manifest, staying)
        return TracedFiles(traced, checking.forget_missing(manifest, staying))

    def take_types(
        self, schema: pa.Schema, partition_columns: Sequence[str], new: Part, keeps_files: bool
    ) -> bool:
        """A folder holds whatever its files hold, and its partitions have no types."""
        return False

    def files_to_rewrite(self, files: Sequence[DataFile], schema: pa.Schema) -> list[bool]:
        """Readers take a folder's schema from any one file, so each needs all fields."""
        return differing(files, schema, may_lack_fields=False)

    def warn(
        self, added: Sequence[DataFile], keys: Sequence[str], from_folders: Collection[str]
    ) -> None:
        warn_about_guessed_types(added, keys, from_folders)

    def require_room_for_bad_lines(self, folder: str) -> None:
        if not folder and self._format.owns("bad.jsonl"):
            raise OptionError(
                f"{self.name} is also the folder for bad lines, which would then be read as its "
                "rows. Name another folder for them."
            )

    def require_deletable(self, names: Collection[str]) -> None:
        top = self.store.real_path(self.path)
        for folder in sorted(set(map(posixpath.dirname, names)) - {""}):
            if self.store.real_path(self._below(folder)) != posixpath.join(top, folder):
                raise FileError(
                    f"{printable(self._below(folder))} lies behind a link, so an overwrite would "
                    "delete files in another folder. Nothing was changed. Remove the link."
                )

    def name_for(self, file: DataFile, replaced: str | None = None) -> str:
        """A file that is replaced keeps its name, so that its rows are never there twice."""
        if replaced is not None:
            return replaced
        if file.name is not None:
            return file.name
        number, self._named_files = self._named_files, self._named_files + 1
        return f"{file.partition.folder}part-{self._id}-{number:06}{self._format.suffix}"

    def commit(self, change: Change) -> None:
        """A failure while new files are added takes them back. After that, the commit goes on."""
        if self.store.ignores_case(self.staging):
            self._require_distinct_spellings(change)
        marker = []
        had_marker = isinstance(self.store.find(self._below(SUCCESS)), File)
        if had_marker or self._marks_success:
            marker = [self._stage(b"", SUCCESS)]
        steps = self._steps(change)
        if change.is_last:
            steps.last += marker
        self._require_sole_writer()
        try:
            self._journal.begin(steps)
            self._journal.add_new_files(steps)
        except BaseException:
            with contextlib.suppress(FileError):
                self._take_back(steps, marker if had_marker else [])
            raise
        try:
            self._require_lease()
            self._journal.finish(steps)
        except KeyboardInterrupt:
            if self._journal.exists():
                self._journal.replay()
            raise
        self._manifest, self._markers = change.manifest, change.markers

    def _require_distinct_spellings(self, change: Change) -> None:
        """On such a disk `k=A` and `k=a` are one folder, so some rows would get another value."""
        spellings: dict[str, str] = {}
        for name in (*(self.contents.files.keys() - set(change.removed)), *change.added):
            while name:
                if (other := spellings.setdefault(name.casefold(), name)) != name:
                    raise FileError(
                        f"{printable(other)} and {printable(name)} differ only by case, which the "
                        f"disk of {self.name} ignores. Nothing was changed. Write to a disk that "
                        "tells them apart, or partition by another column."
                    )
                name = posixpath.dirname(name)

    def _steps(self, change: Change) -> Steps:
        steps, removed = Steps(), set(change.removed)
        for name, file in change.added.items():
            moves = steps.replacing if name in removed else steps.new
            moves.append(Move(posixpath.basename(file.path), name))
        steps.deleted = [name for name in change.removed if name not in change.added]
        new_markers = (f"{RECORD_FOLDER}/{name}" for name in sorted(change.markers - self._markers))
        steps.new += self.store.each(partial(self._stage, b""), new_markers)
        steps.deleted += [f"{RECORD_FOLDER}/{name}" for name in self._markers - change.markers]
        if change.manifest is not None:
            steps.last.append(self._stage(change.manifest, MANIFEST))
        elif self._manifest is not None:
            steps.deleted.append(MANIFEST)
        return steps

    def _take_back(self, steps: Steps, marker: list[Move]) -> None:
        self._require_lease()  # Or else a successor may have finished this very commit.
        undo = Steps(deleted=[move.path for move in steps.new], last=marker)
        self._journal.begin(undo)
        self._journal.finish(undo)

    def _require_sole_writer(self) -> None:
        self._require_lease()
        if self._read_manifest() != self._manifest:
            raise self._overtaken()

    def _require_lease(self) -> None:
        if not self._lease.renew():
            raise self._overtaken()

    def _overtaken(self) -> FileError:
        return FileError(
            f"Another write has taken over {self.name} while this one was paused or cut off, so "
            "this one stops. Look at what the folder holds now, and run it again if need be."
        )

    def _meet(self, staging: str, is_exclusive: bool) -> None:
        """Refuse to run beside another write, or clear away one that is dead."""
        lease, journal = Lease(self.store, staging), Journal(self.store, self.path, staging)
        if lease.is_held(self._lease):
            if self._is_exclusive or is_exclusive:
                raise FileError(
                    f"Another write to {self.name} is running. Wait until it has ended."
                )
            return
        if not (self._is_exclusive or lease.exists() or journal.exists()):
            return  # Perhaps another append that is only just starting.
        lease.end()
        if journal.exists():
            journal.replay()
        self.store.delete_folder(staging)

    def _leave(self) -> None:
        """What cannot be deleted is hidden, and goes with the next write."""
        with contextlib.suppress(FileError):
            self._lease.end()
            if not self._journal.exists():
                self.store.delete_folder(self.staging)

    def _read_manifest(self) -> bytes | None:
        path = self._below(MANIFEST)
        return self.store.read_whole(path) if isinstance(self.store.find(path), File) else None

    def _stage(self, data: bytes, path: str) -> Move:
        name = f"{uuid.uuid4().hex}.tmp"
        self.store.upload(io.BytesIO(data), posixpath.join(self.staging, name))
        return Move(name, path)

    def _below(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def _may_hold_data(self, folder: str) -> bool:
        if is_hidden(f"{folder}/"):
            return False
        if self._is_mirror or self._markers:
            return True
        return not folder or all("=" in name for name in folder.split("/"))
