"""Bring stored files to the types that a later run declares, from their own values.

The columns that change are written as JSON again, with what was rescued of them put back, and go
through the reader's decoders. So a stored value fits just what it would have fitted in its source.
Where the stored value has lost digits that the new type would keep, only its source can serve.
"""

import decimal
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import types

from raysafe.advice import cure
from raysafe.blocks.fields import FieldPath, path_text, spellings, walk_fields
from raysafe.blocks.json_text import is_json_text, json_text_field
from raysafe.blocks.layout import make_table, text_array
from raysafe.blocks.split import MAX_ARRAY_BYTES
from raysafe.blocks.to_json import json_lines, to_json
from raysafe.blocks.values import EVERY_FIELD
from raysafe.decode.chooser import Chooser
from raysafe.decode.records import Records
from raysafe.decode.reference import RowMisfit
from raysafe.decode.row_spec import RowSpec, pack, unpack
from raysafe.decode.syntax import inner_texts
from raysafe.errors import OptionError, SchemaError
from raysafe.framing.windows import Window
from raysafe.messages import counted, listed, printable
from raysafe.options import Options
from raysafe.policies import OnExtraFields
from raysafe.read.columns import LINE
from raysafe.scan.schema_file import declared_schema
from raysafe.schema.declared import counts_epoch_seconds
from raysafe.schema.merge import normalized
from raysafe.schema.origin import Origin
from raysafe.schema.overrides import apply_overrides, checked_overrides
from raysafe.schema.rescued import RESCUED
from raysafe.schema.selection import select
from raysafe.write.formats.parquet import read_back_schema
from raysafe.write.manifest.entries import START_AFRESH

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


@dataclass(frozen=True)
class Retyping:
    """The way from the schema of some stored files to the one that the options now declare."""

    packed_schema: bytes
    changing: RowSpec  # The columns that get another type, or are new.

    @property
    def schema(self) -> pa.Schema:
        return unpack(self.packed_schema)

    def __call__(self, name: str, table: pa.Table) -> pa.Table:
        """Retype one table of the file `name`."""
        columns = {key: table[key].chunks for key in table.column_names}
        rests: list[str | None] = [None] * table.num_rows
        if RESCUED in columns:
            rests = table[RESCUED].to_pylist()
        if names := self.changing.schema.names:
            lines = self._lines(table)
            for at, rescued in enumerate(rests):
                if rescued is not None:
                    lines[at], rests[at] = _put_back(lines[at], rescued, names)
            decoded = self._decoded(name, lines)
            columns |= {key: decoded[key].chunks for key in names}
            if self.changing.rescues:
                rests = list(map(_joined, rests, decoded[RESCUED].to_pylist()))
        columns[RESCUED] = [text_array([(text or "").encode() for text in rests])]
        own = {field.name: field for field in table.schema}
        own |= {field.name: field for field in (*self.changing.schema, json_text_field(RESCUED))}
        fields = [own[key] for key in self.schema.names]
        return make_table(pa.schema(fields), [columns[f.name] for f in fields], table.num_rows)

    def _lines(self, table: pa.Table) -> list[str]:
        names = [name for name in self.changing.schema.names if name in table.column_names]
        if not names:
            return ["{}"] * table.num_rows
        part, targets = table.select(names), dict(walk_fields(self.changing.schema))
        data = json_lines(part, part.schema, EVERY_FIELD, partial(_as_in_source, targets))
        return data.decode().split("\n")[:-1]

    def _decoded(self, name: str, lines: list[str]) -> pa.Table:
        data = "\n".join([*lines, ""]).encode()
        records = Records(Window(data, 0, len(data)), name, None, MAX_ARRAY_BYTES)
        try:
            decoded = Chooser(self.changing, counts_records=True).decode(records, is_clean=False)
        except RowMisfit as error:
            misfit = error.misfit
            value = printable(to_json(misfit.value), 60)
            raise SchemaError(
                f"{printable(name)}: the stored field '{printable(path_text(misfit.trail))}' holds "
                f"{value}, which does not fit its new type: {misfit.why}. Nothing was changed. "
                f"Choose another type, or pass {cure(on_extra_fields='rescue')}."
            ) from None
        for bad, _ in decoded.judged.bad:
            raise SchemaError(f"{printable(name)}: a stored row cannot be retyped: {bad.cause}.")
        return decoded.table


def retyping_for(
    stored: pa.Schema, options: Options, in_folders: Collection[str]
) -> Retyping | None:
    """None if files of this schema can stay as they are. `in_folders` are not in the files."""
    own = normalized(stored)
    schema, declared = own, declared_schema(options.schema)
    if declared is not None:
        schema = _declared_first(own, declared, options, in_folders)
    paths = [path for path, _ in walk_fields(schema)]
    overrides = {
        name: kind
        for name, kind in (options.schema_overrides or {}).items()
        if spellings(name, paths)
    }
    schema, overridden = apply_overrides(schema, checked_overrides(overrides), Origin.SCANNED)
    if options.rescues and RESCUED not in schema.names:
        schema = schema.append(json_text_field(RESCUED))

    before = {field.name: field for field in own}
    changing = [
        field
        for field, as_stored in zip(schema, normalized(read_back_schema(schema)), strict=True)
        if field.name not in before or not before[field.name].equals(as_stored, check_metadata=True)
    ]
    if not changing:
        return None
    spec = RowSpec(
        pack(pa.schema([field for field in changing if field.name != RESCUED])),
        Origin.SCANNED if declared is None else Origin.DECLARED,
        overridden,
    )
    if RESCUED in schema.names:
        spec = replace(spec, on_extra_fields=OnExtraFields.RESCUE)
    return Retyping(pack(schema), spec)


