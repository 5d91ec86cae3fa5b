"""Choose the small files of a partition that are worth joining."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from raysafe.write.files import DataFile

FEWEST_JOINED = 4
_TINY_BYTES = 1 << 20  # Rewriting so little costs less than having another file.
_SMALL_BYTES = 8 << 20
_JOINED_BYTES = 64 << 20


def groups_to_join(files: Mapping[str, DataFile], folders: Collection[str]) -> Iterator[list[str]]:
    """Names of files in these partitions, in the order of `files`."""
    by_folder = defaultdict(list)
    for name, file in files.items():
        is_traced = bool(file.runs) and all(run.rows for run in file.runs)
        if file.partition.folder in folders and file.size < _SMALL_BYTES and is_traced:
            by_folder[file.partition.folder].append(name)
    for names in by_folder.values():
        sizes = {name: files[name].size for name in names}
        while len(chosen := _of_like_size(sizes)) >= FEWEST_JOINED:
            yield [name for name in names if name in chosen]
            sizes = {name: size for name, size in sizes.items() if name not in chosen}


def _of_like_size(sizes: dict[str, int]) -> set[str]:
    """The smallest files, up to the last that is tiny or no larger than all before it together.

    A row's file so at least doubles each time that it is rewritten, which is therefore rare.
    """
    names = sorted(sizes, key=sizes.__getitem__)
    total = count = 0
    for at, name in enumerate(names):
        if total + sizes[name] > _JOINED_BYTES:
            break
        if sizes[name] <= max(total, _TINY_BYTES):
            count = at + 1
        total += sizes[name]
    return set(names[:count])
