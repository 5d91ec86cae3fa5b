"""Look for a source under its old name, although the manifest holds no path.

It holds an id for each folder above the source. From a folder that this run's input shares with
it, listings lead down to the file.
"""

import posixpath
from collections.abc import Iterable
from enum import Enum

from raysafe.errors import FileError
from raysafe.stores.files import File
from raysafe.stores.identity import id_of
from raysafe.stores.store import Listing, Store
from raysafe.write.manifest.entries import Source

_ID_DIGITS = 8


class Absent(Enum):
    """Why no file was found."""

    GONE = "gone"
    OUT_OF_SIGHT = "out of sight"  # On another store, or in a folder that cannot be listed.


def folder_ids(real_path: str) -> tuple[str, ...]:
    return tuple(map(_folder_id, _folders_above(real_path)))


class OldPlaces:
    """Finds files that are not among a run's input. Each folder is listed once at most."""

    def __init__(self, store: Store, paths: Iterable[str]) -> None:
        self._store = store
        above = (folder for path in paths for folder in _folders_above(store.real_path(path)))
        self._folders = {_folder_id(folder): folder for folder in above}
        self._files: dict[str, File] = {}
        self._listed: dict[str, bool] = {}  # Whether that worked.

    def find(self, source: Source) -> File | Absent:
        if source.name is None:
            return Absent.GONE
        shared = [at for at, each in enumerate(source.folders) if each in self._folders]
        if not shared:
            return Absent.OUT_OF_SIGHT
        for each in source.folders[shared[-1] :]:
            if each not in self._folders:
                return Absent.GONE
            if not self._list(self._folders[each]):
                return Absent.OUT_OF_SIGHT
        return self._files.get(source.name, Absent.GONE)

    def _list(self, folder: str) -> bool:
        if folder not in self._listed:
            try:
                self._note(folder, self._store.list(folder, False))
                self._listed[folder] = True
            except FileError:
                self._listed[folder] = False
        return self._listed[folder]

    def _note(self, folder: str, found: Listing) -> None:
        for path in [*found.folders, *found.denied]:
            real = posixpath.join(folder, posixpath.basename(path))
            self._folders[_folder_id(real)] = real
        for file in found.files:
            self._files[id_of(posixpath.join(folder, posixpath.basename(file.path)))] = file


def _folders_above(path: str) -> list[str]:
    """For "/a/b/c", these are "/", "/a" and "/a/b". A URL has none that could be listed."""
    if "://" in path:
        return []
    parts = path.split("/")
    return ["/".join(parts[:count]) or "/" for count in range(1, len(parts))]


def _folder_id(folder: str) -> str:
    return id_of(folder)[:_ID_DIGITS]
