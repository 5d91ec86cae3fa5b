"""What shows, apart from its text, that a file is a source: the file itself, or its name."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from raysafe.convert.sources.names import Input
from raysafe.rotation import unpacked_path
from raysafe.stores.files import File
from raysafe.stores.identity import id_of
from raysafe.stores.stamps import Stamp, inode_of, is_unchanged, stamp_of
from raysafe.stores.store import Store
from raysafe.unpack.codecs import SUFFIXES
from raysafe.write.manifest.entries import Inode, Source

LIVE = -1  # The number of a live log. Those of its rotated files start at 0 or at 1.
_CODEC_SUFFIXES = ("", *(suffix for suffixes in SUFFIXES.values() for suffix in suffixes))


class LogPlace(NamedTuple):
    """Where a source stood in the rotation of a log when it was last seen."""

    live: str  # The path of the live log.
    number: int


def inode_for(store: Store, file: File) -> Inode | None:
    number = inode_of(file.version)
    return None if number is None else Inode(number, store.birth_ns(file))


def has_stamp(file: File, stamp: Stamp | None) -> bool:
    """Whether the listing alone shows that the file has the bytes that it had."""
    return is_unchanged(stamp, stamp_of(file))


def has_time_and_size(file: File, stamp: Stamp | None) -> bool:
    """Whether nothing has been written to the file since that stamp. It may have been moved."""
    return is_unchanged(stamp, stamp_of(file).without_version())


class Evidence:
    """Finds the sources that a file may be, by what the listing shows.

    The manifest holds no path. So the names that a file may have had are spelt out, and their ids
    are looked up.
    """

    def __init__(self, store: Store, inputs: Iterable[Input], known: Mapping[str, Source]) -> None:
        self._store, self._known = store, known
        self._by_name = {source.name: source_id for source_id, source in known.items()}
        self._by_inode: dict[int, list[str]] = defaultdict(list)
        for source_id, source in known.items():
            if source.inode is not None:
                self._by_inode[source.inode.number].append(source_id)
        self.logs: dict[str, list[Input]] = defaultdict(list)  # By live path, the rotated files.
        for each in inputs:
            if each.rotation is not None:
                self.logs[each.rotation.live].append(each)
        self.log_places: dict[str, LogPlace] = {}  # By source.
        for live, rotated in self.logs.items():
            self._find_places(live, rotated)
        self._known_logs = {place.live for place in self.log_places.values()}

    def source_named(self, each: Input) -> str | None:
        """The source that was last seen under the file's very name."""
        return self._by_name.get(each.name)

    def sources_in_place(self, each: Input) -> list[str]:
        """The sources that had the file's name, or that name with or without a codec's suffix."""
        found = [self.source_named(each), *self._under_any_codec(unpacked_path(each.path))]
        return list(dict.fromkeys(filter(None, found)))

    def sources_of_same_file(self, each: Input) -> list[str]:
        """The sources that were this very file, also under another name."""
        source_ids = self._by_inode.get(inode_of(each.file.version) or 0, [])
        birth_ns = self._store.birth_ns(each.file) if source_ids else None
        found = [one for one in source_ids if self._is_same_file(each, birth_ns, one)]
        return sorted(found, key=lambda source_id: self._known[source_id].name != each.name)

    def is_rotation(self, source_id: str, each: Input) -> bool:
        """Whether a rotator could have given the source's file this name.

        `app.log` may become `app.log.1` or `app.log-20310304.gz`, and `app.log.1` may become
        `app.log.2.gz`. A number never falls, and one date never becomes another.
        """
        place, rotation = self.log_places.get(source_id), each.rotation
        if place is None or rotation is None or place.live != rotation.live:
            return False
        if rotation.number is None:
            return place.number == LIVE
        return place.number < rotation.number

    def is_of_known_log(self, each: Input) -> bool:
        """Whether earlier runs have seen the log that the file is a day of."""
        if each.rotation is None:
            return each.name in self._by_name or each.path in self._known_logs
        return each.rotation.live in self._known_logs

    def _is_same_file(self, each: Input, birth_ns: int | None, source_id: str) -> bool:
        """For a file with the source's inode, which may have been freed and used again."""
        source = self._known[source_id]
        assert source.inode is not None
        if birth_ns is not None and source.inode.birth_ns is not None:
            return birth_ns == source.inode.birth_ns
        if has_time_and_size(each.file, source.stamp):
            return True
        if each.rotation is not None and each.rotation.number is not None:
            return self.is_rotation(source_id, each)  # Each rotation gives its name to another.
        return source.name == each.name or self.is_rotation(source_id, each)

    def _find_places(self, live: str, rotated: list[Input]) -> None:
        paths = {LIVE: live}
        rotations = [each.rotation for each in rotated if each.rotation is not None]
        numbered = [rotation for rotation in rotations if rotation.number is not None]
        if numbered:
            oldest = max(numbered, key=lambda rotation: rotation.number or 0)
            paths |= {n: oldest.with_number(n) for n in range((oldest.number or 0) + 1)}
        for number, path in paths.items():
            for source_id in self._under_any_codec(path):
                self.log_places[source_id] = LogPlace(live, number)

    def _under_any_codec(self, path: str) -> list[str]:
        names = (id_of(path + suffix) for suffix in _CODEC_SUFFIXES)
        return [self._by_name[name] for name in names if name in self._by_name]
