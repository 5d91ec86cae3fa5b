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
    help="If a file no longer holds what was converted of it: stop, replace its old rows, or keep "
    "them. Default: error.",
)
@click.option(
    "--on-known-text",
    type=click.Choice([each.value for each in OnKnownText]),
    help="If a file repeats converted text, and may or may not be the same file: stop, skip that "
    "text, or add it again. Default: error.",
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
    help="The kind of output. jsonl keeps the records as they were, and delta can be read during a "
    "write. Default: parquet.",
)
@click.option(
    "--compression",
    metavar="CODEC",
    help="The output's codec: zstd, gzip, brotli, lz4 or none; snappy for Parquet; bz2 or xz for "
    "JSONL. Default: zstd for Parquet, and none for JSONL.",
)
@click.option(
    "--partition-by",
    multiple=True,
    metavar="COLUMN",
    help="Write key=value folders by this column, or by 'day(FIELD)', and likewise year, month or "
    "hour. Repeatable.",
)
@click.option(
    "--mirror", is_flag=True, help="Write one file for each input file, under the input's name."
)
@click.option(
    "--max-rows-per-file",
    type=click.IntRange(1),
    metavar="COUNT",
    help="No new file has more rows.",
)
@click.option(
    "--max-bytes-per-file",
    type=click.IntRange(1),
    metavar="BYTES",
    help="No new JSONL file has more unpacked text. Parquet may pass it by a quarter.",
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
    """Convert JSON files to Parquet, clean JSONL or a Delta table.

    All files in the folder OUT get one schema, and appear only once all are written.

    \b
    Examples:
      raysafe convert corpus/ parquet/
      raysafe convert corpus/ lake/ --append --partition-by 'day(meta.at)'
    """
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
