"""An index: what a scan found, as one file that can travel with the data.

docs/formats.md describes the file. An entry serves a listed file of the same relative
name and size. Nothing more can be known without reading it, so the file also gets the index's
checksums, and the read stops at the first byte that differs.
"""

import posixpath
import socket
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import xxhash
from pyarrow import fs

from raysafe.advice import cure, option
from raysafe.errors import FileError, MissingFileError, OptionError
from raysafe.messages import printable
from raysafe.options import Options
from raysafe.stores.files import Checksums, File
from raysafe.stores.identity import id_of
from raysafe.stores.output import put
from raysafe.stores.paths import Location, PathLike, resolve_beside
from raysafe.stores.relative_names import top_folder, without_host
from raysafe.stores.stamps import Change, Stamp, change_between
from raysafe.stores.store import Store
from raysafe.stores.stored_bytes import open_stored
from raysafe.unpack.codecs import zstd

VERSION = 1
_MAGIC = b"raysafe-index "
_DIGEST_BYTES = 16
_MAKE_AGAIN = "Delete it, and make it again with `raysafe index`."


class IndexedFile(msgspec.Struct, array_like=True, gc=False):
    """One stored file, as it was when it was indexed."""

    size: int
    mtime_ns: int | None
    version: int | None  # A hash of its version, since that of a local file tells of its machine.
    checksums: bytes
    gives_rows: bool  # A file without rows is never read, so its checksums would show no change.
    entries: dict[bytes, dict[str, bytes]]  # By member, which is empty for a file, and by topic.


class Index(msgspec.Struct):
    """The whole of an index."""

    options: dict[str, Any]  # Those that change what a scan finds.
    place: str  # A hash of where the top folder was.
    files: dict[bytes, IndexedFile]  # By the name below the top folder.


class IndexedFiles:
    """The listed files that an index knows. `files` are all listed ones, with their checksums."""

    def __init__(self, index: Index, location: Location, files: Sequence[File]) -> None:
        store = location.store
        top = _best_top_folder(index, location, files)
        is_same_place = place_of(store, top) == index.place
        self._listed = files
        self._known: dict[str, IndexedFile] = {}  # By the path of the stored file.
        self.unproven: list[File] = []  # Stored files that only their bytes can show to be those.
        for stored in {file.stored.path: file.stored for file in files}.values():
            known = index.files.get(name_in_index(top, stored))
            if (
                known is None
                or stored.size != known.size
                or stored.damage
                or stored.skipped.text_bytes
            ):
                continue
            # A copy has a time and a version of its own.
            change = _change_since(known, stored) if is_same_place else Change.UNKNOWN
            is_checked_by_a_read = known.gives_rows or not (stored.size or stored.is_stream)
            if change is Change.NONE:
                self._known[stored.path] = known
            elif change is Change.UNKNOWN and is_checked_by_a_read:
                self._known[stored.path] = known
                self.unproven.append(stored)

    @property
    def files(self) -> list[File]:
        return [self._with_checksums(file) for file in self._listed]

    def forget_differing(self, checksums: Mapping[str, bytes]) -> None:
        """Forget the files that turn out to have other checksums. Those are given by path."""
        for path, digests in checksums.items():
            if self._known[path].checksums != digests:
                del self._known[path]

    def _with_checksums(self, file: File) -> File:
        if (known := self._known.get(file.stored.path)) is None:
            return file
        stored = file.stored._replace(checksums=Checksums(known.checksums))
        if file.member is None:
            return stored
        return file._replace(member=file.member._replace(archive=stored))

    def entry(self, file: File, topic: str) -> bytes | None:
        known = self._known.get(file.stored.path)
        return None if known is None else known.entries.get(member_name(file), {}).get(topic)


def options_of_index(options: Options) -> dict[str, Any]:
    """A damaged file is never in an index, so what becomes of one does not count."""
    key = options.scan_key()
    del key["on_bad_files"]
    return dict(msgspec.json.decode(msgspec.json.encode(key)))


def place_of(store: Store, top: str) -> str:
    """The same path on another machine's disk is another place."""
    machine = socket.gethostname() if store.is_local else ""
    return id_of(f"{store.kind} {machine} {store.real_path(top)}")


def name_in_index(top: str, stored: File) -> bytes:
    """Names are kept as bytes, since those of local files need not be UTF-8."""
    return without_host(stored.name.removeprefix(top)).encode(errors="surrogateescape")


def member_name(file: File) -> bytes:
    if file.member is None:
        return b""
    return file.path.removeprefix(f"{file.stored.path}/").encode(errors="surrogateescape")


