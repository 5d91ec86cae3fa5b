"""`raysafe convert`"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from raysafe.cli import flags
from raysafe.cli.output import show
from raysafe.cli.session import session
from raysafe.messages import counted, listed, printable
from raysafe.policies import OnChangedSource, OnKnownText
from raysafe.write.outputs import OutputKind

if TYPE_CHECKING:
    from raysafe.convert.outcome import Outcome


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
    "codec",
    metavar="CODEC",
    help="Of the output, such as zstd, gzip or none. Default: zstd for Parquet, none for JSONL.",
)
@click.option(
    "--partition-by",
    multiple=True,
    metavar="COLUMN",
    help="Write key=value folders. Also year(FIELD), month, day or hour. Repeatable.",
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
    on_changed_source: str | None,
    on_known_text: str | None,
    overwrite: bool,
    to: str,
    codec: str | None,
    partition_by: Sequence[str],
    partitions: bool,
    address: str | None,
    workers: int | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Write Parquet files of one schema, and then _SUCCESS, to the folder OUT. Or see --to."""
    if on_changed_source and not append:
        raise click.UsageError("--on-changed-source needs --append.")
    if on_known_text and not append:
        raise click.UsageError("--on-known-text needs --append.")
    with session(address, workers) as this:
        request = this.request(paths, flags.options_from(given), partitions)
        from raysafe.convert.run import convert as run
        from raysafe.convert.target import Target
        from raysafe.stores.paths import resolve

        location = resolve([out])
        names = tuple(dict.fromkeys(partition_by))
        target = Target(
            location,
            OutputKind(to),
            append,
            overwrite,
            names,
            uses_cluster=address is not None,
            on_changed_source=OnChangedSource(on_changed_source or "error"),
            on_known_text=OnKnownText(on_known_text or "error"),
            compression=codec,
        )
        done = run(request, target)
    files = counted(done.files, f"{target.format.title} file")
    text = [f"Wrote {counted(done.rows, 'row')} to {files} in {printable(location.paths[0])}"]
    result = _as_dict(done)
    if append:
        text += _about_sources(done)
    for change in result["changed_fields"]:
        how = f"changed from {change['from']} to" if change["from"] else "is new, as"
        text.append(printable(f"Field '{change['path']}' {how} {change['to']}."))
    for path, count in result["rescued_values"].items():
        text.append(printable(f"Field '{path}': moved {counted(count, 'value')} into _rescued."))
    show(as_json, result, "\n".join(text))


def _about_sources(done: "Outcome") -> list[str]:
    lines = [
        f"Sources: {done.new_sources:,} new, {done.replaced_sources:,} changed, "
        f"{done.unchanged_sources:,} unchanged, {done.grown_sources:,} grown. "
        f"Rewrote {counted(done.rewritten_files, 'older file')}."
    ]
    if done.joined_files:
        lines.append(f"Joined {counted(done.joined_files, 'small file')}.")
    if done.renamed_sources:
        lines.append(f"Took as renamed: {listed(done.renamed_sources)}")
    if done.expired_rows:
        lines.append(f"{counted(done.expired_rows, 'row')} went with deleted partitions.")
    return lines


def _as_dict(done: "Outcome") -> dict[str, Any]:
    from raysafe.blocks.fields import path_text

    changes = [
        {"path": path_text(path), "from": before, "to": after}
        for path, (before, after) in done.changed_fields.items()
    ]
    return done.report.to_dict() | {
        "rows": done.rows,
        "output_files": done.files,
        "changed_fields": changes,
        "rescued_values": {path_text(path): n for path, n in done.rescued_values.items()},
        "new_sources": done.new_sources,
        "grown_sources": done.grown_sources,
        "replaced_sources": done.replaced_sources,
        "unchanged_sources": done.unchanged_sources,
        "renamed_sources": done.renamed_sources,
        "rewritten_files": done.rewritten_files,
        "joined_files": done.joined_files,
        "expired_rows": done.expired_rows,
    }
