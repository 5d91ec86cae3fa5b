"""Notice a rotation by `copytruncate` that has copied the live log, and not yet emptied it.

At that moment `app.log.1` and `app.log` hold the same lines, and only one of them may count. Two
days of a log that are alike look the same, so nothing is decided here.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from raysafe.convert.sources.comparing import Overlap, overlap_of
from raysafe.convert.sources.each_file import for_each_file
from raysafe.convert.sources.evidence import Evidence
from raysafe.convert.sources.names import Input
from raysafe.corpus.request import Request
from raysafe.rotation import unpacked_path
from raysafe.stores.identity import id_of
from raysafe.stores.store import Store


class PossibleCopy(NamedTuple):
    """The latest rotated file of a log, with whose whole text the live file starts."""

    rotated: Input
    live: Input
    overlap: Overlap


def possible_copies(
    request: Request, inputs: Mapping[str, Input], evidence: Evidence, recognised: Collection[str]
) -> Iterator[PossibleCopy]:
    """`recognised` are the names of the files that are known to be older than any such copy."""
    store, pairs = request.location.store, []
    for path, rotated in evidence.logs.items():
        latest, live = _latest(rotated), inputs.get(id_of(path))
        if live is None or latest.name not in inputs or latest.name in recognised:
            continue
        latest = inputs[latest.name]
        is_plain = unpacked_path(latest.path) == latest.path
        if (
            is_plain
            and 0 < latest.file.size <= live.file.size
            and not _is_older(store, latest, live)
        ):
            pairs.append((latest, live))
    files = [(latest.file, live.file) for latest, live in pairs]
    for (latest, live), overlap in zip(
        pairs, for_each_file(request, overlap_of, files), strict=True
    ):
        if overlap is not None and not _is_followed_by_a_new_day(latest, live, overlap):
            yield PossibleCopy(latest, live, overlap)


def _latest(rotated: list[Input]) -> Input:
    """The file with the lowest number, or else the one with the last date."""
    rotations = [(each.rotation, each) for each in rotated if each.rotation is not None]
    numbered = [pair for pair in rotations if pair[0].number is not None]
    if numbered:
        return min(numbered, key=lambda pair: pair[0].number or 0)[1]
    return max(rotations, key=lambda pair: pair[0].tag)[1]


def _is_older(store: Store, rotated: Input, live: Input) -> bool:
    """A copy is created after its original."""
    ours, theirs = store.birth_ns(rotated.file), store.birth_ns(live.file)
    return ours is not None and theirs is not None and ours < theirs


def _is_followed_by_a_new_day(rotated: Input, live: Input, overlap: Overlap) -> bool:
    """Whether the live log was written to after the rotated file, in a way that a copy rules out.

    A write after the copy would have made the live log longer. And one line is copied in no time,
    so a rotated file of one line is a quiet day, which has only the banner that starts each day.
    """
    rotated_ns, live_ns = rotated.file.mtime_ns, live.file.mtime_ns
    if rotated_ns is None or live_ns is None:
        return False
    if overlap.second_goes_on:
        return overlap.shared_lines == 1 and live_ns >= rotated_ns
    return live_ns > rotated_ns
