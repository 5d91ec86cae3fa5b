"""What shows, apart from its text, that a file is a source: the file itself, or its name."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from raysafe.convert.sources.names import Input
from raysafe.rotation import unpacked_path
from raysafe.stores.identity import id_of
from raysafe.stores.stamps import is_unchanged, stamp_of
from raysafe.unpack.codecs import SUFFIXES
from raysafe.write.manifest.entries import Source

LIVE = -1  # The number of a live log. Those of its rotated files start at 0 or at 1.
_CODEC_SUFFIXES = ("", *(suffix for suffixes in SUFFIXES.values() for suffix in suffixes))


class LogPlace(NamedTuple):
    """Where a source stood in the rotation of a log when it was last seen."""

    live: str  # The path of the live log.
    number: int


class Evidence:
    """Finds the sources that a file may be, by what the listing shows.

    The manifest holds no path. So the names that a file may have had are spelt out, and their ids
    are looked up.
    """

    def __init__(self, inputs: Collection[Input], known: Mapping[str, Source]) -> None:
        self._inputs, self._known = inputs, known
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
        self._sources_of_logs: dict[str, list[str]] = defaultdict(list)
        for source_id, place in self.log_places.items():
            self._sources_of_logs[place.live].append(source_id)

    def unchanged_sources(self) -> dict[str, str]:
        """By name, the files that need not be read, since the listing shows them as they were."""
        by_source: dict[str, str] = {}
        for each in sorted(self._inputs, key=lambda each: each.name not in self._by_name):
            source_id = self.source_named(each) or self._by_name.get(each.target)
            stamp = self._known[source_id].stamp if source_id else None
            if source_id is None or not is_unchanged(stamp, stamp_of(each.file)):
                continue
            # An ETag may be a hash of the text, and so be the same for another day of a log.
            if source_id not in self.log_places or self.is_untouched(source_id, each):
                by_source.setdefault(source_id, each.name)
        return {name: source_id for source_id, name in by_source.items()}

    def is_untouched(self, source_id: str, each: Input) -> bool:
        """Whether nothing has been written since the source was seen. It may have been moved."""
        return is_unchanged(self._known[source_id].stamp, stamp_of(each.file).without_version())

    def source_named(self, each: Input) -> str | None:
        """The source that was last seen under the file's very name."""
        return self._by_name.get(each.name)

    def sources_in_place(self, each: Input) -> list[str]:
        """The sources that had the file's name, or that name with or without a codec's suffix."""
        found = [self.source_named(each), *self._under_any_codec(unpacked_path(each.path))]
        return list(dict.fromkeys(filter(None, [*found, self._by_name.get(each.target)])))

    def sources_by_name(self, each: Input) -> set[str]:
        """The sources in the file's place, and those that a rotator gives the file's name."""
        of_log = self._sources_of_logs.get(each.rotation.live, ()) if each.rotation else ()
        return {*self.sources_in_place(each), *(k for k in of_log if self.is_rotation(k, each))}

    def sources_to_wait_for(self, each: Input) -> set[str]:
        """Those of which the file may be a partial copy. Other copies may have their names."""
        found = self.sources_by_name(each)
        if each.rotation is not None and self.is_of_known_log(each):
            found.update(key for key, source in self._known.items() if source.name is None)
        return {source_id for source_id in found if self._known[source_id].content is not None}

    def sources_of_same_file(self, each: Input) -> list[str]:
        """The sources that were this very file, also under another name."""
        source_ids = self._by_inode.get(each.inode.number, []) if each.inode else []
        found = [source_id for source_id in source_ids if self._is_same_file(each, source_id)]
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
            return each.name in self._by_name or each.path in self._sources_of_logs
        return each.rotation.live in self._sources_of_logs

    def _is_same_file(self, each: Input, source_id: str) -> bool:
        """For a file with the source's inode, which may have been freed and used again."""
        source = self._known[source_id]
        assert source.inode is not None and each.inode is not None
        if each.inode.birth_ns is not None and source.inode.birth_ns is not None:
            return each.inode == source.inode
        if self.is_untouched(source_id, each):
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
