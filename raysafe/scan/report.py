"""What a scan tells the user."""

import html
import logging
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from raysafe.advice import as_python, cure, option
from raysafe.decode.records import BadLine
from raysafe.messages import counted, listed, printable

logger = logging.getLogger("raysafe")

_SHOWN = 10


class BadFile(NamedTuple):
    """A file whose content is damaged, as `report.bad_files` lists it.

    Attributes:
        path: The file.
        cause: What is wrong with it, in a sentence that starts with its path.
        rows_kept: How many of its rows `on_bad_files="salvage"` has kept.

    Examples:
        >>> _ = open("cut.jsonl.gz", "wb").write(b"\\x1f\\x8b\\x08")
        >>> raysafe.Corpus("cut.jsonl.gz", on_bad_files="skip").report.bad_files[0].rows_kept
        0
    """

    path: str
    cause: str
    rows_kept: int

    def __str__(self) -> str:
        return self.cause  # It starts with the path.


@dataclass(frozen=True)
class Report:
    """What a scan found. `print` shows it as a table.

    The counts that only a pass over the data can give are None without one, as under `schema=`.

    Attributes:
        files: How many files were listed. Each member of an archive counts.
        bytes: Their size as they are stored.
        rows: How many rows they hold.
        longest_row: The bytes of text in the longest row.
        json_text_fields: For each field that is JSON text, the reason.
        bad_lines: How many lines were skipped.
        first_bad_lines: The first 1,000 of those lines.
        repairs: How many lone surrogates became U+FFFD.
        cached_files: How many files an index or the scan cache knew.
        bad_files: The damaged files that were skipped or salvaged.

    Examples:
        >>> report = raysafe.Corpus("corpus/").report
        >>> report.rows, list(report.json_text_fields)
        (2, ['payload'])
    """

    files: int
    bytes: int
    rows: int | None = None
    longest_row: int | None = None
    json_text_fields: dict[str, str] = field(default_factory=dict)
    bad_lines: int | None = None
    first_bad_lines: tuple[BadLine, ...] = ()
    repairs: int | None = None
    cached_files: int = 0
    bad_files: tuple[BadFile, ...] = ()

    def in_python(self) -> "Report":
        """The report with the advice in its causes spelt as Python."""
        lines = (bad._replace(cause=as_python(bad.cause)) for bad in self.first_bad_lines)
        files = (bad._replace(cause=as_python(bad.cause)) for bad in self.bad_files)
        return replace(self, first_bad_lines=tuple(lines), bad_files=tuple(files))

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, for `json.dumps`."""
        spelt = self.in_python()
        return asdict(self) | {
            "first_bad_lines": [bad.to_dict() for bad in spelt.first_bad_lines],
            "bad_files": [bad._asdict() for bad in spelt.bad_files],
        }

    def __repr__(self) -> str:
        parts = [counted(self.files, "file"), counted(self.bytes, "byte")]
        if self.rows is not None:
            parts += [counted(self.rows, "row"), counted(self.bad_lines or 0, "bad line")]
        if self.bad_files:
            parts.append(counted(len(self.bad_files), "damaged file"))
        texts = f"; JSON text: {listed(self.json_text_fields)}" if self.json_text_fields else ""
        return f"<Report: {', '.join(parts)}{texts}>"

    def __str__(self) -> str:
        return "\n".join(f"{name + ':':13}{value}" for name, value in self._entries())

    def _repr_html_(self) -> str:
        cells = (
            f'<tr><th style="text-align:left">{name}</th>'
            f'<td style="text-align:left" class="tex2jax_ignore">{html.escape(value)}</td></tr>'
            for name, value in self._entries()
        )
        return f"<table>{''.join(cells)}</table>"

    def _entries(self) -> list[tuple[str, str]]:
        counts = {
            "files": self.files,
            "bytes": self.bytes,
            "rows": self.rows,
            "longest row": self.longest_row,
            "repairs": self.repairs,
            "bad lines": self.bad_lines,
        }
        entries = [(name, "not scanned" if n is None else f"{n:,}") for name, n in counts.items()]
        entries += [("bad line", str(bad)) for bad in self.first_bad_lines[:_SHOWN]]
        entries += [("bad file", str(bad)) for bad in self.bad_files[:_SHOWN]]
        return entries + [("JSON text", text) for text in _reasons(self)]


def _reasons(report: Report) -> list[str]:
    fields = report.json_text_fields
    shown = [f"{printable(path)}: {why}" for path, why in list(fields.items())[:_SHOWN]]
    if len(fields) > _SHOWN:
        shown.append(f"and {len(fields) - _SHOWN:,} more")
    return shown


def warn_about(report: Report) -> None:
    if report.json_text_fields:
        logger.warning(
            "No one Arrow type holds these fields, so they are JSON text, with strings in quotes:"
            "\n  %s\nraysafe.decode_json parses them. To keep the usual kind of a field of "
            "scalars, pass %s. For any field, name its type in %s, and pass %s.",
            "\n  ".join(_reasons(report)),
            cure(on_mixed_types="rescue"),
            option("schema_overrides"),
            cure(on_extra_fields="rescue"),
            extra={"topic": "json_text"},
        )
    if report.bad_lines:
        bad, rows = counted(report.bad_lines, "bad line"), counted(report.rows or 0, "row")
        logger.warning(
            "Skipping %s beside %s. The first: %s",
            bad,
            rows,
            report.first_bad_lines[0],
            extra={"topic": "bad_lines"},
        )
    if report.bad_files:
        kept = counted(sum(bad.rows_kept for bad in report.bad_files), "row")
        logger.warning(
            "Keeping %s of %s (report.bad_files has them all):\n  %s",
            kept,
            counted(len(report.bad_files), "damaged file"),
            "\n  ".join(map(str, report.bad_files[:_SHOWN])),
            extra={"topic": "bad_files"},
        )
    if report.repairs:
        logger.warning("Replacing %s by U+FFFD.", counted(report.repairs, "lone surrogate"))
