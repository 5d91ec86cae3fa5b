"""Pick and sort rows chunk by chunk, where Arrow would first join the whole column."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from raysafe.blocks import layout
from raysafe.blocks.convert import convert_column
from raysafe.blocks.copy import CANNOT_JOIN, join, pick
from raysafe.blocks.measure import Ruler, column_ruler, groups
from raysafe.blocks.split import spans
from raysafe.blocks.types import is_extension, large_type
from raysafe.errors import OptionError, RowIndexError
from raysafe.messages import listed, printable

_OUTPUT_CHUNK_BYTES = 128 << 20  # Two more copies of this size exist while a chunk is built.

SortKey = str | tuple[str, str]


def take_rows(table: pa.Table | pa.RecordBatch, indices: ArrayLike) -> pa.Table:
    """The rows at `indices`, in that order. An index may repeat; a null gives a row of nulls.

    Args:
        table: Any table or record batch, also one with columns beyond 2 GiB.
        indices: Row numbers from 0, as a list or an array.

    Returns:
        A table with the same schema, and one row for each index.

    Raises:
        IndexError: An index lies outside the table.

    Examples:
        >>> raysafe.take_rows(pa.table({"t": ["a", "b"]}), [1, 1, 0]).to_pydict()
        {'t': ['b', 'b', 'a']}
    """
    table = layout.as_table(table)
    rows, has_nulls = _row_numbers(indices, table.num_rows)
    columns = []
    for column in table.columns:
        chunks = [chunk for chunk in column.chunks if len(chunk)]
        if has_nulls:
            chunks.append(pa.nulls(1, column.type))
        columns.append(_take(chunks, rows))
    return layout.make_table(table.schema, columns, len(rows))


def sort_block(table: pa.Table | pa.RecordBatch, by: SortKey | Sequence[SortKey]) -> pa.Table:
    """Sort stably, nulls last, by column names or `(name, "ascending" | "descending")` pairs.

    Args:
        table: Any table or record batch, also one with columns beyond 2 GiB.
        by: One key, or a list of them.

    Returns:
        A table with the same schema, and the rows in that order.

    Raises:
        OptionError: A key names no column, or a column that cannot be sorted.

    Examples:
        >>> raysafe.sort_block(pa.table({"n": [1, None, 2]}), ("n", "descending")).to_pydict()
        {'n': [2, 1, None]}
    """
    table = layout.as_table(table)
    if isinstance(by, str) or (isinstance(by, tuple) and by[1:] in _ORDERS):
        by = [by]
    keys = [(key, "ascending") if isinstance(key, str) else tuple(key) for key in by]
    if not keys or any(key[0] not in table.column_names or key[1:] not in _ORDERS for key in keys):
        raise OptionError(
            f"Cannot sort by {printable(repr(by))}: give columns, each alone or paired with "
            f"'ascending' or 'descending'. The columns are {listed(table.column_names)}."
        )
    columns = {str(index): _sortable(table[name]) for index, (name, _) in enumerate(keys)}
    try:
        order = pc.sort_indices(pa.table(columns), [(str(i), k[1]) for i, k in enumerate(keys)])
    except (pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise OptionError(f"Cannot sort by {listed(key[0] for key in keys)}: {error}") from None
    return take_rows(table, order)


_ORDERS = (("ascending",), ("descending",))


def _sortable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type.storage_type if is_extension(column.type) else column.type
    kind = large_type(kind.value_type if pa.types.is_dictionary(kind) else kind)
    return pa.chunked_array(convert_column(column, pa.field("key", kind)), kind)


def _row_numbers(indices: ArrayLike, count: int) -> tuple[np.ndarray, bool]:
    """Checked row numbers, in which `count` stands for null."""
    array = indices if isinstance(indices, pa.Array | pa.ChunkedArray) else pa.array(indices)
    if not (pa.types.is_integer(array.type) or array.null_count == len(array)):
        raise OptionError(f"Row indices must be integers, not {array.type}.")
    array = array.cast(pa.int64(), safe=False)
    for extreme in pc.min_max(array).as_py().values():
        if extreme is not None and not 0 <= extreme < count:
            raise RowIndexError(f"Row {extreme} is outside a table of {count} rows.")
    return array.fill_null(count).to_numpy(), array.null_count > 0


def _take(chunks: list[pa.Array], rows: np.ndarray) -> list[pa.Array]:
    if len(rows) == 0:
        return []
    before = column_ruler(chunks).before
    totals = layout.offsets_of(before(rows + 1) - before(rows))
    parts = spans(Ruler(lambda at: totals[at]), len(rows), _OUTPUT_CHUNK_BYTES)
    starts = np.cumsum([0, *map(len, chunks)])
    return [array for a, b in parts for array in _gather(chunks, starts, rows[a:b])]


def _gather(chunks: list[pa.Array], starts: np.ndarray, rows: np.ndarray) -> list[pa.Array]:
    by_chunk = groups(np.searchsorted(starts, rows, side="right") - 1)
    taken = [pick(chunks[index], rows[members] - starts[index]) for index, members in by_chunk]
    if len(taken) == 1:
        return taken
    try:
        joined = join(taken)
    except CANNOT_JOIN:
        return [part for half in np.array_split(rows, 2) for part in _gather(chunks, starts, half)]
    return [pick(joined, np.argsort(np.concatenate([members for _, members in by_chunk])))]
