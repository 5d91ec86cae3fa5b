"""The rows of several datasets under one schema."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import ray
from ray.data import Dataset
from ray.data.dataset import MaterializedDataset

from raysafe.blocks.fields import FieldPath, walk_fields
from raysafe.blocks.json_text import json_text_paths
from raysafe.errors import OptionError, SchemaError
from raysafe.options import MixedTypesName, choice
from raysafe.policies import OnMixedTypes
from raysafe.ray_data import context_notes
from raysafe.ray_data.sink import plain_tables
from raysafe.schema.merge import Facts, Merger, Part, facts_of_tables
from raysafe.schema.mixed import choose_kinds
from raysafe.schema.mixed_parts import (
    KindCount,
    count_values,
    kind_of_field,
    mixed_paths,
    rescued_parts,
)
from raysafe.schema.reconcile import reconciled
from raysafe.schema.rescuing import Targets, with_kept_types
from raysafe.schema.tally import Seen, Tally, ValueKind


def union(*datasets: Dataset, on_mixed_types: MixedTypesName = "error") -> Dataset:
    """The rows of all datasets under one schema, merged by the type rules.

    A missing field is null, and a conflict becomes JSON text. The result is lazy: as for
    `Dataset.schema`, at most the first block of a dataset is computed now. Only where a field
    seems to hold mixed scalars may a dataset be run once more, to count them.

    Args:
        *datasets: At least one. The blocks of each must agree in their schema.
        on_mixed_types: For a column with strings, numbers or booleans in different datasets:
            "error", "rescue" all but the most frequent kind, or make it "json" text.

    Returns:
        A lazy dataset with the columns of all.

    Raises:
        SchemaError: A column mixes kinds of scalar, and `on_mixed_types` is "error".

    Examples:
        >>> ds = raysafe.read_json("corpus/")
        >>> raysafe.union(ds, raysafe.from_arrow(pa.table({"stars": [5]}))).count()
        3
    """
    if not datasets or not all(isinstance(ds, Dataset) for ds in datasets):
        raise OptionError("union takes one or more Ray datasets, each as an argument of its own.")
    policy = choice("on_mixed_types", on_mixed_types, OnMixedTypes)
    splits_kinds = policy is not OnMixedTypes.JSON
    parts_by_dataset = [_parts_of(ds, splits_kinds) for ds in datasets]
    schema, kept = _one_schema(datasets, parts_by_dataset, policy)

    first, *others = (_under(ds, schema, kept, splits_kinds and bool(kept)) for ds in datasets)
    if not others:
        return first
    united = first.union(*others)
    for other in others:  # A materialized dataset's read does not run again to make itself known.
        for read in context_notes.reads_in(other.context):
            context_notes.note_read(united.context, read)
    context_notes.note_json_text(united.context, json_text_paths(schema))
    return united


def _under(ds: Dataset, schema: pa.Schema, kept: Targets, splits_kinds: bool) -> Dataset:
    own = context_notes.watch_for(
        ds.context
    )  # In the task, the context has the reads of all datasets.

    def to_one_schema(block: pa.Table) -> Iterator[pa.Table]:
        own.check(block)
        try:
            for table in plain_tables(block, splits_kinds):
                parts = reconciled(with_kept_types(table, kept), schema)
                yield from map(context_notes.watch_in_task().vouched, parts)
        except SchemaError as error:
            raise SchemaError(
                f"{error} union chose the types before it saw these values. Call materialize() on "
                "the dataset first, so that it sees them all."
            ) from None

    return ds.map_batches(to_one_schema, batch_format="pyarrow", batch_size=None)


def _one_schema(
    datasets: Sequence[Dataset], parts_by_dataset: list[list[Part]], policy: OnMixedTypes
) -> tuple[pa.Schema, Targets]:
    """Returns the schema, and those of its fields whose other values are to be rescued."""
    parts = [part for each in parts_by_dataset for part in each]

    def count(paths: Sequence[FieldPath]) -> Tally:
        nonlocal parts
        tally = Tally(paths)
        for number, (ds, own) in enumerate(zip(datasets, parts_by_dataset, strict=True), 1):
            is_counted = policy is OnMixedTypes.RESCUE
            for path, kind, values in (
                _counted(ds, paths) if is_counted else _present(ds, own, paths)
            ):
                tally.add(path, kind, Seen(values or None, f"first in dataset {number}"))
        parts = [_with_empty_fields(part, tally) for part in parts]
        return tally

    kept = choose_kinds(policy, mixed_paths(parts, Merger(parts).schema), count).kept
    schema = Merger(rescued_parts(parts, kept) if kept else parts).schema
    return schema, {path: field for path, field in walk_fields(schema) if path in kept}


def _with_empty_fields(part: Part, tally: Tally) -> Part:
    """A field whose kind no value was found to have holds only nulls."""
    empty = {
        path: 0
        for path, field in walk_fields(part.schema)
        if path in tally.by_field and kind_of_field(field) not in tally.by_field[path]
    }
    return Part(part.schema, {**part.facts, **empty})


def _present(ds: Dataset, parts: Sequence[Part], paths: Sequence[FieldPath]) -> Iterator[KindCount]:
    """Its kinds, not counted. A dataset runs only to see if a field of strings is all null."""
    unsure = set()
    for part in parts:
        for path, field in walk_fields(part.schema):
            if path in paths and part.facts.get(path) != 0 and (kind := kind_of_field(field)):
                if kind is ValueKind.STRING and path not in part.facts:
                    unsure.add(path)
                else:
                    yield KindCount(path, kind, 0)
    if unsure:
        for path, kind, _ in _counted(ds, list(unsure)):
            yield KindCount(path, kind, 0)
            unsure.discard(path)
            if not unsure:
                return


def _counted(ds: Dataset, paths: Sequence[FieldPath]) -> Iterator[KindCount]:
    counts = ds.map_batches(partial(_count, paths), batch_format="pyarrow", batch_size=None)
    for row in counts.iter_rows():
        yield KindCount(paths[row["field"]], ValueKind(row["kind"]), int(row["values"]))


def _count(paths: Sequence[FieldPath], block: pa.Table) -> pa.Table:
    rows = [
        {"field": paths.index(path), "kind": kind.value, "values": count}
        for table in plain_tables(block, splits_kinds=True)
        for path, kind, count in count_values(table, paths)
    ]
    schema = pa.schema([("field", pa.int64()), ("kind", pa.string()), ("values", pa.int64())])
    return pa.Table.from_pylist(rows, schema)


def _parts_of(ds: Dataset, splits_kinds: bool) -> list[Part]:
    if isinstance(ds, MaterializedDataset):
        describe = ray.remote(_described)
        found = ray.get([describe.remote(block, splits_kinds) for block in ds.to_arrow_refs()])
        return [part for parts in found for part in parts]
    inferred = getattr(ds.schema(fetch_if_missing=False), "base_schema", None)
    schemas = [inferred] if isinstance(inferred, pa.Schema) else []
    read = _own_read(ds)
    if read is None or not any(read.schema.equals(each, check_metadata=True) for each in schemas):
        # What Ray infers for a step may show marks that the step drops.
        for block in ds.limit(1).iter_batches(batch_size=None, batch_format="pyarrow"):
            context_notes.watch_for(ds.context).check(block)
            schemas = [table.schema for table in plain_tables(block, splits_kinds)]
        read = _own_read(ds)  # A bare datasource has been heard from by now.
    return [Part(schema, {} if read is None else _facts(read, schema)) for schema in schemas]


def _own_read(ds: Dataset) -> context_notes.Read | None:
    """None also after Ray's union, where the facts of one read are not those of all rows."""
    reads = context_notes.reads_in(ds.context)
    return reads[0] if reads and reads[0].file_count == len(set(ds.input_files())) else None


def _facts(read: context_notes.Read, schema: pa.Schema) -> Facts:
    """Of the fields that are still as they were read."""
    now, then = dict(walk_fields(schema)), dict(walk_fields(read.schema))
    same = (path for path in read.facts if path in then and path in now and now[path] == then[path])
    return {path: read.facts[path] for path in same}


def _described(block: pa.Table, splits_kinds: bool) -> list[Part]:
    tables = plain_tables(block, splits_kinds)
    return [Part(table.schema, facts_of_tables([table])) for table in tables]
