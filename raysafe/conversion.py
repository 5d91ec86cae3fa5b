"""`raysafe.convert_json`: the `convert` command as a function."""

import contextlib
import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from raysafe.advice import cure, option
from raysafe.convert.outcome import Outcome
from raysafe.convert.run import convert
from raysafe.convert.target import Target
from raysafe.corpus.arguments import OPTION_NAMES, ReadOptions, request_for, require_known
from raysafe.errors import OptionError
from raysafe.options import choice, names_of, positive_int
from raysafe.policies import OnChangedSource, OnKnownText, Policies
from raysafe.stores.paths import PathLike, resolve_output
from raysafe.workers import Workers
from raysafe.write.outputs import OutputKind
from raysafe.write.staging import checked_limits

if TYPE_CHECKING:
    from typing_extensions import Unpack

# These steer a read into memory or choose among its files, which a conversion does not do.
_ONLY_FOR_READS = ("max_block_bytes", "shuffle", "include_row_id", "partition_filter")


def convert_json(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    to: Literal["parquet", "jsonl", "delta"] = "parquet",
    append: bool = False,
    overwrite: bool = False,
    partition_by: Sequence[str] | None = None,
    mirror: bool = False,
    compression: str | None = None,
    max_rows_per_file: int | None = None,
    max_bytes_per_file: int | None = None,
    on_changed_source: Literal["error", "replace", "keep"] | None = None,
    on_known_text: Literal["error", "skip", "add"] | None = None,
    out_filesystem: Any = None,
    workers: int | None = None,
    address: str | None = None,
    progress: bool = False,
    **options: "Unpack[ReadOptions]",
) -> Outcome:
    """Convert JSON files to Parquet, JSONL or a Delta table, as `raysafe convert` does.

    The output changes all at once or not at all. The function prints nothing: its warnings are in
    the result, and go to any handlers that the caller has given the logger "raysafe".

    Args:
        paths: A file, folder, glob, archive or URI, or a list of them on one filesystem.
        out: The output's folder, as a path or URI.
        to: "parquet", "jsonl" for the records as they were, or "delta".
        append: Convert only what is new since the last run, also in rotated logs.
        overwrite: Replace the data files in `out`. With `append`, start the folder afresh.
        partition_by: Columns whose values become `key=value` folders. "day(ts)", and year, month
            and hour, make such a column from a field that holds a time.
        mirror: Write one file for each input file, under its name. With `append`, only the inputs
            that the mirror's record does not have are converted.
        compression: The output's codec, such as "zstd", "gzip" or "none". Default: zstd for
            Parquet, and none for JSONL, except that a mirror keeps each input's codec.
        max_rows_per_file: No new file has more rows.
        max_bytes_per_file: No new JSONL file has more unpacked text. A Parquet file may pass this
            size by a quarter.
        on_changed_source: In an append, for a file that no longer holds what was converted:
            "error" (the default), "replace" its old rows, or "keep" them beside its new ones.
            In a mirror, "keep" leaves the output as it is.
        on_known_text: In an append, for converted text in a file that may or may not be its
            source: "error" (the default), "skip" that text, or "add" it again.
        out_filesystem: The filesystem of `out`, if its path does not say which. Default: the
            input's `filesystem`.
        workers: The most tasks at a time. Default: as many as the CPUs and the memory allow.
        address: A Ray cluster, such as "auto". Default: this machine, without Ray.
        progress: Show progress bars, on a terminal or in a notebook.
        **options: The options of `SafeJSONDatasource`, such as `on_bad_lines` or `index`, but for
            `max_block_bytes`, `shuffle`, `include_row_id` and `partition_filter`.

    Returns:
        The counts that the command prints.

    Raises:
        DataError: A line or a file is bad, or an append must ask which rows are new.
        SchemaError: Values conflict, and `on_mixed_types` does not say what to do.
        FileError: A file cannot be read or written, or `out` is not empty.
        OptionError: An argument is wrong, or differs from that of an earlier append.

    Examples:
        >>> raysafe.convert_json("corpus/", "converted/", append=True).rows
        2
        >>> raysafe.convert_json("corpus/", "converted/", append=True).rows
        0
    """
    require_known("convert_json", options, [n for n in OPTION_NAMES if n not in _ONLY_FOR_READS])
    for name, value in (("on_changed_source", on_changed_source), ("on_known_text", on_known_text)):
        if value is not None and not append:
            raise OptionError(f"{option(name)} needs {cure(append=True)}.")
    request = request_for(paths, options)
    target = Target(
        resolve_output(out, out_filesystem, options.get("filesystem")),
        choice("to", to, OutputKind),
        append,
        overwrite,
        names_of("partition_by", partition_by) if partition_by else (),
        uses_cluster=address is not None,
        policies=Policies(
            choice("on_changed_source", on_changed_source or "error", OnChangedSource),
            choice("on_known_text", on_known_text or "error", OnKnownText),
        ),
        compression=compression,
        limits=checked_limits(
            max_rows_per_file=max_rows_per_file, max_bytes_per_file=max_bytes_per_file
        ),
        is_mirror=mirror,
    )
    count = None if workers is None else positive_int("workers", workers)
    with _gathered_warnings() as warnings, Workers(address, count) as running:
        mapper = running.mapper(request.location.driver_only)
        outcome = convert(replace(request, mapper=mapper, shows_progress=progress), target)
    return replace(outcome, report=outcome.report.in_python(), warnings=warnings)


class _Gatherer(logging.Handler):
    """Keeps the warnings of one thread. While it is there, Python prints none by itself."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.messages.append(record.getMessage())


@contextlib.contextmanager
def _gathered_warnings() -> Iterator[list[str]]:
    logger, gatherer = logging.getLogger("raysafe"), _Gatherer()
    logger.addHandler(gatherer)
    try:
        yield gatherer.messages
    finally:
        logger.removeHandler(gatherer)
