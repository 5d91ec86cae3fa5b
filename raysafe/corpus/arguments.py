"""From the keyword arguments of a reader to its request. `Corpus` and the datasource share this."""

import importlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from difflib import get_close_matches
from functools import partial
from typing import Any, Literal, NamedTuple, TypedDict

import pyarrow as pa

from raysafe.blocks.split import MAX_ARRAY_BYTES
from raysafe.corpus.request import Request
from raysafe.errors import ArgumentError, MissingFileError, OptionError
from raysafe.messages import counted, listed, printable
from raysafe.options import FieldName, MixedTypesName, Options, checked, one_of, positive_int
from raysafe.read.columns import HIVE_NULL, FolderValues, hive_partition
from raysafe.read.plan import Plan
from raysafe.stores.files import File
from raysafe.stores.paths import PathLike, resolve
from raysafe.unpack.codecs import SUFFIXES


class ReadOptions(TypedDict, total=False):
    """The options that every reader takes. `SafeJSONDatasource` describes each of them."""

    max_block_bytes: int | None
    max_row_bytes: int
    infer: Literal["full", "sample"]
    schema: pa.Schema | str | os.PathLike[str] | None
    schema_overrides: Mapping[Any, pa.DataType | str] | pa.Schema | None
    columns: Sequence[FieldName] | None
    max_struct_keys: int
    on_extra_fields: Literal["error", "ignore", "rescue"]
    on_mixed_types: MixedTypesName
    on_bad_lines: Literal["error", "skip"]
    bad_lines_path: PathLike | None
    max_bad_lines: int | None
    on_bad_files: Literal["error", "skip", "salvage"]
    growing: bool
    record_path: FieldName | None
    key_column: str | None
    encoding: str
    lines: bool
    scan_cache: bool
    index: PathLike | None
    filesystem: Any
    partitioning: Any
    partition_filter: Callable[[list[str]], list[str]] | None
    include_paths: bool | str
    include_line_numbers: bool
    include_record: bool | str
    include_row_id: bool | str
    ignore_missing_paths: bool
    file_extensions: Sequence[str] | None
    exclude: Sequence[str] | None
    shuffle: Any
    arrow_open_stream_args: Mapping[str, Any] | None


OPTION_NAMES = tuple(ReadOptions.__annotations__)


class Shuffle(NamedTuple):
    """A new order of the input for each pass over it."""

    of_ranges: bool  # Or else whole files are shuffled.
    config: Any = None  # Ray's `FileShuffleConfig`, which gives the seeds.

    def seed(self, number_of_pass: int) -> int | None:
        return None if self.config is None else self.config.get_seed(number_of_pass)

    def applied_to(self, plan: Plan, number_of_pass: int) -> Plan:
        seed = self.seed(number_of_pass)
        return plan.with_shuffled_ranges(seed) if self.of_ranges else plan.with_shuffled_files(seed)


def require_known(caller: str, given: Iterable[str], known: Sequence[str] = OPTION_NAMES) -> None:
    for name in given:
        if name not in known:
            guess = "".join(f" Did you mean {near}?" for near in get_close_matches(name, known, 1))
            raise ArgumentError(f"{caller} has no argument {printable(name)}.{guess}")


def request_for(
    paths: PathLike | Iterable[PathLike],
    given: Mapping[str, Any],
    retried_errors: Sequence[str] = (),
) -> Request:
    """Check the `ReadOptions` among `given`. The caller adds a map function to the result."""
    values = {each.name: given[each.name] for each in fields(Options) if each.name in given}
    values["compression"] = _compression_of(given.get("arrow_open_stream_args"))
    values["max_block_bytes"] = checked_block_limit(given.get("max_block_bytes"))
    options = checked(Options(**values))
    return Request(
        resolve(paths, given.get("filesystem"), retried_errors),
        options,
        parse_partition=_partition_parser(given.get("partitioning", "hive")),
        choose_files=partial(_filtered, given.get("partition_filter")),
    )


def shuffle_for(shuffle: Any) -> Shuffle | None:
    if hasattr(shuffle, "get_seed"):
        return Shuffle(getattr(shuffle, "small_chunks_shuffle", False), shuffle)
    one_of("shuffle", shuffle, (None, "files", "blocks"))
    return None if shuffle is None else Shuffle(of_ranges=shuffle == "blocks")


def checked_block_limit(max_block_bytes: int | None) -> int | None:
    if max_block_bytes is None:
        return None
    return min(positive_int("max_block_bytes", max_block_bytes), MAX_ARRAY_BYTES)


def _compression_of(open_stream_args: Mapping[str, Any] | None) -> str | None:
    """The codec named in `arrow_open_stream_args`. `buffer_size` has no effect here."""
    arguments = dict(open_stream_args or {})
    if unknown := arguments.keys() - {"compression", "buffer_size"}:
        raise OptionError(f"arrow_open_stream_args has unknown keys: {listed(sorted(unknown))}.")
    codec = arguments.get("compression")
    codec = codec.lower() if isinstance(codec, str) else codec
    one_of("compression", codec, (None, "detect", "none", *SUFFIXES))
    return None if codec == "detect" else codec


def _filtered(partition_filter: Any, files: list[File]) -> list[File]:
    if partition_filter is None or not files:
        return files
    kept = set(partition_filter([file.name for file in files]))
    if not kept:
        found = f"{counted(len(files), 'file')}: {listed((f.name for f in files), 3)}"
        raise MissingFileError(f"partition_filter leaves none of {found}.")
    return [file for file in files if file.name in kept]


def _partition_parser(partitioning: Any) -> Callable[[str], FolderValues] | None:
    if partitioning is None:
        return None
    if isinstance(partitioning, str) and partitioning == "hive":
        return hive_partition
    # A user who has Ray's `Partitioning` has imported Ray, and its parser stands beside it.
    module = importlib.import_module(type(partitioning).__module__)
    if not isinstance(partitioning, getattr(module, "Partitioning", ())):
        shown = printable(repr(partitioning))
        raise OptionError(f'partitioning must be "hive", a Ray Partitioning or None, not {shown}.')
    return partial(_parse_as_ray, module.PathPartitionParser, partitioning)


def _parse_as_ray(parser: Any, partitioning: Any, path: str) -> FolderValues:
    """Ray's parser takes Hive's name for null as a value, so such folders are read apart."""
    if HIVE_NULL not in path:
        return parser(partitioning)(path)
    texts = parser(replace(partitioning, field_types=None))(path)
    nulls = {key: None for key, value in texts.items() if value in (HIVE_NULL, None)}
    given = partitioning.field_types or {}
    types = {key: kind for key, kind in given.items() if key not in nulls}
    return {**parser(replace(partitioning, field_types=types))(path), **nulls}
