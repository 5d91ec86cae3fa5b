"""The findings of all files together, and what among them stops a read."""

from raysafe.advice import argument, cure
from raysafe.errors import DataError
from raysafe.framing.forms import Framing
from raysafe.messages import counted, printable
from raysafe.options import MAX_COLUMNS, Options
from raysafe.policies import OnBadFiles
from raysafe.scan.bad_lines import refusal
from raysafe.scan.findings import Findings
from raysafe.scan.range_scan import too_many_columns
from raysafe.scan.report import BadFile
from raysafe.schema.shape import ARRAY, Place
from raysafe.stores.files import File

_LISTED_FILES = 1000
_WAYS_OUT = (
    f"Fetch or repair such a file, leave it out with {argument('exclude')} or "
    f"{cure(on_bad_files='skip')}, or keep the records before the damage with "
    f"{cure(on_bad_files='salvage')}."
)


class WholeInput:
    """The findings of all ranges so far. It raises once they show that the read must fail."""

    def __init__(self, options: Options, follows_objects: bool) -> None:
        self._options = options
        self.found = Findings(follows_objects=follows_objects)
        self.damaged_paths: set[str] = set()
        self.bad_files: list[BadFile] = []
        self._one_line_array: File | None = None
        self._array_lines: File | None = None

    def add(self, found: Findings, index: int, lines: int, file: File) -> None:
        """The findings of a range that follows `lines` lines of the file with this index."""
        total, options = self.found, self._options
        total.absorb(found, Place(index, lines), options.max_struct_keys)
        if total.must_stop(options.allowed_bad_lines):
            self.end_file(found, file)
            self.end()
        if len(total.object_shape.keys) > MAX_COLUMNS:
            raise too_many_columns(printable(file.name))

    def end_file(self, found: Findings, file: File) -> None:
        if found.damage:
            self.bad_files.append(BadFile(file.name, found.damage, found.rows))
            self.damaged_paths.add(file.path)
        if found.layout.form.framing is Framing.ONE_LINE_ARRAY and not found.damage:
            self._one_line_array = self._one_line_array or file
        elif found.layout.form.is_lines and not found.objects and found.other_shape.kinds == ARRAY:
            self._array_lines = self._array_lines or file

    def end(self) -> None:
        """Raise for what only the whole input shows."""
        if self.bad_files and self._options.on_bad_files is OnBadFiles.ERROR:
            raise damage_error([bad.cause for bad in self.bad_files])
        total, options = self.found, self._options
        if bad := total.stopping_line(options.allowed_bad_lines):
            raise refusal(bad, options, has_rows=total.rows > 0 or total.follows_objects)
        if self._one_line_array and self._array_lines and not self._options.has_inner_rows:
            raise DataError(
                f"{printable(self._one_line_array.name)} is one line with an array, which may be "
                f"one row or hold many, and in {printable(self._array_lines.name)} each line's "
                f"array is a row. Pass {cure(lines=True)} to read both that way, or read them "
                "apart."
            )


def damage_error(causes: list[str]) -> DataError:
    if len(causes) == 1:
        return DataError(f"{causes[0]}. {_WAYS_OUT}")
    lines = [f"{counted(len(causes), 'file')} are damaged:", *causes[:_LISTED_FILES]]
    if len(causes) > _LISTED_FILES:
        lines.append(f"and {len(causes) - _LISTED_FILES:,} more")
    return DataError("\n  ".join(lines) + f"\n{_WAYS_OUT}")
