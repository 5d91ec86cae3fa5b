"""Upper bounds on the Arrow size of rows, known before they are parsed.

A null costs as much as a value, so a few bytes of sparse JSON can become megabytes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

from raysafe.blocks.json_text import walk_fields
from raysafe.io.lines import Window, count_byte, halves

_SLOT_BYTES = 8.125  # A value or an offset, and its validity bit.
_FEWEST_BYTES_PER_OBJECT = 3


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
        slots = 0.0
        if widths.item > _SLOT_BYTES:
            slots = (count_byte(data, b"{") + data.count(b"null")) * widths.item
        if rows is None or slots + rows * widths.row > budget:
            slots += count_byte(data, b"\n") * widths.row
        if slots > budget and (parts := halves(window)):
            for part in parts:
                yield from parseable(part, widths, budget, rows)
            return
    yield window
