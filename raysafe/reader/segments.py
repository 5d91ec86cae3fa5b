"""Runs of lines with their counts, and how neighbours are joined."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Segment(NamedTuple):
    """A run of whole lines: the smallest thing that a read task is given."""

    start: int
    stop: int
    line: int
    objects: int
    others: int  # Rows that are not objects.
    text_bytes: int
    items: int  # At least the number of list items and keys, if the scan was asked to count.
    is_clean: bool


def joined(segments: Sequence[Segment]) -> Segment:
    first, last = segments[0], segments[-1]
    _, _, _, objects, others, text_bytes, items, clean = map(sum, zip(*segments, strict=True))
    is_clean = clean == len(segments)
    return Segment(first.start, last.stop, first.line, objects, others, text_bytes, items, is_clean)


def coarsened(segments: Iterable[Segment], most_bytes: int) -> list[Segment]:
    """Join neighbours for as long as their text fits `most_bytes`."""
    runs: list[list[Segment]] = []
    size = 0
    for segment in segments:
        size += segment.text_bytes
        if not runs or size > most_bytes:
            runs.append([])
            size = segment.text_bytes
        runs[-1].append(segment)
    return [joined(run) if len(run) > 1 else run[0] for run in runs]
