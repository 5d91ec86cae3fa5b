"""The `raysafe` command."""

import importlib
from collections.abc import Iterator, Mapping

import click

import raysafe


class _Commands(Mapping[str, click.Command]):
    """Each is imported when it is asked for, so that `convert` can start its workers first."""

    _NAMES = ("head", "schema", "profile", "check", "convert")

    def __getitem__(self, name: str) -> click.Command:
        if name not in self._NAMES:
            raise KeyError(name)
        return getattr(importlib.import_module(f"raysafe.cli.{name}"), name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._NAMES)

    def __len__(self) -> int:
        return len(self._NAMES)


@click.group(
    commands=_Commands(),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(raysafe.__version__, message="raysafe %(version)s")
def app() -> None:
    """Look at, check and convert JSON of any size. PATHS are files, folders, globs or URIs.

    Exit codes: 0 success, 1 bad data, 2 a wrong option or path, 130 interrupted.
    """


def main() -> None:
    app(prog_name="raysafe")
