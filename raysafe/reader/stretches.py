"""A stretch is a piece made of whole ranges. The task that scans it merges their findings.

So the driver's work follows the number of files and jobs. The ranges are still scanned one by
one: their bounds name the files of kept lines, whatever else is read with this file.
"""

from collections.abc import Sequence
from itertools import islice

from raysafe.io.pieces import Piece, cut, range_bytes
from raysafe.io.store import File
from raysafe.options import FormatOptions
from raysafe.reader import odd_lines
from raysafe.reader.findings import Findings
from raysafe.reader.scanner import ScanSpec, scan_pieces


def stretches(file: File, options: FormatOptions, most_bytes: int) -> list[Piece]:
    """Each has as many ranges as fit `most_bytes`, and at least one."""
    step = range_bytes(file, options)
    return cut(file, 0, file.size, step * max(most_bytes // step, 1))


def scan_stretches(spec: ScanSpec, pieces: Sequence[Piece]) -> list[Findings]:
    """Findings for each stretch, with lines counted from its start. Stops once it must fail."""
    ranges = [cut(p.file, p.start, p.stop, range_bytes(p.file, spec.format)) for p in pieces]
    found = iter(scan_pieces(spec, [piece for group in ranges for piece in group]))
    results = []
    for group, whole in zip(ranges, found, strict=False):
        for part in islice(found, len(group) - 1):
            append(whole, part, spec.max_keys)
        results.append(whole)
    return results


def append(whole: Findings, part: Findings, max_keys: int) -> None:
    """Add the findings of the piece that comes next in the same file."""
    lines = whole.lines
    whole.segments += [s._replace(line=s.line + lines) for s in part.segments]
    odd_lines.extend(whole, part.odd_lines)
    whole.absorb(part, (0, lines), max_keys)
