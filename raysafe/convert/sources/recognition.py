"""Find out which known source each listed file holds, whatever it is called now."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from raysafe.convert.migrations import hashless
from raysafe.convert.sources import hashing
from raysafe.convert.sources.each_file import for_each_file
from raysafe.convert.sources.hashing import HEAD_BYTES, Likeness, Match
from raysafe.convert.sources.old_places import Absent, Whereabouts
from raysafe.framing.text import Texts
from raysafe.listing import is_rotated
from raysafe.read.request import Request
from raysafe.stores.files import File
from raysafe.stores.store import Store
from raysafe.write.manifest import Content, Source
from raysafe.write.pipeline import Write


class Held(NamedTuple):
    """The source that a file holds."""

    source_id: str
    match: Match


class _Pair(NamedTuple):
    """A file, by its name's id, and a source that it may be taken for."""

    name: str
    held: Held


class _Candidate(NamedTuple):
    """A text that a file may continue."""

    content: Content
    was_moved: bool


class Matcher:
    """Gives each file at most one source, and each source at most one file."""

    def __init__(self, request: Request, write: Write, known: Mapping[str, Source]) -> None:
        self._request, self._write, self._known = request, write, known
        self._store = request.location.store
        self._texts = Texts(self._store, request.options)
        self._positions = {source_id: at for at, source_id in enumerate(known)}  # Oldest first.
        self.rotated_in: set[str] = set()  # Rotated names that hold just what some source held.
        self.whereabouts = Whereabouts(self._store, request.location.paths)

    def match(self, listed: dict[str, File]) -> dict[str, Held]:
        """By name. The files that had to be looked into get their fingerprints in `listed`."""
        held = {}
        for source_id, source in self._known.items():
            if source.name in listed and has_stamp(self._store, listed[source.name], source):
                held[source.name] = Held(source_id, Match(Likeness.SAME))
        taken = {each.source_id for each in held.values()}
        free = {key: source for key, source in self._known.items() if key not in taken}
        files = {name: file for name, file in listed.items() if name not in held}
        pinned = self._store.each(self._request.finder().as_it_is_now, files.values())
        files = dict(zip(files, pinned, strict=True))
        listed |= files
        if not (files and free):
            return held

        pairs = [*self._by_hashes(files, free), *self._by_rows(files, free)]
        for name, each in sorted(pairs, key=self._rank):
            if each.match.likeness is Likeness.SAME and is_rotated(files[name].name):
                self.rotated_in.add(name)
            if name in held or each.source_id in taken:
                continue
            source = self._known[each.source_id]
            if source.name in listed or not self._is_still_elsewhere(source):
                held[name] = each
                taken.add(each.source_id)
        return held

    def _rank(self, pair: _Pair) -> tuple[bool | int, ...]:
        """The longest source goes first: a file with one header line is continued by any other."""
        source, likeness = self._known[pair.held.source_id], pair.held.match.likeness
        size = 0
        if source.content is not None:
            size = source.content.size
        elif source.stamp is not None:
            size = source.stamp.size
        is_damaged, is_grown = likeness is Likeness.DAMAGED, likeness is Likeness.GROWN
        if source.is_rotated:  # It more likely moves on than grows, and old ones are deleted first.
            return is_damaged, -size, is_grown, -self._positions[pair.held.source_id]
        return is_damaged, -size, source.name != pair.name, is_grown

    def _by_hashes(self, files: dict[str, File], free: Mapping[str, Source]) -> Iterator[_Pair]:
        by_head: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for source_id, source in free.items():
            if source.content is not None:
                by_head[min(source.content.size, HEAD_BYTES)][source.content.head].append(source_id)
        if not by_head:
            return
        heads = self._store.each(lambda file: hashing.head_of(self._texts, file), files.values())
        candidates: dict[str, dict[str, _Candidate]] = defaultdict(dict)
        for (name, file), head in zip(files.items(), heads, strict=True):
            for size, ids_by_hash in by_head.items():
                if head is None or size > len(head):
                    continue
                for source_id in ids_by_hash.get(hashing.hash_of(head[:size]), ()):
                    candidates[name][source_id] = _candidate(free[source_id], name, file)

        items = [(files[name], list(each.values())) for name, each in candidates.items()]
        found = for_each_file(self._request, _compare, items)
        for (name, each), matches in zip(candidates.items(), found, strict=True):
            for source_id, match in zip(each, matches, strict=True):
                if match and _is_likely(free[source_id], name, files[name], match.likeness):
                    yield _Pair(name, Held(source_id, match))

    def _by_rows(self, files: dict[str, File], free: Mapping[str, Source]) -> Iterator[_Pair]:
        rows = self._write.rows_by_source()
        older = {key: each for key, each in free.items() if each.content is None and rows[key]}
        suspects = hashless.suspects(self._store, older, files)
        if not suspects:
            return
        columns = self._write.stager.partitioner.columns
        pairs = hashless.continued(self._request, files, suspects, self._write.rows_of, columns)
        for name, source_id in pairs:
            yield _Pair(name, Held(source_id, Match(Likeness.GROWN)))

    def _is_still_elsewhere(self, source: Source) -> bool:
        """Whether its old name, which is not among the input, may still hold it."""
        if source.content is None:
            return False
        found = self.whereabouts.find(source)
        if isinstance(found, Absent):
            return found is Absent.OUT_OF_SIGHT
        found = self._request.finder().as_it_is_now(found)
        return hashing.match(self._texts, found, source.content, was_moved=False) is not None


def has_stamp(store: Store, file: File, source: Source) -> bool:
    """Whether the listing alone shows that the file is as it was."""
    stamp = source.stamp
    if stamp is None or stamp.size != file.size:
        return False
    has_versions = bool(stamp.version and file.version)
    if not has_versions and None in (stamp.mtime_ns, file.mtime_ns):
        return False  # Nothing would show a change.
    return store.is_same(File(file.path, stamp.size, stamp.mtime_ns, stamp.version), file)


def _is_likely(source: Source, name: str, file: File, likeness: Likeness) -> bool:
    """Every day of a log starts as one does that stayed empty, or got only its header line.

    So such a source is followed only the way that rotation takes it: unchanged, to a rotated name.
    """
    assert source.content is not None
    is_blank = source.content.size == 0
    if not (is_blank or (source.is_rotated and source.content.lines <= 1)):
        return True
    if source.name is None:  # An earlier run has seen it go.
        return False
    if likeness is Likeness.SAME:
        return source.name == name or is_rotated(file.name)
    return source.name == name and not is_blank


def _candidate(source: Source, name: str, file: File) -> _Candidate:
    assert source.content is not None
    stamp, was_moved = source.stamp, False
    if stamp is not None and source.name != name and file.mtime_ns is not None:
        was_moved = (stamp.size, stamp.mtime_ns) == (file.size, file.mtime_ns)
    return _Candidate(source.content, was_moved)


def _compare(texts: Texts, file: File, candidates: Sequence[_Candidate]) -> list[Match | None]:
    found = {each: hashing.match(texts, file, *each) for each in set(candidates)}
    return [found[each] for each in candidates]
