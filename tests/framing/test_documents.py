"""Rows inside documents: wherever steps, windows and tasks cut them."""

import gzip
import json
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysafe import DataError, SafeJSONDatasource
from raysafe.framing import structure
from tests.support.reading import assert_rows, jsonl, kept_lines, put, read, rows_of

ROWS = [{"id": index, "t": "é"} for index in range(40)]
texts = st.lists(
    st.sampled_from(["},{", '"', "\\", "]", "\n", ",", "é", '"data": [']), max_size=5
).map("".join)
rows = st.lists(
    st.fixed_dictionaries({"t": texts, "l": st.lists(st.just({"t": "},{"}), max_size=2)}),
    min_size=1,
    max_size=15,
)
LAYOUTS = {
    "array": (lambda r: [r], {}),
    "values": (lambda r: r, {}),
    "envelope": (lambda r: [{"m": {"data": [1]}, "data": r, "z": ["]"]}], {"record_path": "data"}),
    "pages": (
        lambda r: [{"a.b": {"c": p}} for p in (r[:2], None, [], r[2:])],
        {"record_path": "a.b.c"},
    ),
    "array of pages": (lambda r: [[{"data": r[:3]}, {"data": r[3:]}]], {"record_path": ("data",)}),
    "lists": (
        lambda r: [
            {"d": [{"p": [{"q": r[:1]}, {}, {"q": r[1:4]}]}, {"p": None}, {"p": [{"q": r[4:]}]}]}
        ],
        {"record_path": "d[].p.q"},
    ),
}


@given(
    rows,
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from([None, 0, 2]),
    st.integers(1, 99),
    st.integers(1, 9),
)
@pytest.mark.slow
def test_any_cut_gives_every_row_once(tmp_path_factory, rows, layout, indent, step, tasks):
    wrap, options = LAYOUTS[layout]
    path = put(
        tmp_path_factory.mktemp("rows"), jsonl(wrap(rows), indent=indent, ensure_ascii=False)
    )
    with mock.patch.object(structure, "SEARCH_BYTES", step):
        source = SafeJSONDatasource(path, include_line_numbers=True, **options)
        assert_rows(rows_of(source, tasks), [row | {"_line": at} for at, row in enumerate(rows, 1)])
        assert_rows(read(path, infer="sample", **options), rows)
        found = read(path, tasks, columns=[], include_record=True, **options)
    assert [row["_record"] for row in found] == rows


@pytest.mark.parametrize("layout", ["array", "values", "envelope", "lists"])
def test_a_document_is_cut_into_tasks_that_read_their_own_bytes(tmp_path, layout):
    wrap, options = LAYOUTS[layout]
    path = put(tmp_path, jsonl(wrap(ROWS * 100), indent=1))
    tasks = SafeJSONDatasource(path, **options).get_read_tasks(8)
    lengths = [
        sum(each.range.stop - each.range.start for each in task.read_fn.ranges) for task in tasks
    ]
    assert len(tasks) == 8
    assert max(lengths) < 1.1 * path.stat().st_size / 8


@pytest.mark.parametrize("indent", [None, 2])
def test_an_object_keyed_by_ids(tmp_path, indent):
    users = {"u1": {"age": 3}, 'u"2': {}, "u3": None, "u4": [1], "u5": {"id": "u5"}}
    expected = [
        {"id": "u1", "age": 3},
        {"id": 'u"2'},
        {"id": "u3"},
        {"id": "u4", "item": [1]},
        {"id": "u5"},
    ]
    assert_rows(read(put(tmp_path, jsonl([users], indent=indent)), 3, key_column="id"), expected)
    path = put(tmp_path, jsonl([{"users": users}] * 2, indent=indent))
    assert_rows(read(path, 3, key_column="id", record_path="users"), expected * 2)
    with pytest.raises(DataError, match="key_column="):
        read(path, record_path="users")
    with pytest.raises(DataError, match="'u1' has a field 'age' of its own"):
        read(path, key_column="age", record_path="users")


@pytest.mark.parametrize("indent", [None, 2])
def test_a_value_without_the_path_is_a_bad_line(tmp_path, indent):
    odd = {"error": {"items": [1]}}
    path = put(tmp_path, jsonl([{"data": ROWS}, odd, {"data": ROWS}], indent=indent))
    line = jsonl([{"data": ROWS}], indent=indent).count(b"\n") + 1
    with pytest.raises(
        DataError, match=rf"line {line} .*no record_path 'data'\. Its arrays are error\.items"
    ):
        read(path, record_path="data")
    for options in ({}, {"infer": "sample"}):
        kept = tmp_path / f"bad-{len(options)}"
        found = read(
            path, 5, record_path="data", on_bad_lines="skip", bad_lines_path=kept, **options
        )
        assert found == ROWS * 2
        assert [(bad["line"], json.loads(bad["text"])) for bad in kept_lines(kept)] == [(line, odd)]


