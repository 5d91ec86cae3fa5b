from unittest import mock

import pyarrow as pa
import pytest

from raysafe.decode.chooser import Chooser
from raysafe.decode.widths import parseable, widths_of
from raysafe.framing.windows import Window
from raysafe.read import tables
from tests.support.reading import assert_rows, jsonl, put, read

WIDE = pa.struct([(f"k{i}", pa.int64()) for i in range(100)])
BUDGET = 10_000
# A schema, a line, and the most such lines whose nulls fit the budget.
CASES = {
    "wide rows": (pa.schema(WIDE), b'{"k1": 1}\n', 12),
    "wide items": (pa.schema([("l", pa.large_list(WIDE))]), b'{"l": [{}, null, {}]}\n', 3),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("count", [1, 3, 4, 12, 13, 100])
@pytest.mark.parametrize("other_rows", [None, 0, 10**6])
def test_a_window_is_cut_only_as_its_nulls_need_whatever_the_scan_knows(case, count, other_rows):
    schema, line, most = CASES[case]
    data = line * count
    rows = None if other_rows is None else count + other_rows
    parts = list(parseable(Window(data, 0, len(data)), widths_of(schema), BUDGET, rows))
    assert b"".join(part.data for part in parts) == data
    assert max(part.data.count(b"\n") for part in parts) <= most
    assert (len(parts) == 1) == (count <= most)


@pytest.mark.parametrize("bad", [b'{"k1": "\xe9"}\n', b'{"k1": Inf}\n', b"{} null {}\n"])
def test_skipped_lines_count_towards_a_windows_nulls(tmp_path, bad):
    rows = [dict.fromkeys(WIDE.names, 1)] * 3
    path = put(tmp_path, (jsonl(rows[:1]) + bad * 40) * 3)
    spy = mock.patch.object(Chooser, "decode", autospec=True, side_effect=Chooser.decode)
    with (
        mock.patch.object(tables, "_NULLS_BUDGET", BUDGET),
        mock.patch("raysafe.scan.full_scan._FEWEST_RANGES", 1),
        spy as parse,
    ):
        assert_rows(read(path, on_bad_lines="skip"), rows)
    most = CASES["wide rows"][2]
    assert max(call.args[1].window.data.count(b"\n") for call in parse.call_args_list) <= most
