"""Bring tables and datasets under the same bounds and type rules as the reader's blocks."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import ray
from ray.data import DataContext, Dataset

from raysafe.blocks.convert import promote, with_schema
from raysafe.blocks.copy import copy_block
from raysafe.blocks.json_text import (
    json_text_field,
    json_text_paths,
    map_json_text,
    marked,
    with_item_marks,
)
from raysafe.blocks.split import split_block
from raysafe.blocks.types import is_extension
from raysafe.corpus.arguments import checked_block_limit
from raysafe.errors import OptionError
from raysafe.options import FieldName, MixedTypesName, field_names
from raysafe.ray_data import context_notes
from raysafe.ray_data.sizing import block_bytes
from raysafe.schema.concat import concat_blocks
from raysafe.schema.lost_marks import Watch


def from_arrow(
    tables: pa.Table | Iterable[pa.Table],
    *,
    max_block_bytes: int | None = None,
    on_mixed_types: MixedTypesName = "error",
) -> Dataset:
    """Like `ray.data.from_arrow`, but with one promoted schema and compact, bounded blocks.

    Args:
        tables: One table or several, which are unified as by `concat_blocks`.
        max_block_bytes: The largest block. Default: `DataContext.target_max_block_size`.
        on_mixed_types: As for `concat_blocks`.

    Returns:
        A materialized dataset.

    Raises:
        SchemaError: A field mixes kinds of value, and `on_mixed_types` does not say what to do.

    Examples:
        >>> raysafe.from_arrow([pa.table({"t": [None]}), pa.table({"t": ["a"]})]).count()
        2
    """
    tables = [tables] if isinstance(tables, pa.Table | pa.RecordBatch) else list(tables)
    if not tables or not all(isinstance(table, pa.Table | pa.RecordBatch) for table in tables):
        raise OptionError("from_arrow takes a pyarrow.Table, or a list of at least one.")
    limit = block_bytes(checked_block_limit(max_block_bytes), DataContext.get_current())
    whole = concat_blocks(tables, on_mixed_types=on_mixed_types)
    blocks: list[Any] = [ray.put(block) for block in _bounded(whole, limit)]
    return ray.data.from_arrow_refs(blocks)


def protect(
    ds: Dataset,
    *,
    json_fields: Iterable[FieldName] | None = None,
    max_block_bytes: int | None = None,
) -> Dataset:
    """Promote every block, cut it by its rows' real sizes, and mark Parquet's JSON as JSON text.

    Args:
        ds: Any dataset.
        json_fields: The fields that are JSON text, beside those that still have their mark. All
            other strings are then plain.
        max_block_bytes: The largest block. Default: `DataContext.target_max_block_size`.

    Returns:
        A lazy dataset with the same rows.

    Raises:
        OptionError: `json_fields` names no field of strings. This is raised when the dataset runs.

    Examples:
        >>> stepped = raysafe.read_json("corpus/").map(lambda row: row)  # This drops the mark.
        >>> ds = raysafe.protect(stepped, json_fields=["payload"])
        >>> raysafe.filter(ds, lambda row: row["payload"] == "plain").count()
        1
    """
    limit = checked_block_limit(max_block_bytes)
    half = max(block_bytes(limit, ds.context) // 2, 1)
    names = None if json_fields is None else field_names(json_fields)
    ds = Dataset.copy(ds, _deep_copy=True)  # A step shares its input's context, which changes here.
    _note_parquets_json(ds)

    def protect(block: pa.Table) -> Iterator[pa.Table]:
        for part in _bounded(_with_marks(block, names or ()), half):
            yield part if names is None else context_notes.watch_in_task().vouched(part)

    protected = ds.map_batches(protect, batch_format="pyarrow", batch_size=None)
    if limit is not None:  # Ray joins blocks until they pass this target.
        protected.context.target_max_block_size = half
    return protected


def ready_for_shuffle(block: pa.Table, watch: Watch) -> pa.Table:
    """A shuffle joins blocks, perhaps past 2 GiB, and all of them get the marks of the first."""
    watch.check(block)
    return watch.vouched(promote(_with_marks(block, ())))


def _note_parquets_json(ds: Dataset) -> None:
    """So that it shows when a later step drops the marks that such fields get here."""
    schema = getattr(ds.schema(fetch_if_missing=False), "base_schema", None)
    is_foreign = isinstance(schema, pa.Schema) and not context_notes.reads_in(ds.context)
    if is_foreign and (paths := json_text_paths(with_item_marks(schema))):
        context_notes.note_json_text(ds.context, paths)


def _with_marks(table: pa.Table, names: Iterable[FieldName]) -> pa.Table:
    schema = marked(with_item_marks(table.schema), names)
    schema = map_json_text(
        schema, lambda field: json_text_field(field.name) if is_extension(field.type) else field
    )
    return table if schema.equals(table.schema, check_metadata=True) else with_schema(table, schema)


def _bounded(table: pa.Table, max_bytes: int) -> Iterator[pa.Table]:
    """Cut twice: promotion widens the offsets."""
    for part in split_block(table, max_bytes):
        yield from map(copy_block, split_block(promote(part), max_bytes))
