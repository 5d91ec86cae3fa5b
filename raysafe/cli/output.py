"""The command's two streams, and its exit codes."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from typing import IO, Any, NoReturn

import click

from raysafe.errors import RaySafeError
from raysafe.messages import printable

BAD_DATA, USAGE, INTERRUPTED = 1, 2, 130


def show(as_json: bool, result: dict[str, Any], text: str) -> None:
    with printing():
        click.echo(json.dumps(result, indent=2).replace("\x7f", "\\u007f") if as_json else text)


@contextlib.contextmanager
def printing() -> Iterator[None]:
    """A reader that has seen enough, such as `head`, is no failure. A full disk is one."""
    try:
        yield
    except BrokenPipeError:
        silence(sys.stdout)
    except OSError as error:
        if isinstance(error, RaySafeError):
            raise
        silence(sys.stdout)
        stop(USAGE, f"error: Cannot write to standard output: {error}")


def stop(code: int, message: str) -> NoReturn:
    try:
        click.echo("\n".join(printable(line, len(line)) for line in message.split("\n")), err=True)
    except OSError:
        silence(sys.stderr)
    raise SystemExit(code) from None


def silence(stream: IO[str]) -> None:
    """Python would try a failed stream again as it exits, and then change the exit code."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def flush_warnings() -> None:
    """`logging` passes over a failed write, but leaves the text in the stream's buffer."""
    try:
        sys.stderr.flush()
    except OSError:
        silence(sys.stderr)
