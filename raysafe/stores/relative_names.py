"""The names that files have below the folder that a user has named."""

import os
import re
from collections.abc import Iterable, Sequence

from raysafe.stores.files import File

_HOST = re.compile(r"^(https?://)[^/]*/")


def top_folder(paths: Sequence[str], files: Iterable[File]) -> str:
    """The deepest folder that holds all that `paths` name, with a slash at its end.

    It is "data/" for the folder "data", for the pattern "data/**/*.gz" and for the file
    "data/a.jsonl". It is empty if the files have no folder in common.
    """
    named = [f"{File(path, 0, None).name.rstrip('/')}/" for path in paths]
    names = [*named, *(file.stored.name for file in files)]
    shared = os.path.commonprefix(names)  # noqa: RUF071 (It is cut at a slash next.)
    folder, slash, _ = shared.rpartition("/")
    return "" if folder.endswith(":/") else folder + slash


def without_host(name: str) -> str:
    """URLs of several servers have no folder in common, so only their paths are their names."""
    return _HOST.sub("", name) if name.startswith("http") else name
