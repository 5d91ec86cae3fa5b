"""`read_remaining`: the inputs of a mirror that have no output yet, in rounds."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pyarrow import fs
from ray.data import Dataset

from raysafe.corpus.arguments import OPTION_NAMES, ReadOptions, require_known, shuffle_for
from raysafe.corpus.reader import open_reader
from raysafe.corpus.request import Request
from raysafe.corpus.row_options import row_options
from raysafe.options import choice, positive_int
from raysafe.policies import OnChangedSource, OnKnownText, Policies
from raysafe.ray_data.connect import ensure_ray
from raysafe.ray_data.datasource import (
    ray_request,
    rays_argument_names,
    source_of_round,
    to_dataset,
)
from raysafe.ray_data.mapper import cluster_cpus
from raysafe.read.plan import FILE, TEXT_BYTES
from raysafe.stores.files import File
from raysafe.stores.paths import PathLike, resolve_output
from raysafe.write.destinations.folder import Folder
from raysafe.write.formats.jsonl import JsonLines
from raysafe.write.mirror.inputs import listed_inputs, read_digests, scanned_inputs, with_versions
from raysafe.write.mirror.layout import NumberedRead
from raysafe.write.mirror.names import InputPlace
from raysafe.write.mirror.output import plan_for, save_record
from raysafe.write.mirror.planning import plan_mirror
from raysafe.write.mirror.record import MirrorRecord
from raysafe.write.mode import Mode

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ROUND_BYTES_PER_CPU = 2 << 30  # At 10 MB a second, a CPU takes three and a half minutes.


def read_remaining(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    round_bytes: int | None = None,
    on_changed_source: Literal["error", "replace", "keep"] = "error",
    on_known_text: Literal["error", "skip", "add"] = "error",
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
        on_changed_source: For an input that is not what its output was made of: "error", "replace"
            to read it again, or "keep" to take the output as it is.
        on_known_text: For a new input with the bytes of one that has gone: "error", "skip" it as
            renamed, or "add" it.
        out_filesystem: The filesystem of `out`, if its path does not say which. Default: the
            input's `filesystem`.
        **options: The options of `read_json`.

    Returns:
        One dataset for each round. All have the schema of the whole input, with `_row_id`.

    Raises:
        FileError: An input has changed, `out` is no mirror, or another write to it is running.
        DataError: An input may have been renamed.
        OptionError: The options differ from those of the mirror, two inputs would share an output,
            or `out` lies inside the input.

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
    policies = Policies(
        choice("on_changed_source", on_changed_source, OnChangedSource),
        choice("on_known_text", on_known_text, OnKnownText),
    )
    request = ray_request(paths, given)
    store, (output,), _ = resolve_output(out, out_filesystem, given.get("filesystem"))
    InputPlace.of(request.location).require_apart(store, output)
    files = request.list_files()
    left = _left(request, files, Folder(store, output, JsonLines(), is_mirror=True), policies)
    replaces = policies.on_changed_source is OnChangedSource.REPLACE
    return _rounds(request, files, left, round_bytes, given, store.real_path(output), replaces)


def _left(request: Request, files: list[File], folder: Folder, policies: Policies) -> list[int]:
    """The positions of the files to read. What is learnt of the others goes into the record."""
    versioned = with_versions(request, files)
    inputs = listed_inputs(request, versioned, row_options(request))
    digests = partial(read_digests, request, versioned)
    if folder.store.find(folder.path) == fs.FileType.NotFound:
        return plan_mirror(MirrorRecord(), inputs, policies, digests, folder.name).left
    with folder:
        plan = plan_for(folder, Mode.APPEND, inputs, policies, digests)
        save_record(folder, plan)
    return plan.left


def _rounds(
    request: Request,
    files: list[File],
    left: list[int],
    round_bytes: int | None,
    given: dict[str, Any],
    output: str,
    replaces_changed: bool,
) -> Iterator[Dataset]:
    """Each round has the schema and the row ids of the whole input."""
    if not left:
        return
    reader = open_reader(request, files)
    inputs = scanned_inputs(reader, row_options(request))
    ray_args = {name: value for name, value in given.items() if name not in OPTION_NAMES}
    ranges = reader.plan.ranges
    sizes = np.bincount(ranges[:, FILE], ranges[:, TEXT_BYTES], len(files))
    ensure_ray()
    while left:
        most = round_bytes or cluster_cpus() * _ROUND_BYTES_PER_CPU  # The cluster may have grown.
        count = max(int(np.cumsum(sizes[left]).searchsorted(most, "right")), 1)
        part = copy.copy(reader)
        part.plan = reader.plan.where(np.isin(ranges[:, FILE], left[:count]))
        numbered = NumberedRead.of(part, inputs, left[:count])
        numbered = replace(numbered, is_round=True, replaces_changed=replaces_changed)
        yield to_dataset(source_of_round(part, numbered, output, given.get("shuffle")), **ray_args)
        left = left[count:]
