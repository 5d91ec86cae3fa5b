"""What a conversion has done, as an object, as text and as plain values."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from raysafe.blocks.fields import path_text
from raysafe.corpus.reader import Reader
from raysafe.messages import counted, listed, printable
from raysafe.scan.report import Report
from raysafe.write.files import DataFile
from raysafe.write.transaction import Effects


class FieldChange(NamedTuple):
    """A field that a conversion has added to its output, or has given another type.

    Attributes:
        path: The field, such as "meta.at".
        before: Its earlier type, or None for a new field.
        after: Its type now.

    Examples:
        >>> _ = raysafe.convert_json("corpus/", "lake/", append=True)
        >>> _ = open("corpus/b.jsonl", "w").write('{"stars": 5}')
        >>> raysafe.convert_json("corpus/", "lake/", append=True).changed_fields
        [FieldChange(path='stars', before=None, after='int64')]
    """

    path: str
    before: str | None
    after: str


@dataclass
class Outcome:
    """What `convert_json` has done. `str` gives the text that the command prints.

    Attributes:
        output: The output's folder.
        file_format: "Parquet" or "JSONL".
        is_append: Whether the run added only what was new.
        report: What the scan of the new input found.
        rows: How many rows were written.
        output_files: How many new files hold those rows.
        changed_fields: The fields that are new in the output, or have another type.
        rescued_values: For each field, how many values were moved into `_rescued`.
        new_sources: Input files that no earlier run had seen.
        grown_sources: Input files of which only new lines were read.
        replaced_sources: Input files whose rows were written anew.
        unchanged_sources: Input files that were not read.
        renamed_sources: The new names of input files that an earlier run knew by others.
        rewritten_files: Older output files that were written again, as for a new schema.
        joined_files: Small output files that were joined into larger ones.
        expired_rows: Rows that went with partitions that someone had deleted.
        warnings: The warnings of this run.

    Examples:
        >>> done = raysafe.convert_json("corpus/", "lake/")
        >>> done.rows, done.output_files
        (2, 1)
    """

    output: str
    file_format: str
    is_append: bool
    report: Report = field(default_factory=lambda: Report(0, 0, 0, 0, bad_lines=0, repairs=0))
    rows: int = 0
    output_files: int = 0
    changed_fields: list[FieldChange] = field(default_factory=list)
    rescued_values: dict[str, int] = field(default_factory=dict)
    new_sources: int = 0
    grown_sources: int = 0
    replaced_sources: int = 0
    unchanged_sources: int = 0
    renamed_sources: list[str] = field(default_factory=list)
    rewritten_files: int = 0
    joined_files: int = 0
    expired_rows: int = 0
    warnings: list[str] = field(default_factory=list)

    def note_read(self, reader: Reader) -> None:
        self.report = reader.report
        self.rescued_values = {path_text(path): count for path, count in reader.rescued.items()}

    def note_files(self, added: Sequence[DataFile]) -> None:
        self.rows += sum(file.rows for file in added)
        self.output_files += len(added)

    def note_effects(self, effects: Effects) -> None:
        self.joined_files, self.rewritten_files = effects.joined_files, effects.rewritten_files
        self.expired_rows = max(self.expired_rows, effects.expired_rows)
        changed = effects.changed_fields.items()
        self.changed_fields = [FieldChange(path_text(path), *types) for path, types in changed]

    def to_dict(self) -> dict[str, Any]:
        """The plain values that `raysafe convert --json` prints."""
        unprinted = ("output", "file_format", "is_append", "report", "warnings")
        own = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in unprinted}
        own["changed_fields"] = [
            {"path": path, "from": before, "to": after}
            for path, before, after in self.changed_fields
        ]
        return self.report.to_dict() | own

    def __str__(self) -> str:
        files = counted(self.output_files, f"{self.file_format} file")
        lines = [f"Wrote {counted(self.rows, 'row')} to {files} in {printable(self.output)}"]
        if self.is_append:
            lines += self._about_sources()
        for path, before, after in self.changed_fields:
            how = f"changed from {before} to" if before else "is new, as"
            lines.append(printable(f"Field '{path}' {how} {after}."))
        for path, count in self.rescued_values.items():
            lines.append(
                printable(f"Field '{path}': moved {counted(count, 'value')} into _rescued.")
            )
        return "\n".join(lines)

    def _about_sources(self) -> list[str]:
        lines = [
            f"Sources: {self.new_sources:,} new, {self.replaced_sources:,} changed, "
            f"{self.unchanged_sources:,} unchanged, {self.grown_sources:,} grown. "
            f"Rewrote {counted(self.rewritten_files, 'older file')}."
        ]
        if self.joined_files:
            lines.append(f"Joined {counted(self.joined_files, 'small file')}.")
        if self.renamed_sources:
            lines.append(f"Took as renamed: {listed(self.renamed_sources)}")
        if self.expired_rows:
            lines.append(f"{counted(self.expired_rows, 'row')} went with deleted partitions.")
        return lines
