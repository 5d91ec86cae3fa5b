"""One batch's way to a user's function and back."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import pandas as pd
import pyarrow as pa

from raysafe.blocks import absence
from raysafe.blocks.convert import convert_column, with_schema
from raysafe.blocks.fields import FieldPath, arrays_at, is_within, path_text, spellings
from raysafe.blocks.json_text import json_text_paths, map_json_text, with_json_text
from raysafe.blocks.split import split_block
from raysafe.blocks.to_json import to_json
from raysafe.blocks.types import is_text
from raysafe.blocks.values import parse, to_values
from raysafe.errors import DataError, OptionError, SchemaError
from raysafe.messages import listed, printable
from raysafe.options import one_of
from raysafe.udf.column import Column
from raysafe.udf.lineage import Lineage
from raysafe.udf.output import Output, is_column, output_table
from raysafe.udf.parsing import Originals, Visitor
from raysafe.udf.pins import Pin, Pins, pinned
from raysafe.udf.to_numpy import objects

_NO_NUMBER = re.compile(r'["\[{]').match
_JSON = pa.json_(pa.large_string())

TakeBack = Callable[[Any], Iterator[pa.Table]]


class BatchFormat(Enum):
    """What a function gets."""

    NUMPY = "numpy"
    PANDAS = "pandas"
    PYARROW = "pyarrow"


@dataclass(frozen=True)
class Exchange:
    """How tables become a function's batches, and its results become blocks."""

    batch_format: BatchFormat
    pins: Pins
    max_block_bytes: int
    parses_json: bool

    @classmethod
    def checked(
        cls,
        batch_format: str | None,
        schema: Any,
        max_block_bytes: int,
        parse_json: bool | None = None,
    ) -> "Exchange":
        one_of("batch_format", batch_format, ("numpy", "pandas", "pyarrow", "default", None))
        chosen = BatchFormat({"default": "numpy", None: "pyarrow"}.get(batch_format, batch_format))
        if parse_json is None:
            parse_json = chosen is not BatchFormat.PYARROW
        if parse_json and chosen is BatchFormat.PYARROW:
            raise OptionError(
                "parse_json needs numpy or pandas batches: Arrow holds no mixed values."
            )
        return cls(chosen, Pins.checked(schema), max_block_bytes, bool(parse_json))

    def hand_over(self, table: pa.Table) -> tuple[Any, TakeBack]:
        """The batch for the function, and the function that turns its output into blocks."""
        call = _BatchCall(self, table)
        return call.batch(), call.take_back


