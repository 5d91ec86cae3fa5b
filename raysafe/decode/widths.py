"""Upper bounds on the Arrow size of rows, known before they are parsed.

A null costs as much as a value, so a few bytes of sparse JSON can become megabytes.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

from raysafe.advice import cure, field_name, option
from raysafe.blocks.fields import FieldPath, children, path_text, walk_fields
from raysafe.decode.records import Records
from raysafe.decode.row_spec import ITEM, RowSpec
from raysafe.decode.syntax import NotARow
from raysafe.errors import DataError
from raysafe.framing.windows import Window, count_byte, halves
from raysafe.messages import place, printable

_SLOT_BYTES = 8.125  # A value or an offset, and its validity bit.
_FEWEST_BYTES_PER_OBJECT = 3
_ALWAYS_BUILT_BYTES = 1 << 20


class Widths(NamedTuple):
    """Bytes besides the text itself: for each row, for each list item, and for each table."""

    row: float
    item: float
    table: int


def widths_of(schema: pa.Schema) -> Widths:
    kinds = [field.type for _, field in walk_fields(schema)]
    items = [_width(k.field(0).type) for k in kinds if types.is_large_list(k) or types.is_map(k)]
    return Widths(_width(pa.struct(schema)), max(items, default=0), 16 * len(kinds))


def _width(kind: pa.DataType) -> float:
    if types.is_struct(kind):
        return 0.125 + sum(_width(field.type) for field in kind)
    if types.is_fixed_size_list(kind):
        return float(0.125 + kind.list_size * _width(kind.value_type))
    if types.is_dictionary(kind):
        return 2 * _SLOT_BYTES
    return kind.byte_width + 0.125 if types.is_decimal(kind) else _SLOT_BYTES


def parseable(window: Window, widths: Widths, budget: int, rows: int | None) -> Iterator[Window]:
    """Halve a window until the nulls in each part fit `budget`, or the part is one line.

    The window has at most `rows` rows, if that is known. Few of them spare counting its lines.
    """
    data = window.data
    if len(data) * max(widths.row, widths.item) / _FEWEST_BYTES_PER_OBJECT > budget:
        slots = _item_bytes(data, widths)
        if rows is None or slots + rows * widths.row > budget:
            slots += count_byte(data, b"\n") * widths.row
        if slots > budget and (parts := halves(window)):
            for part in parts:
                yield from parseable(part, widths, budget, rows)
            return
    yield window


def _item_bytes(data: bytes, widths: Widths) -> float:
    if widths.item <= _SLOT_BYTES:
        return 0
    return (count_byte(data, b"{") + data.count(b"null")) * widths.item


def refuse_inflating_rows(records: Records, spec: RowSpec, widths: Widths) -> None:
    """Raise for a row whose lists of sparse objects would take more than `max_row_bytes`."""
    data, most = records.window.data, max(records.max_bytes, _ALWAYS_BUILT_BYTES)
    if len(data) * widths.item <= most or _item_bytes(data, widths) <= most:
        return
    items = {path: _width(f.type) for path, f in walk_fields(spec.schema) if path[-1] is None}
    for index, text in enumerate(records.split.texts):
        counts: Counter[FieldPath] = Counter()
        try:
            if _item_bytes(text, widths) > most:
                for value in records.parse(index).values:
                    row = {ITEM: value} if spec.wraps_rows else value
                    _count_items([row], pa.struct(list(spec.schema)), (), counts)
        except NotARow:
            continue
        sizes = {path: n * items[path] for path, n in counts.items() if items[path] > _SLOT_BYTES}
        if sum(sizes.values()) > most:
            offset, line = records.position(index)
            path = max(sizes, key=sizes.__getitem__)[:-1]
            raise DataError(
                f"{place(records.name, line, offset)}: the row would take "
                f"{int(sum(sizes.values())):,} bytes in Arrow, more than "
                f"{option('max_row_bytes')}, since each item of "
                f"'{printable(path_text(path))}' has room for all keys. "
                f"Pass {cure(schema_overrides={field_name(path): 'json'})}."
            )


def _count_items(
    values: list[Any], kind: pa.DataType, path: FieldPath, counts: Counter[FieldPath]
) -> None:
    for key, child in children(kind):
        if key is None:
            lists = (
                v.values() if type(v) is dict else v for v in values if type(v) in (list, dict)
            )
            inner = [item for items in lists for item in items]
            counts[(*path, None)] += len(inner)
        elif child.type.num_fields:
            inner = [v[key] for v in values if type(v) is dict and key in v]
        else:
            continue
        _count_items(list(filter(None, inner)), child.type, (*path, key), counts)
