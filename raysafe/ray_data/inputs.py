"""Ray's own file arguments: filesystems, partitions and stream options."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ray.data import DataContext
from ray.data.datasource import Partitioning, PathPartitionParser

from raysafe.errors import MissingFileError, OptionError
from raysafe.messages import counted, listed, printable
from raysafe.options import one_of
from raysafe.read.columns import HIVE_NULL, FolderValues
from raysafe.stores.files import File
from raysafe.stores.paths import Location, PathLike, resolve
from raysafe.unpack.codecs import SUFFIXES


def locate(paths: PathLike | Iterable[PathLike], filesystem: Any) -> Location:
    return resolve(paths, filesystem, DataContext.get_current().retried_io_errors)


def compression_of(open_stream_args: Mapping[str, Any] | None) -> str | None:
    """The codec named in `arrow_open_stream_args`. `buffer_size` has no effect here."""
    arguments = dict(open_stream_args or {})
    if unknown := arguments.keys() - {"compression", "buffer_size"}:
        raise OptionError(f"arrow_open_stream_args has unknown keys: {listed(sorted(unknown))}.")
    codec = arguments.get("compression")
    codec = codec.lower() if isinstance(codec, str) else codec
    one_of("compression", codec, (None, "detect", "none", *SUFFIXES))
    return None if codec == "detect" else codec


def filtered(files: list[File], partition_filter: Any) -> list[File]:
    if partition_filter is None:
        return files
    kept = set(partition_filter([file.name for file in files]))
    if not kept:
        found = f"{counted(len(files), 'file')}: {listed((f.name for f in files), 3)}"
        raise MissingFileError(f"partition_filter leaves none of {found}.")
    return [file for file in files if file.name in kept]


def partition_parser(partitioning: Partitioning | None) -> Callable[[str], FolderValues] | None:
    if partitioning is None:
        return None
    if not isinstance(partitioning, Partitioning):
        shown = printable(repr(partitioning))
        raise OptionError(f"partitioning must be a Ray Partitioning or None, not {shown}.")
    return partial(_partition, partitioning)


def _partition(partitioning: Partitioning, path: str) -> FolderValues:
    if HIVE_NULL not in path:
        return PathPartitionParser(partitioning)(path)
    texts = PathPartitionParser(replace(partitioning, field_types=None))(path)
    nulls = {key: None for key, value in texts.items() if value in (HIVE_NULL, None)}
    given = partitioning.field_types or {}
    types = {key: kind for key, kind in given.items() if key not in nulls}
    return {**PathPartitionParser(replace(partitioning, field_types=types))(path), **nulls}
