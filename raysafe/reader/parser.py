"""From one window to one table, by the quickest path that gives the exact result."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

import pyarrow as pa

from raysafe.blocks.copy import combine_chunks
from raysafe.blocks.json_text import json_text_field, json_text_paths
from raysafe.blocks.layout import make_table
from raysafe.io.lines import Window
from raysafe.reader import typed
from raysafe.reader.bad_lines import NOT_AN_OBJECT, BadLine
from raysafe.reader.exact import NotARow
from raysafe.reader.fast import FastPath
from raysafe.reader.leaves import Misfit, to_json
from raysafe.reader.nodes import NodeFactory, Struct
from raysafe.reader.odd_lines import LINES_PER_ODD_LINE
from raysafe.reader.row_spec import ITEM, RESCUED, RowSpec, unpack
from raysafe.reader.typed import Lines
from raysafe.reader.widths import Widths, widths_of

T = TypeVar("T")

_LONGEST_PAUSE = 32


class RowMisfit(Exception):
    def __init__(self, lines: Lines, index: int, misfit: Misfit) -> None:
        self.at, self.misfit = lines.bad(index, ""), misfit


@lru_cache(maxsize=8)
def _compile(spec: RowSpec) -> tuple[Struct, typed.Decode, Widths]:
    schema, closed = unpack(spec.packed_schema), spec.on_extra_fields != "ignore"
    factory = NodeFactory(spec.overridden, closed)
    declared = spec.origin == "declared"
    root = factory.struct(pa.struct(schema), "", declared, closed and not spec.has_other_columns)
    decode: typed.Decode = typed.refuse
    if factory.can_decode and spec.wraps_rows:
        decode_item = typed.decoder(root.children[0].decode_type)
        decode = lambda line: root.row_type(decode_item(line))  # noqa: E731
    elif factory.can_decode:
        decode = typed.decoder(root.row_type)
    return root, decode, widths_of(schema)


@dataclass
class Parsed:
    """A window's table, and what the lines that `json` had to look at brought."""

    table: pa.Table = None
    rows: list[Any] = field(default_factory=list)
    odd: list[tuple[int, int]] = field(default_factory=list)  # A line, and the rows up to its end.
    bad: list[tuple[BadLine, bytes]] = field(default_factory=list)
    rescued: dict[int, str] = field(default_factory=dict)
    repairs: int = 0


class _Pausing:
    """Tries a way less and less often while it fails, since refusals come in runs."""

    def __init__(self) -> None:
        self._pause = self._left = 0

    def __call__(self, attempt: Callable[[], T | None]) -> T | None:
        if self._left:
            self._left -= 1
            return None
        result = attempt()
        longer = min(2 * self._pause + 1, _LONGEST_PAUSE)
        self._pause = self._left = longer if result is None else 0
        return result


