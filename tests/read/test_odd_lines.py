"""Lines that are not one strict object, in any ranges and windows."""

import gzip
import json
from unittest import mock

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from raysafe import SafeJSONDatasource
from raysafe.read import task
from raysafe.tasks import mapping as scan_tasks
from tests.support.reading import assert_rows, put, rows_of

ODD = {
    b'{"id": -1, "x": NaN}': [{"id": -1, "x": float("nan")}],
    b'{"id": -2}{"id": -3}': [{"id": -2}, {"id": -3}],
    b'{"id": -4, "t": "\\ud800"}': [{"id": -4, "t": "\ufffd"}],
    b'\xef\xbb\xbf{"id": -5}': [{"id": -5}],
    b'{"id":': [],
    b"[1]": [],
    b"null": [],
    b'{"t": "\xff"}': [],
    b'{"t": %s}' % (b"[" * 600 + b"]" * 600): [],
}
REPEATED_KEY = b'{"id": -6, "id": -7}'  # Strict JSON that pyarrow refuses.
ROWS = ODD | {b"": [], REPEATED_KEY: [{"id": -7}]}
USUAL = [{"id": index, "x": 0.5, "t": "a"} for index in range(1000)]
USUAL_LINES = [json.dumps(row).encode() for row in USUAL]


def content(odd, ending=b"\n"):
    lines = [odd.get(index, line) for index, line in enumerate(USUAL_LINES)]
    rows = [row for at, line in enumerate(lines) for row in ROWS.get(line, [USUAL[at]])]
    return ending.join(lines) + ending, rows


@given(
    st.dictionaries(st.integers(0, 999), st.sampled_from(list(ROWS)), max_size=8),
    st.sampled_from([b"\n", b"\r\n"]),
    st.booleans(),
    st.integers(1, 5),
    st.sampled_from([{}, {"columns": ["id"]}, {"schema": pa.Table.from_pylist(USUAL).schema}]),
)
def test_any_odd_lines_in_any_ranges(tmp_path_factory, odd, ending, packed, tasks, options):
    folder, (text, rows) = tmp_path_factory.mktemp("rows"), content(odd, ending)
    path = put(folder, gzip.compress(text), "a.jsonl.gz") if packed else put(folder, text)
    with (
        mock.patch.object(scan_tasks, "_MIN_TASK_BYTES", 15_000),
        mock.patch.object(task, "WINDOW_BYTES", 5_000),
    ):
        source = SafeJSONDatasource(path, on_bad_lines="skip", lines=True, **options)
        found = rows_of(source, tasks)
    assert_rows(found, [{"id": row["id"]} for row in rows] if "columns" in options else rows)