class _BatchCall:
    """One batch on its way through a function."""

    def __init__(self, exchange: Exchange, table: pa.Table) -> None:
        self._exchange, self._absent = exchange, absence.marked_fields(table.schema)
        schema = with_json_text(absence.unmarked(table.schema), json_text_paths(table.schema))
        if not schema.equals(table.schema, check_metadata=True):
            table = with_schema(table, schema)
        self._table = table
        self._inputs = {f.name: Column(f, table[at]) for at, f in enumerate(table.schema)}
        self._originals, self._lineage = Originals(), Lineage(table.schema)

    def batch(self) -> Any:
        if self._exchange.batch_format is BatchFormat.PYARROW:
            typed = map_json_text(self._table.schema, lambda text: pa.field(text.name, _JSON))
            return with_schema(self._table, typed)
        is_pandas, batch = self._exchange.batch_format is BatchFormat.PANDAS, {}
        for name, column in self._inputs.items():
            visitor = Visitor(column.field, (name,))
            if self._exchange.parses_json and visitor.has_text:
                column.handed = objects(
                    visitor.changed(value, self._originals.parse, self._lineage.note)
                    for chunk in column.data.chunks
                    for value in to_values(chunk, column.field)
                )
                batch[name] = pd.Series(column.handed, dtype=object) if is_pandas else column.handed
            else:
                batch[name] = column.as_series() if is_pandas else column.as_numpy()
        return pd.DataFrame(batch) if is_pandas else batch

    def take_back(self, result: Any) -> Iterator[pa.Table]:
        own_fields = {}
        if isinstance(result, pa.Table | pa.RecordBatch):
            own_fields = {field.name: field for field in absence.unmarked(result.schema)}
            result = dict(zip(result.schema.names, result.columns, strict=True))
        elif not isinstance(result, Mapping | pd.DataFrame):
            raise SchemaError(
                f"The function returned {type(result).__name__}, not a dict of columns, "
                "a pandas DataFrame or a pyarrow Table."
            )
        pins = self._exchange.pins.by_column(list(result))
        if missing := [name for name in pins if name not in result]:
            raise SchemaError(f"schema= names {listed(missing)}, which the output lacks.")
        outputs = [
            self._output(str(key), values, own_fields.get(key), pins.get(str(key), []))
            for key, values in result.items()
        ]
        block, absent = output_table(outputs, self._exchange.pins), []
        for output, (_, values) in zip(outputs, result.items(), strict=True):
            source, data = output.source, block[output.name]
            is_unchanged = source is not None and data.equals(source.data)
            if not self._exchange.parses_json:
                self._require_json(output, block, pins.get(output.name, []), is_unchanged)
            # A function that sets a column to None may have found it so.
            if source and is_unchanged and (data.null_count < len(data) or values is source.handed):
                own = (path for path in self._absent if path[0] == source.field.name)
                absent += [(output.name, *path[1:]) for path in own]
        block = absence.with_marks(block, absence.unsealed(absent))
        block = block.replace_schema_metadata(self._table.schema.metadata)
        return split_block(block, self._exchange.max_block_bytes)

    def _output(self, name: str, values: Any, own: pa.Field | None, pins: list[Pin]) -> Output:
        if not is_column(values):
            return Output(name, values)
        source, unknown = self._source(name, values), pa.field(name, pa.null())
        before = unknown if source is None else source.field.with_name(name)
        if isinstance(values, pa.Array | pa.ChunkedArray):
            values = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
            own = own or pa.field(name, values.type)
            if texts := json_text_paths([own]):  # The function has said what is JSON text.
                own = with_json_text(pa.schema([own]), texts).field(0)
                values = pa.chunked_array(convert_column(values, own), own.type)
                return Output(name, values, source, [*texts, *json_text_paths([before])], own)
        if self._exchange.parses_json:
            if source is None or values is not source.handed:
                self._lineage.look_at(_as_objects(values), (name,))
            to_encode, texts = pinned(self._lineage.field_of(before), pins), []
        else:
            texts = json_text_paths([before])
            new = [pin for pin in pins if pin.encodes and not spellings(pin.path, texts)]
            to_encode = pinned(unknown, new)
            if not texts and all(pin.encodes for pin in pins) and self._are_its_texts(values):
                raise _pin_error(
                    (name,), "has JSON text of the batch under a new name", "pa.json_()"
                )
        visitor = Visitor(to_encode, (name,))
        if visitor.has_text:
            values = self._as_list(values)
            values = [visitor.changed(value, self._originals.encode) for value in values]
        return Output(name, values, source, [*texts, *json_text_paths([to_encode])], own)

    def _source(self, name: str, values: Any) -> Column | None:
        """The input column whose values an output column holds, or else the one of its name."""
        namesake = self._inputs.get(name)
        for column in self._inputs.values():
            if values is column.handed:
                return column
        columns = filter(None, [namesake, *self._inputs.values()])
        return next((column for column in columns if column.holds(values)), namesake)

    def _are_its_texts(self, values: Any) -> bool:
        """Whether these strings were all handed over as JSON text, and could be nothing else."""
        paths = json_text_paths(self._table.schema)
        if not paths or (isinstance(values, pa.ChunkedArray) and not is_text(values.type)):
            return False
        strings = [value for value in self._as_list(values) if value is not None]
        if not all(isinstance(v, str) for v in strings) or not any(map(_NO_NUMBER, strings)):
            return False
        arrays = (array for path in paths for array in arrays_at(self._table, path))
        return {text for array in arrays for text in array.to_pylist()}.issuperset(strings)

    def _as_list(self, values: Any) -> list[Any]:
        """pandas fills gaps with NaN, which is a value only where JSON text has had one."""
        if isinstance(values, pa.ChunkedArray):
            return list(values.to_pylist())
        if not isinstance(values, pd.Series):
            return list(values)
        pairs = zip(values.tolist(), values.isna(), strict=True)
        return [None if gap and not self._originals.has(v) else v for v, gap in pairs]

    def _require_json(
        self, output: Output, block: pa.Table, pins: list[Pin], is_unchanged: bool
    ) -> None:
        """Check the JSON text that the function has handled as text."""
        is_arrow = self._exchange.batch_format is BatchFormat.PYARROW
        stated = [] if output.own is None else json_text_paths([output.own])
        paths = json_text_paths([block.field(output.name)])
        stated += [path for pin in pins for path in spellings(pin.path, paths) or [pin.path]]
        for path in paths:
            texts = [array.drop_null() for array in arrays_at(block, path)]
            if is_arrow and any(map(len, texts)) and not is_within(path, stated):
                raise _pin_error(path, "came in as JSON text, and has come back as plain strings")
            try:
                for array in () if is_unchanged else texts:
                    for text in array.to_pylist():
                        parse(text, path)
            except DataError as error:
                raise _pin_error(path, f"is no JSON text any more ({error})") from None


def _as_objects(values: Any) -> Iterable[Any]:
    """Nothing for an array of a type that holds no containers."""
    kind = getattr(getattr(values, "dtype", None), "kind", "O")
    return values if kind == "O" and not isinstance(values, pa.ChunkedArray) else ()


def _pin_error(path: FieldPath, problem: str, as_text: str = '"json"') -> SchemaError:
    name = printable(to_json(path_text(path)))
    return SchemaError(
        f"Output field '{printable(path_text(path))}' {problem}. If its strings are JSON text, "
        f"with their quotes, pass schema={{{name}: {as_text}}}. If they are the values themselves, "
        f'pass schema={{{name}: "string"}}.'
    )