class WindowParser:
    """Tries pyarrow on the window, then on all but its odd lines, then msgspec on each line.

    Python's `json` takes the lines that these leave.
    """

    def __init__(self, spec: RowSpec, max_row_bytes: int) -> None:
        self._spec, self._max_row_bytes = spec, max_row_bytes
        self._schema = unpack(spec.packed_schema)
        self._root, self._decode, self.widths = _compile(spec)
        self._rescues = spec.on_extra_fields == "rescue"
        self._ignores = spec.has_other_columns or spec.on_extra_fields == "ignore"
        self._skips = self._ignores or bool(json_text_paths(self._schema))
        self._fast = None
        if self._root.wire_type is not None and len(self._schema) and not spec.wraps_rows:
            self._fast = FastPath(pa.schema(self._root.wire_type), self._schema, self._ignores)
        self.has_fast_path = self._fast is not None
        self._whole, self._patched = _Pausing(), _Pausing()

    def parse(
        self, window: Window, is_clean: bool, odd: list[int] | None, path: str, line: int | None
    ) -> Parsed:
        """`is_clean`: the scan found nothing wrong here. `odd`: it vouches for all other lines."""
        is_clean = is_clean or odd == []
        is_vetted = (is_clean or odd is not None) and not self._spec.overridden
        # pyarrow does not check what it ignores, and would not notice a row that is too long.
        may_be_fast = is_vetted or (not self._ignores and window.size <= self._max_row_bytes)
        fast = self._fast if may_be_fast else None
        parsed = Parsed()
        if fast and not odd:
            parsed.table = self._whole(lambda: fast.parse(window.data, is_vetted))
        if parsed.table is None:
            lines, patched = Lines(window, path, line, self._max_row_bytes), None
            if fast and not self._rescues:
                patched = self._patched(lambda: self._around(odd, fast, lines, is_vetted))
            parsed = patched or self._line_by_line(lines, is_clean)
        if self._rescues:
            texts = pa.array(map(parsed.rescued.get, range(len(parsed.table))), pa.large_string())
            parsed.table = parsed.table.append_column(json_text_field(RESCUED), texts)
        parsed.rows.clear()
        return parsed

    def _around(
        self, odd: list[int] | None, fast: FastPath, lines: Lines, is_vetted: bool
    ) -> Parsed | None:
        """Take out the odd lines, and put their rows back afterwards. Without a list, skim."""
        most = len(lines.lines) // LINES_PER_ODD_LINE
        parsed = Parsed() if odd else self._rows(lines, typed.skim, most)
        if len(odd or parsed.odd) > most:
            return None
        for offset in odd or ():
            self._add_line(parsed, lines, bisect_left(lines.starts, offset))
        table = fast.parse(lines.without([index for index, _ in parsed.odd]), is_vetted)
        if table is None:
            return None
        parsed.table = self._with_odd_rows(table, parsed) if parsed.rows else table
        return parsed

    def _with_odd_rows(self, table: pa.Table, parsed: Parsed) -> pa.Table:
        odd_table = self._build(parsed.rows)
        parts, usual_start, odd_start = [], 0, 0
        for earlier, (index, odd_stop) in enumerate(parsed.odd):
            if odd_stop > odd_start:
                parts += [table[usual_start : index - earlier], odd_table[odd_start:odd_stop]]
                usual_start, odd_start = index - earlier, odd_stop
        return combine_chunks(pa.concat_tables([*parts, table[usual_start:]]))

    def _line_by_line(self, lines: Lines, is_clean: bool) -> Parsed:
        if self._skips and not is_clean:
            lines.guard()
        parsed = self._rows(lines, self._decode, len(lines.lines))
        try:
            parsed.table = self._build(parsed.rows)
        except pa.ArrowInvalid:  # A string does not convert to its declared type. Find out which.
            parsed = self._rows(lines, typed.refuse, len(lines.lines))
            parsed.table = self._build(parsed.rows)
        return parsed

    def _build(self, rows: list[Any]) -> pa.Table:
        columns = self._root.build_columns(rows)
        return make_table(self._schema, [[column] for column in columns], len(rows))

    def _rows(self, lines: Lines, decode: typed.Decode, most_odd: int) -> Parsed:
        """Stops after more than `most_odd` refused lines. What `skim` accepts is left out."""
        parsed = Parsed()
        consume = typed.discard if decode is typed.skim else parsed.rows.extend
        lines.rewind()
        while len(parsed.odd) <= most_odd and (index := lines.run(decode, consume)) is not None:
            self._add_line(parsed, lines, index)
        return parsed

    def _add_line(self, parsed: Parsed, lines: Lines, index: int) -> None:
        rows, keep_text = parsed.rows, self._spec.origin == "declared" or self._spec.overridden
        try:
            values, repaired = lines.parse(index, bool(keep_text))
            for value in values:
                misfits: list[Misfit] | None = [] if self._rescues else None
                rows.append(self._root.conform(self._as_object(value), (), misfits))
                if misfits:
                    parsed.rescued[len(rows) - 1] = _rescued_text(misfits)
            parsed.repairs += repaired
        except NotARow as cause:
            parsed.bad.append((lines.bad(index, str(cause)), lines.lines[index]))
        except Misfit as misfit:
            raise RowMisfit(lines, index, misfit) from None
        parsed.odd.append((index, len(rows)))

    def _as_object(self, value: Any) -> dict[str, Any]:
        if type(value) is dict and not self._spec.wraps_rows:
            return value
        if self._spec.wraps_rows or (
            self._spec.origin == "declared"
            and self._schema.names == [ITEM]
            and not self._spec.has_other_columns
        ):
            return {ITEM: value}
        raise NotARow(NOT_AN_OBJECT)


def _rescued_text(misfits: list[Misfit]) -> str:
    """The misfits in their places within the row. A list index becomes a key."""
    tree: dict[str, Any] = {}
    for misfit in misfits:
        branch = tree
        for step in misfit.trail[:-1]:
            branch = branch.setdefault(str(step), {})
        branch[str(misfit.trail[-1])] = misfit.value
    return to_json(tree)
