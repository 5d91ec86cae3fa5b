"""fsspec's filesystems, asked directly: pyarrow's wrapper drops their time stamps and ETags."""

import contextlib
import datetime
from collections.abc import Mapping
from typing import Any

from pyarrow import fs

from raysafe.errors import FileError
from raysafe.messages import printable
from raysafe.stores.files import File
from raysafe.stores.store import Handle, Listing, Store, with_implied_folders

_TIME_KEYS = ("mtime", "LastModified", "last_modified", "updated", "created")
_VERSION_KEYS = ("generation", "ETag", "etag", "blob_id")  # The last is Hugging Face's.
_OBJECT_STORES = {"s3": "s3", "gs": "gcs", "gcs": "gcs", "abfs": "abfs", "az": "abfs"}


class FsspecStore(Store):
    """A store behind an fsspec filesystem."""

    @property
    def client(self) -> Any:
        return self.filesystem.handler.fs

    @property
    def kind(self) -> str:
        protocol = self.client.protocol
        return _OBJECT_STORES.get(protocol if isinstance(protocol, str) else protocol[0], "fsspec")

    def _forget(self) -> None:
        """Make the client ask the store again."""
        self.client.invalidate_cache()

    def find(self, path: str) -> File | fs.FileType:
        def attempt() -> File | fs.FileType:
            self._forget()
            try:
                info = self.client.info(path)
            except FileNotFoundError:
                return fs.FileType.NotFound
            return fs.FileType.Directory if info["type"] == "directory" else _file(path, info)

        return self.call("list", path, attempt)

    def list(self, folder: str, recursive: bool) -> Listing:
        def attempt() -> dict[str, Any]:
            self._forget()
            depth = None if recursive else 1
            with contextlib.suppress(FileNotFoundError):
                return dict(self.client.find(folder, maxdepth=depth, withdirs=True, detail=True))
            return {}

        found = Listing()
        for path, info in self.call("list", folder, attempt).items():
            if path.strip("/") == folder.strip("/"):
                continue
            if info["type"] == "directory":
                found.folders.append(path.rstrip("/"))
            elif not path.endswith("/"):
                found.files.append(_file(path, info))
        return with_implied_folders(found, folder, recursive)  # adlfs ignores `maxdepth`.

    def with_version(self, file: File) -> File:
        return file

    def try_open(self, file: File) -> Handle:
        """`cat_file` fetches just the bytes asked for, where an open file would read far ahead."""
        return Handle(
            file, lambda at, size: self.client.cat_file(file.path, start=at, end=at + size)
        )

    def _now(self, file: File) -> File | fs.FileType:
        return self.find(file.path)


def _file(path: str, info: Mapping[str, Any]) -> File:
    if info.get("size") is None:
        raise FileError(f"The size of {printable(path)} is unknown. Download it first.")
    if info.get("contentEncoding") == "gzip":
        raise FileError(
            f"{printable(path)} is stored with Content-Encoding: gzip, so its length is unknown. "
            "Read it by a gs:// URI or a pyarrow.fs.GcsFileSystem."
        )
    time, version = (
        next((info[key] for key in keys if info.get(key)), None)
        for keys in (_TIME_KEYS, _VERSION_KEYS)
    )
    if isinstance(time, datetime.datetime):
        time = time.timestamp()
    mtime_ns = round(time * 10**6) * 1000 if isinstance(time, int | float) else None
    return File(path, info["size"], mtime_ns, None if version is None else str(version).strip('"'))
