"""The `raysafe` command."""

import click

import raysafe
from raysafe.cli.check import check
from raysafe.cli.convert import convert
from raysafe.cli.head import head
from raysafe.cli.profile import profile
from raysafe.cli.schema import schema


@click.group(
    commands=[head, schema, profile, check, convert],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(raysafe.__version__, message="raysafe %(version)s")
def app() -> None:
    """Look at, check and convert JSON of any size. PATHS are files, folders, globs or URIs.

    Exit codes: 0 success, 1 bad data, 2 a wrong option or path, 130 interrupted.
    """


def main() -> None:
    app(prog_name="raysafe")
