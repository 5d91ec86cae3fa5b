"""What all commands share: logging, errors, and workers that start when needed."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from raysafe.cli.flags import with_flags
from raysafe.cli.output import BAD_DATA, INTERRUPTED, USAGE, flush_warnings, stop
from raysafe.errors import DataError, RaySafeError, SchemaError
from raysafe.options import IN_PROCESS_BYTES, Options
from raysafe.tasks.machine import default_workers
from raysafe.tasks.pool import start_fork_server
from raysafe.workers import Workers, cluster_address

if TYPE_CHECKING:  # pyarrow is imported only once the workers are starting.
    from raysafe.corpus.reader import Reader
    from raysafe.corpus.request import Request


class Session:
    """Gives one command its requests and readers, with their tasks run by `workers`."""

    def __init__(self, workers: Workers, address: str | None, count: int | None) -> None:
        self._workers, self._address, self._count = workers, address, count

    def request(self, paths: Sequence[str], options: Options, partitions: bool) -> Request:
        start_workers_early(paths, self._address, self._count)
        from raysafe.corpus.request import Request
        from raysafe.read.columns import hive_partition
        from raysafe.stores.paths import resolve

        location = resolve(paths)
        mapper = self._workers.mapper(location.driver_only)
        return Request(location, options, mapper, hive_partition if partitions else None)

    def reader(self, paths: Sequence[str], options: Options, partitions: bool) -> Reader:
        request = self.request(paths, options, partitions)
        from raysafe.corpus.reader import open_reader

        return open_reader(request, request.list_files())


def start_workers_early(paths: Sequence[str], address: str | None, count: int | None) -> None:
    """The workers' imports then run beside ours, which saves a fifth of the time for 128 MB."""
    if not cluster_address(address) and (count or default_workers()) > 1 and _looks_large(paths):
        start_fork_server()


def _looks_large(paths: Sequence[str]) -> bool:
    """A quick guess from the first local files. A wrong one costs only a little time."""
    files = (file for path in paths for file in chain([Path(path)], Path(path).glob("*")))
    with contextlib.suppress(OSError, ValueError):
        return sum(file.stat().st_size for file in islice(files, 100)) > IN_PROCESS_BYTES
    return False


class _WithFlags(logging.Formatter):
    """A log format that spells options as the command's flags."""

    def format(self, record: logging.LogRecord) -> str:
        return with_flags(getattr(record, "template", record.getMessage()))


@contextlib.contextmanager
def session(
    address: str | None = None, workers: int | None = None, hidden: Collection[str] = ()
) -> Iterator[Session]:
    """Keep standard output for the result, and turn a user's mistake into a message.

    `hidden` are the topics of warnings that the result repeats.
    """
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_WithFlags())
    handler.addFilter(lambda record: getattr(record, "topic", None) not in hidden)
    logging.getLogger("raysafe").addHandler(handler)
    try:
        with Workers(address, workers) as running:
            yield Session(running, address, workers)
    except RaySafeError as error:
        code = BAD_DATA if isinstance(error, DataError | SchemaError) else USAGE
        stop(code, f"error: {with_flags(error.template)}")
    except OSError as error:
        stop(USAGE, f"error: {error}")
    except UnicodeEncodeError as error:  # Python hands on the bytes of such an argument.
        stop(USAGE, f"error: {error.object!a} is not UTF-8. Give it another name.")
    except KeyboardInterrupt:
        stop(INTERRUPTED, "interrupted")
    finally:
        logging.getLogger("raysafe").removeHandler(handler)
        flush_warnings()
