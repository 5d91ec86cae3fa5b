"""The quickest decoder: pyarrow's parser, held to what `json.loads` would give."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.json as pj
from pyarrow import types

from raysafe.blocks.layout import make_table, struct_parts
from raysafe.decode import nonfinite
from raysafe.decode.declared_fields import is_in_reach
from raysafe.decode.interface import Taken, Vouched
from raysafe.decode.nested_fields import root_of
from raysafe.decode.quick_pass import RECORDS_PER_ODD_ONE, QuickPass, discard, skim
from raysafe.decode.records import Records
from raysafe.decode.row_spec import RowSpec
from raysafe.decode.scalar_fields import floats_of
from raysafe.framing.windows import CLOSINGS
from raysafe.schema.shape import FLOAT_EXACT

_MAX_WINDOW_BYTES = 16 << 20  # Only one very long row is larger, and that gains nothing here.
_MINUS_ZERO = re.compile(rb"-0(?![.eE0-9])")


class ArrowDecoder:
    """Decodes a whole window at once with pyarrow's parser, and checks what that gets wrong."""

    def __init__(self, spec: RowSpec) -> None:
        self._spec, self._schema, wire = spec, spec.schema, root_of(spec).wire_type
        self.is_usable = wire is not None and len(self._schema) > 0 and not spec.wraps_rows
        self._options = pj.ParseOptions(
            explicit_schema=pa.schema(list(wire or ())),
            unexpected_field_behavior="ignore" if spec.passes_over_keys else "error",
        )

    @property
    def frees_the_gil(self) -> bool:
        return self.is_usable

    def decode(self, records: Records, vouched: Vouched) -> Taken | None:
        window, spec = records.window, self._spec
        if not self.is_usable or len(window.data) > _MAX_WINDOW_BYTES:
            return None
        has_good_syntax = vouched.is_clean or vouched.odd is not None
        # pyarrow does not check what it ignores, and would not notice a row that is too long.
        if not has_good_syntax and (spec.passes_over_keys or window.size > records.max_bytes):
            return None
        if spec.passes_over_keys and spec.origin != "scanned" and spec.on_extra_fields != "ignore":
            return None  # It would also ignore unknown keys where they are an error.
        fits = (
            has_good_syntax and spec.origin == "scanned" and not (spec.overridden or spec.rescued)
        )
        if has_good_syntax:
            odd = records.offsets().searchsorted(vouched.odd).tolist() if vouched.odd else []
            data = _without(records.split.texts, odd) if odd else window.data
            disguised = nonfinite.disguised(data) if vouched.has_nonfinite else None
            table = self._parse(disguised or data, fits, disguised is not None)
            return None if table is None else Taken(table, odd)
        is_ordinary = window.after not in CLOSINGS and not (
            window.origins and window.origins.refused
        )
        if is_ordinary and (table := self._parse(window.data, False, False)) is not None:
            return Taken(table)
        return self._around_odd_records(records)

    def _around_odd_records(self, records: Records) -> Taken | None:
        quick_pass, odd = QuickPass(records), list[int]()
        while (index := quick_pass.run(skim, discard)) is not None:
            odd.append(index)
            if len(odd) > 2 + len(records) // RECORDS_PER_ODD_ONE:
                return None
        data = _without(quick_pass.texts, odd)
        is_new = len(data) != len(records.window.data)
        table = self._parse(data, False, quick_pass.is_disguised) if is_new else None
        return None if table is None else Taken(table, odd)

    def _parse(self, data: bytes, fits: bool, is_disguised: bool) -> pa.Table | None:
        """`fits`: a scan found each line good, and each value to fit."""
        rows = None if fits else _object_lines(data)
        if rows == 0 or not data:
            return None
        options = pj.ReadOptions(use_threads=False, block_size=len(data) + 1)
        try:
            table = pj.read_json(pa.BufferReader(data), options, self._options)
            if not fits:
                table.validate(full=True)  # pyarrow 23 lets invalid UTF-8 through.
            columns = [
                (column if column.type == field.type else column.cast(field.type)).chunks
                for column, field in zip(table.columns, self._schema, strict=True)
            ]
        except (pa.ArrowInvalid, pa.ArrowCapacityError):
            return None
        if rows not in (None, table.num_rows):
            return None
        for leaf in (leaf for chunks in columns for chunk in chunks for leaf in _leaves(chunk)):
            if types.is_temporal(leaf.type) and not is_in_reach(leaf):
                return None
            if types.is_float64(leaf.type):
                if not _are_exact(floats_of(leaf), data, fits, is_disguised):
                    return None
                if is_disguised:
                    nonfinite.restore_floats(floats_of(leaf))
        return make_table(self._schema, columns, table.num_rows)


def _without(texts: list[bytes], indices: list[int]) -> bytes:
    kept = texts.copy()
    for index in indices:
        kept[index] = b""
    return b"".join(kept)


def _object_lines(data: bytes) -> int:
    """The number of lines if each starts with "{" and ends with "}", else 0.

    pyarrow reads across line ends. No row can span two such lines, as "}{" is never valid inside
    one; so if it finds as many rows as there are lines, each line is one row.
    """
    view = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(view == ord("\n"))
    if not data.endswith(b"\n"):
        ends = np.append(ends, len(data))
    starts = np.append(0, ends[:-1] + 1)
    if not data or (view[starts] != ord("{")).any() or b"\0" in data:
        return 0
    last = ends - 1 - (view[ends - 1] == ord("\r"))
    return len(ends) if (view[last] == ord("}")).all() else 0


def _leaves(array: pa.Array) -> Iterator[pa.Array]:
    if types.is_struct(array.type):
        for child in struct_parts(array):
            yield from _leaves(child)
    elif types.is_large_list(array.type):
        yield from _leaves(array.values)
    else:
        yield array


def _are_exact(floats: np.ndarray, data: bytes, fits: bool, is_disguised: bool) -> bool:
    """pyarrow rounds an integer from 2^53 up, and gives the integer -0 a sign.

    Its version 23 also takes `Inf` and `-NaN`.
    """
    if (floats.view(np.int64) == -(2**63)).any() and _MINUS_ZERO.search(data):
        return False
    large = floats[:0] if fits else floats[~(np.abs(floats) < FLOAT_EXACT)]
    return not len(large) or (is_disguised and bool(nonfinite.is_disguise(large).all()))