def version_hash(file: File) -> int | None:
    return xxhash.xxh3_64_intdigest(file.version.encode()) if file.version else None


def load_index(path: PathLike, beside: Store, options: Options) -> Index:
    """Read an index, and refuse one that is damaged or was made under other options."""
    store, (plain,), _ = resolve_beside(path, beside)
    name = printable(File(plain, 0, None).name)
    there = store.find(plain)
    if not isinstance(there, File):
        raise MissingFileError(f"The index {name} does not exist. `raysafe index` makes one.")
    if not _is_index(store, there):
        raise FileError(f"{name} is not an index. `raysafe index` makes one.")
    index = _decoded(store.read_whole(plain), name)
    ours = options_of_index(options)
    if differing := {key: was for key, was in index.options.items() if ours.get(key) != was}:
        raise _other_options(name, differing)
    return index


def save_index(index: Index, path: PathLike, beside: Store) -> int:
    """Write an index, which appears whole or not at all. Returns its size."""
    store, (plain,), _ = resolve_beside(path, beside)
    body = zstd.compress(msgspec.msgpack.encode(index))
    data = b"%s%d\n%s%s" % (_MAGIC, VERSION, xxhash.xxh3_128_digest(body), body)
    store.make_folder(posixpath.dirname(plain))
    put(store, plain, data)
    return len(data)


def has_index(path: PathLike, beside: Store) -> bool:
    """Whether an index is at this path. Raises for anything else, which must not be replaced."""
    store, (plain,), _ = resolve_beside(path, beside)
    there = store.find(plain)
    if isinstance(there, File) and (not there.size or _is_index(store, there)):
        return there.size > 0
    if isinstance(there, File) or there != fs.FileType.NotFound:
        raise FileError(
            f"{printable(File(plain, 0, None).name)} exists and is not an index, so it is not "
            "replaced. Name another file for the index."
        )
    return False


def _is_index(store: Store, file: File) -> bool:
    with open_stored(store, file, 0, len(_MAGIC)) as stream:
        return stream.read(len(_MAGIC)) == _MAGIC


def _decoded(data: bytes, name: str) -> Index:
    version, _, rest = data.removeprefix(_MAGIC).partition(b"\n")
    if version.isdigit() and len(version) < 10 and int(version) > VERSION:
        raise FileError(
            f"The index {name} has version {int(version)}, and this raysafe reads only version "
            f"{VERSION}. Upgrade raysafe."
        )
    digest, body = rest[:_DIGEST_BYTES], rest[_DIGEST_BYTES:]
    damaged = FileError(f"The index {name} is damaged. {_MAKE_AGAIN}")
    if version != b"%d" % VERSION or digest != xxhash.xxh3_128_digest(body):
        raise damaged
    try:
        return msgspec.msgpack.decode(zstd.decompress(body), type=Index)
    except (zstd.ZstdError, msgspec.DecodeError):
        raise damaged from None


def _other_options(name: str, differing: dict[str, Any]) -> OptionError:
    defaults = options_of_index(Options())
    ways = [
        f"leave out {option(key)}" if was == defaults.get(key) else f"pass {cure(**{key: was})}"
        for key, was in differing.items()
    ]
    return OptionError(
        f"The index {name} was made under other options, which change what a scan finds. To use "
        f"it, {' and '.join(ways)}. Or make another index with the options of this read."
    )


def _best_top_folder(index: Index, location: Location, files: Sequence[File]) -> str:
    """The folder below which the most files have their indexed names.

    A read may name only a part of what was indexed. For `corpus/2031/a.jsonl`, the name
    `2031/a.jsonl` is then tried beside `a.jsonl`. The longer name wins a tie.
    """
    tops = [top_folder(location.paths, files)]
    for _ in range(max((name.count(b"/") for name in index.files), default=0)):
        above = tops[-1].removesuffix("/").rpartition("/")
        tops.append(above[0] + above[1])
    if len(tops) == 1:
        return tops[0]
    for top in tops:
        if place_of(location.store, top) == index.place:
            return top
    return max(reversed(tops), key=lambda top: _count_known(index, top, files))


def _count_known(index: Index, top: str, files: Iterable[File]) -> int:
    return sum(name_in_index(top, file.stored) in index.files for file in files)


def _change_since(known: IndexedFile, file: File) -> Change:
    then, now = (
        None if each is None else str(each) for each in (known.version, version_hash(file))
    )
    return change_between(
        Stamp(known.size, known.mtime_ns, then), Stamp(file.size, file.mtime_ns, now)
    )
