"""Find lines that are nested deeper than the limit, without parsing them."""

from collections.abc import Sequence

import numpy as np

from raysafe.framing import structure
from raysafe.options import MAX_NESTING


def is_too_deep(line: bytes) -> bool:
    if len(line) <= structure.SEARCH_BYTES and line.count(b"[") + line.count(b"{") <= MAX_NESTING:
        return False
    return _passes_limit(line)


def too_deep_lines(data: bytes, lines: Sequence[bytes], starts: np.ndarray) -> list[int]:
    """The indices of the too deep ones among `lines`, which begin at `starts` in `data`."""
    if len(lines) == 1:
        return [0] if is_too_deep(lines[0]) else []
    bounds = np.append(starts, len(data))
    if np.diff(bounds).max(initial=0) <= 2 * MAX_NESTING:  # Too short to close so many levels.
        return []
    opening = np.flatnonzero(np.frombuffer(data, np.uint8) | 0x20 == ord("{"))  # Also "[".
    counts = np.diff(np.searchsorted(opening, bounds))
    return [i for i in np.flatnonzero(counts > MAX_NESTING).tolist() if _passes_limit(lines[i])]


def _passes_limit(line: bytes) -> bool:
    scanned, step = structure.Structure(), structure.SEARCH_BYTES
    levels = (scanned.marks(line[at : at + step]).levels for at in range(0, len(line), step))
    return any(each.max(initial=0) > MAX_NESTING for each in levels)
