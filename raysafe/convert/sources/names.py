"""The names of a run's files. The manifest knows a name only by its id, which reveals no path."""

from collections.abc import Sequence
from typing import NamedTuple

from raysafe.rotation import Rotation, rotation_of
from raysafe.stores.files import File
from raysafe.stores.identity import file_id, id_of
from raysafe.stores.repeats import own_paths
from raysafe.stores.stamps import inode_of
from raysafe.stores.store import Store
from raysafe.write.manifest.entries import Inode, Manifest


class Input(NamedTuple):
    """One listed file or archive, with the name by which a source is known."""

    name: str  # The id of `path`.
    path: str  # Its own name, in the real path of its folder. A URL has no query here.
    target: str  # The id of what the path leads to. It differs from `name` for a symbolic link.
    file: File
    inode: Inode | None
    rotation: Rotation | None = None  # If its name is that of a rotated log.


def inputs_of(store: Store, files: Sequence[File], manifest: Manifest) -> dict[str, Input]:
    """By name. A file may be a rotated log by a live one that is listed, or is only known."""
    inputs = {}
    for file, path in zip(files, own_paths(store, files), strict=True):
        target, number = file_id(store, file), inode_of(file.version)
        name = id_of(path) if store.is_local else target
        inode = None if number is None else Inode(number, store.birth_ns(file))
        inputs[name] = Input(name, path, target, file, inode)
    names = {*inputs, *(source.name for source in manifest.sources.values())}
    return {
        name: each._replace(rotation=rotation_of(each.path, lambda path: id_of(path) in names))
        for name, each in inputs.items()
    }
