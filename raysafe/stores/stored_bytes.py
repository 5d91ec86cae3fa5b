"""A file's stored bytes from an offset on: retried, read ahead, and never from a changed file."""

import io
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import xxhash

from raysafe.errors import MissingFileError
from raysafe.stores.checksums import whole_steps
from raysafe.stores.files import CHECKED_BYTES, File, changed, misreported, vanished
from raysafe.stores.local import LocalStore
from raysafe.stores.store import Handle, Store

REQUEST_BYTES = 8 << 20
_FIRST_REQUEST_PAST_STOP = 128 << 10
_REQUESTS_AHEAD = 2


@cache
def requests() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(16, thread_name_prefix="raysafe-read")


if hasattr(os, "register_at_fork"):  # A forked process has none of its parent's threads.
    os.register_at_fork(after_in_child=requests.cache_clear)


def open_stored(store: Store, file: File, start: int, stop: int) -> "StoredBytes":
    """Bytes from `start` to the file's end. The caller expects to need those before `stop`."""
    if file.checksums is not None:
        return _CheckedBytes(store, file, start, stop)
    return _open(store, file, start, stop)


def _open(store: Store, file: File, start: int, stop: int) -> "StoredBytes":
    if isinstance(store, LocalStore):
        return _LocalBytes(store, file, start)
    return _RemoteBytes(store, file, start, stop)


class StoredBytes(io.RawIOBase):
    """Checks the file after each read, so that no byte of a changed file gets out."""

    def __init__(self, store: Store, file: File, start: int) -> None:
        self._store, self._file, self._offset = store, file, start

    @property
    def file(self) -> File:
        """The file, with all that opening it has revealed, such as its version."""
        return self._file

    def expect(self, stop: int) -> None:
        """The caller will need the bytes before `stop` after all."""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return not self.file.is_stream

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = max(offset + (0, self._offset, self._file.size)[whence], 0)
        return self._offset

    def _checked(self, attempt: Any) -> Any:
        try:
            result = self._store.call("read", self._file.path, attempt)
        except MissingFileError:
            raise vanished(self._file) from None
        except OSError:  # Such as a range that lies past the end of what is there now.
            self._store.check_unchanged(self._file)
            raise
        self._store.check_unchanged(self._file)
        return result

    def _asked(self, offset: int, size: int) -> int:
        """The read that reaches the listed end asks for one byte more, which must not come."""
        return size + (offset + size == self._file.size and self._file.fingerprint is None)

    def _check_length(self, count: int, size: int) -> None:
        if count > size or (size and not count):
            raise misreported(self._file, "longer" if count else "shorter")


class _CheckedBytes(StoredBytes):
    """Reads whole steps, and hands out no byte before its step has matched the index."""

    def __init__(self, store: Store, file: File, start: int, stop: int) -> None:
        super().__init__(store, file, start)
        assert file.checksums is not None
        self._checksums = file.checksums
        self._step = memoryview(b"")  # The last step that a reader took only a part of.
        self._step_start = self._inner_offset = start - start % CHECKED_BYTES
        self._inner = _open(store, file, self._inner_offset, whole_steps(stop))

    @property
    def file(self) -> File:
        return self._inner.file

    def expect(self, stop: int) -> None:
        self._inner.expect(whole_steps(stop))

    def readinto(self, buffer: Any) -> int:
        view, inside = memoryview(buffer).cast("B"), self._offset % CHECKED_BYTES
        if not inside and len(view) >= CHECKED_BYTES:  # Whole steps need no copy.
            count = self._read_steps(view[: len(view) - len(view) % CHECKED_BYTES], self._offset)
        else:
            if not self._step or self._step_start != self._offset - inside:
                step = memoryview(bytearray(CHECKED_BYTES))
                self._step = step[: self._read_steps(step, self._offset - inside)]
                self._step_start = self._offset - inside
            wanted = self._step[inside : inside + len(view)]
            count = len(wanted)
            view[:count] = wanted
        self._offset += count
        return count

    def close(self) -> None:
        if hasattr(self, "_inner"):
            self._inner.close()
        super().close()

    def _read_steps(self, view: memoryview, start: int) -> int:
        if start != self._inner_offset:
            self._inner.seek(start)
        count = 0
        while count < len(view) and (more := self._inner.readinto(view[count:])):
            count += more
        self._inner_offset = start + count
        for at in range(0, len(view), CHECKED_BYTES):
            step = view[at : min(at + CHECKED_BYTES, count)]
            expected = self._checksums.at((start + at) // CHECKED_BYTES)
            # A task has only the checksums of its own ranges. A stream, though, has all of them,
            # and its length is not known, so there a step too many or too few is a change too.
            found = xxhash.xxh3_64_digest(step) if step else b""
            if found != expected and (expected or self.file.is_stream):
                raise changed(self._file)
        return count


class _LocalBytes(StoredBytes):
    """The stored bytes of a file on a local disk."""

    def __init__(self, store: LocalStore, file: File, start: int) -> None:
        super().__init__(store, file, start)
        self._path = store.root + file.path
        self._handle: io.FileIO | None = None

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(self._file.size - self._offset, 0)]
        if not len(view) and (self._handle or self._file.size):
            return 0

        def attempt() -> int:
            self._handle = self._handle or io.FileIO(self._path)
            self._handle.seek(self._offset)
            count = self._handle.readinto(view) or 0
            return count + len(self._handle.read(self._asked(self._offset, count) - count))

        count = int(self._checked(attempt))
        self._check_length(count, len(view))
        self._offset += count
        return count

    def close(self) -> None:
        if self._handle:
            self._handle.close()
        super().close()


