"""`raysafe check`"""

from collections.abc import Sequence
from typing import Any

import click

from raysafe.cli import flags
from raysafe.cli.output import BAD_DATA, show
from raysafe.cli.session import session
from raysafe.corpus.reader import Reader
from raysafe.corpus.scanning import scan_input
from raysafe.messages import counted


@click.command(cls=flags.Command)
@flags.paths
@flags.takes(*flags.INPUT, *flags.KEEPING, "on_bad_files", "max_struct_keys", *flags.STORED_SCANS)
@flags.address
@flags.workers
@flags.as_json
def check(
    paths: Sequence[str], address: str | None, workers: int | None, as_json: bool, **given: Any
) -> None:
    """Find bad lines and damaged files, and count the rows.

    The exit code is 1 if any line or file is bad.

    \b
    Examples:
      raysafe check corpus/
      raysafe check corpus/ --bad-lines-path bad/
    """
    with session(address, workers, hidden=["json_text", "bad_lines", "bad_files"]) as this:
        options = flags.options_from(
            given,
            on_bad_lines="skip",
            on_bad_files=given["on_bad_files"] or "skip",
            on_mixed_types="json",
        )
        request = this.request(paths, options, partitions=False)
        # An input of nothing but bad lines is no error here, so the stages are called one by one.
        reader = Reader(scan_input(request, request.list_files()))
        reader.settle_types()
        reader.finish_plan()
    report = reader.report
    text = [flags.with_flags(str(bad)) for bad in report.first_bad_lines]
    if unlisted := (report.bad_lines or 0) - len(text):
        text.append(f"... and {unlisted:,} more. --bad-lines-path keeps them all.")
    text += [flags.with_flags(str(bad)) for bad in report.bad_files]
    damaged = f", {counted(len(report.bad_files), 'damaged file')}" if report.bad_files else ""
    text.append(
        f"{counted(report.rows or 0, 'row')}, {counted(report.bytes, 'byte')} in "
        f"{counted(report.files, 'file')}, longest row {counted(report.longest_row or 0, 'byte')}, "
        f"{counted(report.bad_lines or 0, 'bad line')}{damaged}"
    )
    show(as_json, report.to_dict(), "\n".join(text))
    raise SystemExit(BAD_DATA if report.bad_lines or report.bad_files else 0)
