"""A source is one stored file or archive. Here are its name, and what a scan found in it."""

import logging
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from raysafe.corpus import Corpus
from raysafe.framing.ranges import holds_nul
from raysafe.messages import counted, listed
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
    return id_of(_place(store, file))


def _place(store: Store, file: File) -> str:
    folder, name = posixpath.split(file.path)
    return posixpath.join(store.real_path(folder), name)


def real_path_of(store: Store, name: str, file: File) -> str:
    """The path whose id is the name that `by_id` gave the file."""
    return store.real_path(file.path) if name == file_id(store, file) else _place(store, file)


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

    @property
    def has_objects(self) -> bool:
        return any(each.has_objects for each in self.counts)

    @property
    def end(self) -> int:
        """Of the text that was taken."""
        return max((each.end for each in self.counts), default=0)

    @property
    def file_with_version(self) -> File:
        return self.counts[0].file.stored if self.counts else self.file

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
