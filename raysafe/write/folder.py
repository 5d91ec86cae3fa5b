"""An output folder that changes all at once, as far as a store allows, or not at all.

Tasks write into a hidden folder of the write's own. A journal there lists the moves and deletions
that publish their files, so that the next write can finish what a killed one began.
"""

import contextlib
import posixpath
import re
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import TracebackType
from typing import Any

import msgspec
from pyarrow import fs

from raysafe.errors import DataError, FileError
from raysafe.io.files import File
from raysafe.io.output import put
from raysafe.io.store import Listing, Store
from raysafe.messages import listed, printable
from raysafe.write.lease import Lease

SUCCESS, MANIFEST = "_SUCCESS", ".raysafe-manifest.json"
MODES = ("append", "overwrite", "error")
_STAGING, _JOURNAL = ".incomplete", "journal"
_IS_STAGING = re.compile(r"\.incomplete(-[0-9a-f]{8}x?)?").fullmatch  # "x": it is exclusive.
_VERSION = 1
_REMOTE_CALLS = 16

Move = tuple[str, str]  # A name in the staging folder, and a path below the output folder.


class Journal(msgspec.Struct):
    """The steps of a commit in their order. Each can be repeated."""

    version: int
    new: list[Move] = []
    replacing: list[Move] = []  # The same rows under another schema.
    deleted: list[str] = []
    last: list[Move] = []


