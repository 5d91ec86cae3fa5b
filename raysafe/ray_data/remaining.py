"""`read_remaining`: the inputs of a mirror that have no output yet, in rounds."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from ray.data import Dataset

from raysafe.corpus.arguments import OPTION_NAMES, ReadOptions, require_known, shuffle_for
from raysafe.corpus.reader import open_reader
from raysafe.corpus.request import Request
from raysafe.options import positive_int
from raysafe.ray_data.connect import ensure_ray
from raysafe.ray_data.datasource import (
    ray_request,
    rays_argument_names,
    source_of_files,
    to_dataset,
)
from raysafe.ray_data.mapper import cluster_cpus
from raysafe.read.plan import FILE, TEXT_BYTES
from raysafe.stores.files import File
from raysafe.stores.paths import PathLike, resolve_output
from raysafe.write.destinations.folder import finish_killed_writes
from raysafe.write.formats.jsonl import JsonLines
from raysafe.write.mirror.names import InputPlace, relative_names, remaining, require_own_names

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ROUND_BYTES_PER_CPU = 2 << 30  # At 10 MB a second, a CPU takes three and a half minutes.


def read_remaining(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    round_bytes: int | None = None,
    out_filesystem: Any = None,
    **options: "Unpack[ReadOptions]",
) -> Iterator[Dataset]:
    """Read the input files that have no file in the mirror `out` yet, some at a time.

    Write each dataset to `out` with `mirror=True, mode="append"`. A job that is killed then loses
    one round at most, and a rerun does only what is left. A step such as `drop_duplicates` sees
    the rows of one round only.

    Args:
        paths: A file, folder, glob, archive or URI, or a list of them on one filesystem.
        out: The folder of the mirror, as a path or URI.
        round_bytes: The most unpacked text in one round. A larger file is a round of its own.
            Default: 2 GiB for each CPU of the cluster.
        out_filesystem: The filesystem of `out`, if its path does not say which. Default: the
            input's `filesystem`.
        **options: The options of `read_json`.

    Returns:
        One dataset for each round. All have the schema of the whole input, with `_row_id`.

    Raises:
        FileError: An input is newer than its output, or another write to `out` is running.
        OptionError: Two inputs would share an output, or `out` lies inside the input.

    Examples:
        >>> for ds in raysafe.read_remaining("corpus/", "clean/"):
        ...     kept = raysafe.filter(ds, lambda row: len(row["text"]) > 5)
        ...     raysafe.write_json(kept, "clean/", mirror=True, mode="append")
        >>> list(raysafe.read_remaining("corpus/", "clean/"))
        []
    """
    require_known("read_remaining", options, [*OPTION_NAMES, *rays_argument_names()])
    given: dict[str, Any] = {**options, "include_row_id": options.get("include_row_id") or True}
    if round_bytes is not None:
        positive_int("round_bytes", round_bytes)
    shuffle_for(given.get("shuffle"))
    request = ray_request(paths, given)
    store, (output,), _ = resolve_output(out, out_filesystem, given.get("filesystem"))
    InputPlace.of(request.location).require_apart(store, output)
    files = request.list_files()
    names = relative_names(request.location, files)
    require_own_names(names)
    finish_killed_writes(store, output, JsonLines())
    return _rounds(request, files, remaining(files, names, store, output), round_bytes, given)


def _rounds(
    request: Request,
    files: list[File],
    left: list[int],
    round_bytes: int | None,
    given: dict[str, Any],
) -> Iterator[Dataset]:
    """`left` are the positions of the files to read."""
    if not left:
        return
    reader = open_reader(request, files)
    ray_args = {name: value for name, value in given.items() if name not in OPTION_NAMES}
    ranges = reader.plan.ranges
    sizes = np.bincount(ranges[:, FILE], ranges[:, TEXT_BYTES], len(files))
    ensure_ray()
    while left:
        most = round_bytes or cluster_cpus() * _ROUND_BYTES_PER_CPU  # The cluster may have grown.
        count = max(int(np.cumsum(sizes[left]).searchsorted(most, "right")), 1)
        yield to_dataset(source_of_files(reader, left[:count], given.get("shuffle")), **ray_args)
        left = left[count:]
