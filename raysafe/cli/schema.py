"""`raysafe schema`"""

from collections.abc import Sequence
from typing import Any

import click

from raysafe.cli import flags
from raysafe.cli.output import show
from raysafe.cli.session import session
from raysafe.cli.tree import schema_tree
from raysafe.scan.schema_file import check_replaceable, save_schema
from raysafe.schema.saved import schema_to_dict


@click.command(cls=flags.Command)
@flags.paths
@click.option("--save", metavar="FILE", help="Save the schema here too.")
@flags.takes(*flags.INPUT, *flags.SKIPPING, *flags.TYPING, *flags.ADDING, *flags.STORED_SCANS)
@flags.partitions
@flags.address
@flags.workers
@flags.as_json
def schema(
    paths: Sequence[str],
    save: str | None,
    partitions: bool,
    address: str | None,
    workers: int | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Show the schema of JSON files.

    Beside each field that no one type holds, it says why that field is JSON text.

    \b
    Examples:
      raysafe schema corpus/
      raysafe schema corpus/ --save schema.json
    """
    with session(address, workers, hidden=["json_text"]) as this:
        if save is not None:
            check_replaceable(save)
        options = flags.options_from(given, on_mixed_types=given["on_mixed_types"] or "json")
        reader = this.reader(paths, options, partitions)
        if save is not None:
            save_schema(reader.schema, save)
    result = reader.report.to_dict() | {"schema": schema_to_dict(reader.schema)}
    show(as_json, result, schema_tree(reader.schema, reader.reasons) or "The input has no rows.")
