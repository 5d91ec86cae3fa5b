"""The rows of several datasets under one schema."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import ray
from ray.data import Dataset
from ray.data.dataset import MaterializedDataset

from raysafe.blocks import absence
from raysafe.blocks.fields import FieldPath, walk_fields
from raysafe.blocks.json_text import json_text_paths
from raysafe.errors import OptionError, SchemaError
from raysafe.options import MixedTypesName, choice
from raysafe.policies import OnMixedTypes
from raysafe.ray_data import context_notes
from raysafe.ray_data.lineage import only_read_behind, seals_for
from raysafe.ray_data.sink import plain_tables
from raysafe.schema.merge import Facts, Part, facts_of_tables
from raysafe.schema.reconcile import reconciled
from raysafe.schema.rescuing import Targets, with_kept_types
from raysafe.schema.settle import Case, settled
from raysafe.schema.tally import KindCount, Tally, ValueKind, count_values
from raysafe.udf.shuffled_types import with_typed_names, without_typed_names


def union(*datasets: Dataset, on_mixed_types: MixedTypesName = "error") -> Dataset:
    """The rows of all datasets under one schema, merged by the type rules.

    A missing field is null, and a conflict becomes JSON text. The result is lazy: as for
    `Dataset.schema`, at most the first block of a dataset is computed now. Only where strings
    or scalars conflict are the datasets run once more, to count the values.

    Args:
        *datasets: At least one. The blocks of each must agree in their schema.
        on_mixed_types: For a column of mixed scalars, and for any field of strings with a few other
            values: "error", "rescue" all but the most frequent kind, or make it "json" text.

    Returns:
        A lazy dataset with the columns of all.

    Raises:
        SchemaError: A field mixes kinds of value, and `on_mixed_types` is "error".

    Examples:
        >>> ds = raysafe.read_json("corpus/")
        >>> raysafe.union(ds, raysafe.from_arrow(pa.table({"stars": [5]}))).count()
        3
    """
    if not datasets or not all(isinstance(ds, Dataset) for ds in datasets):
        raise OptionError("union takes one or more Ray datasets, each as an argument of its own.")
    policy = choice("on_mixed_types", on_mixed_types, OnMixedTypes)
    splits_kinds = policy is not OnMixedTypes.JSON

    def count(paths: Sequence[FieldPath]) -> Tally:
        tally = Tally(paths)
        for number, ds in enumerate(datasets, 1):
            tally.add_all(_counted(ds, paths), f"first in dataset {number}")
        return tally

    parts = [part for ds in datasets for part in _parts_of(ds, splits_kinds)]
    answer = settled(Case(parts, policy), count)
    schema, kept = answer.whole.schema, answer.targets

    first, *others = (_under(ds, schema, kept, splits_kinds) for ds in datasets)
    united, seals = first.union(*others) if others else first, seals_for(first)
    for other in others:  # A materialized dataset's read does not run again to make itself known.
        for read in context_notes.reads_in(other.context):
            context_notes.note_read(united.context, read)
    context_notes.note_json_text(united.context, json_text_paths(schema))

    def seal(block: pa.Table) -> pa.Table:
        return seals.sealed(without_typed_names(block))

    return united.map_batches(seal, batch_format="pyarrow", batch_size=None)


def _under(ds: Dataset, schema: pa.Schema, kept: Targets, splits_kinds: bool) -> Dataset:
    # In the task, the context has the reads of all datasets.
    own, seals = context_notes.watch_for(ds.context), seals_for(ds)
    keys = set(absence.keys_of(schema)) - kept.keys()

    def to_one_schema(block: pa.Table) -> Iterator[pa.Table]:
        own.check(block)
        block = seals.opened(block)
        written = set(absence.keys_of(block.schema)).difference(absence.marks_of(block.schema))
        marks = absence.unsealed(keys - written)
        try:
            for table in plain_tables(block, splits_kinds):
                for part in reconciled(with_kept_types(table, kept), schema):
                    part = context_notes.watch_in_task().vouched(absence.with_marks(part, marks))
                    yield with_typed_names(part)  # Ray may join it with a part of other marks.
        except SchemaError as error:
            raise SchemaError(
                f"{error} union chose the types before it saw these values. Call materialize() on "
                "the dataset first, so that it sees them all."
            ) from None

    return ds.map_batches(to_one_schema, batch_format="pyarrow", batch_size=None)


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
    read = only_read_behind(ds)
    if not isinstance(inferred, pa.Schema):
        inferred = pa.schema([])
    elif read is not None and read.schema.equals(inferred, check_metadata=True):
        return [Part(inferred, read.facts)]
    # What Ray infers for a step may show marks that the step drops.
    for block in ds.limit(1).iter_batches(batch_size=None, batch_format="pyarrow"):
        context_notes.watch_for(ds.context).check(block)
        schemas = [absence.unmarked(table.schema) for table in plain_tables(block, splits_kinds)]
        return [Part(schema, {} if read is None else _facts(read, schema)) for schema in schemas]
    return [Part(inferred, {path: 0 for path, _ in walk_fields(inferred)})]  # It has no rows.


def _facts(read: context_notes.Read, schema: pa.Schema) -> Facts:
    """Of the fields that are still as they were read."""
    now, then = dict(walk_fields(schema)), dict(walk_fields(read.schema))
    same = (path for path in read.facts if path in then and path in now and now[path] == then[path])
    return {path: read.facts[path] for path in same}


def _described(block: pa.Table, splits_kinds: bool) -> list[Part]:
    tables = plain_tables(block, splits_kinds)
    return [Part(table.schema, facts_of_tables([table])) for table in tables]
