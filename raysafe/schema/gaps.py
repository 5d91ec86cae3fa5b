"""Which nulls of a read stand for absent keys, and which were written as `null`.

Arrow has one null for both. So that JSON comes back as it went in, the scan notes for each field
which of the two it has seen. In {"a": null} and {"b": 1}, `a` is both, and `b` is only absent.
"""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, walk_fields
from raysafe.schema.rescued import RESCUED
from raysafe.schema.shape import Shape, walk_shapes


class Gaps(NamedTuple):
    """The fields that some row has as `null`, and those that some row lacks."""

    null: frozenset[FieldPath]
    absent: frozenset[FieldPath]

    @classmethod
    def of_rows(cls, rows: Shape) -> "Gaps":
        null, absent = set(), set[FieldPath]()
        for path, shape in [((), rows), *walk_shapes(rows.keys)]:
            if shape.has_null:
                null.add(path)
            if shape.always is not None:
                absent |= {(*path, key) for key in shape.keys.keys() - set(shape.always)}
        return cls(frozenset(null), frozenset(absent))

    @classmethod
    def of_reads(cls, reads: Sequence[tuple[pa.Schema, "Gaps | None"]]) -> "Gaps":
        """Of the rows of several reads together. A read without a full scan keeps its nulls."""
        fields = [{path for path, _ in walk_fields(schema)} for schema, _ in reads]
        null, absent = set[FieldPath](), set[FieldPath]()
        for own, (_, gaps) in zip(fields, reads, strict=True):
            null |= own if gaps is None else gaps.null
            absent |= set() if gaps is None else gaps.absent | (own & {(RESCUED,)})
            for others in fields:
                absent |= {p for p in others - own if len(p) == 1 or p[:-1] in own}
        return cls(frozenset(null), frozenset(absent))

    @property
    def only_absent(self) -> frozenset[FieldPath]:
        """The fields whose every null stands for an absent key."""
        return self.absent - self.null
