"""Tell a write that is under way from one that was killed, with no lock that could be left over."""

import contextlib
import os
import posixpath
import tempfile
import threading

from filelock import FileLock, Timeout

from raysafe.errors import FileError
from raysafe.stores.files import File
from raysafe.stores.local import LocalStore
from raysafe.stores.output import put, write_errors
from raysafe.stores.store import Store

_NAME = "lease"
RENEWAL_SECONDS, EXPIRY_SECONDS = 15, 90


class Lease:
    """A write's claim to its staging folder.

    The writer holds a file lock, which the system frees when its process ends. On an object store
    that lock is seen only by its own machine, so for the others it also renews an object there.
    Whoever finds that object expired deletes it, and from then on the lease is lost.
    """

    def __init__(self, store: Store, staging: str) -> None:
        self._store, self._path = store, posixpath.join(staging, _NAME)
        if isinstance(store, LocalStore):
            self._lock_path = store.root + self._path
        else:
            with write_errors("a temporary file"):
                folder = tempfile.gettempdir()
            self._lock_path = os.path.join(folder, f"raysafe{posixpath.basename(staging)}")
        self._lock = FileLock(self._lock_path, timeout=0, thread_local=False)
        self._has_ended = threading.Event()
        self._renewing = threading.Thread(target=self._keep_renewing, daemon=True)

    def take(self) -> None:
        self._store.call("write", self._path, lambda: self._lock.acquire(timeout=10))
        if not self._store.is_local:
            put(self._store, self._path, b"")
            self._renewing.start()

    def renew(self) -> bool:
        """Returns whether the lease is still ours."""
        if not self.exists():
            return False
        if not self._store.is_local:
            put(self._store, self._path, b"")
        return True

    def end(self) -> None:
        """The lock's file goes last: beside the object, it shows that its writer is dead."""
        self._has_ended.set()
        if self._renewing.is_alive():
            self._renewing.join()
        try:
            if not self._store.is_local:
                self._store.delete(self._path)
        finally:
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

    def _keep_renewing(self) -> None:
        while not self._has_ended.wait(RENEWAL_SECONDS):
            with contextlib.suppress(FileError):
                if not self.renew():
                    return
