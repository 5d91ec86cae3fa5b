"""`raysafe index`"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from raysafe.cli import flags
from raysafe.cli.output import show
from raysafe.cli.session import session
from raysafe.corpus.indexing import write_index
from raysafe.messages import counted, printable, redact
from raysafe.scan.index import has_index
from raysafe.scan.report import warn_about


@click.command(cls=flags.Command)
@flags.paths
@click.argument("out", metavar="INDEX")
@flags.takes(
    *(name for name in flags.INPUT if name != "columns"),
    *flags.SKIPPING,
    "max_bad_lines",
    "max_struct_keys",
    *flags.STORED_SCANS,
)
@flags.address
@flags.workers
@flags.as_json
def index(
    paths: Sequence[str],
    out: str,
    address: str | None,
    workers: int | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Save a scan, so that anyone can open the files at once.

    What the scan found is written to the file INDEX, which --index then takes. If that
    index exists, only the files that it lacks are scanned. An index holds key names and
    pieces of the text.

    \b
    Examples:
      raysafe index corpus/ corpus.index
      raysafe index corpus/ clean.index --skip-bad-lines
    """
    with session(address, workers) as this:
        request = this.request(paths, flags.options_from(given), partitions=False)
        if request.options.index is None and has_index(out, request.location.store):
            request = replace(request, options=replace(request.options, index=out))
        report, new_files, size = write_index(request, request.list_files(), out)
        warn_about(report)
    text = (
        f"Indexed {counted(report.rows or 0, 'row')} in {counted(report.files, 'file')}, "
        f"{new_files:,} of them new. {printable(redact(out))} has {counted(size, 'byte')}."
    )
    show(as_json, report.to_dict() | {"new_files": new_files, "index_bytes": size}, text)
