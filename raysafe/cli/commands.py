"""The `raysafe` command."""

from typing import Annotated

import typer

import raysafe
from raysafe.cli.check import check
from raysafe.cli.convert import convert
from raysafe.cli.head import head
from raysafe.cli.profile import profile
from raysafe.cli.schema import schema

app = typer.Typer(
    help="Look at, check and convert JSON of any size.\n\n"
    "Exit codes: 0 success, 1 bad data, 2 a wrong option or path, 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (head, schema, profile, check, convert):
    app.command()(_command)


@app.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        typer.echo(f"raysafe {raysafe.__version__}")
        raise typer.Exit


def main() -> None:
    app(prog_name="raysafe")
