"""Read files only for their checksums, where no scan has left those. Nothing is parsed."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from raysafe.corpus.request import Request
from raysafe.errors import Damage
from raysafe.progress import progress_bar
from raysafe.stores.checksums import Checksummer, whole_steps
from raysafe.stores.files import File
from raysafe.stores.store import Store
from raysafe.stores.stored_bytes import open_stored
from raysafe.tasks.mapping import batched, for_size, task_bytes
from raysafe.unpack.archives import Archives


class _Steps(NamedTuple):
    """Some stored bytes whose checksums one task takes. A file's last part has no `stop`."""

    file: File
    start: int
    stop: int | None

    @property
    def size(self) -> int:
        return (self.stop or self.file.size) - self.start


def read_checksums(request: Request, files: Sequence[File]) -> dict[str, bytes]:
    """The checksums of each file's stored bytes, by its path."""
    size = sum(file.size for file in files)
    most = whole_steps(task_bytes(size))
    parts = [part for file in files for part in _parts(file, most)]
    tasks = batched(parts, lambda part: part.size, most, _shares_a_stream)
    results = for_size(request.mapper, size)(partial(_of_task, request.location.store), tasks)
    found: dict[str, list[bytes]] = {}
    with progress_bar("Taking checksums", size, request.shows_progress) as advance:
        for part, checksums in zip(parts, chain.from_iterable(results), strict=True):
            found.setdefault(part.file.path, []).append(checksums)
            advance(part.size)
    return {path: b"".join(checksums) for path, checksums in found.items()}


def _parts(file: File, most_bytes: int) -> Iterator[_Steps]:
    start = 0
    while start + most_bytes < file.size and not (file.is_stream or file.member):
        yield _Steps(file, start, start + most_bytes)
        start += most_bytes
    yield _Steps(file, start, None)


def _shares_a_stream(earlier: _Steps, later: _Steps) -> bool:
    return later.file.follows_in_stream(earlier.file)


def _of_task(store: Store, parts: list[_Steps]) -> Sequence[bytes]:
    archives = Archives(store)

    def of_part(part: _Steps) -> bytes:
        file, start, stop = part
        if file.member:
            return _of_member(archives, file)
        with open_stored(store, file, start, stop or file.size) as stream:
            return Checksummer(stream.readinto, start, start).finish(stop)

    if any(part.file.member for part in parts):  # An archive is read in turn.
        return list(map(of_part, parts))
    return store.each(of_part, parts)


def _of_member(archives: Archives, file: File) -> bytes:
    """A member that cannot be taken out of its archive has the checksums of no bytes."""
    try:
        return Checksummer(archives.open(file).readinto1, 0, 0).finish(None)
    except Damage:
        return b""
