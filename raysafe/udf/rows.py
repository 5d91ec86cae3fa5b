"""A table's way through a function of one row, which sees plain Python values."""

import inspect
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.blocks import absence
from raysafe.blocks.fields import FieldPath, arrays_at
from raysafe.blocks.json_text import json_text_paths
from raysafe.blocks.split import split_block
from raysafe.blocks.take import take_rows
from raysafe.blocks.values import parsed_json_text, to_rows, values_at
from raysafe.errors import SchemaError
from raysafe.udf.column import Column
from raysafe.udf.lineage import Lineage
from raysafe.udf.output import Output, output_table
from raysafe.udf.parsing import Originals, Visitor
from raysafe.udf.pins import Pins, pinned

_PART_BYTES = 4 << 20  # Python's objects take many times the room of Arrow's buffers.
_HELD_ROWS = 1 << 14  # The most rows to hold. The output of a `flat_map` has no bound.
_IMMUTABLE = frozenset({str, int, float, bool, type(None)})


class RowStep(Enum):
    """What a row function's result means."""

    MAP = "map"  # One row.
    FLAT_MAP = "flat_map"  # Any number of rows.
    FILTER = "filter"  # Whether the row stays.


class Omit(Enum):
    """Which null keys of nested objects a row function does not see."""

    NONE = "none"
    ABSENT = "absent"  # Those that the block's marks say were absent.
    ALL = "all"


@dataclass(frozen=True)
class RowExchange:
    """How tables become a function's rows, and its results become blocks."""

    step: RowStep
    pins: Pins
    max_block_bytes: int
    omit: Omit = Omit.NONE

    def parts(self, table: pa.Table) -> Iterator["RowCall"]:
        omitted: list[FieldPath] = []
        if self.omit is Omit.ABSENT:
            omitted = absence.marked_fields(table.schema)
        elif self.omit is Omit.ALL:
            omitted = absence.keys_of(table.schema)
        nested = {path for path in omitted if len(path) > 1}
        size = min(_PART_BYTES, self.max_block_bytes)
        return (RowCall(self, part, nested) for part in split_block(table, size))


class _ReturnedRow(NamedTuple):
    """A row that the function gave, and the JSON texts of the row that it was given."""

    row: dict[str, Any]
    originals: Originals


class RowCall:
    """A part of a table on its way through a row function.

    `rows` go to the function, and `tables` takes its result for each.
    """

    def __init__(
        self, exchange: RowExchange, table: pa.Table, omitted: Collection[FieldPath]
    ) -> None:
        self._exchange, self._table = exchange, table
        if exchange.step is RowStep.FILTER:
            self.rows = to_rows(table, special=parsed_json_text, omitted=omitted)
            return
        schema = absence.remarked(table.schema, absence.unsealed(omitted))
        self._fields = {field.name: field for field in schema}
        self.rows, self._lineage = to_rows(table, omitted=omitted), Lineage(schema)
        self._originals = [Originals() for _ in self.rows]
        for name, field in self._fields.items():
            visitor = Visitor(field, (name,))
            if visitor.has_text or field.type.num_fields:
                for row, originals in zip(self.rows, self._originals, strict=True):
                    row[name] = visitor.changed(row[name], originals.parse, self._lineage.note)
        self._handed = [dict(row) for row in self.rows]

    def tables(self, results: Iterable[Any]) -> Iterator[pa.Table]:
        if self._exchange.step is RowStep.FILTER:
            kept = np.flatnonzero(np.fromiter(map(_truth, results), bool, len(self.rows)))
            yield self._table if len(kept) == len(self.rows) else take_rows(self._table, kept)
            return
        held: list[_ReturnedRow] = []
        for at, result in enumerate(results):
            # What a map hands back of its own input, no later call can change.
            is_map = self._exchange.step is RowStep.MAP
            rows, unshared = ([result], self._handed[at]) if is_map else (_several(result), {})
            for row in rows:
                if not isinstance(row, Mapping):
                    raise SchemaError(
                        f"The function gave {type(row).__name__} as a row, not a dict."
                    )
                held.append(_ReturnedRow(self._copy(row, at, unshared), self._originals[at]))
                if len(held) == _HELD_ROWS:
                    yield from self._blocks(held)
                    held = []
        if held:
            yield from self._blocks(held)

    def _copy(self, row: Mapping[str, Any], at: int, unshared: Mapping[str, Any]) -> dict[str, Any]:
        """A copy, since a function may edit and return the same objects again and again."""
        handed, copy = self._handed[at], dict(row)
        self._lineage.look_at_row(row, [name for name in row if row[name] is not handed.get(name)])
        for name, value in copy.items():
            if type(value) not in _IMMUTABLE and value is not unshared.get(name):
                copy[name] = snapshot(value)
        return copy

    def _blocks(self, held: list[_ReturnedRow]) -> Iterator[pa.Table]:
        pins, rows = self._exchange.pins, [each.row for each in held]
        outputs, given = [], dict.fromkeys(chain.from_iterable(rows))
        by_column, optional = pins.by_column(given), set[FieldPath]()
        for key in given | by_column:
            name, values = str(key), [row.get(key) for row in rows]
            if key not in given:
                pins.warn_if_absent(by_column[key], None)
            before = self._lineage.field_of(self._fields.get(name, pa.field(name, pa.null())))
            to_encode = pinned(before, by_column.get(name, []))
            visitor = Visitor(to_encode, (name,))
            if visitor.has_text:
                pairs = zip(values, held, strict=True)
                values = [visitor.changed(value, each.originals.encode) for value, each in pairs]
            optional.update(absence.marked_fields(pa.schema([before])))
            source = Column(before, pa.chunked_array([], before.type))
            outputs.append(Output(name, values, source, json_text_paths([to_encode])))
        if not outputs:
            raise SchemaError("The function gave only rows without keys, which Arrow cannot hold.")
        block = output_table(outputs, pins).replace_schema_metadata(self._table.schema.metadata)
        optional.intersection_update(absence.keys_of(block.schema))
        optional.update(absence.fields_with_nulls(block))
        absent = [path for path in optional if _is_absent(path, rows, block)]
        block = absence.with_marks(block, absence.unsealed(absent))
        return split_block(block, self._exchange.max_block_bytes)


def _is_absent(path: FieldPath, rows: list[Any], block: pa.Table) -> bool:
    """Whether every object that has this key has a value there."""
    present = sum(path[-1] in each for each in values_at(rows, path[:-1]) if isinstance(each, dict))
    return present == sum(len(array) - array.null_count for array in arrays_at(block, path))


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


def _several(result: Any) -> Iterable[Any]:
    if isinstance(result, Mapping) or not isinstance(result, Iterable):
        raise SchemaError(
            f"flat_map's function returned {type(result).__name__}, not a list of rows."
        )
    return result
