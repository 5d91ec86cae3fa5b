"""The reader's options and limits. An option is declared here once, with its flag."""

import codecs
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import Any, Literal, TypeVar

from raysafe.advice import Flag, argument, cure, option
from raysafe.errors import OptionError
from raysafe.messages import printable
from raysafe.policies import Infer, OnBadFiles, OnBadLines, OnExtraFields, OnMixedTypes

E = TypeVar("E", bound=Enum)

MAX_ROW_BYTES = 1 << 30
MAX_STRUCT_KEYS = 256
MAX_COLUMNS = 10_000
MAX_FIELDS = 100_000  # At all depths together.
MAX_TYPED_DEPTH = 32
MAX_NESTING = 512
IN_PROCESS_BYTES = 64 << 20  # Less input than this needs no workers.
_ALWAYS_HELD_BYTES = 64 << 20
MixedTypesName = Literal["error", "rescue", "json"]
JSON_EXTENSIONS = ("json", "jsonl", "ndjson")

# A field as users name it: "meta.at", or its keys one by one. None stands for a list's items.
FieldName = str | tuple[str | None, ...]


def _option(
    default: Any,
    flag: Flag | None = None,
    scan: bool = False,
    rows: bool = False,
    choices: Any = (),
) -> Any:
    """`scan`: it changes what a scan finds, so it is part of the cache's key.

    `rows`: it changes what good rows become, so an output's manifest records it.
    """
    choices = (False, True) if isinstance(default, bool) and choices == () else choices
    return field(
        default=default,
        metadata={"flag": flag, "scan": scan, "shapes_rows": rows, "choices": choices},
    )


