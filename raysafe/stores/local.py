"""Local disks, which have links, pipes and inodes."""

import contextlib
import errno
import hashlib
import logging
import os
import posixpath
import socket
import stat
from collections import deque
from dataclasses import dataclass

from pyarrow import fs

from raysafe.errors import MissingFileError
from raysafe.messages import counted, listed
from raysafe.stores import birth_time
from raysafe.stores.files import File
from raysafe.stores.stamps import inode_of
from raysafe.stores.store import Listing, Store

logger = logging.getLogger("raysafe")


def host_tag(name: str) -> str:
    """Tells machines apart without naming them, since versions are stored beside the data."""
    return hashlib.sha256(name.replace(" ", "").encode(errors="replace")).hexdigest()[:8]


_HOST = host_tag(socket.gethostname())


@dataclass(frozen=True)
class LocalStore(Store):
    """The disks of this machine."""

    root: str = ""  # Of a `SubTreeFileSystem`.

    is_local = True
    max_path_bytes = 4095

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
        found = Listing()
        seen, repeats = set(), []
        # Hidden folders are mostly left out, so a link to one must come before it.
        real, links, hidden = deque[str](), deque[str](), deque[str]()
        if self.find(top) == fs.FileType.Directory:
            real.append(top)
        while queue := real or links or hidden:
            folder = queue.popleft()
            try:
                status = os.stat(self.root + folder)
                if (status.st_dev, status.st_ino) in seen and status.st_ino:
                    if queue is not hidden:
                        repeats.append(folder)
                    continue
                inside = self._entries(folder)
            except PermissionError:
                if folder == top:
                    raise
                found.denied.append(folder)
                continue
            except FileNotFoundError:  # Deleted since its parent was listed.
                continue
            seen.add((status.st_dev, status.st_ino))
            found.files += inside.files
            found.folders += inside.folders
            found.dangling += inside.dangling
            found.denied += inside.denied
            if not recursive:
                break
            for path in inside.folders:
                if queue is hidden or posixpath.basename(path).startswith((".", "_")):
                    hidden.append(path)
                elif os.path.islink(self.root + path):
                    links.append(path)
                else:
                    real.append(path)
        if repeats:
            count = counted(len(repeats), "link")
            logger.warning(
                "Left out %s to folders that are read anyway: %s", count, listed(repeats, 3)
            )
        return found

    def _entries(self, folder: str) -> Listing:
        found = Listing()
        for entry in sorted(os.scandir(self.root + folder), key=lambda entry: entry.name):
            path = f"{folder.rstrip('/')}/{entry.name}" if folder else entry.name
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:  # Deleted meanwhile.
                continue
            # A listing on Windows has no inodes, which a later look at the file would have.
            if stat.S_ISLNK(status.st_mode) or not status.st_ino:
                try:
                    status = os.stat(entry.path)
                except PermissionError:
                    found.denied.append(path)
                    continue
                except OSError:
                    found.dangling.append(path)
                    continue
            if stat.S_ISREG(status.st_mode):
                found.files.append(_file(path, status))
            elif stat.S_ISDIR(status.st_mode):
                found.folders.append(path)
        return found

    def real_path(self, path: str) -> str:
        return os.path.realpath(self.root + path).replace(os.sep, "/")

    def ignores_case(self, folder: str) -> bool:
        above, name = posixpath.split(folder)
        return os.path.exists(self.root + posixpath.join(above, name.swapcase()))

    def birth_ns(self, file: File) -> int | None:
        inode = inode_of(file.version)
        return None if inode is None else birth_time.birth_ns(self.root + file.path, inode)

    def sync(self, path: str) -> None:
        def attempt() -> None:
            descriptor = os.open(self.root + path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some mounts cannot sync.
                    raise
            finally:
                os.close(descriptor)

        if os.name == "posix":
            with contextlib.suppress(MissingFileError):
                self.call("write", path, attempt)

    def delete(self, path: str) -> None:
        """No file is at a path that is too long or is a folder, so a commit can be taken back."""
        if os.path.lexists(self.root + path) and not os.path.isdir(self.root + path):
            super().delete(path)

    def delete_if_empty(self, folder: str) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(self.root + folder)


def are_links(first: File, second: File) -> bool:
    """Whether two paths of one listing lead to one local file."""
    is_alike = (first.version, first.size) == (second.version, second.size)
    return is_alike and inode_of(first.version) is not None


def _file(path: str, status: os.stat_result) -> File:
    version = f"{status.st_ino} {status.st_ctime_ns} {_HOST}"
    return File(path, status.st_size, status.st_mtime_ns, version)
