"""What a scan found in a piece, in a file or in the whole input."""

import msgspec

from raysafe.reader.bad_lines import BadLine, is_fatal
from raysafe.reader.segments import Segment
from raysafe.schema.shape import Place, Shape

LISTED_BAD_LINES = 1000
_LISTED_KEYS = 100


class Findings(msgspec.Struct, array_like=True):
    object_shape: Shape = msgspec.field(default_factory=Shape)
    other_shape: Shape = msgspec.field(default_factory=Shape)
    objects: int = 0
    others: int = 0
    lines: int = 0
    text_bytes: int = 0
    longest_row: int = 0
    repairs: int = 0
    bad_count: int = 0
    bad_lines: list[BadLine] = []  # The first few.
    other_lines: list[BadLine] = []  # The first few rows that are not objects.
    unread_keys: list[str] = []  # Some top-level keys outside `columns=`.
    segments: list[Segment] = []
    is_lines: bool = True
    odd_lines: list[int] | None = None  # See the module of that name.

    @property
    def rows(self) -> int:
        return self.objects or self.others

    @property
    def bad_total(self) -> int:
        return self.bad_count + (self.others if self.objects else 0)

    def first_bad_lines(self) -> list[BadLine]:
        found = self.bad_lines + (self.other_lines if self.objects else [])
        files = {path: rank for rank, path in enumerate(dict.fromkeys(b.file for b in found))}
        return sorted(found, key=lambda bad: (files[bad.file], bad.offset))[:LISTED_BAD_LINES]

    def fatal_line(self) -> BadLine | None:
        """A scan stops at such a line, so it can only be the last."""
        return self.bad_lines[-1] if self.bad_lines and is_fatal(self.bad_lines[-1]) else None

    def absorb(self, later: "Findings", base: Place, max_keys: int) -> None:
        """Add all of `later` but its segments and odd lines. Its lines count on from `base`."""
        self.object_shape.merge(later.object_shape, base, max_keys)
        self.other_shape.merge(later.other_shape, base, max_keys, depth=1)
        self.objects += later.objects
        self.others += later.others
        self.lines += later.lines
        self.text_bytes += later.text_bytes
        self.longest_row = max(self.longest_row, later.longest_row)
        self.repairs += later.repairs
        self.bad_count += later.bad_count
        self.is_lines &= later.is_lines
        for ours, theirs in (
            (self.bad_lines, later.bad_lines),
            (self.other_lines, later.other_lines),
        ):
            for bad in theirs:
                list_bad_line(ours, bad._replace(line=base[1] + (bad.line or 0)))
        self.note_unread(later.unread_keys)

    def note_unread(self, keys: list[str]) -> None:
        if keys:
            self.unread_keys = list(dict.fromkeys(self.unread_keys + keys))[:_LISTED_KEYS]


def list_bad_line(listed: list[BadLine], bad: BadLine) -> None:
    if len(listed) < LISTED_BAD_LINES or is_fatal(bad):
        listed.append(bad)
