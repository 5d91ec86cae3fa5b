"""From scanned ranges to the text of each of their rows. No row is decoded that need not be."""

import contextlib
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, tee
from typing import NamedTuple

import numpy as np

from raysafe.decode.records import Records
from raysafe.decode.syntax import NotARow
from raysafe.errors import Damage
from raysafe.framing.ranges import OpenRange, open_ranges
from raysafe.framing.windows import count_byte
from raysafe.read.plan import (
    FILE,
    FIRST_ROW_ID,
    FLAGS,
    LINE,
    OBJECTS,
    OTHERS,
    START,
    STOP,
    Plan,
    Planned,
)
from raysafe.read.tables import ReadSpec
from raysafe.stores.files import changed
from raysafe.stores.stored_bytes import open_stored

_WINDOW_BYTES = 256 << 10
_RANGES_AT_A_TIME = 256  # They become Python objects.


class RowTexts(NamedTuple):
    """Some rows as valid JSON, each with its number in the input and its `_line`."""

    texts: list[bytes]
    numbers: np.ndarray
    lines: np.ndarray

    def at(self, positions: np.ndarray) -> "RowTexts":
        texts = list(map(self.texts.__getitem__, positions.tolist()))
        return RowTexts(texts, self.numbers[positions], self.lines[positions])

    @classmethod
    def joined(cls, parts: Sequence["RowTexts"]) -> "RowTexts":
        if len(parts) == 1:
            return parts[0]
        texts, numbers, lines = zip(*parts, strict=True)
        return cls(list(chain(*texts)), np.concatenate(numbers), np.concatenate(lines))


def texts_in(spec: ReadSpec, plan: Plan) -> Iterator[RowTexts]:
    """The rows of each window that has some. The plan must have row ids."""
    starts = range(0, len(plan.ranges), _RANGES_AT_A_TIME)
    own, ahead = tee(chain.from_iterable(_planned(plan, start) for start in starts))
    opened = open_ranges(spec.store, (each.range for each in ahead), spec.options)
    for planned, each in zip(own, opened, strict=True):
        try:
            yield from _of_range(spec, planned, each)
        except Damage:
            raise changed(planned.range.file) from None


def plain_lines(spec: ReadSpec, plan: Plan, index: int) -> RowTexts | None:
    """The rows of one short range, if those are just the lines of a plain file.

    Without the general way through windows, a random row takes half the time.
    """
    row = plan.ranges[index].tolist()
    start, stop, count = row[START], row[STOP], row[OBJECTS]
    is_plain = row[FILE] not in plan.layouts and not spec.options.has_inner_rows
    if not is_plain or row[FLAGS] or row[OTHERS] or stop - start > _WINDOW_BYTES:
        return None
    file = plan.files[row[FILE]]
    with io.BufferedReader(open_stored(spec.store, file, start, stop), buffer_size=1) as stored:
        texts = io.BytesIO(stored.read(stop - start)).readlines()
    if len(texts) != count:  # Some are blank.
        return None
    return RowTexts(texts, np.arange(count) + row[FIRST_ROW_ID], np.arange(count) + row[LINE])


def _planned(plan: Plan, start: int) -> Iterable[Planned]:
    return plan.between(start, min(start + _RANGES_AT_A_TIME, len(plan.ranges)))


def _of_range(spec: ReadSpec, planned: Planned, opened: OpenRange) -> Iterator[RowTexts]:
    file, line, record = planned.range.file, planned.range.line or 1, planned.record
    assert planned.first_row_id is not None and planned.rows is not None
    number, stop = planned.first_row_id, planned.first_row_id + planned.rows
    for window in opened.windows(_WINDOW_BYTES):
        records = Records(window, file.name, line, spec.options.max_row_bytes)
        if planned.is_clean:
            texts, owners = records.split.texts, np.arange(len(records))
        else:
            texts, owners = _judged(records, spec.rows.wraps_rows)
        if window.has_lines_of_file:
            lines = records.split.positions[owners] + line
        else:
            lines = owners + record + 1
        if number + len(texts) > stop:
            raise changed(file)
        if texts:
            yield RowTexts(texts, np.arange(number, number + len(texts)), lines)
        count = max(count_byte(window.data, b"\n"), 1)
        number, line, record = number + len(texts), line + count, record + count
    if number != stop:
        raise changed(file)


def _judged(records: Records, wraps_rows: bool) -> tuple[list[bytes], np.ndarray]:
    """The repaired texts of the rows, and the index of each one's record."""
    texts, owners = [], []
    for index in range(len(records)):
        with contextlib.suppress(NotARow):
            parsed = records.parse(index)
            for value, text in zip(parsed.values, parsed.texts, strict=True):
                if wraps_rows or type(value) is dict:
                    texts.append(text.encode())
                    owners.append(index)
    return texts, np.array(owners, np.int64)
