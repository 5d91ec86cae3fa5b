"""A store as pyarrow's filesystems give it. `local`, `fsspec_store` and `http` say what differs."""

import contextlib
import pickle
import posixpath
import re
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import IO, Any, NamedTuple, TypeVar

from pyarrow import fs

from raysafe.errors import FileError, MissingFileError
from raysafe.messages import printable
from raysafe.stores.files import File, changed, vanished
from raysafe.stores.retries import retried
from raysafe.stores.stamps import Change, change_between, stamp_of

T = TypeVar("T")

STREAM_BYTES = 1 << 20
MAX_NAME_BYTES = 255  # Of one file or folder. Disks allow no more.
_UPLOAD_BYTES = 8 << 20
_PARTS_UNDER_WAY = 16
_TOO_LARGE_TO_COPY = re.compile("EntityTooLarge|larger than the maximum allowable size")
_FINGERPRINT_BYTES = 4096
_COPY_SECONDS = 900
_REMOTE_CALLS = 16
_VERSION_KEYS = {"s3": "ETag", "gcs": "generation", "abfs": "ETag"}


@dataclass
class Listing:
    """What a folder holds."""

    files: list[File] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    dangling: list[str] = field(default_factory=list)  # Links to nothing.
    denied: list[str] = field(default_factory=list)  # Folders that may not be listed or entered.


class Handle(NamedTuple):
    """An open file, with what opening it revealed. `read` takes an offset and a size."""

    file: File
    read: Callable[[int, int], bytes]


