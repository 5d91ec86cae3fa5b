"""Keep the manifest's record of sources true, from one commit of a run to the next."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from raysafe.convert.sources.each_file import for_each_file
from raysafe.convert.sources.hashing import measure
from raysafe.convert.sources.names import Scanned, real_path_of
from raysafe.convert.sources.old_places import folder_ids
from raysafe.convert.sources.steps import Agenda, Item, Step
from raysafe.framing.text import Texts
from raysafe.listing import is_rotated
from raysafe.read.request import Request
from raysafe.stores.files import File
from raysafe.write.manifest import Content, Manifest, Source, Stamp


class Ledger:
    """The entries of this run's sources. Each goes into the manifest once all its rows are in."""

    def __init__(self, request: Request, manifest: Manifest) -> None:
        self._request, self._manifest = request, manifest
        self._waiting: dict[str, Source] = {}
        self._has_new_sources = False

    def begin(self, agenda: Agenda, scanned: Mapping[str, Scanned]) -> None:
        """Note what holds from the first commit on, and hash what is to be converted."""
        sources = self._manifest.sources
        for source_id in agenda.forgotten:
            del sources[source_id]
        for source_id in agenda.displaced:
            sources[source_id] = replace(sources[source_id], name=None, stamp=None, folders=())
        for item in agenda.items:
            if item.earlier is None:
                self._has_new_sources = True
            elif item.drops_rows:
                del sources[item.source_id]
            else:
                sources[item.source_id] = self._as_seen(item, item.earlier)

        unhashed = [item for item in agenda.items if _lacks_hashes(item)]
        files = [(self._request.finder().as_it_is_now(item.file), _Known()) for item in unhashed]
        contents = for_each_file(self._request, _measure, files)
        for item, content in zip(unhashed, contents, strict=True):
            sources[item.source_id] = replace(sources[item.source_id], content=content)

        read = [item for item in agenda.items if item.source_id in scanned]
        found = [(item.file, _known_of(item, scanned[item.source_id])) for item in read]
        contents = for_each_file(self._request, _measure, found)
        for item, content in zip(read, contents, strict=True):
            self._waiting[item.source_id] = self._entry(item, scanned[item.source_id], content)

    def finish(self, source_ids: Iterable[str]) -> None:
        for source_id in sorted(source_ids):
            self._manifest.sources[source_id] = self._waiting.pop(source_id)

    def finish_all(self) -> None:
        self.finish(self._waiting)
        if self._has_new_sources:
            self._manifest.serial += 1

    def _as_seen(self, item: Item, source: Source) -> Source:
        """Under its present name. Without a stamp, a run after a kill looks at it again."""
        stamp = _stamp(item.file) if item.step is Step.LEAVE else None
        if item.is_renamed or not source.folders:
            source = replace(source, folders=self._folders(item))
        return replace(source, name=item.name, stamp=stamp, is_rotated=is_rotated(item.file.name))

    def _entry(self, item: Item, scanned: Scanned, content: Content) -> Source:
        options = self._request.options
        entry = Source(item.name, _stamp(scanned.file_with_version), content, self._folders(item))
        entry.is_rotated = is_rotated(item.file.name)
        entry.has_objects = scanned.has_objects
        if scanned.is_damaged:
            entry.on_bad_files = options.on_bad_files
        if scanned.is_damaged or scanned.may_have_bad_lines:
            entry.max_row_bytes = options.max_row_bytes
        if item.step is Step.RESUME and item.earlier is not None:
            entry.has_objects = entry.has_objects or item.earlier.has_objects
            entry.max_row_bytes = entry.max_row_bytes or item.earlier.max_row_bytes
            entry.untraced_rows = item.earlier.untraced_rows
        return entry

    def _folders(self, item: Item) -> tuple[str, ...]:
        return folder_ids(real_path_of(self._request.location.store, item.name, item.file))


class _Known(NamedTuple):
    """What `measure` can be told of a file."""

    earlier: Content | None = None
    intact: int | None = None


def _known_of(item: Item, scanned: Scanned) -> _Known:
    earlier = item.earlier.content if item.earlier and item.step is Step.RESUME else None
    return _Known(earlier, scanned.end if scanned.is_damaged else None)


def _measure(texts: Texts, file: File, known: _Known) -> Content:
    return measure(texts, file, known.earlier, known.intact)


def _lacks_hashes(item: Item) -> bool:
    return item.step is Step.LEAVE and item.earlier is not None and item.earlier.content is None


def _stamp(file: File) -> Stamp:
    return Stamp(file.size, file.mtime_ns, file.version)
