"""What all commands share: logging, errors, and workers that start when needed."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raysafe.cli.flags import with_flags
from raysafe.cli.output import BAD_DATA, INTERRUPTED, USAGE, flush_warnings, stop
from raysafe.errors import DataError, RaySafeError, SchemaError
from raysafe.options import IN_PROCESS_BYTES, Options
from raysafe.tasks.machine import default_workers

if TYPE_CHECKING:  # pyarrow is imported only once the workers are starting.
    from raysafe.corpus.reader import Reader
    from raysafe.corpus.request import Request
    from raysafe.tasks.mapping import Mapper


class Session:
    """Runs one command's tasks: on the Ray cluster that it is given, or else on this machine."""

    def __init__(
        self, address: str | None, workers: int | None, stack: contextlib.ExitStack
    ) -> None:
        self._address = address or os.environ.get("RAY_ADDRESS")
        self._workers, self._stack = workers, stack
        self._has_ray = False
        self._local_map: Mapper | None = None
        if address is not None:
            self._use_ray()

    def request(self, paths: Sequence[str], options: Options, partitions: bool) -> Request:
        if not self._address and self._worker_count() > 1 and _looks_large(paths):
            from raysafe.tasks.pool import start_fork_server

            start_fork_server()  # Its imports run beside ours: a fifth of the time for 128 MB.
        from raysafe.corpus.request import Request
        from raysafe.read.columns import hive_partition
        from raysafe.stores.paths import resolve

        location = resolve(paths)
        mapper: Mapper = self._map_here
        if self._address:
            mapper = partial(self._map_on_ray, location.driver_only)
        return Request(location, options, mapper, hive_partition if partitions else None)

    def reader(self, paths: Sequence[str], options: Options, partitions: bool) -> Reader:
        request = self.request(paths, options, partitions)
        from raysafe.corpus.reader import open_reader

        return open_reader(request, request.list_files())

    def _worker_count(self) -> int:
        return self._workers or default_workers()

    def _map_here(self, work: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
        if self._local_map is None:
            self._local_map = map
            if (workers := self._worker_count()) > 1:
                from raysafe.tasks.pool import Pool

                self._local_map = self._stack.enter_context(contextlib.closing(Pool(workers))).map
        return self._local_map(work, tasks)

    def _map_on_ray(
        self, driver_only: bool, work: Callable[[Any], Any], tasks: Iterable[Any]
    ) -> Iterator[Any]:
        self._use_ray()
        from raysafe.ray_data.mapper import ray_map

        return ray_map(work, tasks, driver_only, most=self._workers)

    def _use_ray(self) -> None:
        if self._address and not self._has_ray:
            from raysafe.ray_data.connect import quiet_ray

            self._stack.enter_context(contextlib.redirect_stdout(sys.stderr))
            self._stack.enter_context(quiet_ray(self._address))
            self._has_ray = True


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
        with contextlib.ExitStack() as stack:
            yield Session(address, workers, stack)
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
