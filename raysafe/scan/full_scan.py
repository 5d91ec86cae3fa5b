"""The full scan, as the driver sees it: findings are merged in input order as they arrive."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, tee
from typing import NamedTuple

from raysafe.framing.ranges import MAX_RANGE_BYTES, StoredRange, cut
from raysafe.progress import progress_bar
from raysafe.scan.findings import Findings, Grid
from raysafe.scan.index import IndexedFiles
from raysafe.scan.range_scan import ScanSpec, scan_ranges
from raysafe.scan.stored_findings import StoredFindings, findings_in
from raysafe.scan.whole_input import WholeInput
from raysafe.stores.checksums import digest_of
from raysafe.stores.files import File, changed
from raysafe.tasks.mapping import Mapper, batched, for_size, task_bytes
from raysafe.unpack.restarts import STEP_BYTES

_FEWEST_RANGES = 512  # So that a small input can still be cut into many tasks.
_MIN_RANGE_BYTES = 32
_FEWEST_RESTARTS, _MOST_RESTARTS = 32, 1024  # Each takes up to 32 KiB on the driver.
_RESTART_BYTES = 16 << 20
_PLENTY_FILES, _SHARD_BYTES = 8, 8 << 20  # Among that many files, smaller ones are not cut.
_FINE_RANGE_BYTES, _MOST_FINE_RANGES = 128 << 10, 1 << 20
_FINE_RESTART_BYTES, _MOST_FINE_RESTARTS = 2 << 20, 1 << 14

_Scanned = Iterator[tuple[StoredRange, Findings]]


class FileScan(NamedTuple):
    """What is kept of one file's findings, beside its ranges."""

    digest: str | None  # Of its stored bytes, if the scan has read them all.
    bad_count: int
    others: int  # Rows that are not objects. Among objects, they are bad lines too.


def grid_for(files: Sequence[File], max_block_bytes: int | None) -> Grid:
    size = sum(file.unread_bytes for file in files)
    text = min(max(size // _FEWEST_RANGES, _MIN_RANGE_BYTES), MAX_RANGE_BYTES)
    text = text if max_block_bytes is None else min(text, max_block_bytes // 8)
    least = STEP_BYTES if len(files) < _PLENTY_FILES else _SHARD_BYTES
    packed = max(min(size // _FEWEST_RESTARTS, _RESTART_BYTES), size // _MOST_RESTARTS, least)
    return Grid(power_of_two(text), power_of_two(2 * packed - 1))


def fine_grid_for(files: Sequence[File], max_block_bytes: int | None) -> Grid:
    """A grid on which a single row is quick to reach. Past 128 GiB of input, its cells grow."""
    size, usual = sum(file.unread_bytes for file in files), grid_for(files, max_block_bytes)
    text = power_of_two(max(2 * size // _MOST_FINE_RANGES, _FINE_RANGE_BYTES))
    packed = power_of_two(max(2 * size // _MOST_FINE_RESTARTS, _FINE_RESTART_BYTES))
    return Grid(min(text, usual.text), min(packed, usual.packed))


def power_of_two(most: int) -> int:
    return 1 << max(most.bit_length() - 1, 0)


class FullScan:
    """Scans the files that no index or cache knows. `total` is complete once `run` has ended."""

    def __init__(
        self,
        spec: ScanSpec,
        mapper: Mapper,
        shows_progress: bool,
        index: IndexedFiles | None = None,
    ) -> None:
        self._spec, self._mapper, self._shows_progress = spec, mapper, shows_progress
        self._index = index
        self.total = WholeInput(spec.options, spec.follows_objects)
        self.cached_files = 0
        self.by_file: list[FileScan] = []

    def run(
        self, files: Sequence[File], on_file: Callable[[Findings], None] | None = None
    ) -> Iterator[Findings]:
        """Yield each file's findings, and also hand them to `on_file`."""
        spec = self._spec
        with StoredFindings(spec.store, spec.options, self._index) as stored:
            # Loaded first: an entry evicted before its turn would cost a scan with none beside it.
            entries = deque(stored.load_findings(file, spec) for file in files)
            new = [file for file, entry in zip(files, entries, strict=True) if entry is None]
            scanned = self._scan(new)
            for index, file in enumerate(files):
                entry = entries.popleft()
                if entry is not None:
                    found = findings_in(entry, file)
                    self.cached_files += 1
                    self.total.add(found, index, 0, file)
                else:
                    found = self._merge_file(scanned, index, file)
                    stored.put_findings(file, spec, found, self._finest_grid(found, file))
                self.by_file.append(FileScan(found.digest, found.bad_count, found.others))
                found.coarsen(spec.grid)
                self.total.end_file(found, file)
                if on_file is not None:
                    on_file(found)
                yield found
            next(scanned, None)  # Lets the progress bar finish.
        self.total.end()

    def _finest_grid(self, found: Findings, file: File) -> Grid:
        form, grid = found.layout.form, self._spec.grid
        if all(each.records == 1 for each in found.ranges) and len(found.ranges) < 2:
            return Grid(0, 0)
        can_restart = form.codec is not None and file.size > STEP_BYTES
        return Grid(grid.text if form.is_seekable else 0, grid.packed if can_restart else 0)

    def _scan(self, files: Sequence[File]) -> _Scanned:
        size = sum(file.unread_bytes for file in files)
        most = task_bytes(size)
        sent, ranges = tee(each for file in files for each in cut(file, self._spec.options, most))
        tasks = batched(sent, lambda each: each.stop - each.start, most, _shares_a_stream)
        mapper = for_size(self._mapper, size)
        results = chain.from_iterable(mapper(partial(scan_ranges, self._spec), tasks))
        with progress_bar("Scanning JSON", size, self._shows_progress) as advance:
            for each, found in zip(ranges, results, strict=True):
                advance(each.stop - each.start)
                yield each, found

    def _merge_file(self, parts: _Scanned, index: int, file: File) -> Findings:
        each, whole = next(parts)
        self.total.add(whole, index, 0, file)
        ranges = 1
        while each.stop < file.size:
            each, later = next(parts)
            if not whole.damage and file.fingerprint is None and later.version != whole.version:
                raise changed(file)
            self.total.add(later, index, whole.lines, file)
            whole.append(later, self._spec.options.max_struct_keys)
            ranges += 1
        if len(whole.checksums) == ranges:
            whole.digest = digest_of(b"".join(whole.checksums))
        else:
            whole.checksums = []
        return whole


def _shares_a_stream(earlier: StoredRange, later: StoredRange) -> bool:
    return later.file.follows_in_stream(earlier.file)
