"""Keep the manifest's record of sources true, from one commit of a run to the next."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from raysafe.convert.sources.each_file import for_each_file
from raysafe.convert.sources.hashing import measure
from raysafe.convert.sources.scanned import Scanned
from raysafe.convert.sources.steps import Item, SourcePlan, Step
from raysafe.corpus.request import Request
from raysafe.stores.stamps import Stamp, stamp_of
from raysafe.unpack.archives import is_archive
from raysafe.write.manifest.entries import Content, Manifest, Source


class SourceRecorder:
    """The entries of this run's sources. Each goes into the manifest once all its rows are in."""

    def __init__(self, request: Request, manifest: Manifest) -> None:
        self._request, self._manifest, self._options = request, manifest, request.options
        self._listing = ""
        self._waiting: dict[str, Source] = {}
        self._twins: dict[str, Stamp] = {}
        self._has_new_sources = False

    def begin(self, source_plan: SourcePlan, scanned: Mapping[str, Scanned]) -> None:
        """Note what holds from the first commit on, and hash what is to be converted."""
        sources, self._twins = self._manifest.sources, source_plan.twins
        self._listing = source_plan.listing
        for source_id in source_plan.forgotten:
            del sources[source_id]
        for source_id in source_plan.displaced:
            sources[source_id] = replace(sources[source_id], name=None, stamp=None)
        for item in source_plan.items:
            if item.earlier is None:
                self._has_new_sources = True
            elif item.drops_rows:
                for source_id in item.held_sources:
                    sources.pop(source_id, None)
            elif not item.new_parts:  # Or else a run after a kill would add those parts again.
                sources[item.source_id] = self._as_seen(item, item.earlier)

        read = {item.source_id: item for item in source_plan.items if item.source_id in scanned}
        calls = {}
        for source_id, item in read.items():
            goes_on = item.step is Step.RESUME and not item.new_parts
            earlier = item.earlier.content if item.earlier and goes_on else None
            intact = scanned[source_id].end if scanned[source_id].is_damaged else None
            calls[source_id] = item.file, earlier, intact
        for source_id, content in for_each_file(self._request, measure, calls).items():
            self._waiting[source_id] = self._entry(read[source_id], scanned[source_id], content)

    def finish(self, source_ids: Iterable[str]) -> None:
        for source_id in sorted(source_ids):
            self._manifest.sources[source_id] = self._waiting.pop(source_id)

    def finish_all(self) -> None:
        """Twins are noted last, since only then is all that they repeat in the output."""
        self.finish(self._waiting)
        self._manifest.twins = self._twins
        if self._has_new_sources:
            self._manifest.serial += 1

    def _as_seen(self, item: Item, source: Source) -> Source:
        """The source under its present name. Without a stamp, a run after a kill reads it again."""
        is_done = item.step is Step.LEAVE
        return replace(
            source,
            name=item.input.name,
            stamp=stamp_of(item.file) if is_done else None,
            listing=self._listing,
            inode=item.input.inode,
            is_rotated=item.input.rotation is not None,
            is_open=source.is_open and (not is_done or self._may_grow(item)),
        )

    def _entry(self, item: Item, scanned: Scanned, content: Content) -> Source:
        earlier = item.earlier
        ends_with_a_line = content.can_resume and content.size == item.file.size
        entry = Source(
            item.input.name,
            stamp_of(scanned.file_with_version),
            content,
            self._listing,
            item.input.inode,
            is_rotated=item.input.rotation is not None,
            is_open=self._may_grow(item) and not ends_with_a_line,
            has_objects=scanned.has_objects,
        )
        if scanned.is_damaged:
            entry.on_bad_files = self._options.on_bad_files
        if scanned.is_damaged or scanned.may_have_bad_lines:
            entry.max_row_bytes = self._options.max_row_bytes
        if earlier is not None:
            entry.expired_rows = earlier.expired_rows
        if earlier is not None and item.step is Step.RESUME:
            entry.has_objects = entry.has_objects or earlier.has_objects
            entry.max_row_bytes = entry.max_row_bytes or earlier.max_row_bytes
            entry.untraced_rows, entry.parts = earlier.untraced_rows, item.held_sources[1:]
        return entry

    def _may_grow(self, item: Item) -> bool:
        return item.file.may_grow(self._options.growing) and not is_archive(item.file.name)
