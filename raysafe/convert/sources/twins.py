"""Find the files that only repeat another file of their folder, and so must add no rows.

A *twin* is a hard link, or a copy under the same name with or without a codec's suffix. Docker
leaves `app.log.1` beside `app.log.1.gz` for a while, and `rotatelogs -L` links `app.log` to the
file of the day.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import combinations

from raysafe.convert.sources.evidence import Evidence
from raysafe.convert.sources.names import Input
from raysafe.rotation import unpacked_path


def hard_links(inputs: Iterable[Input], evidence: Evidence) -> Iterator[str]:
    """The names of all links to a file but one.

    The one that stays is that of the file's source, or else a rotated name, which will last.
    Symbolic links to one blob are several files.
    """

    def rank(each: Input) -> tuple[bool, bool]:
        is_known = evidence.source_named(each) in evidence.sources_of_same_file(each)
        return not is_known, each.rotation is None

    by_file = defaultdict(list)
    for each in inputs:
        if each.inode is not None and each.name == each.target:
            by_file[posixpath.dirname(each.path), each.inode].append(each)
    for links in by_file.values():
        yield from (each.name for each in sorted(links, key=rank)[1:])


def packed_pairs(
    inputs: Iterable[Input], unchanged: Collection[str], known_twins: Collection[str]
) -> list[tuple[Input, Input]]:
    """The files to compare, since their names differ only by a codec's suffix."""
    by_path = defaultdict(list)
    for each in inputs:
        if each.name not in known_twins:
            by_path[unpacked_path(each.path)].append(each)
    pairs = []
    for group in by_path.values():
        group.sort(key=lambda each: (each.name not in unchanged, len(each.path)))
        for first, second in combinations(group, 2):
            if second.name not in unchanged and first.path != second.path:
                pairs.append((first, second))
    return pairs
