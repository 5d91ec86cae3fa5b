"""Each file's scan findings, kept in SQLite. Any trouble with the cache is only a miss."""

import contextlib
import hashlib
import logging
import os
import pickle
import sqlite3
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec
import platformdirs

from raysafe.io.store import File, Store
from raysafe.reader.findings import Findings

logger = logging.getLogger("raysafe")

MAX_BYTES = 256 << 20
_FILE_NAME = "scans-v1.sqlite"  # Rename when `Findings` or the meaning of a line changes.
_WRITE_BATCH = 2000
# A file that is rewritten within one tick of its clock keeps its time stamp.
_FINE_TICK_NS, _COARSE_TICK_NS = 20 * 10**6, 2 * 10**9
_decode = msgspec.msgpack.Decoder(Findings).decode


class ScanCache:
    """`scope` is everything besides a file that its findings depend on. None turns it off."""

    def __init__(self, store: Store, scope: object | None) -> None:
        folder = os.environ.get("RAYSAFE_CACHE_DIR") or platformdirs.user_cache_dir("raysafe")
        self._path = Path(folder).expanduser() / _FILE_NAME
        self._store = store
        self._database: sqlite3.Connection | None = None
        self._unwritten: list[tuple[bytes, bytes, float]] = []
        self._used: list[tuple[float, bytes]] = []
        if scope is not None:
            with self._tolerating_faults():
                self._scope = _identity(store) + repr(scope).encode()
                self._open()

    def key(self, file: File) -> bytes | None:
        """None for a file whose next change might not show."""
        if self._database is None or not file.mtime_ns:
            return None
        changed_ns, inode = file.mtime_ns, 0
        if self._store.is_local:  # Unlike the modification time, this one cannot be set back.
            with contextlib.suppress(OSError):
                status = os.stat(file.path)
                changed_ns, inode = status.st_ctime_ns, status.st_ino
        is_fine = self._store.is_local and changed_ns % 10**9 != 0
        wait_ns = changed_ns + (_FINE_TICK_NS if is_fine else _COARSE_TICK_NS) - time.time_ns()
        if wait_ns > _FINE_TICK_NS:
            return None
        if wait_ns > 0:
            time.sleep(wait_ns / 1e9)
        return hashlib.sha256(self._scope + ascii((*file, changed_ns, inode)).encode()).digest()

    def load(self, key: bytes | None) -> bytes | None:
        """An intact entry, for `unpack`. Packed, all entries together fit in `MAX_BYTES`."""
        if key is None or self._database is None:
            return None
        with self._tolerating_faults():
            query = "SELECT value FROM scans WHERE key = ?"
            (value,) = self._database.execute(query, (key,)).fetchone() or (None,)
            if isinstance(value, bytes) and value[:4] == _checksum(key, value[4:]):
                self._used.append((time.time(), key))
                return value[4:]
        return None

    def put(self, key: bytes | None, findings: Findings) -> None:
        if key is not None:
            with self._tolerating_faults():
                body = msgspec.msgpack.encode(findings)
                self._unwritten.append((key, _checksum(key, body) + body, time.time()))
            if len(self._unwritten) >= _WRITE_BATCH:
                self._write()

    def close(self) -> None:
        self._write()
        if self._database is not None:
            self._database.close()
            self._database = None

    def _open(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._database = sqlite3.connect(self._path, timeout=2)
        self._database.executescript(
            "PRAGMA auto_vacuum = FULL;"
            "CREATE TABLE IF NOT EXISTS scans (key BLOB PRIMARY KEY, used REAL, value BLOB);"
        )

    def _write(self) -> None:
        unwritten, used, self._unwritten, self._used = self._unwritten, self._used, [], []
        if self._database is None or not (unwritten or used):
            return
        with self._tolerating_faults(), self._database as database:
            database.executemany("UPDATE scans SET used = ? WHERE key = ?", used)
            database.executemany(
                "REPLACE INTO scans (key, value, used) VALUES (?, ?, ?)", unwritten
            )
            pages = database.execute("SELECT * FROM pragma_page_count, pragma_page_size").fetchone()
            if pages[0] * pages[1] > MAX_BYTES:  # Keep the most recently used half.
                database.execute(
                    "DELETE FROM scans WHERE key IN (SELECT key FROM (SELECT key, "
                    "SUM(LENGTH(value) + 100) OVER (ORDER BY used DESC, key) AS total FROM scans) "
                    "WHERE total > ?)",
                    (MAX_BYTES // 2,),
                )

    @contextlib.contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logger.debug("The scan cache at %s failed: %s", self._path, error)
            if isinstance(error, sqlite3.Error):  # Do not wait for a lock once for every file.
                self._database = None
            if type(error) is sqlite3.DatabaseError:  # Damaged: the next read starts a new one.
                with contextlib.suppress(OSError):
                    self._path.unlink()


def unpack(entry: bytes) -> Findings | None:
    """None for an entry in another layout."""
    with contextlib.suppress(msgspec.DecodeError):
        return _decode(entry)
    return None


def _identity(store: Store) -> bytes:
    """Tells two servers apart that hold the same path. Only a hash of it is ever stored."""
    return b"local" if store.is_local else pickle.dumps(store.filesystem)


def _checksum(key: bytes, body: bytes) -> bytes:
    return zlib.crc32(body, zlib.crc32(key)).to_bytes(4, "big")
