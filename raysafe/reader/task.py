"""Read pieces into bounded tables. This is what a read task runs."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from raysafe.blocks.copy import copy_block
from raysafe.errors import SchemaError
from raysafe.io.lines import Window, count_byte
from raysafe.io.pieces import OpenPiece, Piece, find_line, open_pieces
from raysafe.io.store import Store, changed
from raysafe.messages import counted, place, printable
from raysafe.options import BadLineOptions, FormatOptions
from raysafe.reader.bad_lines import BadLine, Keeper, is_fatal, refusal
from raysafe.reader.heap import keep_freed_memory
from raysafe.reader.lanes import in_lanes
from raysafe.reader.leaves import to_json
from raysafe.reader.odd_lines import in_window
from raysafe.reader.packing import as_blocks
from raysafe.reader.parser import Parsed, RowMisfit, WindowParser
from raysafe.reader.path_columns import with_path_columns
from raysafe.reader.row_spec import RowSpec, unpack
from raysafe.reader.small_pieces import JoinedPieces, join_small
from raysafe.reader.widths import parseable

logger = logging.getLogger("raysafe")

WINDOW_BYTES = 2 << 20
_LANES = 2
_PARSE_BUDGET = 32 << 20


@dataclass(frozen=True)
class ReadSpec:
    store: Store
    format: FormatOptions
    bad_lines: BadLineOptions
    rows: RowSpec
    packed_output: bytes  # The blocks' schema.
    max_block_bytes: int
    include_paths: bool = False
    keeper: Keeper | None = None


def read_blocks(
    spec: ReadSpec,
    pieces: Sequence[Piece],
    partitions: Mapping[str, Mapping[str, Any]],
    row_limit: int | None = None,
) -> Iterator[pa.Table]:
    """The same pieces always give the same blocks. Without rows, one empty block has the schema."""
    reader = PieceReader(spec)
    schema = unpack(spec.packed_output)

    def tables() -> Iterator[pa.Table]:
        each = open_pieces(spec.store, pieces, spec.format)
        needs_places = spec.include_paths or spec.rows.overridden  # An override may not fit.
        joined = join_small(pieces, each, lambda piece: partitions.get(piece.file.path))
        for opened in each if needs_places else joined:
            values = partitions.get(opened.piece.file.path, {})
            for table in reader.tables(opened):
                yield from with_path_columns(table, schema, values, opened.name, spec.include_paths)

    is_empty = True
    for block in as_blocks(_first_rows(tables(), row_limit), spec.max_block_bytes):
        is_empty = False
        yield block
    if is_empty:
        yield schema.empty_table()
    reader.warn()


def keep_bad_lines(spec: ReadSpec, pieces: Sequence[Piece]) -> list[int]:
    """Read only in order to fill the keeper's folder. Returns each piece's number of rows."""
    reader = PieceReader(spec)
    opened = open_pieces(spec.store, pieces, spec.format)
    return [sum(table.num_rows for table in reader.tables(piece)) for piece in opened]


def _first_rows(tables: Iterator[pa.Table], limit: int | None) -> Iterator[pa.Table]:
    for table in tables:
        if limit is not None and (limit := limit - table.num_rows) <= 0:
            yield copy_block(table.slice(0, table.num_rows + limit))
            return
        yield table


class PieceReader:
    """Parses one task's pieces, and deals with their bad lines."""

    def __init__(self, spec: ReadSpec) -> None:
        keep_freed_memory()
        self._spec = spec
        self._parsers = [WindowParser(spec.rows, spec.format.max_row_bytes) for _ in range(_LANES)]
        self._bad_count = self._repairs = 0
        self._first_bad: BadLine | None = None

    def tables(self, opened: OpenPiece | JoinedPieces) -> Iterator[pa.Table]:
        spec, piece = self._spec, opened.piece

        def parse(parser: WindowParser, job: tuple[Window, int | None]) -> Parsed:
            odd = in_window(piece.odd_lines, job[0])
            try:
                return parser.parse(job[0], piece.is_clean, odd, opened.name, job[1])
            except RowMisfit as error:
                raise self._misfit_error(piece, error) from None

        rows, jobs = 0, self._numbered_windows(opened)
        with spec.keeper.keeping(piece) if spec.keeper else contextlib.nullcontext() as keep:
            for parsed in in_lanes(parse, self._parsers, jobs, self._suits_a_thread):
                for bad, data in parsed.bad:
                    self._admit(piece, bad)
                    if keep:
                        keep(bad, data)
                self._repairs += parsed.repairs
                rows += parsed.table.num_rows
                yield parsed.table
        if piece.rows not in (None, rows):
            raise changed(piece.file)

    def warn(self) -> None:
        """Without a scan, nobody else has seen what was skipped or repaired."""
        if self._spec.rows.origin == "scanned":
            return
        if self._first_bad:
            count = counted(self._bad_count, "bad line")
            logger.warning("Skipped %s in this task. The first: %s", count, self._first_bad)
        if self._repairs:
            logger.warning("Replaced %s by U+FFFD.", counted(self._repairs, "lone surrogate"))

    def _numbered_windows(
        self, opened: OpenPiece | JoinedPieces
    ) -> Iterator[tuple[Window, int | None]]:
        """Lines are counted only for a keeper. An error counts its own line when it happens."""
        line = opened.piece.line if self._spec.keeper else None
        widths = self._parsers[0].widths
        # pyarrow 23 builds rows from some bad lines, which the scan's count leaves out.
        rows = opened.piece.rows if opened.piece.is_clean else None
        for whole in opened.windows(WINDOW_BYTES):
            for window in parseable(whole, widths, _PARSE_BUDGET, rows):
                yield window, line
                line = line and line + max(count_byte(window.data, b"\n"), 1)

    def _suits_a_thread(self, job: tuple[Window, int | None]) -> bool:
        """Only pyarrow frees the GIL, and it refuses the long rows that overfill a window."""
        is_usual = WINDOW_BYTES // 2 < job[0].size < WINDOW_BYTES * 17 // 16
        return is_usual and self._parsers[0].has_fast_path

    def _admit(self, piece: Piece, bad: BadLine) -> None:
        self._bad_count += 1
        self._first_bad = self._first_bad or bad
        if is_fatal(bad) or self._bad_count > self._spec.bad_lines.allowed:
            raise refusal(self._with_line(piece, bad), self._spec.bad_lines)

    def _with_line(self, piece: Piece, bad: BadLine) -> BadLine:
        line = bad.line or find_line(self._spec.store, piece.file, self._spec.format, bad.offset)
        return bad._replace(line=line)

    def _misfit_error(self, piece: Piece, error: RowMisfit) -> SchemaError:
        at, misfit, origin = self._with_line(piece, error.at), error.misfit, self._spec.rows.origin
        steps = (f".{step}" if isinstance(step, str) else "[]" for step in misfit.trail)
        path = printable("".join(steps)[1:])
        ways = [f'pass schema_overrides={{"{path}": "json"}} or another type']
        if misfit.kind is None:
            problem = f"is not in the {origin} schema"
        else:
            value = printable(to_json(misfit.value), 60)
            problem = f"holds {value}, which does not fit its type {printable(str(misfit.kind))}"
        if origin != "scanned":
            modes = '"rescue" or "ignore"' if misfit.kind is None else '"rescue"'
            ways += [
                f"pass on_extra_fields={modes}",
                'let a full scan (infer="full") find the schema',
            ]
        where = place(at.file, at.line, at.offset)
        return SchemaError(f"{where}: field '{path}' {problem}. Ways out: {'; '.join(ways)}.")
