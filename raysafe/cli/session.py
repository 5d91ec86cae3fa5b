"""What all commands share: logging, exit codes, output, and a Ray that starts only when needed."""

import contextlib
import json
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import click

from raysafe.cli.flags import with_flags
from raysafe.corpus import Corpus, Request
from raysafe.errors import DataError, RaySafeError, SchemaError
from raysafe.io.paths import resolve
from raysafe.messages import printable
from raysafe.options import Options
from raysafe.read.columns import hive_partition

BAD_DATA, USAGE, INTERRUPTED = 1, 2, 130


class Session:
    def __init__(self, address: str | None, stack: contextlib.ExitStack) -> None:
        self.address, self._stack, self._has_ray = address, stack, False
        if address is not None:
            self._use_ray()

    def request(self, paths: Sequence[str], options: Options, partitions: bool) -> Request:
        location = resolve(paths)

        def mapper(work: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
            self._use_ray()
            from raysafe.ray_data.mapper import ray_map

            return ray_map(work, tasks, location.driver_only)

        return Request(location, options, mapper, hive_partition if partitions else None)

    def corpus(self, paths: Sequence[str], options: Options, partitions: bool) -> Corpus:
        request = self.request(paths, options, partitions)
        return Corpus(request, request.list_files())

    def _use_ray(self) -> None:
        if not self._has_ray:
            from raysafe.ray_data.connect import quiet_ray

            self._stack.enter_context(contextlib.redirect_stdout(sys.stderr))
            self._stack.enter_context(quiet_ray(self.address or os.environ.get("RAY_ADDRESS")))
            self._has_ray = True


class _WithFlags(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return with_flags(super().format(record))


@contextlib.contextmanager
def session(address: str | None = None, hidden: Collection[str] = ()) -> Iterator[Session]:
    """Keep standard output for the result, and turn a user's mistake into a message.

    `hidden` are the topics of warnings that the result repeats.
    """
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_WithFlags())
    handler.addFilter(lambda record: getattr(record, "topic", None) not in hidden)
    logging.getLogger("raysafe").addHandler(handler)
    try:
        with contextlib.ExitStack() as stack:
            yield Session(address, stack)
    except RaySafeError as error:
        lines = (printable(line, 2000) for line in with_flags(str(error)).split("\n"))
        click.echo("error: " + "\n".join(lines), err=True)
        raise SystemExit(
            BAD_DATA if isinstance(error, DataError | SchemaError) else USAGE
        ) from None
    except KeyboardInterrupt:
        click.echo("interrupted", err=True)
        raise SystemExit(INTERRUPTED) from None
    finally:
        logging.getLogger("raysafe").removeHandler(handler)


def show(as_json: bool, result: dict[str, Any], text: str) -> None:
    click.echo(json.dumps(result, indent=2).replace("\x7f", "\\u007f") if as_json else text)
