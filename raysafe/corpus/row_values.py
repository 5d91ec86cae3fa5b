"""From the texts of rows to dicts: what `json.loads` gives, under the options of the read."""

from collections import deque
from functools import cache
from typing import Any, NoReturn

import msgspec
import numpy as np
import pyarrow as pa

from raysafe.blocks.fields import FieldPath, children, is_within
from raysafe.blocks.values import decode_table
from raysafe.corpus.numbered_rows import NumberedRows
from raysafe.decode.chooser import Chooser
from raysafe.decode.records import Records
from raysafe.decode.reference import RowMisfit
from raysafe.decode.row_spec import ITEM
from raysafe.decode.syntax import parse_line
from raysafe.framing.windows import Window
from raysafe.read.columns import LINE, constant
from raysafe.read.plan import FILE
from raysafe.read.row_texts import RowTexts
from raysafe.read.tables import ReadSpec
from raysafe.schema.origin import Origin
from raysafe.schema.rescued import RESCUED
from raysafe.stores.files import changed

Row = dict[str, Any]

_TYPED_ROWS = 256  # So many go through Arrow at a time.
_decode = msgspec.json.Decoder().decode


class RowMaker:
    """Decodes rows straight to Python. Only declared types and rescues need Arrow as well.

    Without `omits_nulls`, a row is as its table has it, with None for every absent key.
    """

    def __init__(self, rows: NumberedRows, spec: ReadSpec, omits_nulls: bool) -> None:
        self._rows, self._spec, self._omits_nulls = rows, spec, omits_nulls
        self._names, self._output = spec.output.names, spec.output
        own, options = spec.rows, spec.options
        self._kinds = {f.name: f.type for f in own.schema if f.name in self._names}
        has_own_types = own.origin is Origin.SCANNED and not (own.overridden or own.rescues)
        self._chooser = None if has_own_types and omits_nulls else Chooser(own, False)
        self._has_constants = bool(options.path_column or rows.tasks.partitions)
        self._constants = cache(self._constants_of)

    def rows(self, given: RowTexts) -> list[Row]:
        rows = list(map(self._object, given.texts))
        if self._chooser is not None:
            for start in range(0, len(rows), _TYPED_ROWS):
                chosen = np.arange(start, min(start + _TYPED_ROWS, len(rows)))
                for at, typed in zip(chosen, self._typed(given.at(chosen)), strict=True):
                    rows[at] = self._with_types(rows[at], typed) if self._omits_nulls else typed
        elif self._spec.rows.partial:
            rows = [self._with_types(row, row) for row in rows]
        self._add_columns(rows, given)
        if self._omits_nulls:
            return rows
        return [{name: row.get(name) for name in self._names} for row in rows]

    def _object(self, text: bytes) -> Row:
        value = _parsed(text)
        return {ITEM: value} if self._spec.rows.wraps_rows else value

    def _typed(self, given: RowTexts) -> list[Row]:
        assert self._chooser is not None
        data = b"".join(text.rstrip(b"\n") + b"\n" for text in given.texts)
        records = Records(Window(data, 0, len(data)), "", 1, len(data))
        try:
            return decode_table(self._chooser.decode(records, is_clean=False).table)
        except RowMisfit as error:
            self._raise_as_a_table(int(given.numbers[(error.at.line or 1) - 1]))

    def _with_types(self, row: Row, typed: Row) -> Row:
        kinds = self._kinds
        made = {k: self._value(v, typed[k], (k,), kinds[k]) for k, v in row.items() if k in kinds}
        if self._spec.rows.rescues:
            made[RESCUED] = typed[RESCUED]
        return made

    def _value(self, value: Any, typed: Any, path: FieldPath, kind: pa.DataType) -> Any:
        """The record's own keys and numbers, but a declared type's values and no rescued one."""
        if typed is None:
            return None
        inner = {key: field.type for key, field in children(kind)}
        if isinstance(value, list) and None in inner:
            pairs = zip(value, typed, strict=True)
            return [self._value(own, each, (*path, None), inner[None]) for own, each in pairs]
        if isinstance(value, dict) and inner:
            steps = {key: key if pa.types.is_struct(kind) else None for key in value}
            return {
                key: self._value(value[key], typed[key], (*path, step), inner[step])
                for key, step in steps.items()
                if step in inner
            }
        spec = self._spec.rows
        is_declared = spec.origin is Origin.DECLARED or is_within(path, spec.overridden)
        return typed if is_declared else value

    def _add_columns(self, rows: list[Row], given: RowTexts) -> None:
        options = self._spec.options
        if self._has_constants:
            files = self._rows.plan.ranges[self._rows.ranges_of(given.numbers), FILE]
            for row, file, number in zip(rows, files.tolist(), given.numbers, strict=True):
                for name, value in self._constants(file).items():
                    if row.get(name) is None:
                        row[name] = value
                    elif value is not None and row[name] != value:
                        self._raise_as_a_table(int(number))
        added: dict[str, Any] = {}
        if options.include_line_numbers:
            added[LINE] = given.lines.tolist()
        if options.record_column:
            added[options.record_column] = map(_parsed, given.texts)
        if options.row_id_column:
            added[options.row_id_column] = given.numbers.tolist()
        for name, values in added.items():
            for row, value in zip(rows, values, strict=True):
                row[name] = value

    def _constants_of(self, number: int) -> Row:
        """The values that a file's path gives. A folder that it lacks gives None."""
        file, partitions = self._rows.plan.files[number], self._rows.tasks.partitions
        given = dict(partitions.get(file.path, {}))
        if self._spec.options.path_column:
            given[self._spec.options.path_column] = file.name
        names = given.keys() | (self._rows.tasks.folder_columns - self._kinds.keys())
        fields = [field for field in self._output if field.name in names]
        values = [[constant(field, given.get(field.name), file.name)] for field in fields]
        return decode_table(pa.table(values, pa.schema(fields)))[0] if fields else {}

    def _raise_as_a_table(self, number: int) -> NoReturn:
        """A read of the row's range meets the same fault, and knows its file and line."""
        plan, index = self._rows.plan, int(self._rows.ranges_of(np.array(number)))
        deque(self._rows.tasks.task(self._spec, plan, index, index + 1).tables(), maxlen=0)
        raise changed(plan.files[plan.ranges[index, FILE]])


def _parsed(text: bytes) -> Any:
    """msgspec is several times quicker, and gives what `json` gives wherever it gives anything."""
    try:
        return _decode(text)
    except (msgspec.MsgspecError, RecursionError):  # Such as NaN.
        return parse_line(text).values[0]
