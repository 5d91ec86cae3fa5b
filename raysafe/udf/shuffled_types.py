"""Keep a shuffle from merging the types of a column, which is for our type rules to do.

Blocks may differ in a column's type, such as `int64` in one and `uint64` in the next. So on its way
through a shuffle, a column's name ends in a hash of its type. Ray then sees two columns, and only
fills each with nulls in the rows of the other.
"""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import xxhash

from raysafe.blocks.layout import make_table
from raysafe.blocks.take import take_rows
from raysafe.blocks.types import contains
from raysafe.schema.concat import stack

_SEPARATOR = "#raysafe.type."


def typed_name(field: pa.Field) -> str:
    """Ray's own types keep their names, since only Ray can merge those."""
    if contains(field.type, lambda kind: getattr(kind, "extension_name", "").startswith("ray.")):
        return str(field.name)
    digest = xxhash.xxh3_64_hexdigest(pa.schema([field]).serialize())
    return f"{field.name}{_SEPARATOR}{digest}"


def with_typed_names(table: pa.Table) -> pa.Table:
    fields = [field.with_name(typed_name(field)).with_nullable(True) for field in table.schema]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields, table.schema.metadata))


def without_typed_names(table: pa.Table) -> pa.Table:
    """Raises a `SchemaError` where no one type holds the values of a column."""
    variants = defaultdict(list)
    for field, column in zip(table.schema, table.columns, strict=True):
        name = field.name.partition(_SEPARATOR)[0]
        variants[name].append(pa.table([column], schema=pa.schema([field.with_name(name)])))
    columns = [each[0] if len(each) == 1 else _merged(each) for each in variants.values()]
    schema = pa.schema([column.field(0) for column in columns], table.schema.metadata)
    return make_table(schema, [column[0].chunks for column in columns], table.num_rows)


def _merged(variants: list[pa.Table]) -> pa.Table:
    """One column from several, of which at most one has a value in each row."""
    owners = np.zeros(variants[0].num_rows, np.int64)
    for at, variant in enumerate(variants):
        owners[variant[0].is_valid().to_numpy()] = at
    rows = [np.flatnonzero(owners == at) for at in range(len(variants))]
    both = stack([take_rows(each, own) for each, own in zip(variants, rows, strict=True)])
    return take_rows(both, np.argsort(np.concatenate(rows)))
