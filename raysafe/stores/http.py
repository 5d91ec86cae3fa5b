"""HTTP, through the session of fsspec's filesystem, whose own calls hide a reply's status."""

import re
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import aiohttp
import yarl
from fsspec.asyn import sync
from pyarrow import fs

from raysafe.errors import FileError, MissingFileError
from raysafe.messages import printable
from raysafe.stores.files import File, changed
from raysafe.stores.fsspec_store import FsspecStore
from raysafe.stores.stamps import is_unchanged, stamp_of
from raysafe.stores.store import STREAM_BYTES, Handle, Listing

_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=120)
_OK, _PARTIAL, _PAST_THE_END = 200, 206, 416
_LISTING_TYPES = ("text/html", "application/xml", "text/xml")


class _Refused(OSError):
    """A reply with an error status. Its headers may say when to try again."""

    def __init__(self, status: int, headers: dict[str, str]) -> None:
        super().__init__(f"HTTP status {status}")
        self.headers = {name.title(): value for name, value in headers.items()}


class HttpStore(FsspecStore):
    """Files on a web server."""

    def find(self, path: str) -> File | fs.FileType:
        """By a GET of one byte: a signed URL allows no HEAD, and a GET shows if ranges work."""

        def attempt() -> File:
            reply = self._get(path, "bytes=0-0")
            self._end(reply)
            if reply.url.path.endswith("/") and reply.content_type in _LISTING_TYPES:
                raise _folder_error(path)
            return _described(path, reply)

        try:
            return self.call("read", path, attempt)
        except MissingFileError:
            return fs.FileType.NotFound

    def list(self, folder: str, recursive: bool) -> Listing:
        """The links of an index page."""

        def attempt() -> Any:
            return self.client.find(f"{folder}/", maxdepth=None if recursive else 1)

        found = map(self.find, self.call("list", folder, attempt))
        return Listing([file for file in found if isinstance(file, File)])

    def try_open(self, file: File) -> Handle:
        def read(offset: int, size: int) -> bytes:
            reply = self._get(file.path, f"bytes={offset}-{offset + size - 1}")
            try:
                if reply.status == _PAST_THE_END:
                    return b""
                if reply.status == _OK and _is_same(file, _described(file.path, reply)):
                    return self._part_of_whole(reply, offset, size)
                if not reply.headers.get("Content-Range", "").startswith(f"bytes {offset}-"):
                    raise changed(file)
                return bytes(sync(self.client.loop, reply.read))
            finally:
                self._end(reply)

        return Handle(file, read)

    def try_stream(self, file: File) -> Iterator[bytes]:
        reply = self._get(file.path, None)
        try:
            while data := sync(self.client.loop, reply.content.read, STREAM_BYTES):
                yield data
        finally:
            self._end(reply)

    def _part_of_whole(self, reply: Any, offset: int, size: int) -> bytes:
        """A server may ignore a range, as a cache does until it has the file."""
        part, at = bytearray(), 0
        while len(part) < size and (
            data := sync(self.client.loop, reply.content.read, STREAM_BYTES)
        ):
            part += data[max(offset - at, 0) :]
            at += len(data)
        return bytes(part[:size])

    def _now(self, file: File) -> File | fs.FileType:
        now = self.find(file.path)
        if isinstance(now, File) and now.is_stream and _is_same(file, now):
            return file  # A reply that ignores the range need not state the length.
        return now

    def _get(self, url: str, span: str | None) -> Any:
        options = {"timeout": _TIMEOUT, **self.client.kwargs, "auto_decompress": False}
        headers = {**options.pop("headers", {}), "Accept-Encoding": "identity"}
        headers |= {"Range": span} if span else {}
        is_quoted = bool(re.fullmatch("[!-~]*", url))  # Quoting it again would break a signature.

        async def get() -> Any:
            session = await self.client.set_session()
            return await session.get(yarl.URL(url, encoded=is_quoted), headers=headers, **options)

        reply = sync(self.client.loop, get)
        if reply.status in (_OK, _PARTIAL, _PAST_THE_END):
            return reply
        self._end(reply)
        if reply.status in (401, 403):
            raise PermissionError(f"access is denied (HTTP status {reply.status})")
        if reply.status in (404, 410):
            raise FileNotFoundError(f"HTTP status {reply.status}")
        raise _Refused(reply.status, dict(reply.headers.items()))

    def _end(self, reply: Any) -> None:
        self.client.loop.call_soon_threadsafe(reply.release)


def _folder_error(url: str) -> FileError:
    folder = printable(File(url, 0, None).name.rstrip("/"))
    return FileError(
        f"{folder}/ is the URL of a folder, not of a file. Name its files, or a pattern such as "
        f"'{folder}/*.jsonl'."
    )


def _is_same(listed: File, now: File) -> bool:
    """A reply that ignores the range need not state the length, so an ETag alone may decide."""
    if listed.version:
        now = now._replace(size=listed.size, mtime_ns=None)
    return is_unchanged(stamp_of(listed), stamp_of(now))


def _described(url: str, reply: Any) -> File:
    headers = reply.headers
    length = headers.get("Content-Range", "").rpartition("/")[2]
    if reply.status == _PAST_THE_END:
        length = "0"
    is_stream = reply.status == _OK or not length.isdigit()
    if is_stream:
        length = headers.get("Content-Length", "0") if reply.status == _OK else "0"
    time = parsedate_tz(headers.get("Last-Modified", ""))
    mtime_ns = None if time is None else mktime_tz(time) * 10**9
    return File(url, int(length), mtime_ns, headers.get("ETag"), is_stream)
