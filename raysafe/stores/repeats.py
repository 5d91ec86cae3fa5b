"""Leave out the further paths to a file, so that it is read once however often it is named."""

import logging
import posixpath
from collections import Counter
from collections.abc import Sequence
from functools import cache

from raysafe.messages import counted, listed
from raysafe.stores.files import File
from raysafe.stores.identity import file_id
from raysafe.stores.stamps import inode_of
from raysafe.stores.store import Store

logger = logging.getLogger("raysafe")


def each_once(store: Store, files: Sequence[File]) -> list[File]:
    """The files without second spellings, and without symbolic links to a listed file.

    Several links to one file that is not itself listed stay several files. That is how a store of
    blobs, such as Hugging Face's cache, holds two files that are alike.
    """
    places = own_paths(store, files) if store.is_local else [file_id(store, f) for f in files]
    all_places, inodes = set(places), Counter(inode_of(file.version) for file in files)

    def is_link_to_listed_file(file: File, place: str) -> bool:
        if not store.is_local or inodes[inode_of(file.version)] == 1:
            return False
        target = store.real_path(file.path)
        return target != place and target in all_places

    kept: dict[str, File] = {}
    repeats = []
    for file, place in zip(files, places, strict=True):
        if place in kept or is_link_to_listed_file(file, place):
            repeats.append(file.name)
        else:
            kept[place] = file
    if repeats:
        count = counted(len(repeats), "further path")
        logger.warning("Left out %s to files that are read anyway: %s", count, listed(repeats, 3))
    return list(kept.values())


def own_paths(store: Store, files: Sequence[File]) -> list[str]:
    """For each file, the real path of its folder and its own name, also if it is a link."""
    real_path = cache(store.real_path)
    parts = (posixpath.split(file.name) for file in files)
    return [posixpath.join(real_path(folder), name) for folder, name in parts]
