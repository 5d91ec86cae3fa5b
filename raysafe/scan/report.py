"""What a scan tells the user."""

import html
import logging
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from raysafe.advice import as_python, cure, option
from raysafe.decode.records import BadLine
from raysafe.messages import counted, printable

logger = logging.getLogger("raysafe")

_SHOWN = 10


class BadFile(NamedTuple):
    """A file whose content is damaged."""

    path: str
    cause: str
    rows_kept: int

    def __str__(self) -> str:
        return self.cause  # It starts with the path.


@dataclass(frozen=True)
class Report:
    """Counts that only a full scan can give are None without one."""

    files: int
    bytes: int  # As stored.
    rows: int | None = None
    longest_row: int | None = None  # In bytes of text.
    json_text_fields: dict[str, str] = field(default_factory=dict)  # From path to reason.
    bad_lines: int | None = None
    first_bad_lines: tuple[BadLine, ...] = ()  # Up to 1,000.
    repairs: int | None = None  # Lone surrogates that became U+FFFD.
    cached_files: int = 0  # Files that the scan cache knew.
    bad_files: tuple[BadFile, ...] = ()

    def in_python(self) -> "Report":
        """With the advice in its causes spelt, as users of the library get it."""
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