@dataclass(frozen=True)
class Store:
    """A place that holds files, with retries around each call.

    Methods that start with `try_` make one attempt, and belong inside `call`.
    """

    filesystem: fs.FileSystem
    retried_errors: tuple[str, ...] = ()

    is_local = False
    max_path_bytes = 1024
    names_worth_a_listing = 32  # So many files of one folder are found sooner by listing it.

    @property
    def kind(self) -> str:
        return str(getattr(self.filesystem, "base_fs", self.filesystem).type_name)

    def identity(self) -> bytes:
        """Tells two servers apart that hold the same path. It may hold keys: store only a hash."""
        return pickle.dumps(self.filesystem)

    def call(self, action: str, path: str, attempt: Callable[[], T]) -> T:
        return retried(action, path, attempt, self.retried_errors)

    def each(self, call: Callable[[Any], T], items: Iterable[Any]) -> Sequence[T]:
        """Calls to a remote store overlap. All have ended when this returns or raises."""
        if self.is_local:
            return [call(item) for item in items]
        with ThreadPoolExecutor(_REMOTE_CALLS) as pool:
            return [*pool.map(call, items)]

    def find(self, path: str) -> File | fs.FileType:
        """The file at `path`, or else what is there."""
        info = self.call("list", path, lambda: self.filesystem.get_file_info(path))
        return _file(info, path) if info.is_file else info.type

    def list(self, folder: str, recursive: bool) -> Listing:
        if self.kind == "gcs":
            # pyarrow's client shows only the subfolders that have a marker object.
            return with_implied_folders(self._list(folder, True), folder, recursive)
        return self._list(folder, recursive)

    def _list(self, folder: str, recursive: bool) -> Listing:
        selector = fs.FileSelector(folder, True, recursive)
        infos = self.call("list", folder, lambda: self.filesystem.get_file_info(selector))
        folders = [info.path for info in infos if info.type == fs.FileType.Directory]
        return Listing([_file(info, info.path) for info in infos if info.is_file], folders)

    def real_path(self, path: str) -> str:
        """The one spelling that all paths to a file share."""
        return path

    def ignores_case(self, folder: str) -> bool:
        """Whether names that differ only by case are one, beside this folder of ours."""
        return False

    def birth_ns(self, file: File) -> int | None:
        """When the file was created, if the store tells that apart from its last change."""
        return None

    def with_version(self, file: File) -> File:
        """pyarrow's listings leave out the ETag. It takes one more request."""
        if file.version or self.kind not in _VERSION_KEYS:
            return file
        return self.call("read", file.path, lambda: self.try_open(file)).file

    def with_fingerprint(self, file: File) -> File:
        """From now on, the file counts as unchanged while it only grows."""
        if file.fingerprint is not None:
            return file
        return file._replace(fingerprint=self._fingerprint(file))

    def try_open(self, file: File) -> Handle:
        opened = self.filesystem.open_input_file(file.path)
        if self.kind in _VERSION_KEYS:
            metadata = {key: value.decode() for key, value in opened.metadata().items()}
            version = metadata.get(_VERSION_KEYS[self.kind])
            # GCS unpacks such an object as it serves it, and ignores ranges.
            is_stream = self.kind == "gcs" and metadata.get("Content-Encoding") == "gzip"
            file = file._replace(version=file.version or version, is_stream=is_stream)
        return Handle(file, lambda offset, size: opened.read_at(size, offset))

    def try_stream(self, file: File) -> Iterator[bytes]:
        with self.filesystem.open_input_stream(file.path, compression=None) as stream:
            yield from iter(partial(stream.read, STREAM_BYTES), b"")

    def check_unchanged(self, file: File) -> None:
        """Refuse a file that is no longer the one that was listed."""
        now = self._now(file)
        if not isinstance(now, File):
            raise vanished(file)
        if file.fingerprint is not None:
            if now.size < file.size or self._fingerprint(file) != file.fingerprint:
                raise changed(file)
        elif change_between(stamp_of(file), stamp_of(now)) is Change.SEEN:
            raise changed(file, grew=now.size > file.size)

    def _now(self, file: File) -> File | fs.FileType:
        if not file.version or self.kind not in _VERSION_KEYS:
            return self.find(file.path)
        try:
            opened = self.call(
                "read", file.path, lambda: self.filesystem.open_input_file(file.path)
            )
        except MissingFileError:
            return fs.FileType.NotFound
        version = opened.metadata().get(_VERSION_KEYS[self.kind], b"").decode()
        return File(file.path, opened.size(), None, version)

    def _fingerprint(self, file: File) -> int:
        def attempt() -> int:
            size = min(file.size, _FINGERPRINT_BYTES)
            read = self.try_open(file._replace(fingerprint=0)).read
            return zlib.crc32(read(0, size) + read(file.size - size, size))

        return self.call("read", file.path, attempt) if file.size else 0

    def read_whole(self, path: str) -> bytes:
        return self.call("read", path, lambda: b"".join(self.try_stream(File(path, 0, None))))

    def make_folder(self, folder: str) -> None:
        """Object stores need no folders, and creating one takes rights beyond writing."""
        if self.kind not in _VERSION_KEYS:
            self.call("create", folder, lambda: self.filesystem.create_dir(folder))

    def upload(self, content: IO[bytes], path: str) -> None:
        """Write a whole file. Each attempt starts anew, since a failed upload cannot go on."""

        def attempt() -> None:
            content.seek(0)
            self._try_write(iter(partial(content.read, _UPLOAD_BYTES), b""), path)

        self.call("write", path, attempt)

    def _try_write(self, parts: Iterable[bytes], path: str) -> None:
        with self.filesystem.open_output_stream(path, compression=None) as out:
            for number, data in enumerate(parts, 1):
                out.write(data)
                if self.kind == "s3" and number % _PARTS_UNDER_WAY == 0:
                    out.flush()  # Or else pyarrow holds all that it has not sent yet.

    def publish(self, content: IO[bytes], path: str) -> None:
        """Write a whole file that is never seen in part."""
        if self.kind in ("s3", "gcs"):  # An object appears only when its upload ends.
            return self.upload(content, path)
        folder, name = posixpath.split(path)
        hidden = posixpath.join(folder, f".{name}.{uuid.uuid4().hex[:8]}.tmp")
        try:
            self.upload(content, hidden)
            self.move(hidden, path)
        except BaseException:
            with contextlib.suppress(OSError):
                self.filesystem.delete_file(hidden)
            raise

    def move(self, source: str, path: str) -> None:
        """Replaces `path` at once. Azure has no move without a hierarchical namespace."""
        if self.kind not in _VERSION_KEYS:
            return self.call("write", path, lambda: self.filesystem.move(source, path))
        try:
            self.call("write", path, lambda: self._copier.copy_file(source, path))
        except FileError as error:
            if not _TOO_LARGE_TO_COPY.search(str(error)):
                raise
            self._relay(source, path)
        self.delete(source)

    def _relay(self, source: str, path: str) -> None:
        """Copy a file through this process. S3 copies at most 5 GB, and pyarrow no parts."""

        def attempt() -> None:
            with self.filesystem.open_input_file(source) as opened:
                reads = (
                    partial(opened.read_at, _UPLOAD_BYTES, at)
                    for at in range(0, opened.size(), _UPLOAD_BYTES)
                )
                self._try_write((self.call("read", source, read) for read in reads), path)

        try:
            self.call("write", path, attempt)
        except FileError:
            self.delete(path)  # pyarrow cannot abort an upload, so a part may have been published.
            raise

    @cached_property
    def _copier(self) -> fs.FileSystem:
        return _patient(self.filesystem)

    def sync(self, path: str) -> None:
        """Make a file, or the names in a folder, last through a power cut. Objects already do."""

    def delete(self, path: str) -> None:
        with contextlib.suppress(MissingFileError):
            self.call("delete", path, lambda: self.filesystem.delete_file(path))

    def delete_if_empty(self, folder: str) -> None:
        """pyarrow deletes folders only with all that they hold, so here an empty one stays."""

    def delete_folder(self, folder: str) -> None:
        """With all that it holds."""
        if self.find(folder) == fs.FileType.Directory:
            with contextlib.suppress(MissingFileError):
                self.call("delete", folder, lambda: self.filesystem.delete_dir(folder))


