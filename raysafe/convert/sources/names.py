"""The names of a run's files. The manifest knows a name only by its id, which reveals no path."""

import base64
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from raysafe.rotation import Rotation, rotation_of
from raysafe.stores.files import File
from raysafe.stores.identity import file_id, id_of
from raysafe.stores.repeats import own_paths
from raysafe.stores.store import Store
from raysafe.write.manifest.entries import Manifest, Source

_SEALED_PARTS = 3  # Of a path: the file's name, and the two folders above it.


class Input(NamedTuple):
    """One listed file or archive, with the name by which a source is known."""

    name: str  # The id of `path`.
    path: str  # The one spelling that all paths to the file share. A URL has no query here.
    file: File
    rotation: Rotation | None = None  # If its name is that of a rotated log.


def inputs_of(store: Store, files: Sequence[File]) -> dict[str, Input]:
    """By name. The first link to a file has that file's name, and any further one has its own."""
    inputs: dict[str, Input] = {}
    for file, own_path in zip(files, own_paths(store, files), strict=True):
        each = Input(file_id(store, file), store.real_path(file.name), file)
        if each.name in inputs:
            each = Input(id_of(own_path), own_path, file)
        inputs[each.name] = each
    return inputs


def with_rotations(inputs: dict[str, Input], manifest: Manifest) -> dict[str, Input]:
    """The inputs, of which the rotated logs now say so. A live log may be listed or only known."""
    known_names = {source.name for source in manifest.sources.values()}

    def exists(path: str) -> bool:
        name = id_of(path)
        return name in inputs or name in known_names

    return {
        name: each._replace(rotation=rotation_of(each.path, exists))
        for name, each in inputs.items()
    }


def sealed(path: str, source_id: str, head: bytes) -> str:
    """The end of a source's path, in a form that takes the first bytes of its text to read.

    A message must name a source that has gone only when another file starts with its text. So the
    manifest can serve that message and still show no path to whoever opens it.
    """
    ending = "/".join(path.split("/")[-_SEALED_PARTS:]).encode(errors="surrogateescape")
    return base64.b64encode(_masked(ending, source_id, head)).decode()


def last_path(source_id: str, source: Source, head: bytes, near: str) -> str | None:
    """The path under which a source was last seen, or its end. None if that was not noted.

    `head` is the start of the source's text. The rest of the path is looked for above `near`.
    """
    if source.sealed_name is None:
        return None
    data = _masked(base64.b64decode(source.sealed_name), source_id, head)
    ending, parts = data.decode(errors="surrogateescape"), near.split("/")
    paths = ("/".join([*parts[:count], ending]) for count in range(len(parts)))
    return next((path for path in paths if id_of(path) == source.name), ending)


def _masked(data: bytes, source_id: str, head: bytes) -> bytes:
    """Masking twice gives the data back."""
    mask = hashlib.shake_128(source_id.encode() + head).digest(len(data))
    return bytes(a ^ b for a, b in zip(data, mask, strict=True))
