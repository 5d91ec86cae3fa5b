"""Change an array's type without changing a value. `promote` is the common case."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from raysafe.blocks import layout
from raysafe.blocks.split import MAX_ARRAY_BYTES, bounded_runs
from raysafe.blocks.types import (
    is_any_list,
    is_bytes,
    is_extension,
    is_number,
    is_text,
    large_field,
)
from raysafe.errors import SchemaError
from raysafe.messages import child_path, printable

INPUT_BYTES = MAX_ARRAY_BYTES // 2  # Offsets may double in size.


def promote(table: pa.Table | pa.RecordBatch) -> pa.Table:
    """Give every string, binary and list 64-bit offsets, at every depth.

    Args:
        table: Any table or record batch.

    Returns:
        A table with the same values and metadata, and large types.

    Examples:
        >>> raysafe.promote(pa.table({"text": ["a"]})).schema.types
        [DataType(large_string)]
    """
    table = layout.as_table(table)
    fields = [large_field(field) for field in table.schema]
    return with_schema(table, pa.schema(fields, table.schema.metadata))


def with_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The same columns, in these types and with this metadata."""
    columns = [
        convert_column(column, field) for column, field in zip(table.columns, schema, strict=True)
    ]
    return layout.make_table(schema, columns, table.num_rows)


def convert_column(
    column: pa.ChunkedArray, field: pa.Field, may_round: bool = False
) -> list[pa.Array]:
    """The column's chunks in the field's type, none of them beyond 2 GiB."""
    runs = bounded_runs(column.chunks, INPUT_BYTES)
    return [convert(chunk, field.type, field.name, may_round) for run in runs for chunk in run]


def convert(array: pa.Array, kind: pa.DataType, path: str, may_round: bool = False) -> pa.Array:
    """The same values in another type, or a `SchemaError` that names `path`.

    A value fits a type only if it comes back equal. With `may_round`, as for a type that the user
    has named, a float may lose digits but must stay finite.

    Nested arrays are rebuilt here, since Arrow's casts return invalid arrays for some of them.
    """
    source = array.type
    if source.equals(kind, check_metadata=True):
        return array
    if is_extension(source):
        return convert(array.storage, kind, path, may_round)
    if is_extension(kind):
        storage = convert(array, kind.storage_type, path, may_round)
        return pa.ExtensionArray.from_storage(kind, storage)
    if types.is_null(source):
        return pa.nulls(len(array), kind)
    if types.is_dictionary(source) or types.is_dictionary(kind):
        return _convert_dictionary(array, kind, path)
    if types.is_struct(source) and types.is_struct(kind):
        return _convert_struct(array, kind, path, may_round)
    if (is_any_list(source) or types.is_map(source)) and (is_any_list(kind) or types.is_map(kind)):
        return _convert_list(array, kind, path, may_round)
    is_dated = types.is_date64(kind) and source == pa.timestamp("ms")
    if is_dated and (days := _cast(array, kind, path)).cast(source).equals(array):
        return days
    if _family(source) != _family(kind):
        raise _misfit(path, kind, f"holds {source}")
    result = _cast(array, kind, path)
    if types.is_floating(kind) and not types.is_float64(kind):
        _require_kept(array, result, path, may_round and types.is_floating(source))
    return result


def _require_kept(array: pa.Array, narrow: pa.Array, path: str, may_round: bool) -> None:
    """Arrow's casts to a narrow float round, and overflow to infinity, without an error."""
    before, after = (each.drop_null().to_numpy().astype(np.float64) for each in (array, narrow))
    is_changed = np.isfinite(before) & (np.isinf(after) if may_round else before != after)
    if is_changed.any():
        raise _misfit(path, narrow.type, f"holds {before[is_changed][0]}")


def _family(kind: pa.DataType) -> object:
    if is_number(kind):
        return "number"
    if is_text(kind):
        return "text"
    if is_bytes(kind) or types.is_fixed_size_binary(kind):
        return "bytes"
    if types.is_timestamp(kind):
        return "local time" if kind.tz is None else "instant"
    return str(kind).partition("[")[0].partition("(")[0].rstrip("0123456789")


def _cast(array: pa.Array, kind: pa.DataType, path: str) -> pa.Array:
    try:
        return array.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise _misfit(path, kind, f"holds {array.type} ({error})") from None


def _misfit(path: str, kind: pa.DataType, problem: str) -> SchemaError:
    return SchemaError(printable(f"Field '{path}' must be {kind}, but {problem}.", 600))


def _convert_dictionary(array: pa.Array, kind: pa.DataType, path: str) -> pa.Array:
    if not types.is_dictionary(array.type):
        array = convert(array, kind.value_type, path).dictionary_encode()
    if not types.is_dictionary(kind):
        return convert(array.dictionary, kind, path).take(array.indices)
    values = convert(array.dictionary, kind.value_type, path)
    indices = _cast(array.indices, kind.index_type, path)
    return pa.DictionaryArray.from_arrays(indices, values, ordered=kind.ordered)


def _convert_struct(array: pa.Array, kind: pa.DataType, path: str, may_round: bool) -> pa.Array:
    parts = layout.struct_parts(array)
    if array.type.names != kind.names:
        by_name = dict(zip(array.type.names, parts, strict=True))
        if extra := by_name.keys() - set(kind.names):
            raise _misfit(path, kind, f"also holds '{min(extra)}'")
        parts = [by_name.get(name, pa.nulls(len(array))) for name in kind.names]
    children = [
        convert(part, field.type, child_path(path, field.name), may_round)
        for part, field in zip(parts, kind, strict=True)
    ]
    return layout.make_struct(kind, len(array), children, layout.validity(array))


def _convert_list(array: pa.Array, kind: pa.DataType, path: str, may_round: bool) -> pa.Array:
    offsets, items = layout.list_parts(array)
    items = convert(items, kind.field(0).type, f"{path}[]", may_round)
    if types.is_fixed_size_list(kind) and (np.diff(offsets) != kind.list_size).any():
        if not pc.all(pc.equal(pc.list_value_length(array), kind.list_size), min_count=0).as_py():
            raise _misfit(path, kind, "holds a list of another length")
        places = (offsets[:-1, None] + np.arange(kind.list_size)).ravel()
        items = items.take(pa.array(places, mask=~layout.is_valid(array).repeat(kind.list_size)))
    return layout.make_list(kind, offsets, items, layout.validity(array))
