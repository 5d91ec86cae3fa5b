"""Is a file as it was? This is the one answer for a read, the cache, an index and an output."""

import re
import time
from enum import Enum
from typing import NamedTuple

import msgspec
import xxhash

from raysafe.stores.files import File

_SECOND = 10**9
# A file that is rewritten within one tick of its clock keeps its time.
_FINE_TICK_NS, _COARSE_TICK_NS = 20 * 10**6, 2 * _SECOND
_LOCAL_VERSION = re.compile(r"(\d+) (-?\d+) ([0-9a-f]{8})")


class Stamp(msgspec.Struct, frozen=True):
    """What a listing says of a file. While that stays the same, so does the file."""

    size: int
    mtime_ns: int | None
    version: str | None

    def without_version(self) -> "Stamp":
        """What stays of a stamp when its file is moved."""
        return Stamp(self.size, self.mtime_ns, None)

    def hashed(self) -> "Stamp":
        """With a version of 16 digits, which is the same on each machine that mounts a disk."""
        if self.version is None:
            return self
        local = local_version(self.version)
        text = self.version if local is None else f"{local.inode} {local.changed_ns}"
        return Stamp(self.size, self.mtime_ns, xxhash.xxh3_64_hexdigest(text.encode()))


class Change(Enum):
    """What two stamps show."""

    NONE = "none"
    SEEN = "seen"  # It was written to or replaced, though perhaps with the same bytes.
    UNKNOWN = "unknown"  # Nothing differs, but nothing would show a change either.


class LocalVersion(NamedTuple):
    """The parts of a local file's version."""

    inode: int  # The file keeps it when it is moved or written to. A later file may get it too.
    changed_ns: int  # Unlike the modification time, this one cannot be set back.
    host: str


def stamp_of(file: File) -> Stamp:
    """A member of an archive has its own size, and the time and version of the archive."""
    return Stamp(file.size, file.stored.mtime_ns, file.stored.version)


def change_between(then: Stamp, now: Stamp) -> Change:
    if then.size != now.size:
        return Change.SEEN
    old, new = local_version(then.version), local_version(now.version)
    if old is not None and new is not None:
        if not _is_same_time(then.mtime_ns or 0, now.mtime_ns or 0):
            return Change.SEEN
        if old.inode == new.inode:
            return Change.NONE if old.changed_ns == new.changed_ns else Change.SEEN
        # Another machine may hold a copy under the same path, which has an inode of its own.
        return Change.SEEN if old.host == new.host else Change.UNKNOWN
    if then.version and now.version:
        return Change.NONE if then.version == now.version else Change.SEEN
    if then.mtime_ns is None or now.mtime_ns is None:
        return Change.UNKNOWN
    return Change.NONE if _is_same_time(then.mtime_ns, now.mtime_ns) else Change.SEEN


def is_unchanged(then: Stamp | None, now: Stamp) -> bool:
    return then is not None and change_between(then, now) is Change.NONE


def will_show_changes(stamp: Stamp) -> bool:
    """Whether any later change gives the file another stamp. It may wait for a clock's tick."""
    local = local_version(stamp.version)
    if local is None and stamp.version:
        return True
    changed_ns = stamp.mtime_ns if local is None else local.changed_ns
    if not changed_ns:
        return False
    is_fine = local is not None and changed_ns % _SECOND != 0
    wait_ns = changed_ns + (_FINE_TICK_NS if is_fine else _COARSE_TICK_NS) - time.time_ns()
    if 0 < wait_ns <= _FINE_TICK_NS:
        time.sleep(wait_ns / _SECOND)
    return wait_ns <= _FINE_TICK_NS


def local_version(version: str | None) -> LocalVersion | None:
    """None for a file of another store."""
    match = _LOCAL_VERSION.fullmatch(version or "")
    return LocalVersion(int(match[1]), int(match[2]), match[3]) if match else None


def inode_of(version: str | None) -> int | None:
    local = local_version(version)
    return (local.inode or None) if local else None


def _is_same_time(first: int, second: int) -> bool:
    """S3 lists times in milliseconds, but gives a single object's in seconds."""
    is_coarse = first % _SECOND == 0 or second % _SECOND == 0
    return first == second or (is_coarse and abs(first - second) < _SECOND)
