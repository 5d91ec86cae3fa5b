"""What earlier scans have found. It has two homes: an index, and this machine's cache.

Both keep the same entries: for one file and one topic, some values in MessagePack. The index is
asked first. What a scan finds anew goes into the cache, and from there into the next index.
"""

import hashlib
from enum import Enum
from types import TracebackType

import msgspec

from raysafe.options import Options
from raysafe.scan.cache import ScanCache
from raysafe.scan.findings import ANY_GRID, Findings, Grid
from raysafe.scan.index import IndexedFiles
from raysafe.scan.range_scan import ScanSpec
from raysafe.schema.selection import wanted_keys
from raysafe.stores.files import File
from raysafe.stores.store import Store

_decode = msgspec.msgpack.Decoder(Findings).decode


class Topic(Enum):
    """What an entry tells. An index has these values in it."""

    FINDINGS = "findings"  # The shapes, ranges and bad lines of a file.
    KINDS = "kinds"  # How many values of each kind some fields of a file hold.


class StoredFindings:
    """The entries for one input, inside a `with` block.

    An entry that holds only under further conditions, such as a scan of some columns, has those
    as its `variant`. Only the cache keeps such entries.
    """

    def __init__(self, store: Store, options: Options, index: IndexedFiles | None) -> None:
        self._cache = ScanCache(store, options.scan_key() if options.scan_cache else None)
        self._index = index
        # A key is made before its file is read, since only then does it show a later change.
        self._keys: dict[str, bytes | None] = {}

    def __enter__(self) -> "StoredFindings":
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._cache.close()

    def load(
        self, file: File, topic: Topic, variant: object = None, grid: Grid = ANY_GRID
    ) -> bytes | None:
        """The cache's entry about a file, if its ranges are fine enough for `grid`."""
        return self._cache.load(self._key(file, topic, variant), grid)

    def put(
        self,
        file: File,
        topic: Topic,
        value: object,
        variant: object = None,
        grid: Grid = ANY_GRID,
    ) -> None:
        if (key := self._key(file, topic, variant)) is not None:
            self._cache.put(key, msgspec.msgpack.encode(value), grid)

    def indexed(self, file: File, topic: Topic) -> bytes | None:
        return None if self._index is None else self._index.entry(file, topic.value)

    def load_findings(self, file: File, spec: ScanSpec) -> bytes | None:
        """What this scan would find in the file. A scan of all columns serves one of fewer."""
        columns = spec.options.columns
        whole = self.indexed(file, Topic.FINDINGS)
        if whole is None:
            whole = self.load(file, Topic.FINDINGS, (None, spec.counts_items), spec.grid)
        elif spec.counts_items:
            whole = msgspec.msgpack.encode(_decode(whole).with_most_items())
        if columns is None:
            return whole
        if whole is not None and (chosen := _decode(whole).only(wanted_keys(columns))):
            return msgspec.msgpack.encode(chosen)
        return self.load(file, Topic.FINDINGS, (columns, spec.counts_items), spec.grid)

    def put_findings(self, file: File, spec: ScanSpec, found: Findings, grid: Grid) -> None:
        found = msgspec.structs.replace(found, checksums=[])
        self.put(file, Topic.FINDINGS, found, (spec.options.columns, spec.counts_items), grid)

    def _key(self, file: File, topic: Topic, variant: object) -> bytes | None:
        if file.path not in self._keys:
            self._keys[file.path] = self._cache.key(file)
        if (key := self._keys[file.path]) is None:
            return None
        return hashlib.sha256(key + ascii((topic.value, variant)).encode()).digest()


def findings_in(entry: bytes, file: File) -> Findings:
    """An index names no path, so the bad lines get the name that the file has now."""
    found = _decode(entry)
    if found.bad_lines or found.other_lines:
        found.name_file(file.name)
    return found
