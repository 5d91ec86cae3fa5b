"""Cut tables and columns into slices of bounded size."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from raysafe.blocks.layout import as_table
from raysafe.blocks.measure import Ruler, column_ruler, sum_of
from raysafe.blocks.types import contains, shares_values
from raysafe.options import positive_int

MAX_ARRAY_BYTES = 2**31 - 2**20  # Under the reach of 32-bit offsets, with room for padding.
_GRID_POINTS = 4096


def split_block(table: pa.Table | pa.RecordBatch, max_bytes: int) -> Iterator[pa.Table]:
    """Yield slices of at most `max_bytes`, cut by the rows' real sizes. Nothing is copied.

    A row larger than `max_bytes` is a slice of its own. An empty table is yielded as it is.

    Args:
        table: Any table or record batch.
        max_bytes: The largest slice, by Arrow's `nbytes`.

    Returns:
        The slices, in the order of the rows.

    Raises:
        OptionError: The size is not a positive whole number.

    Examples:
        >>> [len(part) for part in raysafe.split_block(pa.table({"n": range(5)}), 16)]
        [2, 2, 1]
    """
    table = as_table(table)
    max_bytes = positive_int("max_bytes", max_bytes)
    if table.num_rows <= 1 or _known_to_fit(table, max_bytes):
        return iter([table])
    shared = max_bytes / (4 * max(table.num_columns, 1))
    measure = sum_of([column_ruler(column.chunks, shared) for column in table.columns])
    return (table.slice(a, b - a) for a, b in spans(measure, table.num_rows, max_bytes))


def bounded_runs(chunks: Sequence[pa.Array], max_bytes: int) -> Iterator[list[pa.Array]]:
    """Regroup a column's chunks, slicing some, into runs of at most `max_bytes`."""
    chunks = [chunk for chunk in chunks if len(chunk)]
    if not chunks:
        return
    column = pa.chunked_array(chunks)
    if _known_to_fit(pa.table([column], [""]), max_bytes):
        yield chunks
        return
    for start, stop in spans(column_ruler(chunks, max_bytes / 4), len(column), max_bytes):
        yield column.slice(start, stop - start).chunks


def spans(measure: Ruler, rows: int, max_bytes: int) -> Iterator[tuple[int, int]]:
    """The longest runs of rows that fit. Only a grid and one cell for each cut are measured."""
    budget = max_bytes - measure.slack
    step = max(1, rows // _GRID_POINTS) if rows > 16 * _GRID_POINTS else 1
    grid = np.append(np.arange(0, rows, step), rows)
    at_grid = measure.before(grid)
    cell, at_cell = grid, at_grid
    cuts, used = [0], at_grid[0]
    while cuts[-1] < rows:
        if step > 1:
            corner = grid[max(np.searchsorted(at_grid, used + budget, side="right") - 1, 0)]
            first = max(corner, cuts[-1] + 1)
            if cell is grid or not cell[0] <= first <= cell[-1] - step:
                cell = np.arange(first, min(first + 2 * step, rows) + 1)
                at_cell = measure.before(cell)
        index = np.searchsorted(at_cell, used + budget, side="right") - 1
        index = max(index, cuts[-1] + 1 - cell[0])
        cuts.append(int(cell[index]))
        used = at_cell[index]
    return pairwise(cuts)


def table_bytes(table: pa.Table) -> int:
    """The size of a table of any types. Where Arrow cannot count it, that of its whole buffers."""
    return int(table.nbytes if _arrow_counts(table) else table.get_total_buffer_size())


def _known_to_fit(table: pa.Table, max_bytes: int) -> bool:
    return _arrow_counts(table) and table.nbytes <= max_bytes


def _arrow_counts(table: pa.Table) -> bool:
    """Arrow's own count is quick, but wrong or missing where rows share values."""
    return not any(contains(kind, _not_counted) for kind in table.schema.types)


def _not_counted(kind: pa.DataType) -> bool:
    return shares_values(kind) or pa.types.is_union(kind) or pa.types.is_run_end_encoded(kind)
