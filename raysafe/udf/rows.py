"""A table's way through a function of one row, which sees plain Python values."""

import inspect
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.blocks.fields import FieldPath, walk_fields
from raysafe.blocks.split import split_block
from raysafe.blocks.take import take_rows
from raysafe.blocks.values import parsed_json_text, to_rows
from raysafe.errors import SchemaError
from raysafe.udf.column import Column
from raysafe.udf.lineage import RowCopies
from raysafe.udf.output import Output, output_table
from raysafe.udf.parsing import Originals, Visit, visitor
from raysafe.udf.pins import Pins, pinned

_PART_BYTES = 4 << 20  # Python's objects take many times the room of Arrow's buffers.
_HELD_ROWS = 1 << 14  # The most rows to hold. The output of a `flat_map` has no bound.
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
    # Is called in the task, and gives the nested fields whose null keys the function does not see.
    omitted: Callable[[], Container[FieldPath]] = tuple

    def parts(self, table: pa.Table) -> Iterator["RowCall"]:
        size = min(_PART_BYTES, self.max_block_bytes)
        omitted = self.omitted()
        nested = {p for p, _ in walk_fields(table.schema) if len(p) > 1 and p in omitted}
        return (RowCall(self, part, nested) for part in split_block(table, size))


class _ReturnedRow(NamedTuple):
    """A row that the function gave, and the JSON texts of the row that it was given."""

    row: Mapping[str, Any]
    originals: Originals | None


class RowCall:
    """A part of a table on its way through a row function.

    `rows` go to the function, and `tables` takes its result for each.
    """

    def __init__(
        self, exchange: RowExchange, table: pa.Table, omitted: Collection[FieldPath]
    ) -> None:
        self._exchange, self._table, self._omitted = exchange, table, omitted
        self._fields = {field.name: field for field in table.schema}
        self._originals: list[Originals | None] = [None] * table.num_rows
        if exchange.step is RowStep.FILTER:
            self.rows = to_rows(table, special=parsed_json_text, omitted=omitted)
            return
        self.rows, self._parsed = to_rows(table, omitted=omitted), _visitors(self._fields)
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
            kept = np.flatnonzero(np.fromiter(map(_truth, results), bool, len(self.rows)))
            yield self._table if len(kept) == len(self.rows) else take_rows(self._table, kept)
            return
        held: list[_ReturnedRow] = []
        copies = RowCopies(self._fields, self._encoded)
        for at, result in enumerate(results):
            # What a map hands back of its own input, no later call can change.
            is_map = self._exchange.step is RowStep.MAP
            rows, unshared = ([result], self._handed[at]) if is_map else (_several(result), {})
            for row in rows:
                if not isinstance(row, Mapping):
                    raise SchemaError(
                        f"The function gave {type(row).__name__} as a row, not a dict."
                    )
                copies.observe(row, self._handed[at])
                originals = self._originals[at]
                held.append(_ReturnedRow(self._encode(row, originals, unshared), originals))
                if len(held) == _HELD_ROWS:
                    yield from self._blocks(held, copies)
                    held = []
        if held:
            yield from self._blocks(held, copies)

    def _encode(
        self, row: Any, originals: Originals | None, unshared: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """A copy, since a function may edit and return the same objects again and again."""
        row = dict(row)
        if originals:
            for name, visit in self._encoded.items():
                if name in row:
                    row[name] = visit(row[name], originals.encode)
        for name, value in row.items():
            if type(value) not in _IMMUTABLE and value is not unshared.get(name):
                row[name] = snapshot(value)
        return row

    def _blocks(self, held: list[_ReturnedRow], copies: RowCopies) -> Iterator[pa.Table]:
        pins, table, rows = self._exchange.pins, self._table, [each.row for each in held]
        outputs, given = [], dict.fromkeys(chain.from_iterable(rows))
        by_column = pins.by_column(given)
        for name in given | by_column:
            if name not in given:
                pins.warn_if_absent(by_column[name], None)
            values, origin = [row.get(name) for row in rows], copies.source_of(name, given) or name
            field, source = self._fields.get(origin), None
            if field is not None:
                source = Column(field, table[origin], origin in self._parsed, self._omitted)
            encoded = self._pinned.get(name, field) if name in self._encoded else None
            if origin != name and (visit := self._parsed.get(origin)):
                pairs = zip(values, (each.originals or Originals() for each in held), strict=True)
                values, encoded = [visit(value, own.encode) for value, own in pairs], field
            outputs.append(Output(str(name), values, source, encoded))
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


def _truth(result: Any) -> bool:
    """A coroutine or a generator would be true, whatever it was to say."""
    if result is True or result is False:
        return result
    if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise SchemaError(f"filter's function returned {type(result).__name__}, not a boolean.")
    return bool(result)


def _visitors(fields: Mapping[str, pa.Field]) -> dict[str, Visit]:
    return {name: visit for name, field in fields.items() if (visit := visitor(field, (name,)))}


def _several(result: Any) -> Iterable[Any]:
    if isinstance(result, Mapping) or not isinstance(result, Iterable):
        raise SchemaError(
            f"flat_map's function returned {type(result).__name__}, not a list of rows."
        )
    return result
