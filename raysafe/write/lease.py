"""Tell a write that is under way from one that was killed, with no lock that could be left over."""

import contextlib
import os
import posixpath
import tempfile
import threading

from filelock import FileLock, Timeout

from raysafe.errors import FileError
from raysafe.io.files import File
from raysafe.io.local import LocalStore
from raysafe.io.output import put
from raysafe.io.store import Store

_NAME = "lease"
RENEWAL_SECONDS, EXPIRY_SECONDS = 15, 90


class Lease:
    """Of a write's staging folder.

    The writer holds a file lock, which the system frees when its process ends. On an object store
    that lock is seen only by its own machine, so for the others it also renews an object there.
    """

    def __init__(self, store: Store, staging: str) -> None:
        self._store, self._path = store, posixpath.join(staging, _NAME)
        self._lock_path = os.path.join(
            tempfile.gettempdir(), f"raysafe{posixpath.basename(staging)}"
        )
        if isinstance(store, LocalStore):
            self._lock_path = store.root + self._path
        self._lock = FileLock(self._lock_path, timeout=0, thread_local=False)
        self._has_ended = threading.Event()
        self._renewing = threading.Thread(target=self._renew, daemon=True)

    def take(self) -> None:
        self._store.call("write", self._path, lambda: self._lock.acquire(timeout=10))
        if not self._store.is_local:
            put(self._store, self._path, b"")
            self._renewing.start()

    def end(self) -> None:
        self._has_ended.set()
        if self._renewing.is_alive():
            self._renewing.join()
        self._lock.release()
        with contextlib.suppress(OSError):
            os.unlink(self._lock_path)

    def exists(self) -> bool:
        return isinstance(self._store.find(self._path), File)

    def is_held(self, beside: "Lease") -> bool:
        """By another writer. `beside` is ours, just taken, whose time is the store's present."""
        if os.path.exists(self._lock_path):
            try:
                with self._lock:
                    return False
            except Timeout:
                return True
            except PermissionError:  # Another user's.
                if self._store.is_local:
                    return True
        theirs, ours = (self._store.find(each._path) for each in (self, beside))
        if self._store.is_local or not (isinstance(theirs, File) and isinstance(ours, File)):
            return False
        return (ours.mtime_ns or 0) - (theirs.mtime_ns or 0) < EXPIRY_SECONDS * 10**9

    def _renew(self) -> None:
        while not self._has_ended.wait(RENEWAL_SECONDS):
            with contextlib.suppress(FileError):
                put(self._store, self._path, b"")
