"""The values of a few fields as Python objects, for a pass that counts or compares them."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from raysafe.blocks.fields import FieldPath
from raysafe.decode import msgspec_types, nonfinite
from raysafe.decode.quick_pass import Decode, QuickPass
from raysafe.decode.records import Records
from raysafe.decode.row_spec import ITEM
from raysafe.decode.syntax import NotARow
from raysafe.errors import Damage
from raysafe.framing.ranges import OpenRange, Range, open_ranges
from raysafe.options import Options
from raysafe.scan.range_scan import WINDOW_BYTES
from raysafe.stores.store import Store


class WindowValues(NamedTuple):
    """The rows of a window's good records. A NaN in them may be another float."""

    rows: list[Any]
    owners: list[int]  # The index of each row's record.
    records: Records


@dataclass(frozen=True)
class Fields:
    """Some fields of an input."""

    store: Store
    options: Options
    paths: Sequence[FieldPath]
    wraps_rows: bool
    budget: float = math.inf  # A range is left after this many bytes of text.

    def rows(self, ranges: Sequence[Range]) -> Iterator[Iterator[WindowValues]]:
        """For each range, its windows' rows. They may lack the other columns."""
        decode: Decode = msgspec.json.decode
        if not self.wraps_rows:
            decode = msgspec_types.some_keys([str(path[0]) for path in self.paths])
        for opened in open_ranges(self.store, ranges, self.options, self.budget < math.inf):
            yield self._of_range(opened, decode)

    def _of_range(self, opened: OpenRange, decode: Decode) -> Iterator[WindowValues]:
        line, text_bytes = opened.range.line, 0
        with contextlib.suppress(Damage):  # The read will tell.
            for window in opened.windows(int(min(WINDOW_BYTES, self.budget))):
                records = Records(window, opened.name, line, self.options.max_row_bytes)
                found = _decoded(records, decode)
                if self.wraps_rows:
                    found = found._replace(rows=[{ITEM: row} for row in found.rows])
                yield found
                if line is not None:
                    line += records.split.line_count
                text_bytes += window.size
                if text_bytes >= self.budget:
                    break


def _decoded(records: Records, decode: Decode) -> WindowValues:
    rows: list[Any] = []
    owners: list[int] = []
    quick_pass, start = QuickPass(nonfinite.with_stand_ins(records)), 0
    quick_pass.guard()
    while (refused := quick_pass.run(decode, rows.extend)) is not None:
        owners += range(start, refused)
        with contextlib.suppress(NotARow):
            values = records.parse(refused).values
            rows += values
            owners += [refused] * len(values)
        start = refused + 1
    return WindowValues(rows, [*owners, *range(start, len(records))], records)
