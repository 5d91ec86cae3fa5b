"""The `raysafe` command."""

import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Iterator, Mapping

import click

import raysafe
from raysafe.cli.output import printing
from raysafe.tasks.pool import choose_fork_server

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class _Commands(Mapping[str, click.Command]):
    """Each is imported when it is asked for, so that `convert` can start its workers first."""

    _NAMES = ("head", "schema", "profile", "check", "index", "convert")

    def __getitem__(self, name: str) -> click.Command:
        if name not in self._NAMES:
            raise KeyError(name)
        return getattr(importlib.import_module(f"raysafe.cli.{name}"), name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._NAMES)

    def __len__(self) -> int:
        return len(self._NAMES)


class _Group(click.Group):
    """click itself prints help and the version, and would exit with 1 for a closed pipe."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with printing():
            return super().parse_args(ctx, args)
        ctx.exit()

    def invoke(self, ctx: click.Context) -> None:
        with printing():
            super().invoke(ctx)


@click.group(
    cls=_Group,
    commands=_Commands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(raysafe.__version__, message="raysafe %(version)s")
def app() -> None:
    """Look at, check and convert JSON files of any size.

    \b
    Examples:
      raysafe profile corpus/
      raysafe convert corpus/ parquet/

    Each command takes PATHS, which are files, folders, globs or URIs.

    Exit codes: 0 success, 1 bad data, 2 a wrong option or path or a failed write, 130 interrupted.
    """


def main() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # It was closed before the command began.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Python's collector would walk all that is imported, time and again and once more at the exit.
    # Sparing it that saves a fifth of the time for a small input.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    choose_fork_server()
    app(prog_name="raysafe")