def test_a_broken_page_is_skipped_whole(tmp_path):
    page = jsonl([{"data": ROWS}])
    path = put(tmp_path, page + page[:-20] + b"\n\n7\n" + page)
    source = SafeJSONDatasource(path, record_path="data", on_bad_lines="skip")
    assert rows_of(source, 3) == ROWS * 2
    assert [bad.line for bad in source.report.first_bad_lines] == [2, 4]


@pytest.mark.parametrize(
    "text",
    [
        '[{"a": 1},, {"a": 2}]',
        '[{"a": 1},]',
        '[,{"a": 1}]',
        '[{"a": 1} {"a": 2}]',
        '[{"a": 1}}',
        '[{"a": "x\ny"}]',
        '[{"a": 1},\x0c{"a": 2}]',
        '[{"a": 1}] x',
        '[{"a": [1}]]',
        '{"m": oops, "data": [{"a": 1}]}',
        '{"data": [{"a": 1}],}',
        '{"data": [{"a": 1}] "m": 1}',
        '{"data": [{"a": 1}], "data": []}',
    ],
)
def test_what_json_refuses_in_a_document_is_never_read(tmp_path, text):
    path = put(tmp_path, text.replace("[", "[\n", 1).encode(), "a.json")
    for options in ({}, {"schema": pa.schema([("a", pa.json_())])}):
        with pytest.raises(DataError, match=r"a\.json, line"):
            read(path, record_path="data" if text[0] == "{" else None, **options)


def test_the_error_in_an_indented_file_names_the_very_line(tmp_path):
    text = json.dumps(ROWS, indent=2).replace('"id": 7', '"id": oops')
    line = text[: text.index("oops")].count("\n") + 1
    with pytest.raises(DataError, match=rf"line {line} \(byte {text.index('oops')}\)"):
        read(put(tmp_path, text.encode()))


def test_a_document_read_as_one_row_names_the_option(tmp_path, caplog):
    path = put(tmp_path, gzip.compress(jsonl([{"n": 1, "hits": {"hits": ROWS}}])), "a.json.gz")
    assert len(read(path)) == 1
    assert 'record_path="hits.hits"' in caplog.text
    with pytest.raises(DataError, match=r'record_path="hits\.hits"'):
        read(path, max_row_bytes=100)
    path = put(tmp_path, [{f"u{index}": {"a": 1} for index in range(10_001)}])
    for options in ({}, {"max_row_bytes": 100}):
        with pytest.raises(DataError, match="key_column="):
            read(path, **options)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_text_sequence(tmp_path, indent):
    path = put(tmp_path, b"".join(b"\x1e" + jsonl([row], indent=indent) for row in ROWS))
    assert read(path, 4) == read(path, infer="sample") == ROWS


@pytest.mark.parametrize("options", [{}, {"infer": "sample"}], ids=str)
def test_one_line_with_an_array_beside_lines_of_arrays_is_refused(tmp_path, options):
    put(tmp_path, b"[1,2]\n[3,4]\n")
    put(tmp_path, b"[5,6]\n", "b.jsonl")
    with pytest.raises(DataError, match=r"b\.jsonl is one line.*lines=True"):
        read(tmp_path, **options)
    assert read(tmp_path, lines=True, **options)[-1] == {"item": [5, 6]}


@pytest.mark.slow
@given(
    st.sampled_from([0, 1, 2, 4]),
    st.sampled_from([b"\n", b"\r\n", b"\n\n"]),
    st.integers(1, 60),
    st.integers(8, 99),
)
def test_no_line_of_an_indented_row_becomes_a_row(tmp_path_factory, indent, ending, tasks, size):
    inner = b'{\n "parts": [\n  {"id": 98},\n  {"id": 99}\n ],\n "m":\n {"id": 97}\n}\n'
    inner = inner.replace(b" ", b" " * indent)
    if indent > 1:  # The indentation also tells the items of a row that is torn.
        inner += inner[: inner.index(b"]")].rstrip() + b"\n"
    data = jsonl(ROWS[:9]) + inner + jsonl(ROWS[9:]) + b"}\n"
    path = put(tmp_path_factory.mktemp("rows"), data.replace(b"\n", ending))
    with (
        mock.patch("raysafe.scan.range_scan.WINDOW_BYTES", size),
        mock.patch("raysafe.tasks.mapping._MIN_TASK_BYTES", size),
        mock.patch("raysafe.read.task.WINDOW_BYTES", size),
    ):
        source = SafeJSONDatasource(path, on_bad_lines="skip")
        assert (
            rows_of(source, tasks) == read(path, on_bad_lines="skip", schema=source.schema) == ROWS
        )


@pytest.mark.parametrize(
    "line", [b"[INFO] start\n", b'[{"id":', b"[2024-05-01 10:00] x", b'[{"id": 1}, {"id']
)
def test_a_file_of_one_bad_line_can_be_skipped(tmp_path, line):
    put(tmp_path, ROWS)
    put(tmp_path, line, "b.jsonl")
    assert read(tmp_path, on_bad_lines="skip") == ROWS
