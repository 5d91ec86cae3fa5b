"""Bring tables and datasets under the same bounds and type rules as the reader's blocks."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import ray
from ray.data import DataContext, Dataset
from ray.data.dataset import MaterializedDataset

from raysafe.blocks.concat import concat_blocks
from raysafe.blocks.convert import convert_column, promote
from raysafe.blocks.copy import copy_block
from raysafe.blocks.fields import walk_fields
from raysafe.blocks.json_text import json_text_field, map_json_text
from raysafe.blocks.layout import make_table
from raysafe.blocks.reconcile import reconciled
from raysafe.blocks.split import split_block
from raysafe.errors import OptionError, SchemaError
from raysafe.ray_data.lineage import UNITED, reads_behind
from raysafe.ray_data.sink import without_rays_types
from raysafe.ray_data.sizing import block_bytes, checked_limit
from raysafe.schema.merge import Facts, Merger, Part, facts_of_tables


def from_arrow(
    tables: pa.Table | Iterable[pa.Table], *, max_block_bytes: int | None = None
) -> Dataset:
    """Like `ray.data.from_arrow`, but with one promoted schema and compact, bounded blocks.

    Args:
        tables: One table or several, which are unified as by `concat_blocks`.
        max_block_bytes: The largest block. Default: `DataContext.target_max_block_size`.
    """
    tables = [tables] if isinstance(tables, pa.Table) else list(tables)
    if not tables or not all(isinstance(table, pa.Table) for table in tables):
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


def union(*datasets: Dataset) -> Dataset:
    """The rows of all datasets under one schema, merged by the type rules.

    A missing field is null, and a conflict becomes JSON text. The result is lazy: as for
    `Dataset.schema`, at most the first block of a dataset is computed now.

    Args:
        *datasets: At least one. The blocks of each must agree in their schema.
    """
    if not datasets or not all(isinstance(ds, Dataset) for ds in datasets):
        raise OptionError("union takes one or more Ray datasets, each as an argument of its own.")
    parts = [part for ds in datasets for part in _parts_of(ds)]
    schema = Merger(parts).schema

    def to_one_schema(block: pa.Table) -> Iterator[pa.Table]:
        try:
            yield from reconciled(without_rays_types(block), schema)
        except SchemaError as error:
            raise SchemaError(
                f"{error} union chose the types before it saw these values. Call materialize() on "
                "the dataset first, so that it sees them all."
            ) from None

    first, *others = (
        ds.map_batches(to_one_schema, batch_format="pyarrow", batch_size=None) for ds in datasets
    )
    united = first.union(*others) if others else first
    united.context.set_config(UNITED, True)
    return united


def _parts_of(ds: Dataset) -> list[Part]:
    if isinstance(ds, MaterializedDataset):
        describe = ray.remote(_described)
        return list(ray.get([describe.remote(block) for block in ds.to_arrow_refs()]))
    reads, is_certain = reads_behind(ds)
    known = ds.schema(fetch_if_missing=False)
    schema = getattr(known, "base_schema", None)
    if not (
        is_certain
        and any(isinstance(schema, pa.Schema) and r.schema.equals(schema, True) for r in reads)
    ):
        # What Ray infers for a step may show marks that the step drops.
        blocks = ds.limit(1).iter_batches(batch_size=None, batch_format="pyarrow")
        schema = next((without_rays_types(block).schema for block in blocks), schema)
    if not isinstance(schema, pa.Schema):
        return []
    facts: Facts = {}
    if is_certain and reads and reads[0].file_count == len(set(ds.input_files())):
        now, then = dict(walk_fields(schema)), dict(walk_fields(reads[0].schema))
        facts = {
            p: kinds for p, kinds in reads[0].facts.items() if p in then and now.get(p) == then[p]
        }
    return [Part(schema, facts)]


def _described(block: pa.Table) -> Part:
    table = without_rays_types(block)
    return Part(table.schema, facts_of_tables([table]))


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
