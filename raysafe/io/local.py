"""Local disks, which have links, pipes and inodes."""

import logging
import os
import socket
import stat
from collections import deque
from dataclasses import dataclass

from pyarrow import fs

from raysafe.io.files import File
from raysafe.io.store import Listing, Store
from raysafe.messages import counted, listed

logger = logging.getLogger("raysafe")

_HOST = socket.gethostname()


@dataclass(frozen=True)
class LocalStore(Store):
    root: str = ""  # Of a `SubTreeFileSystem`.

    is_local = True

    def find(self, path: str) -> File | fs.FileType:
        def attempt() -> File | fs.FileType:
            try:
                status = os.stat(self.root + path)
            except (FileNotFoundError, NotADirectoryError):
                return fs.FileType.NotFound
            if stat.S_ISREG(status.st_mode):
                return _file(path, status)
            return fs.FileType.Directory if stat.S_ISDIR(status.st_mode) else fs.FileType.Unknown

        return self.call("list", path, attempt)

    def list(self, folder: str, recursive: bool) -> Listing:
        return self.call("list", folder, lambda: self._walk(folder, recursive))

    def _walk(self, top: str, recursive: bool) -> Listing:
        """Each real folder once, under its own name if that is in reach."""
        found = Listing([], [], [])
        seen, repeats = set(), []
        # Hidden folders are mostly left out, so a link to one must come before it.
        real, links, hidden = (
            deque([top] * os.path.isdir(self.root + top)),
            deque[str](),
            deque[str](),
        )
        while queue := real or links or hidden:
            folder = queue.popleft()
            status = os.stat(self.root + folder)
            if (status.st_dev, status.st_ino) in seen and status.st_ino:
                repeats += [folder] * (queue is not hidden)
                continue
            seen.add((status.st_dev, status.st_ino))
            for entry in sorted(os.scandir(self.root + folder), key=lambda entry: entry.name):
                path = f"{folder.rstrip('/')}/{entry.name}" if folder else entry.name
                try:
                    status = entry.stat()
                except OSError:
                    found.dangling.extend([path] * entry.is_symlink())
                    continue
                if stat.S_ISREG(status.st_mode):
                    found.files.append(_file(path, status))
                elif stat.S_ISDIR(status.st_mode):
                    found.folders.append(path)
                    is_hidden = queue is hidden or entry.name.startswith((".", "_"))
                    later = hidden if is_hidden else links if entry.is_symlink() else real
                    later.extend([path] * recursive)
        if repeats:
            count = counted(len(repeats), "link")
            logger.warning(
                "Left out %s to folders that are read anyway: %s", count, listed(repeats, 3)
            )
        return found

    def is_same(self, listed: File, now: File) -> bool:
        """Another machine may hold a copy under the same path, which has an inode of its own."""
        if listed.mtime_ns != now.mtime_ns or not (listed.version and now.version):
            return super().is_same(listed._replace(version=None), now)
        (inode, changed_ns, host), later = listed.version.split(" "), now.version.split(" ")
        return changed_ns == later[1] if inode == later[0] else host != later[2]


def changed_ns(file: File) -> int:
    """Unlike the modification time, this one cannot be set back."""
    return int((file.version or "0 0").split(" ")[1])


def _file(path: str, status: os.stat_result) -> File:
    version = f"{status.st_ino} {status.st_ctime_ns} {_HOST.replace(' ', '')}"
    return File(path, status.st_size, status.st_mtime_ns, version)
