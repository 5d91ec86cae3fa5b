"""A source is one stored file or archive. Which are done, and which may replace their old rows?"""

import logging
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from raysafe.corpus import Corpus
from raysafe.framing.ranges import holds_nul
from raysafe.messages import counted, listed
from raysafe.options import Options
from raysafe.policies import OnBadFiles
from raysafe.read.file_counts import FileCounts
from raysafe.read.request import Request
from raysafe.stores.files import File
from raysafe.stores.identity import file_id, id_of
from raysafe.stores.store import Store
from raysafe.write.manifest import Source

logger = logging.getLogger("raysafe")


def by_id(store: Store, files: Sequence[File]) -> dict[str, File]:
    """Each file once, however many spellings or links lead to it.

    Several links to one file that is not itself among the input stay several files. That is how
    a store of blobs, such as Hugging Face's cache, holds two files that are alike.
    """
    ids = [file_id(store, file) for file in files]
    places = [
        _place_id(store, file) if store.is_local else ids[at] for at, file in enumerate(files)
    ]
    named_outright = {each for each, place in zip(ids, places, strict=True) if each == place}
    sources: dict[str, File] = {}
    seen, repeats = set(), []
    for file, source_id, place in zip(files, ids, places, strict=True):
        if place in seen or (source_id in sources and source_id in named_outright):
            repeats.append(file.name)
        else:
            sources[place if source_id in sources else source_id] = file
        seen.add(place)
    if repeats:
        count = counted(len(repeats), "further path")
        logger.warning("Left out %s to files that are read anyway: %s", count, listed(repeats, 3))
    return sources


def _place_id(store: Store, file: File) -> str:
    """Of a link itself, where `file_id` is of what it leads to."""
    folder, name = posixpath.split(file.path)
    return id_of(posixpath.join(store.real_path(folder), name))


def is_done(store: Store, file: File, known: Source | None, options: Options) -> bool:
    """Whether converting the file again would give just the rows that the output has of it."""
    if known is None or known.size != file.size:
        return False
    has_versions = bool(known.version and file.version)
    if not has_versions and None in (known.mtime_ns, file.mtime_ns):
        return False  # Nothing would show a change.
    if not store.is_same(File(file.path, known.size, known.mtime_ns, known.version), file):
        return False
    if known.max_row_bytes is not None and options.max_row_bytes > known.max_row_bytes:
        return False
    return not (
        known.on_bad_files is OnBadFiles.SKIP and options.on_bad_files is OnBadFiles.SALVAGE
    )


@dataclass
class Scanned:
    """A source of this run, with what the scan found in it or in its members."""

    file: File
    counts: list[FileCounts] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.counts)

    @property
    def is_damaged(self) -> bool:
        return any(each.is_damaged for each in self.counts)

    @property
    def may_have_bad_lines(self) -> bool:
        return any(each.may_have_bad_lines for each in self.counts)

    def entry(self, options: Options) -> Source:
        """For the manifest, once all of its rows are in."""
        file = self.counts[0].file.stored if self.counts else self.file  # With its version.
        entry = Source(file.size, file.mtime_ns, file.version)
        entry.has_objects = any(each.has_objects for each in self.counts)
        if self.is_damaged:
            entry.on_bad_files = options.on_bad_files
        if self.is_damaged or self.may_have_bad_lines:
            entry.max_row_bytes = options.max_row_bytes
        return entry

    def has_lost_rows(self, old_rows: int, known: Source | None, request: Request) -> bool:
        """Whether harm, and not a correction, may have taken rows that the output still has."""
        was_damaged = known is not None and known.on_bad_files is not None
        if not was_damaged and any(c.is_damaged and c.file.member for c in self.counts):
            return old_rows > 0  # Other members may have grown, so the count says nothing.
        if self.rows >= old_rows:
            return False
        if self.is_damaged or (self.may_have_bad_lines and not self.rows):
            return True
        store = request.location.store
        return any(holds_nul(store, each.file, request.options) for each in self.counts)


def scanned(sources: dict[str, File], corpus: Corpus) -> dict[str, Scanned]:
    """An archive without members is among them too."""
    by_path = {file.path: Scanned(file) for file in sources.values()}
    for counts in corpus.file_counts():
        by_path[counts.file.stored.path].counts.append(counts)
    return {source_id: by_path[file.path] for source_id, file in sources.items()}


def warn_about_harmed(files: Iterable[File]) -> None:
    names = [file.name for file in files]
    logger.warning(
        "Keeping the earlier rows of %s that now give fewer, and are damaged or hold NUL bytes: "
        "%s. Repair such a file, and the next run replaces its rows.",
        counted(len(names), "source"),
        listed(names, 3),
    )
