"""Bring tables and datasets under the same bounds and type rules as the reader's blocks."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import ray
from ray.data import DataContext, Dataset

from raysafe.blocks.concat import concat_blocks
from raysafe.blocks.convert import convert_column, promote
from raysafe.blocks.copy import copy_block
from raysafe.blocks.json_text import json_text_field, map_json_text
from raysafe.blocks.layout import make_table
from raysafe.blocks.split import split_block
from raysafe.errors import OptionError
from raysafe.ray_data.sizing import block_bytes, checked_limit


def from_arrow(
    tables: pa.Table | Iterable[pa.Table], *, max_block_bytes: int | None = None
) -> Dataset:
    """Like `ray.data.from_arrow`, but with one promoted schema and compact, bounded blocks.

    Args:
        tables: One table or several, which are unified as by `concat_blocks`.
        max_block_bytes: The largest block. Default: `DataContext.target_max_block_size`.
    """
    tables = [tables] if isinstance(tables, pa.Table | pa.RecordBatch) else list(tables)
    if not tables or not all(isinstance(table, pa.Table | pa.RecordBatch) for table in tables):
        raise OptionError("from_arrow takes a pyarrow.Table, or a list of at least one.")
    limit = block_bytes(checked_limit(max_block_bytes), DataContext.get_current())
    blocks: list[Any] = [ray.put(block) for block in _bounded(concat_blocks(tables), limit)]
    return ray.data.from_arrow_refs(blocks)


def protect(ds: Dataset, *, max_block_bytes: int | None = None) -> Dataset:
    """Promote every block, cut it by its rows' real sizes, and mark Parquet's JSON as JSON text.

    Args:
        ds: Any dataset.
        max_block_bytes: The largest block. Default: `DataContext.target_max_block_size`.
    """
    limit = checked_limit(max_block_bytes)
    half = max(block_bytes(limit, ds.context) // 2, 1)

    def protect(block: pa.Table) -> Iterator[pa.Table]:
        yield from _bounded(_with_marks(block), half)

    protected = ds.map_batches(protect, batch_format="pyarrow", batch_size=None)
    if limit is not None:  # Ray joins blocks until they pass this target.
        protected.context.target_max_block_size = half
    return protected


def _with_marks(table: pa.Table) -> pa.Table:
    schema = map_json_text(table.schema, lambda field: json_text_field(field.name))
    if schema.equals(table.schema, check_metadata=True):
        return table
    columns = [
        convert_column(column, field) for column, field in zip(table.columns, schema, strict=True)
    ]
    return make_table(schema, columns, table.num_rows)


def _bounded(table: pa.Table, max_bytes: int) -> Iterator[pa.Table]:
    """Cut twice: promotion widens the offsets."""
    for part in split_block(table, max_bytes):
        yield from map(copy_block, split_block(promote(part), max_bytes))
