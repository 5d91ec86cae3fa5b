"""Settle the schema of a conversion's new rows together with that of its output."""

from collections.abc import Collection

import pyarrow as pa

from raysafe.blocks.fields import FieldPath
from raysafe.blocks.json_text import json_text_paths, with_json_text
from raysafe.convert.target import Target
from raysafe.corpus.reader import Reader
from raysafe.corpus.type_comparison import is_declared
from raysafe.schema.merge import Part
from raysafe.write.partitioning.partitions import check_partition_types, require_partition_columns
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
        return has_dropped_rows and follows_the_data and not is_declared(options, path)

    def merge(stored: Part) -> pa.Schema:
        return reader.settle_types(stored, in_folders)

    new = reader.part(in_folders)
    merged = transaction.settle_schema(new, merge, options.max_struct_keys, may_narrow)
    return with_json_text(reader.schema, json_text_paths(merged))
