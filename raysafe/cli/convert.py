"""`raysafe convert`"""

from collections.abc import Sequence
from typing import Any

import click

from raysafe.cli import flags
from raysafe.cli.output import show
from raysafe.cli.session import session, start_workers_early
from raysafe.policies import OnChangedSource, OnKnownText
from raysafe.write.outputs import OutputKind


@click.command(cls=flags.Command)
@flags.paths
@click.argument("out")
@click.option("--append", is_flag=True, help="Convert only what is new, also in rotated logs.")
@click.option(
    "--on-changed-source",
    type=click.Choice([each.value for each in OnChangedSource]),
    help="With --append, for a file that no longer holds what was converted. Default: error.",
)
@click.option(
    "--on-known-text",
    type=click.Choice([each.value for each in OnKnownText]),
    help="With --append, for converted text in a file that may or may not be its source. "
    "Default: error.",
)
@click.option(
    "--overwrite",
    is_flag=True,
    help="Replace the data files in OUT, and lose any row that is not in this input. "
    "With --append, start a folder afresh.",
)
@click.option(
    "--to",
    type=click.Choice([each.value for each in OutputKind]),
    default="parquet",
    help="jsonl writes the records as they were. delta writes a table that can be read meanwhile.",
)
@click.option(
    "--compression",
    metavar="CODEC",
    help="Of the output, such as zstd, gzip or none. Default: zstd for Parquet, none for JSONL.",
)
@click.option(
    "--partition-by",
    multiple=True,
    metavar="COLUMN",
    help="Write key=value folders. Also year(FIELD), month, day or hour. Repeatable.",
)
@click.option(
    "--mirror", is_flag=True, help="Write one file for each input file, under the input's name."
)
@click.option("--max-rows-per-file", type=click.IntRange(1), help="No new file has more rows.")
@click.option(
    "--max-bytes-per-file",
    type=click.IntRange(1),
    help="No new JSONL file has more unpacked text. Parquet may pass it by one row group.",
)
@flags.takes(
    *flags.INPUT,
    *flags.SKIPPING,
    *flags.KEEPING,
    "schema",
    *flags.TYPING,
    *flags.ADDING,
    *flags.STORED_SCANS,
)
@flags.partitions
@flags.address
@flags.workers
@flags.as_json
def convert(
    paths: Sequence[str],
    out: str,
    partitions: bool,
    address: str | None,
    workers: int | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Write Parquet files of one schema, and then _SUCCESS, to the folder OUT. Or see --to."""
    with session():
        start_workers_early(paths, address, workers)
        from raysafe.conversion import convert_json

        done = convert_json(
            paths,
            out,
            partitioning="hive" if partitions else None,
            address=address,
            workers=workers,
            progress=True,
            **flags.arguments_from(given),
        )
    show(as_json, done.to_dict(), str(done))
