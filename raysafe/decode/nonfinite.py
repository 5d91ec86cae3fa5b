"""Stand-ins for NaN and Infinity, which the quick decoders refuse.

`with_stand_ins` puts rare floats in their place, and `restored` takes those out of the finished
table. No decoder knows of them. With a NaN in each row, this takes a tenth of `json`'s time.

    {"loss": NaN}  ->  {"loss": <tab>7.35194862017354e293}

Outside a string the tab is white space. Inside one it is invalid, so a wrong guess is refused, and
the reference decoder gets the record as it was written.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from raysafe.blocks import layout
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.types import child_fields
from raysafe.decode.records import Records

# Every number that rounds to one of the floats below starts with these digits: it differs from that
# float by less than one part in 10^15, so its next digit is 3 or 4.
_DIGITS = b"73519486201735"
_STAND_INS = {
    "-Infinity": "-7.35194862017354e294",
    "Infinity": "7.35194862017354e294",
    "NaN": "7.35194862017354e293",
}
_BEFORE_A_VALUE = (r"[\[,]", r"[\[,] ", r'[^\\]":', r'[^\\]": ', r"  ")
_SEARCHED_BYTES = 8 << 10  # A window without one so early has too few to be worth the trouble.


def _as_a_value(word: str) -> re.Pattern[bytes]:
    before = "|".join(f"(?<={text}{word})" for text in _BEFORE_A_VALUE)
    return re.compile(rf"{word}(?:{before})(?=[,\]}} \r\n])".encode())


_PATTERNS = {word: _as_a_value(word) for word in _STAND_INS}


def with_stand_ins(records: Records) -> Records:
    """The same records in the same order. If nothing is replaced, it is the very same object."""
    data = records.window.data
    if not any(pattern.search(data, 0, _SEARCHED_BYTES) for pattern in _PATTERNS.values()):
        return records
    if b"\0" in data or _may_hold_a_stand_in(data):  # NUL bytes may cut the lines another way.
        return records
    for word, stand_in in _STAND_INS.items():
        if word.encode() in data:
            data = _PATTERNS[word].sub(f"\t{stand_in}".encode(), data)
    return records.with_data(data)


def restored(table: pa.Table) -> pa.Table:
    """For a table that was decoded from records with stand-ins."""
    columns = [
        [_restored(chunk, field) for chunk in column.chunks]
        for column, field in zip(table.columns, table.schema, strict=True)
    ]
    return layout.make_table(table.schema, columns, table.num_rows)


def _may_hold_a_stand_in(data: bytes) -> bool:
    has_a_half = _DIGITS[:7] in data or _DIGITS[7:] in data  # Wherever its point stands.
    return has_a_half and _DIGITS in data.replace(b".", b"")


def _restored(array: pa.Array, field: pa.Field) -> pa.Array:
    kind = field.type
    if is_json_text(field):
        for word, stand_in in _STAND_INS.items():
            array = pc.replace_substring(array, f"\t{stand_in}", word)
            array = pc.replace_substring(array, stand_in, word)
        return array
    if types.is_float64(kind):
        floats = np.array(array.to_numpy(zero_copy_only=False))
        for word, stand_in in _STAND_INS.items():
            floats[floats == float(stand_in)] = float(word)
        return pa.Array.from_buffers(
            kind, len(floats), [layout.validity(array), pa.py_buffer(floats)]
        )
    if types.is_struct(kind):
        children = list(map(_restored, layout.struct_parts(array), child_fields(kind)))
        return layout.make_struct(kind, len(array), children, layout.validity(array))
    if kind.num_fields:  # A list or a map.
        offsets, items = layout.list_parts(array)
        items = _restored(items, kind.field(0))
        return layout.make_list(kind, offsets, items, layout.validity(array))
    return array
