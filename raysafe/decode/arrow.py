"""The quickest decoder: pyarrow's parser, held to what `json.loads` would give."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.json as pj
from pyarrow import types

from raysafe.blocks.layout import make_table, struct_parts
from raysafe.decode.declared_fields import is_in_reach
from raysafe.decode.interface import Taken
from raysafe.decode.nested_fields import root_of
from raysafe.decode.quick_pass import QuickPass, discard, skim
from raysafe.decode.records import Records
from raysafe.decode.row_spec import RowSpec
from raysafe.policies import OnExtraFields
from raysafe.schema.origin import Origin
from raysafe.schema.shape import FLOAT_EXACT

_MAX_WINDOW_BYTES = 16 << 20  # Only one very long row is larger, and that gains nothing here.
_RECORDS_PER_ODD_ONE = 50  # With more odd records than this, the next decoder is quicker.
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

    def decode(self, records: Records, is_clean: bool) -> Taken | None:
        window, spec = records.window, self._spec
        if not self.is_usable or len(window.data) > _MAX_WINDOW_BYTES:
            return None
        # pyarrow does not check what it ignores, and would not notice a row that is too long.
        if not is_clean and (spec.passes_over_keys or window.size > records.max_bytes):
            return None
        is_scanned = spec.origin is Origin.SCANNED
        if (
            spec.passes_over_keys
            and not is_scanned
            and spec.on_extra_fields is not OnExtraFields.IGNORE
        ):
            return None  # It would also ignore unknown keys where they are an error.
        if is_clean or not window.may_have_barred_records:
            fits = is_clean and is_scanned and not (spec.overridden or spec.rescued)
            if (table := self._parse(window.data, fits)) is not None:
                return Taken(table)
        return self._around_odd_records(records)

    def _around_odd_records(self, records: Records) -> Taken | None:
        """Leave out the few records that are not strict JSON, and parse the others."""
        quick_pass, odd = QuickPass(records), list[int]()
        while (index := quick_pass.run(skim, discard)) is not None:
            odd.append(index)
            if len(odd) > 2 + len(records) // _RECORDS_PER_ODD_ONE:
                return None
        data = _without(quick_pass.texts, odd)
        if len(data) == len(records.window.data):  # The trouble lies elsewhere.
            return None
        table = self._parse(data, fits=False)
        return None if table is None else Taken(table, odd)

    def _parse(self, data: bytes, fits: bool) -> pa.Table | None:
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
            if types.is_float64(leaf.type) and not _are_exact(_floats_of(leaf), data, fits):
                return None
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


def _floats_of(array: pa.Array) -> np.ndarray:
    """A view of the values of a `float64` array, with any number in place of a null."""
    if not len(array):
        return np.zeros(0)
    return np.frombuffer(array.buffers()[1], np.float64, len(array), 8 * array.offset)


def _are_exact(floats: np.ndarray, data: bytes, fits: bool) -> bool:
    """pyarrow rounds an integer from 2^53 up, and gives the integer -0 a sign.

    Its version 23 also takes `Inf` and `-NaN`.
    """
    if (floats.view(np.int64) == -(2**63)).any() and _MINUS_ZERO.search(data):
        return False
    return fits or bool((np.abs(floats) < FLOAT_EXACT).all())
