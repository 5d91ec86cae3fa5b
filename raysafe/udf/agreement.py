"""Hold the tables that a function gives in one task to one type for each column.

Ray joins those tables by rules of its own. It would fail on strings beside numbers, make binary of
strings beside bytes, and fail on 2^53+1 beside 0.5 without naming the column.
"""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, path_text, walk_fields
from raysafe.blocks.split import table_bytes
from raysafe.errors import SchemaError
from raysafe.schema.concat import chunks_as, joint_field, stack
from raysafe.schema.merge import Part, facts_of_tables
from raysafe.udf.output import no_one_type

_HELD_TABLES = 4096


class Agreement:
    """The types of the tables that Ray has been given so far, and what is known of their values."""

    def __init__(self) -> None:
        self._schema: pa.Schema | None = None
        self._facts: dict[FieldPath, int] = {}

    def admit(self, table: pa.Table) -> pa.Table:
        """The table, with null types and narrow numbers widened to those of the earlier ones."""
        facts = facts_of_tables([table])
        if self._schema is not None and not table.schema.equals(self._schema, check_metadata=True):
            for name in filter(self._schema.names.__contains__, table.column_names):
                before, now = (pa.schema([s.field(name)]) for s in (self._schema, table.schema))
                table = _widened(table, Part(before, self._facts), Part(now, facts))
        earlier = [] if self._schema is None else list(self._schema)
        self._schema = pa.schema({f.name: f for f in [*earlier, *table.schema]}.values())
        for path, kinds in facts.items():
            self._facts[path] = self._facts.get(path, 0) | kinds
        return table


def stacked(tables: Iterable[pa.Table], most_bytes: int) -> Iterator[pa.Table]:
    """Small tables as larger ones, so that an earlier table can still widen for a later one."""
    held: list[pa.Table] = []
    size = 0
    for table in tables:
        own_size = table_bytes(table)
        if held and (size + own_size > most_bytes or len(held) == _HELD_TABLES):
            yield _one_table(held)
            held, size = [], 0
        held.append(table)
        size += own_size
    if held:
        yield _one_table(held)


def _one_table(tables: list[pa.Table]) -> pa.Table:
    if len(tables) == 1:
        return tables[0]
    try:
        return stack(tables)
    except SchemaError:
        agreement = Agreement()
        for table in tables:  # This raises the same error with the column's name and the way out.
            agreement.admit(table)
        raise


def _widened(table: pa.Table, before: Part, now: Part) -> pa.Table:
    (name,) = now.schema.names
    if before.schema.equals(now.schema, check_metadata=True):
        return table
    try:
        field = joint_field([before, now])
        _require_no_change_of_sign(before.schema, field)
        chunks = chunks_as(table.select([name]), field)
    except SchemaError as error:
        raise no_one_type(name, str(error).removesuffix(".")) from None
    return table.set_column(
        table.column_names.index(name), field, pa.chunked_array(chunks, field.type)
    )


def _require_no_change_of_sign(before: pa.Schema, now: pa.Field) -> None:
    """Ray could not join the signed integers that it has already with those from 2^63 up."""
    earlier = dict(walk_fields(before))
    for path, field in walk_fields([now]):
        was_signed = path in earlier and pa.types.is_signed_integer(earlier[path].type)
        if was_signed and pa.types.is_uint64(field.type):
            raise SchemaError(
                f"Field '{path_text(path)}' needs uint64, but an earlier batch has signed integers"
            )
