"""What a conversion has done."""

from dataclasses import dataclass, field

from raysafe.blocks.fields import FieldPath
from raysafe.scan.report import Report


@dataclass
class Outcome:
    """The counts that the command prints."""

    report: Report = field(default_factory=lambda: Report(0, 0, 0, 0, bad_lines=0, repairs=0))
    rows: int = 0
    files: int = 0
    new_sources: int = 0
    grown_sources: int = 0
    unchanged_sources: int = 0
    replaced_sources: int = 0
    renamed_sources: list[str] = field(default_factory=list)  # By their new names.
    rewritten_files: int = 0
    joined_files: int = 0
    expired_rows: int = 0
    changed_fields: dict[FieldPath, tuple[str | None, str]] = field(default_factory=dict)
    rescued_values: dict[FieldPath, int] = field(default_factory=dict)
