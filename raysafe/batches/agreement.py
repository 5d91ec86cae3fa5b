"""Hold the tables that a function gives for one block to one type for each column.

Ray joins them. It would fail on strings beside numbers, and make binary of strings beside bytes.
"""

import pyarrow as pa

from raysafe.batches.output import no_one_type
from raysafe.errors import SchemaError
from raysafe.schema.concat import concat_blocks


class Agreement:
    """The types of the tables so far."""

    def __init__(self) -> None:
        self._schema: pa.Schema | None = None

    def admit(self, table: pa.Table) -> pa.Table:
        """The table, with null types and narrow numbers widened to those of the earlier ones."""
        if self._schema is not None and not table.schema.equals(self._schema, check_metadata=True):
            earlier = self._schema.empty_table()
            for name in filter(earlier.column_names.__contains__, table.column_names):
                try:
                    concat_blocks([earlier.select([name]), table.select([name])])
                except SchemaError as error:
                    raise no_one_type(name, str(error).removesuffix(".")) from None
            table = concat_blocks([earlier, table])
        self._schema = table.schema
        return table
