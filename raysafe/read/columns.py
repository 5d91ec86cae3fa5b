"""The columns that a read adds: partition values, the path, `_line`, `_record` and `_row_id`."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from raysafe.advice import cure, option
from raysafe.blocks.json_text import is_json_text, json_text_field
from raysafe.blocks.layout import make_table
from raysafe.blocks.to_json import to_json
from raysafe.blocks.types import large_type
from raysafe.errors import FileError, OptionError, SchemaError
from raysafe.messages import printable
from raysafe.options import Options
from raysafe.stores.files import File

LINE = "_line"
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_CONSTANT_BYTES = 32 << 20  # A long path on very short rows would dwarf the window.

FolderValues = Mapping[str, Any]


def hive_partition(path: str) -> FolderValues:
    """The `key=value` folders of a path."""
    pairs = (folder.split("=") for folder in path.split("/")[:-1] if folder.count("=") == 1)
    return {key: None if value == HIVE_NULL else unquote(value) for key, value in pairs}


def partitions_of(
    files: Sequence[File], parse: Callable[[str], FolderValues]
) -> dict[str, FolderValues]:
    """The values that each file's folders give, by its path. Files of one folder share them."""
    by_folder: dict[str, FolderValues] = {}
    found = {}
    for file in files:
        folder = posixpath.dirname(name := file.name)
        if folder not in by_folder:
            try:
                by_folder[folder] = parse(name)
            except ValueError as error:
                raise OptionError(printable(f"{name}: {error}", 600)) from None
            for key, value in by_folder[folder].items():
                require_utf8(f"{key}={value}", name, f"pass {cure(partitioning=None)}")
        if by_folder[folder]:
            found[file.path] = by_folder[folder]
    return found


def require_utf8(text: str, name: str, way_out: str) -> None:
    """Refuse a file whose name would put `text` into a column, if that is not UTF-8."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise FileError(
            f"The name {printable(name)} is not UTF-8, so no column can hold it. Rename it, or "
            f"{way_out}."
        ) from None


def partition_fields(partitions: Iterable[FolderValues]) -> list[pa.Field]:
    kinds: dict[str, pa.DataType] = {}
    samples = {(name, type(value)): value for each in partitions for name, value in each.items()}
    for (name, _), sample in samples.items():
        if sample is not None or name not in kinds:
            is_text = sample is None or isinstance(sample, str)
            kinds[name] = pa.large_string() if is_text else large_type(pa.scalar(sample).type)
    return [pa.field(name, kind) for name, kind in kinds.items()]


def path_clash(name: str) -> OptionError:
    return OptionError(
        f"The data has a column '{printable(name)}' of its own. "
        f"Name the new one, as in {cure(include_paths='source')}."
    )


def with_path_field(schema: pa.Schema, name: str, is_declared: bool) -> pa.Schema:
    """A declared schema may list the column, as one does that was saved from such a read."""
    if name not in schema.names:
        return schema.append(pa.field(name, pa.large_string()))
    field = schema.field(name)
    if not is_declared or field.type != pa.large_string() or is_json_text(field):
        raise path_clash(name)
    return schema


def record_fields(options: Options, taken: Sequence[str]) -> list[pa.Field]:
    """`_line`, `_record` and `_row_id`, as far as they are asked for."""
    fields: list[pa.Field] = []

    def add(field: pa.Field, way_out: str) -> None:
        if field.name in (*taken, *(earlier.name for earlier in fields)):
            shown = printable(field.name)
            raise OptionError(f"The data has a column '{shown}' of its own. {way_out}.")
        fields.append(field)

    if options.include_line_numbers:
        add(pa.field(LINE, pa.int64()), f"Leave out {option('include_line_numbers')}")
    if name := options.record_column:
        add(json_text_field(name), f"Name the new one, as in {cure(include_record='source')}")
    if name := options.row_id_column:
        add(pa.field(name, pa.int64()), f"Name the new one, as in {cure(include_row_id='row')}")
    return fields


def rows_per_table(name: str) -> int:
    """How many rows of this file can be given its path and its folders' values at once."""
    return _CONSTANT_BYTES // (2 * len(name) + 1)


def with_added_columns(
    table: pa.Table, schema: pa.Schema, constants: Mapping[str, Any], name: str
) -> Iterator[pa.Table]:
    """The table's rows under `schema`. A column that neither rows nor constants fill is null."""
    if not constants and table.schema.equals(schema):
        if not table.schema.equals(schema, check_metadata=True):
            table = pa.Table.from_arrays(table.columns, schema=schema)
        yield table
        return
    step = rows_per_table(name)
    for start in range(0, table.num_rows, step):
        count = min(step, table.num_rows - start)
        own = dict(zip(table.column_names, table.slice(start, count).columns, strict=True))
        columns = []
        for field in schema:
            is_own = field.name in own and own[field.name].type == field.type
            if is_own and constants.get(field.name) is None:
                columns.append(own[field.name].chunks)
            else:
                value = constant(field, constants.get(field.name), name, own.get(field.name))
                columns.append([pa.repeat(value, count)])
        yield make_table(schema, columns, count)


def constant(
    field: pa.Field, value: Any, name: str, own: pa.ChunkedArray | None = None
) -> pa.Scalar:
    """A folder's value, which the rows' own values in that column must not contradict."""
    if value is None:
        return pa.nulls(1, field.type)[0]
    problem = (
        f"does not fit that column's type {field.type}. "
        f"Choose another in {option('schema_overrides')}"
    )
    try:
        scalar = pa.scalar(to_json(value) if is_json_text(field) else value).cast(field.type)
        if own is None or all(each == scalar for each in own.drop_null().unique()):
            return scalar
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        pass
    if own is not None:
        problem = f"does not agree with the rows' own column of that name ({field.type})"
    folder = printable(f"{field.name}={value}")
    raise SchemaError(
        f"{printable(name)}: its folder says {folder}, which {problem}. "
        f"Or pass {cure(partitioning=None)}."
    )
