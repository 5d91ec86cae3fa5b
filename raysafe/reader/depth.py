"""Find lines that are nested deeper than the limit, without parsing them."""

from collections.abc import Iterator, Sequence

import numpy as np

from raysafe.options import MAX_NESTING

_STEP_BYTES = 256 << 10  # Keeps the temporary arrays in the CPU's cache, however long a row is.
_FOLD = 0x20  # With this bit set, "[" and "]" become "{" and "}".
_OPEN, _CLOSE, _QUOTE, _BACKSLASH = b'{}"\\'


def is_too_deep(line: bytes) -> bool:
    if len(line) <= _STEP_BYTES and line.count(b"[") + line.count(b"{") <= MAX_NESTING:
        return False
    return _passes_limit(line)


def too_deep_lines(data: bytes, lines: Sequence[bytes]) -> list[int]:
    """The indices of the too deep ones among `lines`, which make up `data`."""
    if len(lines) == 1:
        return [0] if is_too_deep(data) else []
    lengths = np.fromiter(map(len, lines), np.int64, len(lines))
    if lengths.max() <= 2 * MAX_NESTING:  # Too short to close so many levels, so no valid JSON.
        return []
    opening = np.flatnonzero(np.frombuffer(data, np.uint8) | _FOLD == _OPEN)
    counts = np.diff(np.searchsorted(opening, lengths.cumsum()), prepend=0)
    return [i for i in np.flatnonzero(counts > MAX_NESTING).tolist() if _passes_limit(lines[i])]


def _passes_limit(line: bytes) -> bool:
    depth, in_string = 0, False
    for marks in _quotes_and_brackets(line):
        quotes = marks == _QUOTE
        inside = np.logical_xor.accumulate(quotes) ^ in_string
        brackets = marks[~(inside | quotes)]
        depths = np.where(brackets | _FOLD == _OPEN, 1, -1).cumsum()
        if len(depths):
            if depth + depths.max() > MAX_NESTING:
                return True
            depth += int(depths[-1])
        if len(inside):
            in_string = bool(inside[-1])
    return False


def _quotes_and_brackets(line: bytes) -> Iterator[np.ndarray]:
    """These bytes of the line in order, some at a time. Escaped quotes are left out."""
    escape = b""
    for start in range(0, len(line), _STEP_BYTES):
        part = b"  " + escape + line[start : start + _STEP_BYTES]
        view = np.frombuffer(part, np.uint8)
        folded = view | _FOLD
        at = np.flatnonzero((folded == _OPEN) | (folded == _CLOSE) | (view == _QUOTE))
        marks = view[at]
        escaped = (marks == _QUOTE) & (view[at - 1] == _BACKSLASH)
        if part.endswith(b"\\") or (view[at[escaped] - 2] == _BACKSLASH).any():
            part = part.replace(b"\\\\", b"  ")  # A backslash that is itself escaped.
            escaped &= np.frombuffer(part, np.uint8)[at - 1] == _BACKSLASH
        escape = b"\\" if part.endswith(b"\\") else b""
        yield marks[~escaped]
