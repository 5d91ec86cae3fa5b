"""Keep the manifest's record of sources true, from one commit of a run to the next."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from raysafe.convert.sources.each_file import for_each_file
from raysafe.convert.sources.evidence import inode_for
from raysafe.convert.sources.hashing import head_of, measure
from raysafe.convert.sources.names import sealed
from raysafe.convert.sources.old_places import folder_ids
from raysafe.convert.sources.scanned import Scanned
from raysafe.convert.sources.steps import Item, SourcePlan, Step
from raysafe.corpus.request import Request
from raysafe.framing.text import Texts
from raysafe.stores.files import File
from raysafe.stores.stamps import Stamp, stamp_of
from raysafe.unpack.archives import is_archive
from raysafe.write.manifest.entries import Content, Manifest, Source


class SourceRecorder:
    """The entries of this run's sources. Each goes into the manifest once all its rows are in."""

    def __init__(self, request: Request, manifest: Manifest) -> None:
        self._request, self._manifest = request, manifest
        self._store, self._options = request.location.store, request.options
        self._waiting: dict[str, Source] = {}
        self._twins: dict[str, Stamp] = {}
        self._has_new_sources = False

    def begin(self, source_plan: SourcePlan, scanned: Mapping[str, Scanned]) -> None:
        """Note what holds from the first commit on, and hash what is to be converted."""
        sources, self._twins = self._manifest.sources, source_plan.twins
        for source_id in source_plan.forgotten:
            del sources[source_id]
        for source_id in source_plan.displaced:
            sources[source_id] = replace(sources[source_id], name=None, stamp=None, folders=())
        for item in source_plan.items:
            if item.earlier is None:
                self._has_new_sources = True
            elif item.drops_rows:
                del sources[item.source_id]
            else:
                sources[item.source_id] = self._as_seen(item, item.earlier)

        renamed = [item for item in source_plan.items if item.is_renamed and not item.drops_rows]
        texts = Texts(self._store, self._options)
        heads = self._store.each(lambda item: head_of(texts, item.file), renamed)
        for item, head in zip(renamed, heads, strict=True):
            source = sources[item.source_id]
            source.sealed_name = _sealed_name(item, source.content, head)

        read = [item for item in source_plan.items if item.source_id in scanned]
        found = [(item.file, _known_of(item, scanned[item.source_id])) for item in read]
        for item, text in zip(read, for_each_file(self._request, _measure, found), strict=True):
            self._waiting[item.source_id] = self._entry(item, scanned[item.source_id], text)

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
            folders=folder_ids(item.input.path),
            inode=inode_for(self._store, item.file),
            is_rotated=item.input.rotation is not None,
            is_open=source.is_open and (not is_done or self._may_grow(item)),
        )

    def _entry(self, item: Item, scanned: Scanned, text: "_Hashed") -> Source:
        content, earlier = text.content, item.earlier
        ends_with_a_line = content.can_resume and content.size == item.file.size
        entry = Source(
            item.input.name,
            stamp_of(scanned.file_with_version),
            content,
            folder_ids(item.input.path),
            inode_for(self._store, item.file),
            _sealed_name(item, content, text.head),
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
            entry.untraced_rows = earlier.untraced_rows
        return entry

    def _may_grow(self, item: Item) -> bool:
        return item.file.may_grow(self._options.growing) and not is_archive(item.file.name)


class _Known(NamedTuple):
    """What `measure` can be told of a file."""

    earlier: Content | None
    intact: int | None


class _Hashed(NamedTuple):
    """The hashes of a file's text, and its first bytes unless those are damaged."""

    content: Content
    head: bytes | None


def _known_of(item: Item, scanned: Scanned) -> _Known:
    earlier = item.earlier.content if item.earlier and item.step is Step.RESUME else None
    return _Known(earlier, scanned.end if scanned.is_damaged else None)


def _measure(texts: Texts, file: File, known: _Known) -> _Hashed:
    return _Hashed(measure(texts, file, known.earlier, known.intact), head_of(texts, file))


def _sealed_name(item: Item, content: Content | None, head: bytes | None) -> str | None:
    if content is None or not content.size or head is None:
        return None
    return sealed(item.input.path, item.source_id, head[: content.size])