@dataclass(frozen=True)
class Options:
    """What to read and how. `SafeJSONDatasource` describes each."""

    # Which files
    file_extensions: Any = _option(
        JSON_EXTENSIONS,
        Flag(
            "--extension",
            "Read the files with this suffix in folders. '*' reads all. Default: json, jsonl and "
            "ndjson.",
            list[str],
            value_name="SUFFIX",
        ),
    )
    exclude: Any = _option(
        (),
        Flag(
            "--exclude",
            "Leave out the files that match this pattern.",
            list[str],
            value_name="GLOB",
        ),
    )
    ignore_missing_paths: bool = _option(False)
    growing: bool = _option(
        False,
        Flag(
            "--growing",
            "Read files that are still being written, up to their last whole line.",
            bool,
        ),
        scan=True,
    )

    # From bytes to records
    compression: str | None = _option(None, scan=True)
    encoding: str = _option(
        "utf-8",
        Flag("--encoding", "The files' text encoding. Default: utf-8.", value_name="NAME"),
        scan=True,
        rows=True,
    )
    lines: bool = _option(
        False,
        Flag("--lines", "Take each line as one record, whatever the file looks like.", bool),
        scan=True,
        rows=True,
    )
    record_path: Any = _option(
        None,
        Flag(
            "--record-path", "The rows are the items of the array at this path.", value_name="FIELD"
        ),
        scan=True,
        rows=True,
    )
    key_column: str | None = _option(
        None,
        Flag(
            "--key-column",
            "The rows are an object's values, and its keys go into this column.",
            value_name="NAME",
        ),
        scan=True,
        rows=True,
    )
    max_row_bytes: int = _option(
        MAX_ROW_BYTES,
        Flag(
            "--max-row-bytes",
            "A longer row is a bad line. Default: 1 GiB.",
            int,
            value_name="BYTES",
        ),
        scan=True,
    )

    # Bad input
    on_bad_lines: OnBadLines = _option(
        OnBadLines.ERROR,
        Flag("--skip-bad-lines", "Leave out bad lines instead of stopping.", bool, "skip"),
    )
    bad_lines_path: Any = _option(
        None, Flag("--bad-lines-path", "Save each bad line in this folder.", value_name="FOLDER")
    )
    max_bad_lines: int | None = _option(
        None,
        Flag("--max-bad-lines", "Stop after more bad lines than this.", int, value_name="COUNT"),
    )
    on_bad_files: OnBadFiles = _option(
        OnBadFiles.ERROR,
        Flag(
            "--on-bad-files",
            "Stop at a damaged file, leave it out, or keep its records before the damage.",
        ),
        scan=True,
    )

    # The schema
    infer: Infer = _option(
        Infer.FULL,
        Flag("--sample", "Infer the schema from a 16 MiB sample.", bool, "sample"),
    )
    schema: Any = _option(
        None,
        Flag("--schema", "Use this saved schema instead of a scan.", value_name="FILE"),
        rows=True,
    )
    schema_overrides: Any = _option(
        None,
        Flag(
            "--type",
            "Give a field a type, as in 'meta.at=timestamp[s]'.",
            list[str],
            value_name="FIELD=TYPE",
        ),
        rows=True,
    )
    columns: Any = _option(
        None,
        Flag("--column", "Read only this column or field.", list[str], value_name="FIELD"),
        rows=True,
    )
    max_struct_keys: int = _option(
        MAX_STRUCT_KEYS,
        Flag(
            "--max-struct-keys",
            "An object with more keys is JSON text. Default: 256.",
            int,
            value_name="COUNT",
        ),
        scan=True,
        rows=True,
    )
    on_extra_fields: OnExtraFields = _option(
        OnExtraFields.ERROR,
        Flag(
            "--on-extra-fields",
            "Stop at a value outside the schema, drop unknown keys, or move such values into "
            "_rescued.",
        ),
        rows=True,
    )
    on_mixed_types: OnMixedTypes = _option(
        OnMixedTypes.ERROR,
        Flag(
            "--on-mixed-types",
            "Stop at a column of mixed kinds, move the rarer kinds into _rescued, or keep all as "
            "JSON text.",
        ),
    )
    scan_cache: bool = _option(
        True,
        Flag("--cache/--no-cache", "Reuse earlier scans of unchanged files.", bool),
        choices=None,
    )
    index: Any = _option(
        None, Flag("--index", "Use this index in place of a scan.", value_name="FILE")
    )

    # The blocks
    include_paths: bool | str = _option(
        False,
        Flag("--include-paths", "Add each row's file as the column path, or as NAME.", bool | str),
        choices=None,
        rows=True,
    )
    include_line_numbers: bool = _option(
        False,
        Flag("--include-line-numbers", "Add each row's line number as the column _line.", bool),
        rows=True,
    )
    include_record: bool | str = _option(
        False,
        Flag(
            "--include-record",
            "Add each record's own text as the column _record, or as NAME.",
            bool | str,
        ),
        choices=None,
        rows=True,
    )
    include_row_id: bool | str = _option(False, choices=None)
    max_block_bytes: int | None = _option(None)

    @property
    def scans(self) -> bool:
        """Whether the schema comes from a full scan."""
        return self.schema is None and self.infer is Infer.FULL and self.columns != ()

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    @property
    def has_inner_rows(self) -> bool:
        """Whether the rows lie inside the top-level values."""
        return self.record_path is not None or self.key_column is not None

    @property
    def rescues(self) -> bool:
        """Whether the rows get the column `_rescued`."""
        has_inference = self.schema is None and self.columns != ()
        return self.on_extra_fields is OnExtraFields.RESCUE or (
            self.on_mixed_types is OnMixedTypes.RESCUE and has_inference
        )

    @property
    def allowed_bad_lines(self) -> float:
        if self.on_bad_lines is OnBadLines.ERROR:
            return 0
        return float("inf") if self.max_bad_lines is None else self.max_bad_lines

    @property
    def stops_at_any_fault(self) -> bool:
        """Whether no bad line, damaged file or unfinished end is excused."""
        is_strict = self.on_bad_files is OnBadFiles.ERROR and not self.growing
        return is_strict and self.allowed_bad_lines == 0

    @property
    def longest_held_line(self) -> int:
        """Of a longer line, only so much is kept. A bad line is saved with up to 64 MiB of it."""
        return max(self.max_row_bytes + 2, _ALWAYS_HELD_BYTES)

    @property
    def path_column(self) -> str | None:
        if isinstance(self.include_paths, str):
            return self.include_paths
        return "path" if self.include_paths else None

    @property
    def record_column(self) -> str | None:
        return "_record" if self.include_record is True else self.include_record or None

    @property
    def row_id_column(self) -> str | None:
        return "_row_id" if self.include_row_id is True else self.include_row_id or None

    def scan_key(self) -> dict[str, Any]:
        """The options that change what a scan of all columns finds."""
        key = {f.name: getattr(self, f.name) for f in fields(self) if f.metadata["scan"]}
        key["on_bad_files"] = self.on_bad_files is OnBadFiles.SALVAGE  # The others find the same.
        return key

    def for_tasks(self) -> "Options":
        """Without what only the driver needs, which may be large or hold credentials."""
        return replace(
            self, schema=None, schema_overrides=None, bad_lines_path=None, index=None, exclude=()
        )


