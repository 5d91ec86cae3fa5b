"""Each file's scan findings, kept in SQLite. Any trouble with the cache is only a miss."""

import contextlib
import hashlib
import logging
import os
import sqlite3
import struct
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import platformdirs

from raysafe.scan.findings import Grid
from raysafe.stores.files import File
from raysafe.stores.stamps import stamp_of, will_show_changes
from raysafe.stores.store import Store

logger = logging.getLogger("raysafe")

MAX_BYTES = 256 << 20
_FILE_NAME = "scans-v8.sqlite"  # Rename when `Findings` or the meaning of a line changes.
_WRITE_BATCH = 2000
_GRID = struct.Struct("<qq")


class _TableRow(NamedTuple):
    """A row of the table."""

    key: bytes
    value: bytes
    used: float


class ScanCache:
    """The findings of earlier scans, by file.

    `scope` is everything besides a file that its findings depend on. None turns it off.
    """

    def __init__(self, store: Store, scope: object | None) -> None:
        folder = os.environ.get("RAYSAFE_CACHE_DIR") or platformdirs.user_cache_dir("raysafe")
        self._path = Path(folder).expanduser() / _FILE_NAME
        self._database: sqlite3.Connection | None = None
        self._unwritten: list[_TableRow] = []
        self._used: list[tuple[float, bytes]] = []
        if scope is not None:
            with self._tolerating_faults():
                self._scope = store.identity() + repr(scope).encode()
                self._open()

    def key(self, file: File) -> bytes | None:
        """None for a file whose next change might not show."""
        stored = file.stored
        if self._database is None or not will_show_changes(stamp_of(stored)):
            return None
        place = file.member.place if file.member else None
        identity = (
            file.path,
            place,
            file.damage,
            tuple(stored._replace(source_id=None, checksums=None)),
        )
        return hashlib.sha256(self._scope + ascii(identity).encode()).digest()

    def load(self, key: bytes | None, grid: Grid) -> bytes | None:
        """An intact entry that is fine enough. All together fit in `MAX_BYTES`."""
        if key is None or self._database is None:
            return None
        with self._tolerating_faults():
            query = "SELECT value FROM scans WHERE key = ?"
            (value,) = self._database.execute(query, (key,)).fetchone() or (None,)
            if isinstance(value, bytes) and value[:4] == _checksum(key, value[4:]):
                text, packed = _GRID.unpack_from(value, 4)
                if text <= grid.text and packed <= grid.packed:
                    self._used.append((time.time(), key))
                    return value[4 + _GRID.size :]
        return None

    def put(self, key: bytes | None, entry: bytes, grid: Grid) -> None:
        """`grid` is the finest that the entry is good for."""
        if key is not None:
            with self._tolerating_faults():
                body = _GRID.pack(*grid) + entry
                self._unwritten.append(_TableRow(key, _checksum(key, body) + body, time.time()))
            if len(self._unwritten) >= _WRITE_BATCH:
                self._write()

    def close(self) -> None:
        self._write()
        if self._database is not None:
            self._database.close()
            self._database = None

    def _open(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._path.touch(0o600)  # Restart points hold some of the data itself.
        self._path.chmod(0o600)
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


def _checksum(key: bytes, body: bytes) -> bytes:
    return zlib.crc32(body, zlib.crc32(key)).to_bytes(4, "big")