def name_below(folder: str, path: str) -> str:
    """The name of a listed path within the folder: "in/a/b" in "in" is "a/b"."""
    return path.lstrip("/").removeprefix(folder.strip("/")).lstrip("/")


def with_implied_folders(found: Listing, top: str, recursive: bool) -> Listing:
    """The file "top/a/b/c" implies "top/a" and "top/a/b". A flat listing keeps only "top/a"."""
    folders = {name_below(top, path).rstrip("/") for path in found.folders}
    for name in [*folders, *(name_below(top, file.path) for file in found.files)]:
        while name := posixpath.dirname(name):
            folders.add(name)
    folders.discard("")
    files = found.files
    if not recursive:
        files = [file for file in files if "/" not in name_below(top, file.path)]
        folders = {name for name in folders if "/" not in name}
    return Listing(files, [posixpath.join(top, name) for name in sorted(folders)])


def s3_settings(filesystem: fs.S3FileSystem) -> dict[str, Any]:
    """The arguments that make the same client again. pyarrow gives them out only for pickling."""
    _, (settings,) = filesystem.__reduce__()
    return dict(settings)


def _patient(filesystem: fs.FileSystem) -> fs.FileSystem:
    """S3 may be silent while it copies a large object, and pyarrow gives up after 3 seconds."""
    if isinstance(filesystem, fs.SubTreeFileSystem):
        return fs.SubTreeFileSystem(filesystem.base_path, _patient(filesystem.base_fs))
    if not isinstance(filesystem, fs.S3FileSystem):
        return filesystem
    settings = s3_settings(filesystem)
    settings["request_timeout"] = max(settings["request_timeout"] or 0, _COPY_SECONDS)
    return fs.S3FileSystem(**settings)


def _file(info: fs.FileInfo, path: str) -> File:
    if info.size is None:
        raise FileError(f"The size of {printable(path)} is unknown. Download it first.")
    return File(path, info.size, info.mtime_ns)