class _RemoteBytes(StoredBytes):
    """Large ranged requests, made before they are needed. A retry repeats one request only."""

    def __init__(self, store: Store, file: File, start: int, stop: int) -> None:
        super().__init__(store, file, start)
        self._requested, self._stop = start, min(stop, file.size)
        self._past_stop = _FIRST_REQUEST_PAST_STOP
        self._pending: deque[Future[bytes]] = deque()
        self._ready = memoryview(b"")
        self._stream: Iterator[bytes] | None = None
        self._opening = requests().submit(self._open)
        self._request_ahead()

    @property
    def file(self) -> File:
        return self._opening.result().file

    def expect(self, stop: int) -> None:
        self._stop = min(stop, self._file.size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        ahead = -self._offset + super().seek(offset, whence)
        if 0 <= ahead <= len(self._ready):
            self._ready = self._ready[ahead:]
        else:
            self._cancel()
            self._ready, self._requested, self._stop = memoryview(b""), self._offset, 0
            self._past_stop = _FIRST_REQUEST_PAST_STOP
        return self._offset

    def readinto(self, buffer: Any) -> int:
        ready = self._ready or memoryview(self._next())
        count = min(len(buffer), len(ready))
        buffer[:count], self._ready = ready[:count], ready[count:]
        self._offset += count
        return count

    def close(self) -> None:
        self._cancel()
        super().close()

    def _cancel(self) -> None:
        while getattr(self, "_pending", None):
            self._pending.pop().cancel()

    def _open(self) -> Handle:
        listed = self._file
        try:
            handle = self._store.call("read", listed.path, lambda: self._store.try_open(listed))
        except MissingFileError:
            raise vanished(listed) from None
        if handle.file.version != listed.version or not listed.size:
            self._store.check_unchanged(listed)  # Only then is this the version that was listed.
        self._file = handle.file
        return handle

    def _next(self) -> bytes:
        if self.file.is_stream:
            self._stream = self._stream or self._streamed()
            return next(self._stream, b"")
        if not self._pending:
            if self._requested >= self._file.size:
                return b""
            self._request(self._past_stop)
            self._past_stop = min(2 * self._past_stop, REQUEST_BYTES)
        data = self._pending.popleft().result()
        self._request_ahead()
        return data

    def _request_ahead(self) -> None:
        while self._requested < self._stop and len(self._pending) < _REQUESTS_AHEAD:
            self._request(min(REQUEST_BYTES, self._stop - self._requested))

    def _request(self, size: int) -> None:
        size = min(size, self._file.size - self._requested)
        self._pending.append(requests().submit(self._fetch, self._requested, size))
        self._requested += size

    def _fetch(self, offset: int, size: int) -> bytes:
        handle, data = self._opening.result(), b""
        while len(data) < size and not handle.file.is_stream:
            at, rest = offset + len(data), size - len(data)
            more = self._checked(lambda at=at, n=rest: handle.read(at, self._asked(at, n)))
            self._check_length(len(more), rest)
            data += more
        return data

    def _streamed(self) -> Iterator[bytes]:
        """A retry starts from the beginning, and passes over what has been handed out."""
        stream: Iterator[bytes] | None = None
        handed = passed = 0

        def attempt() -> bytes:
            nonlocal stream, passed
            try:
                is_new = stream is None
                if stream is None:
                    stream, passed = self._store.try_stream(self._file), 0
                while (data := next(stream, b"")) and (passed := passed + len(data)) <= handed:
                    pass
            except BaseException:
                stream = None
                raise
            if is_new or not data:
                self._store.check_unchanged(self._file)
            if passed < handed:
                raise misreported(self._file, "shorter")
            return data[len(data) - (passed - handed) :]

        while data := self._store.call("read", self._file.path, attempt):
            handed += len(data)
            yield data