def checked(options: Options) -> Options:
    """The options with their lists as tuples and their choices as enums, or an `OptionError`."""
    for each in fields(options):
        value = getattr(options, each.name)
        if isinstance(each.default, Enum):
            chosen: Any = choice(each.name, value, type(each.default))
            options = replace(options, **{each.name: chosen})
        elif each.metadata["choices"]:
            one_of(each.name, value, each.metadata["choices"])
    _check_records(options)
    if options.max_bad_lines is not None:
        positive_int("max_bad_lines", options.max_bad_lines, least=0)
    for name in ("bad_lines_path", "max_bad_lines"):
        if options.on_bad_lines is not OnBadLines.SKIP and getattr(options, name) is not None:
            raise OptionError(f"{option(name)} needs {cure(on_bad_lines='skip')}.")
    extensions = options.file_extensions
    options = replace(
        options,
        file_extensions=None if extensions is None else names_of("file_extensions", extensions),
        exclude=names_of("exclude", options.exclude) if options.exclude else (),
        columns=_columns(options),
    )
    _check_schema(options)
    return options


def _check_records(options: Options) -> None:
    if positive_int("max_row_bytes", options.max_row_bytes) >= 2 * MAX_ROW_BYTES:
        raise OptionError(f"{option('max_row_bytes')} must be under 2 GiB, the limit of one array.")
    try:
        "".encode(options.encoding)
    except (LookupError, TypeError):
        shown = printable(repr(options.encoding))
        raise OptionError(f"encoding {shown} is not a text encoding that Python has.") from None
    path, key = options.record_path, options.key_column
    for name, is_fine, wanted in (
        (
            "record_path",
            path is None or (is_field_name(path) and path != ""),
            'a path like "hits.hits"',
        ),
        ("key_column", key is None or (isinstance(key, str) and key != ""), "a column's name"),
        ("include_paths", options.include_paths != "", "True or a name"),
        ("include_record", _is_switch_or_name(options.include_record), "True or a name"),
        ("include_row_id", _is_switch_or_name(options.include_row_id), "True or a name"),
    ):
        if not is_fine:
            shown = printable(repr(getattr(options, name)))
            raise OptionError(f"{option(name)} must be {wanted}, not {shown}.")


def _is_switch_or_name(value: Any) -> bool:
    return isinstance(value, bool | str) and value != ""


def _columns(options: Options) -> tuple[FieldName, ...] | None:
    if options.columns is None:
        return None
    names = [options.columns] if isinstance(options.columns, str) else options.columns
    is_list = isinstance(names, Sequence) and all(map(is_field_name, names))
    if not is_list or not (names or options.include_record):
        raise OptionError(
            "columns must be a list of names, which may be empty only with include_record, "
            f"not {printable(repr(options.columns))}."
        )
    return tuple(dict.fromkeys(names))


def _check_schema(options: Options) -> None:
    positive_int("max_struct_keys", options.max_struct_keys)
    if options.schema is not None and options.infer is Infer.SAMPLE:
        raise OptionError(f"Pass {argument('schema')} or {cure(infer='sample')}, not both.")
    if options.index is not None and options.infer is Infer.SAMPLE:
        raise OptionError(f"Pass {argument('index')} or {cure(infer='sample')}, not both.")
    rescues_overrides = options.on_extra_fields is OnExtraFields.RESCUE and bool(
        options.schema_overrides
    )
    if (
        options.on_extra_fields is not OnExtraFields.ERROR
        and options.scans
        and not rescues_overrides
    ):
        raise OptionError(
            f"{option('on_extra_fields')} needs {argument('schema')} or {cure(infer='sample')}: "
            'a full scan finds every field. Only "rescue" also goes with '
            f"{option('schema_overrides')}."
        )


def is_field_name(name: Any) -> bool:
    if isinstance(name, tuple):
        return bool(name) and all(key is None or isinstance(key, str) for key in name)
    return isinstance(name, str)


def field_names(names: Iterable[FieldName]) -> list[FieldName]:
    """One name or several."""
    return [names] if isinstance(names, str) else list(names)


def positive_int(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        shown = printable(repr(value))
        raise OptionError(
            f"{option(name)} must be a whole number of at least {least}, not {shown}."
        )
    return operator.index(value)


def one_of(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise OptionError(f"{option(name)} must be one of {allowed}, not {printable(repr(value))}.")


def choice(name: str, value: Any, kind: type[E]) -> E:
    """The member that a user's string stands for."""
    if not isinstance(value, kind):
        one_of(name, value, [member.value for member in kind])
    return kind(value)


def names_of(name: str, value: Any) -> tuple[str, ...]:
    """One string or several, without repeats."""
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, Sequence) or not names or not all(isinstance(n, str) for n in names):
        raise OptionError(f"{name} must be a list of strings, not {printable(repr(value))}.")
    return tuple(dict.fromkeys(names))