class Folder:
    """`is_exclusive`: no other write may be under way."""

    def __init__(self, store: Store, path: str, is_exclusive: bool) -> None:
        self.store, self.path, self.name = store, path, printable(path)
        self.id = uuid.uuid4().hex[:8]
        self.staging = posixpath.join(path, f"{_STAGING}-{self.id}{'x' * is_exclusive}")
        self._lease, self._is_exclusive = Lease(store, self.staging), is_exclusive
        self._is_unfinished = self._is_new = False

    def __enter__(self) -> "Folder":
        there = self.store.find(self.path)
        self._is_new = there == fs.FileType.NotFound
        if isinstance(there, File):
            raise FileError(f"{self.name} is a file. Name a folder for the output.")
        self.store.make_folder(self.staging)
        try:
            self._lease.take()
            for staging in self.store.list(self.path, False).folders:
                name = posixpath.basename(staging)
                if _IS_STAGING(name) and name != posixpath.basename(self.staging):
                    self._meet(posixpath.join(self.path, name))
        except BaseException:
            self._leave()
            raise
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: TracebackType | None) -> None:
        self._leave()
        with contextlib.suppress(FileError):
            if error is not None and self._is_new and self._is_empty(self.path):
                self.store.delete_folder(self.path)

    def _leave(self) -> None:
        self._lease.end()
        # What is left is hidden, and goes with the next write.
        with contextlib.suppress(FileError):
            if self._is_unfinished:
                self.store.delete(posixpath.join(self.staging, "lease"))
            else:
                self.store.delete_folder(self.staging)

    def _meet(self, staging: str) -> None:
        lease = Lease(self.store, staging)
        if lease.is_held(self._lease):
            if self._is_exclusive or staging.endswith("x"):
                raise FileError(
                    f"Another write to {self.name} is running. Wait until it has ended."
                )
            return
        journal = posixpath.join(staging, _JOURNAL)
        if isinstance(self.store.find(journal), File):
            steps = msgspec.json.decode(self.store.read_whole(journal), type=Journal)
            if steps.version != _VERSION:
                raise FileError(f"A later raysafe left a write to {self.name} unfinished. Upgrade.")
            waiting = {posixpath.basename(f.path) for f in self.store.list(staging, False).files}
            for moves in (steps.new, steps.replacing):
                self._move(staging, [move for move in moves if move[0] in waiting])
            self._finish(
                staging, steps.deleted, [move for move in steps.last if move[0] in waiting]
            )
        elif not (self._is_exclusive or lease.exists()):
            return  # Perhaps another append that is only just starting.
        lease.end()
        self.store.delete_folder(staging)

    def entries(self) -> list[str]:
        """The names in the folder, but for writes under way."""
        found = self.store.list(self.path, False)
        names = map(posixpath.basename, [*(file.path for file in found.files), *found.folders])
        return sorted(name for name in names if not _IS_STAGING(name))

    def require_empty(self, way_out: str) -> None:
        if there := self.entries():
            raise FileError(f"{self.name} is not empty ({listed(there, 3)}). {way_out}")

    def data_files(self, is_data: Callable[[str], bool]) -> dict[str, File]:
        """The visible files in the folder and its `key=value` folders, by their paths below it."""
        found, base = {}, self.path.strip("/")
        for file in self.store.list(self.path, True).files:
            relative = file.path.lstrip("/").removeprefix(base).lstrip("/")
            *folders, name = relative.split("/")
            if all("=" in each for each in folders) and name[0] not in "._" and is_data(name):
                found[relative] = file
        return dict(sorted(found.items()))

    def replaced_by(self, new: Sequence[Any], is_data: Callable[[str], bool]) -> list[str]:
        """What an overwrite deletes."""
        old = list(self.data_files(is_data))
        if old and not new:
            raise DataError(
                f"The input has no rows, so the files in {self.name} are left as they are."
            )
        return old + [MANIFEST] * (MANIFEST in self.entries())

    def stage(self, data: bytes, path: str) -> Move:
        name = f"{uuid.uuid4().hex}.tmp"
        put(self.store, posixpath.join(self.staging, name), data)
        return name, path

    def commit(
        self,
        new: Sequence[Move] = (),
        replacing: Sequence[Move] = (),
        deleted: Sequence[str] = (),
        last: Sequence[Move] = (),
    ) -> None:
        """Up to the first deletion, a failure takes back the new files."""
        marker = posixpath.join(self.path, SUCCESS)
        restored = [self.stage(b"", SUCCESS)] if isinstance(self.store.find(marker), File) else []
        steps = Journal(_VERSION, list(new), list(replacing), list(deleted), list(last))
        self._write_journal(steps)
        try:
            if restored:
                self.store.delete(marker)
            self._move(self.staging, steps.new)
            self._move(self.staging, steps.replacing)
        except BaseException:
            undo = Journal(_VERSION, deleted=[path for _, path in new], last=restored)
            with contextlib.suppress(FileError):
                self._write_journal(undo)
                self._finish(self.staging, undo.deleted, undo.last)
            raise
        self._finish(self.staging, steps.deleted, steps.last)

    def marker(self) -> list[Move]:
        """Puts `_SUCCESS` back, if the folder has one."""
        return [self.stage(b"", SUCCESS)] if SUCCESS in self.entries() else []

    def _write_journal(self, steps: Journal) -> None:
        put(self.store, posixpath.join(self.staging, _JOURNAL), msgspec.json.encode(steps))
        self._is_unfinished = True

    def _move(self, staging: str, moves: Sequence[Move]) -> None:
        for folder in {posixpath.dirname(path) for _, path in moves} - {""}:
            self.store.make_folder(posixpath.join(self.path, folder))
        paths = [(posixpath.join(staging, a), posixpath.join(self.path, b)) for a, b in moves]
        self.each(lambda pair: self.store.move(*pair), paths)

    def _finish(self, staging: str, deleted: Sequence[str], last: Sequence[Move]) -> None:
        self.each(self.store.delete, [posixpath.join(self.path, path) for path in deleted])
        for move in last:
            self._move(staging, [move])
        self.store.delete(posixpath.join(staging, _JOURNAL))
        self._is_unfinished = False
        for top in {posixpath.dirname(path) for path in deleted}:
            while top and self._is_empty(posixpath.join(self.path, top)):
                self.store.delete_folder(posixpath.join(self.path, top))
                top = posixpath.dirname(top)

    def _is_empty(self, folder: str) -> bool:
        return self.store.find(folder) == fs.FileType.Directory and (
            self.store.list(folder, False) == Listing()
        )

    def each(self, call: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Calls to a remote store overlap. All have ended when this returns or raises."""
        if self.store.is_local:
            return list(map(call, items))
        with ThreadPoolExecutor(_REMOTE_CALLS) as pool:
            return list(pool.map(call, items))
