"""A zip or a tar as a folder: list its members, and open one. Nothing is unpacked to disk."""

import io
import posixpath
import re
import stat
import sys
import tarfile
import zipfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from raysafe.errors import Damage, FileError, RaySafeError
from raysafe.messages import printable
from raysafe.stores.files import File, Member, Restart, ZipEntry
from raysafe.stores.store import Store
from raysafe.stores.stored_bytes import open_stored
from raysafe.unpack.codecs import Unpacked, codec_of, strip_codec_suffix
from raysafe.unpack.restarts import STEP_BYTES
from raysafe.unpack.streams import CHUNK_BYTES, buffered, skip, stream_of
from raysafe.unpack.zip_member import zip_member

_ENDINGS = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tzst")
_RESTARTS = 64  # At most, in one compressed tar.
_FEWEST_BYTES_APART = 16 * STEP_BYTES


class _ListedMember(NamedTuple):
    """A regular file in an archive's listing."""

    name: str
    size: int
    member: Member


def is_archive(name: str) -> bool:
    return strip_codec_suffix(name.lower()).endswith(_ENDINGS)


def is_zip(archive: File) -> bool:
    return archive.name.lower().endswith(".zip")


def members(store: Store, archive: File) -> Iterator[tuple[str, File]]:
    """The regular files in stored order, each with its name inside. May end in `Damage`."""
    with buffered(source := open_stored(store, archive, 0, 1)) as stream:
        archive = source.file
        try:
            for name, size, member in (_in_zip if is_zip(archive) else _in_tar)(stream, archive):
                name = re.sub(r"^(\.?/)+", "", name)
                yield name, File(f"{archive.path}/{name}", size, archive.mtime_ns, member=member)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, ValueError) as error:
            if isinstance(error, RaySafeError):
                raise
            raise _damage(archive, error, sys.maxsize) from None


def _in_zip(stream: io.BufferedReader, archive: File) -> Iterator[_ListedMember]:
    if archive.is_stream:
        raise FileError(
            f"{printable(archive.name)} is a zip on a server without ranges. Download it."
        )
    for info in zipfile.ZipFile(stream).infolist():
        if not info.is_dir() and not stat.S_ISLNK(info.external_attr >> 16):
            entry = ZipEntry(info.compress_size, info.compress_type, info.flag_bits, info.CRC)
            member = Member(archive, info.header_offset, zip_entry=entry)
            yield _ListedMember(info.filename, info.file_size, member)


def _in_tar(stream: io.BufferedReader, archive: File) -> Iterator[_ListedMember]:
    restarts: list[Restart] = [Restart()] if archive.is_stream else []
    if codec := codec_of(stream.peek(64), archive.name):
        apart = -(-archive.size // _RESTARTS // STEP_BYTES) * STEP_BYTES
        spacing = None if archive.is_stream else max(apart, _FEWEST_BYTES_APART)
        unpacked = Unpacked(stream, codec, archive.name, spacing=spacing)
        stream, restarts = unpacked.stream, unpacked.restarts
    reader = _Forward(stream)
    earlier: dict[str, tuple[int, Member]] = {}  # What a hard link may name.
    with tarfile.open(fileobj=reader, mode="r:") as tar:  # type: ignore[call-overload]
        while info := tar.next():
            tar.members.clear()
            name, target = posixpath.normpath(info.name), posixpath.normpath(info.linkname)
            if info.isreg():
                at = bisect_right(restarts, info.offset_data, key=lambda restart: restart.text)
                restart = restarts[at - 1] if restarts else None
                sparse = tuple(info.sparse) if info.issparse() else None
                earlier[name] = info.size, Member(archive, info.offset_data, restart, None, sparse)
            elif info.islnk() and target in earlier:
                earlier[name] = earlier[target]
            else:
                continue
            yield _ListedMember(info.name, *earlier[name])
    if reader.last != bytes(tarfile.BLOCKSIZE):  # `tarfile` takes any bad header for the end.
        raise EOFError("it has no end marker")
    while restarts and stream.read(CHUNK_BYTES):  # The codec's checksum comes last.
        pass


class _Forward:
    """A stream that seeks forward, and remembers what it read last."""

    def __init__(self, stream: io.BufferedReader, at: int = 0) -> None:
        self._stream, self._at, self.last = stream, at, b""

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int) -> None:
        if self._stream.seekable():
            self._stream.seek(offset)
        else:
            skip(self._stream, offset - self._at)
        self._at = offset

    def read(self, size: int) -> bytes:
        self.last = self._stream.read(size)
        self._at += len(self.last)
        return self.last

    def read1(self, size: int) -> bytes:
        self._at += len(data := self._stream.read1(size))
        return data


