"""One batch's way to a user's function and back."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import pandas as pd
import pyarrow as pa

from raysafe.blocks.fields import spellings
from raysafe.blocks.json_text import json_text_paths
from raysafe.blocks.split import split_block
from raysafe.blocks.values import to_values
from raysafe.errors import OptionError, SchemaError
from raysafe.messages import listed
from raysafe.options import one_of
from raysafe.udf.column import Column
from raysafe.udf.lineage import likeliest
from raysafe.udf.output import Output, is_column, output_table
from raysafe.udf.parsing import Originals, Visit, visitor
from raysafe.udf.pins import Pin, Pins, pinned
from raysafe.udf.to_numpy import objects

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
    parses_json: bool = False

    @classmethod
    def checked(
        cls, batch_format: str | None, schema: Any, max_block_bytes: int, parse_json: bool = False
    ) -> "Exchange":
        one_of("batch_format", batch_format, ("numpy", "pandas", "pyarrow", "default", None))
        chosen = BatchFormat({"default": "numpy", None: "pyarrow"}.get(batch_format, batch_format))
        if parse_json and chosen is BatchFormat.PYARROW:
            raise OptionError(
                "parse_json needs numpy or pandas batches: Arrow holds no mixed values."
            )
        return cls(chosen, Pins.checked(schema), max_block_bytes, bool(parse_json))

    def hand_over(self, table: pa.Table) -> tuple[Any, TakeBack]:
        """The batch for the function, and the function that turns its output into blocks."""
        originals, columns, handed = Originals(), {}, {}
        for field, data in zip(table.schema, table.columns, strict=True):
            visit = visitor(field, (field.name,)) if self.parses_json else None
            column = columns[field.name] = Column(field, data, is_parsed=visit is not None)
            if visit is not None:
                handed[field.name] = self._parsed(column, data, visit, originals)
            elif self.batch_format is BatchFormat.NUMPY:
                handed[field.name] = column.as_numpy()
            elif self.batch_format is BatchFormat.PANDAS:
                handed[field.name] = column.as_series()
        batch: Any = handed
        if self.batch_format is BatchFormat.PANDAS:
            batch = pd.DataFrame(handed)
        elif self.batch_format is BatchFormat.PYARROW:
            batch = table

        def take_back(output: Any) -> Iterator[pa.Table]:
            block = self._table(output, columns, originals)
            return split_block(
                block.replace_schema_metadata(table.schema.metadata), self.max_block_bytes
            )

        return batch, take_back

    def _parsed(
        self, column: Column, data: pa.ChunkedArray, visit: Visit, originals: Originals
    ) -> Any:
        values = (value for chunk in data.chunks for value in to_values(chunk, column.field))
        column.as_parsed(objects(visit(value, originals.parse) for value in values))
        if self.batch_format is BatchFormat.PANDAS:
            return pd.Series(column.handed, dtype=object)
        return column.handed

    def _table(self, output: Any, inputs: Mapping[str, Column], originals: Originals) -> pa.Table:
        own_fields = {}
        if isinstance(output, pa.Table | pa.RecordBatch):
            own_fields = {field.name: field for field in output.schema}
            output = dict(zip(output.schema.names, output.columns, strict=True))
        elif not isinstance(output, Mapping | pd.DataFrame):
            raise SchemaError(
                f"The function returned {type(output).__name__}, not a dict of columns, "
                "a pandas DataFrame or a pyarrow Table."
            )
        pins = self.pins.by_column(list(output))
        if missing := [name for name in pins if name not in output]:
            raise SchemaError(f"schema= names {listed(missing)}, which the output lacks.")
        by_identity = {id(column.handed): column for column in inputs.values()}
        columns = []
        for key, values in output.items():
            name, source = str(key), by_identity.get(id(values)) or _source(key, output, inputs)
            field = self._encoded_as(name, source, pins.get(name, []))
            visit = visitor(field, (name,))
            if visit is not None and is_column(values):
                values = [visit(value, originals.encode) for value in _as_list(values)]
            encoded = None if visit is None else field
            columns.append(Output(name, values, source, encoded, own_fields.get(key)))
        return output_table(columns, self.pins)

    def _encoded_as(self, name: str, source: Column | None, pins: list[Pin]) -> pa.Field:
        """A field that has JSON text wherever the function gives that as values."""
        unknown = pa.field(name, pa.null())
        before = unknown if source is None else source.field.with_name(name)
        if self.parses_json:
            return pinned(before, pins)
        texts = json_text_paths([before])
        return pinned(unknown, [p for p in pins if p.encodes and not spellings(p.path, texts)])


def _source(name: Any, output: Any, inputs: Mapping[str, Column]) -> Column | None:
    """The input column whose values an output column holds, or else the one of its name."""
    values, namesake = output[name], inputs.get(name)
    if not is_column(values) or (namesake is not None and namesake.likeness(values)):
        return namesake
    found = {key: each.likeness(values) for key, each in inputs.items() if each is not namesake}
    chosen = likeliest(found, list(output))
    return namesake if chosen is None else inputs[chosen]


def _as_list(values: Any) -> list[Any]:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return list(values.to_pylist())
    if isinstance(values, pd.Series) and values.dtype != object:
        return [
            None if missing else v
            for v, missing in zip(values.tolist(), values.isna(), strict=True)
        ]
    return list(values)
