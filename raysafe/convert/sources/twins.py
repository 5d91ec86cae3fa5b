"""Find the files that only repeat another listed file, and so must add no rows.

A *twin* is a hard link, or a copy under the same name with or without a codec's suffix. Docker
leaves `app.log.1` beside `app.log.1.gz` for a while, and `rotatelogs -L` links `app.log` to the
file of the day.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import combinations

from raysafe.convert.sources.comparing import overlap_of
from raysafe.convert.sources.each_file import for_each_file
from raysafe.convert.sources.evidence import Evidence
from raysafe.convert.sources.names import Input
from raysafe.corpus.request import Request
from raysafe.framing.ranges import packing_damage
from raysafe.messages import counted, listed
from raysafe.rotation import unpacked_path
from raysafe.stores.files import File
from raysafe.stores.stamps import inode_of
from raysafe.stores.store import Store

logger = logging.getLogger("raysafe")

QUIET_SECONDS = 2  # A cut file that has not changed for so long is no longer being written.


def hard_links(store: Store, inputs: Iterable[Input], evidence: Evidence) -> Iterator[str]:
    """The names of all links to a file but one.

    The one that stays is that of the file's source, or else a rotated name, which will last.
    """

    def rank(each: Input) -> tuple[bool, bool]:
        is_known = evidence.source_named(each) in evidence.sources_of_same_file(each)
        return not is_known, each.rotation is None

    by_file = defaultdict(list)
    for each in inputs:
        if inode_of(each.file.version) is not None:
            by_file[each.file.version, each.file.size].append(each)
    for links in (links for links in by_file.values() if len(links) > 1):
        first, *others = sorted(links, key=rank)
        target = store.real_path(first.file.path)  # Symbolic links to one blob are several files.
        yield from (each.name for each in others if store.real_path(each.file.path) != target)


def packed_copies(
    request: Request, inputs: Iterable[Input], unchanged: Collection[str], known: Collection[str]
) -> set[str]:
    """The names of the files whose text is also in a file of the same name under another codec.

    Of two such files, the one with more text stays. `unchanged` are the names of unchanged sources,
    and `known` those of unchanged twins.
    """
    by_path = defaultdict(list)
    for each in inputs:
        by_path[unpacked_path(each.path)].append(each)
    twins, pairs = set(), []
    for group in (group for group in by_path.values() if len(group) > 1):
        group.sort(key=lambda each: (each.name not in unchanged, len(each.path)))
        others = [each for each in group if each.name not in known] or group[:1]
        twins |= {each.name for each in group if each not in others}
        for first, second in combinations(others, 2):
            if second.name not in unchanged and first.path != second.path:
                pairs.append((first, second))
    files = [(first.file, second.file) for first, second in pairs]
    cut = []
    for (first, second), overlap in zip(
        pairs, for_each_file(request, overlap_of, files), strict=True
    ):
        if overlap is not None:
            twin = first if overlap.second_goes_on else second
            twins.add(twin.name)
            if overlap.is_cut:
                cut.append(twin.file)
    _warn_about_unfinished(cut)
    return twins


def still_being_packed(request: Request, inputs: Mapping[str, Input]) -> set[str]:
    """The names of rotated, compressed files that are cut only because they are being written."""
    store, now = request.location.store, time.time_ns()
    cut = []
    for each in inputs.values():
        is_fresh = abs(now - (each.file.mtime_ns or 0)) < QUIET_SECONDS * 10**9
        is_packed = unpacked_path(each.path) != each.path
        if each.file.is_closed and is_packed and is_fresh:
            damage = packing_damage(store, each.file, request.options)
            if damage is not None and damage.is_cut:
                cut.append(each)
    if cut:
        time.sleep(QUIET_SECONDS)
    growing = []
    for each in cut:
        later = store.find(each.file.path)
        if not isinstance(later, File) or later.size != each.file.size:
            growing.append(each)
    _warn_about_unfinished([each.file for each in growing])
    return {each.name for each in growing}


def _warn_about_unfinished(files: list[File]) -> None:
    if files:
        logger.warning(
            "Left out %s that seem to be still being compressed: %s",
            counted(len(files), "file"),
            listed((file.name for file in files), 3),
        )
