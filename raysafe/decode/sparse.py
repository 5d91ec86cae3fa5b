"""A decoder for rows that each have only a few of very many columns.

pyarrow's parser appends a null for each column that a row lacks, one by one. Here the values of
all columns of one type are decoded together, and then spread among the nulls by one `take`. For
rows with 3 of 3,000 columns, that takes a fifth of the time.
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from raysafe.decode.arrow import ArrowDecoder
from raysafe.decode.interface import Taken
from raysafe.decode.records import Records
from raysafe.decode.row_spec import RowSpec, pack
from raysafe.decode.typed import TypedDecoder
from raysafe.framing.windows import Window, count_byte
from raysafe.schema.origin import Origin

_FEWEST_COLUMNS = 200
_COLUMNS_PER_KEY = 16  # A window is sparse if its rows have at most one in so many columns.
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _Slot(NamedTuple):
    """Where a column stands among the columns of its type."""

    group: int
    position: int


class _Group(NamedTuple):
    """The columns of one type, and the decoders for rows that hold one such value."""

    columns: list[int]
    decoders: tuple[ArrowDecoder, TypedDecoder]


class _Values(NamedTuple):
    """The values of one group, each as a row of its own, and the cell that each belongs in."""

    lines: list[bytes]
    cells: list[int]


class SparseDecoder:
    """Takes only windows in which a scan has found that every value fits its column."""

    frees_the_gil = False

    def __init__(self, spec: RowSpec) -> None:
        self._spec = spec
        is_as_scanned = spec.origin is Origin.SCANNED and not (spec.overridden or spec.rescued)
        is_whole = not (spec.passes_over_keys or spec.wraps_rows)
        self._is_usable = is_as_scanned and is_whole and len(spec.schema) >= _FEWEST_COLUMNS

    def decode(self, records: Records, is_clean: bool) -> Taken | None:
        if not (self._is_usable and is_clean):
            return None
        schema, count = self._spec.schema, len(records)
        if count_byte(records.window.data, b":") * _COLUMNS_PER_KEY > count * len(schema):
            return None
        slots, groups = _grouped(self._spec)
        values = [_Values([], []) for _ in groups]
        try:
            for row, text in enumerate(records.split.texts):
                for key, value in _members(text).items():
                    group, position = slots[key]
                    values[group].lines.append(b'{"v":%b}\n' % value)
                    values[group].cells.append(position * count + row)
        except (msgspec.DecodeError, RecursionError, KeyError):
            return None

        columns: list[pa.Array] = [None] * len(schema)
        for (numbers, decoders), (lines, cells) in zip(groups, values, strict=True):
            decoded = _decoded(decoders, b"".join(lines), records)
            if decoded is None:
                return None
            spread = decoded.take(_indices(cells, len(numbers) * count))
            for position, number in enumerate(numbers):  # A mere slice would keep all columns.
                columns[number] = pa.concat_arrays([spread.slice(position * count, count)])
        return Taken(pa.Table.from_arrays(columns, schema=schema))


@lru_cache(maxsize=4)
def _grouped(spec: RowSpec) -> tuple[dict[str, _Slot], list[_Group]]:
    by_type: dict[bytes, list[int]] = defaultdict(list)
    for number, field in enumerate(spec.schema):
        by_type[pack(pa.schema([field.with_name("v")]))].append(number)
    slots, groups, names = {}, list[_Group](), spec.schema.names
    for packed, numbers in by_type.items():
        for position, number in enumerate(numbers):
            slots[names[number]] = _Slot(len(groups), position)
        one_value = RowSpec(packed, Origin.SCANNED)
        groups.append(_Group(numbers, (ArrowDecoder(one_value), TypedDecoder(one_value))))
    return slots, groups


def _decoded(
    decoders: tuple[ArrowDecoder, TypedDecoder], lines: bytes, source: Records
) -> pa.Array | None:
    lines = lines or b"{}\n"  # One null gives the type.
    records = Records(Window(lines, 0, len(lines)), source.name, None, len(lines))
    for decoder in decoders:
        taken = decoder.decode(records, is_clean=True)
        if taken is not None and not taken.declined:
            return taken.table.column(0).combine_chunks()
    return None


def _indices(cells: list[int], count: int) -> pa.Array:
    """For each of so many cells, the position of its value, or else null."""
    at, positions = np.array(cells, np.int64), np.zeros(count, np.int32)
    positions[at] = np.arange(len(at))
    is_filled = np.zeros(-(-count // 8), np.uint8)
    np.bitwise_or.at(is_filled, at >> 3, (1 << (at & 7)).astype(np.uint8))
    buffers = [pa.py_buffer(is_filled), pa.py_buffer(positions)]
    return pa.Array.from_buffers(pa.int32(), count, buffers, count - len(at))
