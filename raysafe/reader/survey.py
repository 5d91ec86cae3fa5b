"""The full scan, as the driver sees it: findings are merged in input order as they arrive."""

import contextlib
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import tee

from tqdm.auto import tqdm

from raysafe.io.pieces import Piece
from raysafe.io.store import File
from raysafe.messages import printable
from raysafe.options import MAX_COLUMNS, BadLineOptions
from raysafe.reader.bad_lines import refusal
from raysafe.reader.cache import ScanCache, unpack
from raysafe.reader.findings import Findings
from raysafe.reader.jobs import Mapper, job_bytes, run_jobs
from raysafe.reader.scanner import ScanSpec, too_many_columns
from raysafe.reader.segments import coarsened
from raysafe.reader.stretches import append, scan_stretches, stretches

_Scanned = Iterator[tuple[Piece, Findings]]


class Survey:
    """Scans the files that the cache does not know. `total` is complete once `run` has ended."""

    def __init__(self, spec: ScanSpec, bad_lines: BadLineOptions, mapper: Mapper) -> None:
        self._spec, self._bad_lines, self._mapper = spec, bad_lines, mapper
        self.total = Findings()
        self.cached_files = 0

    def run(self, files: Sequence[File], use_cache: bool, progress: bool) -> Iterator[Findings]:
        """Yield each file's findings."""
        spec = self._spec
        scope = (spec.format, spec.columns, spec.max_keys, spec.counts_items)
        with contextlib.closing(ScanCache(spec.store, scope if use_cache else None)) as cache:
            keys = [cache.key(file) for file in files]
            # Loaded first: an entry evicted before its turn would cost a scan with none beside it.
            entries = deque(cache.load(key) for key in keys)
            new = [file for file, entry in zip(files, entries, strict=True) if entry is None]
            scanned = self._scan(new, progress)
            for index, (file, key) in enumerate(zip(files, keys, strict=True)):
                entry = entries.popleft()
                found = None if entry is None else unpack(entry)
                if found is not None:
                    self.cached_files += 1
                    self._add(found, index, 0, file)
                else:
                    parts = scanned if entry is None else self._scan([file], False)
                    found = self._merge_file(parts, index, file)
                    cache.put(key, found)
                # The scan's ranges name the files of kept lines, so their bounds must stay.
                if not (self._bad_lines.keeps_lines and (found.bad_count or found.others)):
                    found.segments = coarsened(found.segments, spec.segment_bytes)
                yield found
            next(scanned, None)  # Lets the progress bar finish.

    def _scan(self, files: Sequence[File], progress: bool) -> _Scanned:
        size = sum(file.size for file in files)
        most = job_bytes(size)
        sent, pieces = tee(p for file in files for p in stretches(file, self._spec.format, most))
        results = run_jobs(partial(scan_stretches, self._spec), sent, size, self._mapper)
        hidden = None if progress else True  # None: shown on a terminal only.
        with tqdm(
            desc="Scanning JSON", total=size, unit="B", unit_scale=True, delay=1, disable=hidden
        ) as bar:
            for piece, found in zip(pieces, results, strict=True):
                bar.update(piece.stop - piece.start)
                yield piece, found

    def _merge_file(self, parts: _Scanned, index: int, file: File) -> Findings:
        piece, whole = next(parts)
        self._add(whole, index, 0, file)
        while piece.stop < file.size:
            piece, part = next(parts)
            self._add(part, index, whole.lines, file)
            append(whole, part, self._spec.max_keys)
        return whole

    def _add(self, found: Findings, index: int, lines: int, file: File) -> None:
        total = self.total
        total.absorb(found, (index, lines), self._spec.max_keys)
        if fatal := total.fatal_line():
            raise refusal(fatal, self._bad_lines)
        if total.bad_total > self._bad_lines.allowed:
            raise refusal(total.first_bad_lines()[0], self._bad_lines)
        if len(total.object_shape.keys) > MAX_COLUMNS:
            raise too_many_columns(printable(file.name))
