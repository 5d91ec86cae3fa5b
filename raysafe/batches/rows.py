"""A table's way through a function of one row, which sees plain Python values."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from raysafe.batches.column import Column
from raysafe.batches.output import Output, output_table
from raysafe.batches.parsing import Originals, Visit, visitor
from raysafe.batches.pins import Pins, pinned
from raysafe.blocks.split import split_block
from raysafe.blocks.take import take_rows
from raysafe.blocks.values import parsed_json_text, to_rows
from raysafe.errors import SchemaError

_PART_BYTES = 4 << 20  # Python's objects take many times the room of Arrow's buffers.
_HELD_ROWS = 1 << 14  # Of a `flat_map`, whose output has no bound.
_IMMUTABLE = frozenset({str, int, float, bool, type(None)})


class RowStep(Enum):
    """What a row function's result means."""

    MAP = "map"  # One row.
    FLAT_MAP = "flat_map"  # Any number of rows.
    FILTER = "filter"  # Whether the row stays.


@dataclass(frozen=True)
class RowExchange:
    """How tables become a function's rows, and its results become blocks."""

    step: RowStep
    pins: Pins
    max_block_bytes: int

    def parts(self, table: pa.Table) -> Iterator["Rows"]:
        size = min(_PART_BYTES, self.max_block_bytes)
        return (Rows(self, part) for part in split_block(table, size))


class Rows:
    """A part of a table on its way through a row function.

    `rows` go to the function, and `tables` takes its result for each.
    """

    def __init__(self, exchange: RowExchange, table: pa.Table) -> None:
        self._exchange, self._table = exchange, table
        self._fields = {field.name: field for field in table.schema}
        self._originals: list[Originals | None] = [None] * table.num_rows
        if exchange.step is RowStep.FILTER:
            self.rows = to_rows(table, special=parsed_json_text)
            return
        self.rows, self._parsed = to_rows(table), _visitors(self._fields)
        # A pin may name a column that only the output has, so a name with dots counts both ways.
        self._pinned = self._pinned_fields(exchange.pins.by_name) | self._pinned_fields(
            self._fields
        )
        self._encoded = _visitors(self._fields | self._pinned)
        if self._encoded or self._parsed:
            for at, row in enumerate(self.rows):
                self._originals[at] = originals = Originals()
                for name, visit in self._parsed.items():
                    row[name] = visit(row[name], originals.parse)
        self._handed = [dict(row) for row in self.rows]

    def _pinned_fields(self, columns: Collection[Any]) -> dict[str, pa.Field]:
        return {
            name: pinned(self._fields.get(name, pa.field(name, pa.null())), pins)
            for name, pins in self._exchange.pins.by_column(columns).items()
        }

    def tables(self, results: Iterable[Any]) -> Iterator[pa.Table]:
        if self._exchange.step is RowStep.FILTER:
            kept = np.flatnonzero(np.fromiter(map(bool, results), bool, len(self.rows)))
            yield self._table if len(kept) == len(self.rows) else take_rows(self._table, kept)
            return
        held: list[Mapping[str, Any]] = []
        for at, result in enumerate(results):
            # What a map hands back of its own input, no later call can change.
            is_map = self._exchange.step is RowStep.MAP
            rows, unshared = ([result], self._handed[at]) if is_map else (_several(result), {})
            for row in rows:
                held.append(self._encode(row, self._originals[at], unshared))
                if len(held) == _HELD_ROWS:
                    yield from self._blocks(held)
                    held = []
        if held:
            yield from self._blocks(held)

    def _encode(
        self, row: Any, originals: Originals | None, unshared: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """A copy, since a function may edit and return the same objects again and again."""
        if not isinstance(row, Mapping):
            raise SchemaError(f"The function gave {type(row).__name__} as a row, not a dict.")
        row = dict(row)
        if originals:
            for name, visit in self._encoded.items():
                if name in row:
                    row[name] = visit(row[name], originals.encode)
        for name, value in row.items():
            if type(value) not in _IMMUTABLE and value is not unshared.get(name):
                row[name] = snapshot(value)
        return row

    def _blocks(self, rows: list[Mapping[str, Any]]) -> Iterator[pa.Table]:
        pins, table = self._exchange.pins, self._table
        outputs, given = [], dict.fromkeys(chain.from_iterable(rows))
        by_column = pins.by_column(given)
        for name in given | by_column:
            if name not in given:
                pins.warn_if_absent(by_column[name], None)
            field = self._fields.get(name)
            source = None if field is None else Column(field, table[name], name in self._parsed)
            encoded = self._pinned.get(name, field) if name in self._encoded else None
            outputs.append(Output(str(name), [row.get(name) for row in rows], source, encoded))
        if not outputs:
            raise SchemaError("The function gave only rows without keys, which Arrow cannot hold.")
        block = output_table(outputs, pins).replace_schema_metadata(table.schema.metadata)
        return split_block(block, self._exchange.max_block_bytes)


def snapshot(value: Any) -> Any:
    """A copy of the containers in a value."""
    if isinstance(value, dict):
        return {k: v if type(v) in _IMMUTABLE else snapshot(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        items = [v if type(v) in _IMMUTABLE else snapshot(v) for v in value]
        return items if isinstance(value, list) else tuple(items)
    return value.copy() if isinstance(value, np.ndarray | bytearray) else value


def _visitors(fields: Mapping[str, pa.Field]) -> dict[str, Visit]:
    return {name: visit for name, field in fields.items() if (visit := visitor(field, (name,)))}


def _several(result: Any) -> Iterable[Any]:
    if isinstance(result, Mapping) or not isinstance(result, Iterable):
        raise SchemaError(
            f"flat_map's function returned {type(result).__name__}, not a list of rows."
        )
    return result
