"""The two sides of a join, packed so that it cannot change them.

Ray's join drops the marks of columns, changes some types, and gives nested columns no suffix. So
it gets only the hash of each row's keys, and the whole row as one struct.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysafe.blocks.absence import marks_of, remarked
from raysafe.blocks.layout import make_struct
from raysafe.blocks.row_keys import KEY_COLUMNS, row_keys
from raysafe.blocks.take import take_rows
from raysafe.errors import OptionError
from raysafe.messages import listed
from raysafe.schema.concat import concat_blocks
from raysafe.udf.shuffled_types import typed_name, without_typed_names

_PADDING_ROWS = 48  # For each partition. The chance that one gets none is below 10^-20.


class Side(Enum):
    """A side of a join. Its value names the struct that its rows are packed in."""

    LEFT = "raysafe.left"
    RIGHT = "raysafe.right"


_STRUCT_NAMES = tuple(side.value for side in Side)


def packed(table: pa.Table, side: Side, keys: Sequence[str], shows_scalars: bool) -> pa.Table:
    """`shows_scalars`: those columns also stay outside of the struct, for a join's condition."""
    if missing := [name for name in keys if name not in table.column_names]:
        raise OptionError(
            f"The {side.name.lower()} side has no column {listed(missing)} to join on. Its columns "
            f"are {listed(table.column_names)}."
        )
    by_position = _renamed(table.select(keys), [str(at) for at in range(len(keys))])
    hashes = row_keys(by_position, None, "")
    has_null = np.zeros(table.num_rows, bool)  # As in SQL, such a row matches none.
    for column in by_position.columns:
        has_null |= column.is_null().to_numpy()

    kind = pa.struct(list(table.schema))
    rows = [make_struct(kind, len(batch), batch.columns, None) for batch in table.to_batches()]
    columns = {
        name: pa.array(half, mask=has_null)
        for name, half in zip(KEY_COLUMNS, hashes.T, strict=True)
    }
    columns[typed_name(pa.field(side.value, kind))] = pa.chunked_array(rows, kind)
    if shows_scalars:
        columns |= {f.name: table[f.name] for f in table.schema if not f.type.num_fields}
    return pa.table(columns)


def padding(side: Side, partitions: int, empty: pa.Table | None) -> pa.Table:
    """Rows that match nothing, and are so many that each partition of a shuffle gets some.

    Ray's join fails in a partition where a side has no row. `empty` is that side, packed and
    without rows, if its columns are needed there too.
    """
    count = partitions * _PADDING_ROWS
    halves = np.arange(count), np.full(count, list(Side).index(side))
    columns = {} if empty is None else {f.name: pa.nulls(count, f.type) for f in empty.schema}
    return pa.table(columns | dict(zip(KEY_COLUMNS, halves, strict=True)))


@dataclass(frozen=True)
class Unpacking:
    """How the joined structs become columns again."""

    join_type: str
    left_keys: Sequence[str]
    right_keys: Sequence[str]
    left_suffix: str | None
    right_suffix: str | None

    def unpacked(self, joined: pa.Table) -> pa.Table:
        structs = [name for name in joined.column_names if name.startswith(_STRUCT_NAMES)]
        joined = _without_padding(without_typed_names(joined.select(structs)))
        sides = [_columns(joined[s.value]) for s in Side if s.value in joined.column_names]
        if len(sides) < 2:  # It is a semi or an anti join, or a side has no schema.
            return sides[0] if sides else pa.table({})
        left, right = sides
        if self.join_type == "right_outer":
            return self._side_by_side(left.drop_columns(self.left_keys), right, self.right_keys)
        if self.join_type == "full_outer":
            has_left = joined[Side.LEFT.value].is_valid()
            for ours, theirs in zip(self.left_keys, self.right_keys, strict=True):
                key = _either(left.select([ours]), right.select([theirs]), has_left)
                left = left.set_column(left.column_names.index(ours), key.field(0), key.column(0))
        return self._side_by_side(left, right.drop_columns(self.right_keys), ())

    def _side_by_side(self, left: pa.Table, right: pa.Table, right_keys: Sequence[str]) -> pa.Table:
        shared = set(left.column_names) & set(right.column_names)

        def suffixed(table: pa.Table, suffix: str | None, keys: Sequence[str]) -> list[pa.Field]:
            renamed = shared - set(keys)
            return [
                f.with_name(f.name + (suffix or "")) if f.name in renamed else f
                for f in table.schema
            ]

        fields = suffixed(left, self.left_suffix, self.left_keys)
        fields += suffixed(right, self.right_suffix, right_keys)
        names = [field.name for field in fields]
        if twice := {name for name in names if names.count(name) > 1}:
            raise OptionError(
                f"Both sides have {listed(sorted(twice))}. Pass a left_suffix or a right_suffix "
                "that tells them apart."
            )
        return pa.Table.from_arrays([*left.columns, *right.columns], schema=pa.schema(fields))


def _without_padding(joined: pa.Table) -> pa.Table:
    is_row = np.zeros(joined.num_rows, bool)
    for column in joined.columns:
        is_row |= column.is_valid().to_numpy()
    return joined if is_row.all() else take_rows(joined, np.flatnonzero(is_row))


def _renamed(table: pa.Table, names: Sequence[str]) -> pa.Table:
    fields = [field.with_name(name) for field, name in zip(table.schema, names, strict=True)]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def _columns(rows: pa.ChunkedArray) -> pa.Table:
    schema = pa.schema([field.with_nullable(True) for field in rows.type])
    if rows.null_count:  # The join has written these nulls.
        schema = remarked(schema, {p: mark for p, mark in marks_of(schema).items() if len(p) > 1})
    return pa.Table.from_arrays(rows.flatten(), schema=schema)


def _either(left: pa.Table, right: pa.Table, has_left: pa.ChunkedArray) -> pa.Table:
    """Of two tables of one column, the left one's value where that side has a row."""
    both = concat_blocks([left, _renamed(right, left.column_names)], on_mixed_types="json")
    return take_rows(both, np.arange(len(left)) + len(left) * pc.invert(has_left).to_numpy())
