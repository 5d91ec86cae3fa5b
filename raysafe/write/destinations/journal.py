"""The steps of a folder's commit, written down first so that the next write can finish them."""

import posixpath
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from raysafe.errors import FileError
from raysafe.messages import printable
from raysafe.stores.files import File
from raysafe.stores.output import put
from raysafe.stores.store import Store

SUCCESS = "_SUCCESS"
_NAME, _VERSION = "journal", 1


class Move(NamedTuple):
    """From a name in the staging folder to a path below the output folder."""

    staged: str
    path: str


class Steps(msgspec.Struct):
    """What a commit does, in this order. Each step can be repeated."""

    version: int = _VERSION
    new: list[Move] = []
    replacing: list[Move] = []  # Each takes the place of a file that is there.
    deleted: list[str] = []
    last: list[Move] = []  # The manifest, and then `_SUCCESS`.


class Journal:
    """The journal in one staging folder of an output folder."""

    def __init__(self, store: Store, folder: str, staging: str) -> None:
        self._store, self._folder, self._staging = store, folder, staging
        self._path = posixpath.join(staging, _NAME)

    def exists(self) -> bool:
        return isinstance(self._store.find(self._path), File)

    def begin(self, steps: Steps) -> None:
        """From here on the steps will happen, so what they need must outlast a power cut."""
        moves = [*steps.new, *steps.replacing, *steps.last]
        self._store.each(self._store.sync, [self._staged(move) for move in moves])
        put(self._store, self._path, msgspec.json.encode(steps))
        for path in (self._path, self._staging, self._folder):
            self._store.sync(path)

    def add_new_files(self, steps: Steps) -> None:
        """The first half, which can be taken back."""
        self._store.delete(self._stored(SUCCESS))
        self._move(steps.new)

    def finish(self, steps: Steps) -> None:
        """The second half, which cannot."""
        self._move(steps.replacing)
        self._store.each(self._store.delete, map(self._stored, steps.deleted))
        self._sync_folders(steps.deleted)
        for move in steps.last:
            self._move([move])
        self._store.delete(self._path)
        for folder in sorted(_folders_above(steps.deleted) - {""}, reverse=True):
            self._store.delete_if_empty(self._stored(folder))

    def replay(self) -> None:
        """Do the steps that are still to do. A file that has left the staging folder is done."""
        steps = msgspec.json.decode(self._store.read_whole(self._path), type=Steps)
        if steps.version != _VERSION:
            name = printable(self._folder)
            raise FileError(f"A later raysafe left a write to {name} unfinished. Upgrade.")
        files = self._store.list(self._staging, False).files
        waiting = {posixpath.basename(file.path) for file in files}
        left = Steps(
            new=[move for move in steps.new if move.staged in waiting],
            replacing=[move for move in steps.replacing if move.staged in waiting],
            deleted=steps.deleted,
            last=[move for move in steps.last if move.staged in waiting],
        )
        if left.last or not steps.last:  # Or else `_SUCCESS` is this commit's own.
            self.add_new_files(left)
        self.finish(left)

    def _move(self, moves: Sequence[Move]) -> None:
        for folder in {posixpath.dirname(move.path) for move in moves} - {""}:
            self._store.make_folder(self._stored(folder))
        self._store.each(lambda m: self._store.move(self._staged(m), self._stored(m.path)), moves)
        self._sync_folders([move.path for move in moves])

    def _sync_folders(self, paths: Iterable[str]) -> None:
        for folder in _folders_above(paths):
            self._store.sync(self._stored(folder))

    def _staged(self, move: Move) -> str:
        return posixpath.join(self._staging, move.staged)

    def _stored(self, path: str) -> str:
        return posixpath.join(self._folder, path)


def _folders_above(paths: Iterable[str]) -> set[str]:
    """For "a/b/c", these are "a/b", "a" and ""."""
    folders = set()
    for path in paths:
        while path:
            path = posixpath.dirname(path)
            folders.add(path)
    return folders
