"""`raysafe convert`"""

from collections.abc import Sequence
from typing import Any

import click

from raysafe.cli import flags
from raysafe.cli.output import show
from raysafe.cli.session import session
from raysafe.messages import counted, printable


@click.command(cls=flags.Command)
@flags.paths
@click.argument("out")
@click.option("--append", is_flag=True, help="Convert only the files that are new or changed.")
@click.option(
    "--overwrite",
    is_flag=True,
    help="Replace the data files in OUT. With --append, start a folder afresh.",
)
@click.option(
    "--to",
    type=click.Choice(["parquet", "jsonl"]),
    default="parquet",
    help="jsonl writes the records as they were.",
)
@click.option(
    "--partition-by", multiple=True, metavar="COLUMN", help="Write key=value folders. Repeatable."
)
@flags.takes(
    *flags.INPUT,
    *flags.SKIPPING,
    *flags.KEEPING,
    "schema",
    *flags.TYPING,
    *flags.ADDING,
    "scan_cache",
)
@flags.partitions
@flags.address
@flags.workers
@flags.as_json
def convert(
    paths: Sequence[str],
    out: str,
    append: bool,
    overwrite: bool,
    to: str,
    partition_by: Sequence[str],
    partitions: bool,
    address: str | None,
    workers: int | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Write Parquet files of one schema to the folder OUT. When finished, it holds _SUCCESS."""
    with session(address, workers) as this:
        request = this.request(paths, flags.options_from(given), partitions)
        from raysafe.blocks.fields import path_text
        from raysafe.convert.run import convert as run
        from raysafe.convert.target import Target
        from raysafe.stores.paths import resolve

        location = resolve([out])
        names = tuple(dict.fromkeys(partition_by))
        target = Target(location, to, append, overwrite, names, uses_cluster=address is not None)
        done = run(request, target)
    files = counted(done.files, f"{target.format.title} file")
    text = [f"Wrote {counted(done.rows, 'row')} to {files} in {printable(location.paths[0])}"]
    if append:
        text.append(
            f"Sources: {done.new_sources:,} new, {done.replaced_sources:,} changed, "
            f"{done.unchanged_sources:,} unchanged. "
            f"Rewrote {counted(done.rewritten_files, 'older file')}."
        )
    changes = [
        {"path": path_text(p), "from": a, "to": b} for p, (a, b) in done.changed_fields.items()
    ]
    for change in changes:
        how = f"changed from {change['from']} to" if change["from"] else "is new, as"
        text.append(printable(f"Field '{change['path']}' {how} {change['to']}."))
    counts = ("new_sources", "replaced_sources", "unchanged_sources", "rewritten_files")
    result = {"rows": done.rows, "output_files": done.files, "changed_fields": changes}
    result |= {name: getattr(done, name) for name in counts}
    show(as_json, done.report.to_dict() | result, "\n".join(text))
