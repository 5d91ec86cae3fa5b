"""When a local file was created. That tells it from an earlier file that had the same inode."""

import ctypes
import os
import sys
from functools import cache
from typing import Any

_AT_FDCWD, _STATX_INO, _STATX_BTIME = -100, 0x100, 0x800


class _Statx(ctypes.Structure):
    """The fields that we need of Linux's `struct statx`, which Python's `os.stat` does not give."""

    _fields_ = (
        ("mask", ctypes.c_uint32),
        ("before_inode", ctypes.c_uint8 * 28),
        ("inode", ctypes.c_uint64),
        ("before_birth", ctypes.c_uint8 * 40),
        ("birth_seconds", ctypes.c_int64),
        ("birth_nanoseconds", ctypes.c_uint32),
        ("rest", ctypes.c_uint8 * 164),
    )


def birth_ns(path: str, inode: int) -> int | None:
    """None if the disk keeps no such time, or if the path no longer leads to that inode."""
    if sys.platform != "linux":
        try:
            status = os.stat(path)
        except OSError:
            return None
        seconds = getattr(status, "st_birthtime", 0) if status.st_ino == inode else 0
        return int(seconds * 1e9) or None
    found, statx = _Statx(), _statx()
    wanted = _STATX_INO | _STATX_BTIME
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, wanted, ctypes.byref(found)):
        return None
    if not found.mask & _STATX_BTIME or found.inode != inode:
        return None
    return int(found.birth_seconds * 10**9 + found.birth_nanoseconds) or None


@cache
def _statx() -> Any:
    return getattr(ctypes.CDLL(None), "statx", None)
