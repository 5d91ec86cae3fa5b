"""Settle the schema of a conversion's new rows together with that of its output."""

from collections.abc import Collection

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, spellings, walk_fields
from raysafe.blocks.json_text import json_text_paths, with_json_text
from raysafe.convert.target import Target
from raysafe.corpus.reader import Reader
from raysafe.options import Options
from raysafe.policies import OnMixedTypes
from raysafe.schema.comparison import comparisons_for
from raysafe.schema.merge import Part
from raysafe.schema.promotion import FOREIGN
from raysafe.schema.stored_types import StoredTypes, unkept_error
from raysafe.write.partitioning.partitions import check_partition_types, require_partition_columns
from raysafe.write.schemas.merging import Settled
from raysafe.write.transaction import Transaction


def schema_to_read_under(
    reader: Reader, transaction: Transaction, target: Target, has_dropped_rows: bool
) -> pa.Schema:
    """Settle the schema and the partition types of an output that is no mirror."""
    if not target.format.has_schema:
        reader.settle_types()
        return reader.schema
    schema = settle_schema(reader, transaction, target.partition_by, has_dropped_rows)
    check_partition_types(schema, target.partition_by)
    if transaction.is_first and reader.report.rows != 0:
        require_partition_columns([schema], (), target.partition_by)
    transaction.settle_partition_types(Part(schema, reader.facts()))
    return schema


def settle_schema(
    reader: Reader, transaction: Transaction, in_folders: Collection[str], has_dropped_rows: bool
) -> pa.Schema:
    """Returns the schema to read under. JSON text then comes from the source, not from Arrow.

    The columns `in_folders` are not in the output's files.
    """
    options = reader.request.options

    def may_narrow(path: FieldPath) -> bool:
        follows_the_data = options.schema is None and options.columns is None
        return has_dropped_rows and follows_the_data and not _is_declared(options, path)

    def merge() -> Settled:
        fields = [each for each in reader.own_schema if each.name not in in_folders]
        part = Part(pa.schema(fields, reader.schema.metadata), reader.facts())
        return transaction.settle_schema(part, options.max_struct_keys, may_narrow)

    merged, stored = merge()
    keeps_types = options.on_mixed_types is not OnMixedTypes.JSON
    if keeps_types:
        _keep_stored_types(reader, stored, merged)
    reader.settle_types(json_text_paths(stored.schema))
    if reader.inference.rescued:
        merged, stored = merge()
    if keeps_types and (unkept := stored.threatened(merged)):
        raise unkept_error(unkept)
    return with_json_text(reader.schema, json_text_paths(merged))


def _keep_stored_types(reader: Reader, stored: StoredTypes, merged: pa.Schema) -> None:
    """Keep each stored type that new values would turn into JSON text, unless it was declared."""
    options = reader.request.options
    paths = [path for path in stored.threatened(merged) if path[0] in reader.inference.shapes]
    if not paths:
        return
    declared = {path for path, _ in walk_fields(stored.schema) if _is_declared(options, path)}
    comparisons = {
        path: each
        for path, each in comparisons_for(stored, paths, options.max_struct_keys, declared).items()
        if path not in declared and all(inner.stored != FOREIGN for inner in each.walk())
    }
    if comparisons:
        reader.keep_stored_types(comparisons)


def _is_declared(options: Options, path: FieldPath) -> bool:
    return any(spellings(name, [path]) for name in options.schema_overrides or ())
