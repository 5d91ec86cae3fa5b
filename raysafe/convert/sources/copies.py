"""Notice a live log whose lines are also in its latest rotated file.

`copytruncate` leaves them so between its copy and its truncation. So does `rsync`, which keeps the
old `app.log` after it has brought `app.log.1`. Two days of a log that are alike look the same.
"""

from collections.abc import Collection, Mapping
from enum import Enum

from raysafe.convert.sources.comparing import Overlap
from raysafe.convert.sources.evidence import Evidence
from raysafe.convert.sources.names import Input
from raysafe.rotation import unpacked_path
from raysafe.stores.identity import id_of


class Relation(Enum):
    """How a live log stands to a rotated file, if the text of one starts that of the other."""

    NEW_DAY = "new day"
    LEFT_BEHIND = "left behind"  # It is an earlier state of the rotated file.
    PERHAPS_COPIED = "perhaps copied"  # The rotated file may be a copy of it that is in progress.


def log_pairs(
    inputs: Mapping[str, Input], evidence: Evidence, settled: Collection[str]
) -> list[tuple[Input, Input]]:
    """Each log's latest rotated file and its live one, if the former is new under its name."""
    pairs = []
    for path, rotated in evidence.logs.items():
        latest, live = inputs[_latest(rotated).name], inputs.get(id_of(path))
        if live is not None and latest.name not in settled and latest.file.size and live.file.size:
            pairs.append((latest, live))
    return pairs


def relation(rotated: Input, live: Input, overlap: Overlap) -> Relation:
    """A file's times can rule a copy out. They never show that a file is one."""
    rotated_ns, live_ns = rotated.file.mtime_ns, live.file.mtime_ns
    lead_ns = None if rotated_ns is None or live_ns is None else live_ns - rotated_ns
    if overlap.first_goes_on:
        return Relation.LEFT_BEHIND if lead_ns is not None and lead_ns < 0 else Relation.NEW_DAY
    if unpacked_path(rotated.path) != rotated.path or _is_older(rotated, live):
        return Relation.NEW_DAY
    if lead_ns is None:
        return Relation.PERHAPS_COPIED
    # A write after the copy would have made the live log longer. And one line is copied in no time,
    # so a rotated file of one line is a quiet day, which has only the banner that starts each day.
    is_new = lead_ns > 0
    if overlap.second_goes_on:
        is_new = overlap.shared_lines == 1 and lead_ns >= 0
    return Relation.NEW_DAY if is_new else Relation.PERHAPS_COPIED


def _latest(rotated: list[Input]) -> Input:
    """The file with the lowest number, or else the one with the last date."""
    rotations = [(each.rotation, each) for each in rotated if each.rotation is not None]
    numbered = [pair for pair in rotations if pair[0].number is not None]
    if numbered:
        return min(numbered, key=lambda pair: pair[0].number or 0)[1]
    return max(rotations, key=lambda pair: pair[0].tag)[1]


def _is_older(rotated: Input, live: Input) -> bool:
    """A copy is created after its original."""
    ours, theirs = (each.inode and each.inode.birth_ns for each in (rotated, live))
    return bool(ours and theirs and ours < theirs)