class Archives:
    """Opens members. The last archive stays open, since a task reads its members in turn."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._zip: tuple[File, io.BufferedReader] | None = None
        self._tar: tuple[File, _Forward] | None = None

    def open(self, file: File) -> io.BufferedReader:
        member = file.member
        assert member is not None
        if member.zip_entry:
            return stream_of(self._from_zip(file, member, member.zip_entry))
        stream = self._in_tar(file, member.archive, member.place, member.restart or Restart())
        if member.sparse is None:
            return stream_of(_exactly(stream, file, file.size))
        return stream_of(_with_holes(stream, file, member.sparse))

    def _from_zip(self, file: File, member: Member, entry: ZipEntry) -> Iterator[bytes]:
        try:
            if self._zip is None or self._zip[0] != member.archive:
                self._zip = member.archive, buffered(open_stored(self._store, member.archive, 0, 0))
            yield from zip_member(self._zip[1], member.place, entry, file.size)
        except (RaySafeError, MemoryError):
            raise
        except Exception as error:  # Also a password, or a method that Python lacks.
            raise _damage(file, error, 0) from None

    def _in_tar(self, file: File, archive: File, place: int, restart: Restart) -> Any:
        last = self._tar
        if last is None or last[0] != archive or not restart.text <= last[1].tell() <= place:
            with buffered(open_stored(self._store, archive, 0, 1)) as start:
                codec = codec_of(start.peek(64), archive.name)
            source = open_stored(self._store, archive, restart.stored, restart.stored)
            stream = buffered(source)
            stream = Unpacked(stream, codec, file.name, restart).stream if codec else stream
            self._tar = last = archive, _Forward(stream, restart.text)
        try:
            last[1].seek(place)
        except Damage as damage:
            raise _in_member(damage, file) from None
        return last[1]


def _with_holes(stream: Any, file: File, stretches: Sequence[tuple[int, int]]) -> Iterator[bytes]:
    """A sparse member, with NUL bytes for what is not stored."""
    at = 0
    for offset, size in (*stretches, (file.size, 0)):
        while at < offset:
            yield (hole := bytes(min(offset - at, CHUNK_BYTES)))
            at += len(hole)
        yield from _exactly(stream, file, size)
        at += size


def _exactly(stream: Any, file: File, size: int) -> Iterator[bytes]:
    """Bytes of a tar's member, up to the last that can be had."""
    left = size
    while left:
        try:
            data = stream.read1(min(left, CHUNK_BYTES))
        except Damage as damage:
            raise _in_member(damage, file) from None
        if not data:
            raise _damage(file, EOFError("the archive ends inside it"), size - left)
        left -= len(data)
        yield data


def _in_member(damage: Damage, file: File) -> Damage:
    assert file.member is not None
    message = f"{printable(file.name)}: {damage.problem}" if damage.problem else damage.template
    intact, verified = (
        max((at or 0) - file.member.place, 0) for at in (damage.intact, damage.verified)
    )
    return Damage(message, intact, damage.is_cut, verified, damage.problem)


def _damage(file: File, error: Exception, intact: int) -> Damage:
    cause = printable(str(error))
    message = f"{printable(file.name)}: the archive is cut short, corrupt or locked ({cause})"
    return Damage(message, intact, isinstance(error, EOFError), intact)
