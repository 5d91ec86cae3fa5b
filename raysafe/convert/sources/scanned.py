"""What a scan found in each source of a run."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

from raysafe.corpus.reader import Reader
from raysafe.corpus.request import Request
from raysafe.framing.ranges import holds_nul
from raysafe.inspect.file_counts import FileCounts, file_counts
from raysafe.messages import counted, listed
from raysafe.stores.files import File
from raysafe.write.manifest.entries import Source

logger = logging.getLogger("raysafe")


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


def scanned_sources(sources: dict[str, File], reader: Reader) -> dict[str, Scanned]:
    """An archive without members is among them too."""
    by_path = {file.path: Scanned(file) for file in sources.values()}
    for counts in file_counts(reader.scanned):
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