def fields_that_need_sources(
    stored: pa.Schema, options: Options, in_folders: Collection[str]
) -> list[FieldPath]:
    """The stored fields whose values may no longer hold what their new types take from the text."""
    retyping = retyping_for(stored, options, in_folders)
    if retyping is None:
        return []
    new = dict(walk_fields(retyping.changing.schema))
    found = []
    for path, field in walk_fields(normalized(stored)):
        outer = (path[:count] for count in range(len(path), 0, -1))
        target = next((new[each] for each in outer if each in new), None)  # Or JSON text above it.
        if target is not None and _has_lost_text(field.type, target):
            found.append(path)
    return found


def _has_lost_text(stored: pa.DataType, new: pa.Field) -> bool:
    """Whether a type has changed what was written in a way that would show in the new one.

    As a `float64`, 0.10000000000000000001 is 0.1, and 1.50 is 1.5. A decimal or a string would have
    kept those digits. A timestamp no longer has its spelling, and a `float32` has been rounded.
    """
    kind = new.type.value_type if types.is_dictionary(new.type) else new.type
    if kind == stored:
        return False
    keeps_spelling = types.is_large_string(kind) or types.is_large_binary(kind)
    if types.is_float64(stored):
        has_nanoseconds = getattr(kind, "unit", None) == "ns"
        return (
            types.is_decimal(kind) or has_nanoseconds or (keeps_spelling and not is_json_text(new))
        )
    if types.is_floating(stored):
        return True
    if types.is_temporal(stored) and not types.is_duration(stored):
        return not types.is_temporal(kind)
    return types.is_decimal(stored) and keeps_spelling


def lost_digits_error(paths: Collection[FieldPath], rows: int) -> SchemaError:
    names = listed(f"'{path_text(path)}'" for path in paths)
    return SchemaError(
        f"The stored values of {names} may have lost digits or a spelling that the new type would "
        f"keep, so they must be read from their sources again. But {counted(rows, 'row')} have no "
        "sound source among this input, or are in files that another program wrote. Nothing was "
        f"changed. Put those sources back, or leave the type as it is. {START_AFRESH}"
    )


def _declared_first(
    own: pa.Schema, declared: pa.Schema, options: Options, in_folders: Collection[str]
) -> pa.Schema:
    """The declared fields, and then the columns that the read adds."""
    if options.columns is not None:
        paths = [path for path, _ in walk_fields(declared)]
        declared, _ = select(declared, [name for name in options.columns if spellings(name, paths)])
    wider = dict(walk_fields(declared))
    added = {RESCUED, LINE, options.path_column, options.record_column, *in_folders}
    lost = [
        path
        for path, _ in walk_fields(own)
        if path not in wider
        and path[0] not in added
        and (len(path) == 1 or (path[:-1] in wider and types.is_struct(wider[path[:-1]].type)))
    ]
    if lost:
        raise OptionError(
            f"The output has {listed(map(path_text, lost))}, which the schema lacks. Only a wider "
            "schema can follow, so add that."
        )
    first = [field for field in declared if field.name in own.names or field.name not in in_folders]
    return pa.schema([*first, *(field for field in own if field.name not in declared.names)])


def _as_in_source(
    targets: dict[FieldPath, pa.Field], array: pa.Array, field: pa.Field, path: FieldPath
) -> list[Any] | None:
    """The values as a source would have them, for types that are written in another way."""
    kind = field.type
    if types.is_binary(kind) or types.is_large_binary(kind):
        return list(array.cast(pa.large_string()).to_pylist())
    if types.is_duration(kind):
        return list(array.cast(pa.int64()).to_pylist())
    if types.is_timestamp(kind) and path in targets and counts_epoch_seconds(targets[path]):
        counts, digits = array.cast(pa.int64()).to_pylist(), _DIGITS[kind.unit]
        return [n if n is None else str(decimal.Decimal(n).scaleb(-digits)) for n in counts]
    return None


def _put_back(line: str, rescued: str, names: Collection[str]) -> tuple[str, str | None]:
    """The line with what was rescued of these columns, and what was rescued of the others."""
    texts = inner_texts(rescued)
    ours = {key: texts.pop(key) for key in list(texts) if key in names}
    return _merged(line, _object(ours)), _object(texts) if texts else None


def _merged(text: str, rescued: str) -> str:
    """`[1,null]` with `{"1":"x"}` is `[1,"x"]`."""
    if text[0] not in "[{" or rescued[0] != "{":
        return rescued
    inner = inner_texts(text)
    for key, more in inner_texts(rescued).items():
        if isinstance(inner, list):
            inner[int(key)] = _merged(inner[int(key)], more)
        else:
            inner[key] = _merged(inner.get(key, "null"), more)
    return f"[{','.join(inner)}]" if isinstance(inner, list) else _object(inner)


def _joined(first: str | None, second: str | None) -> str | None:
    if first is None or second is None:
        return first or second
    return _merged(first, second)


def _object(texts: dict[str, str]) -> str:
    return "{" + ",".join(f"{to_json(key)}:{text}" for key, text in texts.items()) + "}"
