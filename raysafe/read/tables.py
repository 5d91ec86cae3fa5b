"""From ranges to the tables of their windows, with bad lines dealt with on the way."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.advice import argument, cure, field_name
from raysafe.blocks.fields import path_text
from raysafe.blocks.json_text import json_text_field
from raysafe.blocks.to_json import to_json
from raysafe.blocks.types import contains
from raysafe.decode.chooser import Chooser, Decoded
from raysafe.decode.records import BadLine, Records
from raysafe.decode.reference import RowMisfit
from raysafe.decode.row_spec import RowSpec, unpack
from raysafe.decode.widths import parseable, refuse_inflating_rows, widths_of
from raysafe.errors import Damage, SchemaError
from raysafe.framing.ranges import MAX_RANGE_BYTES, OpenRange, TextRange, find_line
from raysafe.framing.windows import Window, count_byte
from raysafe.messages import counted, place, printable
from raysafe.options import Options
from raysafe.read.columns import LINE
from raysafe.read.plan import Planned
from raysafe.read.threads import threaded_map
from raysafe.scan.bad_lines import BadLinesFolder, refusal
from raysafe.scan.whole_input import damage_error
from raysafe.schema.origin import Origin
from raysafe.stores.files import File, changed
from raysafe.stores.store import Store

logger = logging.getLogger("raysafe")

WINDOW_BYTES = 2 << 20
_NULLS_BUDGET = 32 << 20


@dataclass(frozen=True)
class ReadSpec:
    """What all tasks of one read share."""

    store: Store
    options: Options
    rows: RowSpec
    packed_output: bytes  # The blocks' schema.
    max_block_bytes: int
    bad_lines: BadLinesFolder | None = None
    threads: int = 2  # More than one is worth its memory only where CPUs would be idle.

    @property
    def output(self) -> pa.Schema:
        return unpack(self.packed_output)


class _Placed(NamedTuple):
    """A window, and its place in its file."""

    window: Window
    line: int | None
    record: int  # The file's records before the window, where those are not its lines.


class RangeReader:
    """Reads one task's ranges."""

    def __init__(self, spec: ReadSpec) -> None:
        self._spec, self._options, names = spec, spec.options, spec.output.names
        self._adds_lines = spec.options.include_line_numbers and LINE in names
        self._record_column = (
            spec.options.record_column if spec.options.record_column in names else None
        )
        self._chooser = Chooser(spec.rows, self._adds_lines or self._record_column is not None)
        self._widths = widths_of(spec.rows.schema)
        self._bad_count = self._repairs = 0
        self._first_bad: BadLine | None = None

    @cached_property
    def takes_joined_files(self) -> bool:
        """Whether the rows of clean ranges come out the same when those are decoded together.

        Their line numbers would not, and a dictionary may have room for each but not for all.
        """
        kinds = self._spec.rows.schema.types
        has_dictionary = any(contains(kind, pa.types.is_dictionary) for kind in kinds)
        return not (self._adds_lines or self._may_inflate or has_dictionary)

    @property
    def _may_inflate(self) -> bool:
        return self._widths.item * WINDOW_BYTES > self._options.max_row_bytes

    def tables(self, planned: Planned, windows: Iterable[Window]) -> Iterator[pa.Table]:
        each, bad_lines, rows = planned.range, self._spec.bad_lines, 0

        def decode(placed: _Placed) -> tuple[pa.Table, Decoded]:
            decoded = self._decode(planned, placed)
            return self._with_record_columns(decoded, placed), decoded

        is_scanned = isinstance(each, TextRange)
        start = each.start
        if is_scanned:
            start = max(start // MAX_RANGE_BYTES * MAX_RANGE_BYTES, each.file.skipped.text_bytes)
        keeping = bad_lines.open(each.file, start) if bad_lines else contextlib.nullcontext()
        try:
            with keeping as keep:
                for table, decoded in threaded_map(
                    decode, self._placed(planned, windows), self._suits_a_thread, self._spec.threads
                ):
                    for bad, data in decoded.judged.bad:
                        self._admit(each.file, bad, has_rows=rows + table.num_rows > 0)
                        if keep:
                            keep(bad, data)
                    self._repairs += decoded.judged.repairs
                    rows += table.num_rows
                    del decoded
                    yield table
        except Damage as damage:
            raise changed(each.file) if is_scanned else damage_error([damage.template]) from None
        if planned.rows not in (None, rows):
            raise changed(each.file)

    def warn(self) -> None:
        """Say what was skipped or repaired. In a read without a scan, nobody else has seen that."""
        if self._first_bad:
            count = counted(self._bad_count, "bad line")
            logger.warning("Skipped %s in this task. The first: %s", count, self._first_bad)
        if self._repairs:
            logger.warning("Replaced %s by U+FFFD.", counted(self._repairs, "lone surrogate"))

    def _placed(self, planned: Planned, windows: Iterable[Window]) -> Iterator[_Placed]:
        """Lines are counted only where they are needed. An error counts its own when it happens."""
        counts_lines = self._spec.bad_lines is not None or self._adds_lines or self._may_inflate
        line, record = planned.range.line if counts_lines else None, planned.record
        # pyarrow 23 builds rows from some bad lines, which the scan's count leaves out.
        rows = planned.rows if planned.is_clean else None
        for whole in windows:
            for window in parseable(whole, self._widths, _NULLS_BUDGET, rows):
                yield _Placed(window, line, record)
                if counts_lines:
                    count = max(count_byte(window.data, b"\n"), 1)
                    record += count
                    if line is not None:
                        line += count

    def _suits_a_thread(self, placed: _Placed) -> bool:
        """pyarrow refuses the long rows that overfill a window."""
        is_usual = WINDOW_BYTES // 2 < placed.window.size < WINDOW_BYTES * 17 // 16
        return is_usual and self._spec.threads > 1 and self._chooser.frees_the_gil

    def _decode(self, planned: Planned, placed: _Placed) -> Decoded:
        window, file = placed.window, planned.range.file
        records = Records(window, file.name, placed.line, self._options.max_row_bytes)
        refuse_inflating_rows(records, self._spec.rows, self._widths)
        try:
            return self._chooser.decode(records, planned.is_clean)
        except RowMisfit as error:
            raise self._misfit_error(file, error) from None

    def _with_record_columns(self, decoded: Decoded, placed: _Placed) -> pa.Table:
        table = decoded.table
        if self._adds_lines:
            if placed.window.has_lines_of_file:
                numbers = decoded.records.split.positions[decoded.owners()] + (placed.line or 0)
            else:
                numbers = decoded.owners() + placed.record + 1
            buffers = [None, pa.py_buffer(numbers.astype(np.int64))]
            table = table.append_column(
                LINE, pa.Array.from_buffers(pa.int64(), len(numbers), buffers)
            )
        if self._record_column:
            table = table.append_column(json_text_field(self._record_column), decoded.texts())
        return table

    def _admit(self, file: File, bad: BadLine, has_rows: bool) -> None:
        self._bad_count += 1
        self._first_bad = self._first_bad or bad
        if self._bad_count > self._options.allowed_bad_lines:
            raise refusal(self._with_line(file, bad), self._options, has_rows)

    def _with_line(self, file: File, bad: BadLine) -> BadLine:
        return bad._replace(
            line=bad.line or find_line(self._spec.store, file, self._options, bad.offset)
        )

    def _misfit_error(self, file: File, error: RowMisfit) -> SchemaError:
        at, misfit, origin = self._with_line(file, error.at), error.misfit, self._spec.rows.origin
        path = printable(path_text(misfit.trail))
        ways = [
            f"pass {cure(schema_overrides={field_name(misfit.trail): 'json'})} or another type",
            f"pass {cure(on_extra_fields='rescue')}",
        ]
        if misfit.kind is None:
            ways.append(f"pass {cure(on_extra_fields='ignore')}")
        if origin is not Origin.SCANNED:
            given = argument("schema") if origin is Origin.DECLARED else cure(infer="sample")
            ways.append(f"leave out {given}, so that a full scan finds the schema")
        problem = f"is not in the {origin.value} schema"
        if misfit.kind is not None:
            value, kind = printable(to_json(misfit.value), 60), printable(str(misfit.kind))
            problem = f"holds {value}, which does not fit its type {kind}: {misfit.why}"
        where = place(at.file, at.line, at.offset)
        return SchemaError(f"{where}: field '{path}' {problem}. Ways out: {'; '.join(ways)}.")


def joined_windows(opened: Iterable[OpenRange]) -> Iterator[Window]:
    """The records of several ranges together, without their places."""
    held = bytearray()
    for window in (window for each in opened for window in each.windows(WINDOW_BYTES)):
        held += window.data
        held += b"" if held.endswith(b"\n") else b"\n"
        if len(held) >= WINDOW_BYTES:
            yield Window(bytes(held), 0, len(held))
            held.clear()
    if held:
        yield Window(bytes(held), 0, len(held))
