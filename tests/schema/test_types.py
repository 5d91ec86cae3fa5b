"""The type rules, with each input beside its result."""

import json

import pyarrow as pa
import pytest

from raysafe import SafeJSONDatasource
from raysafe.blocks.absence import unmarked
from raysafe.blocks.json_text import json_text_field
from tests.support.reading import assert_rows, blocks_of, jsonl, put, read, rows_of

TEXT, JSON = pa.large_string(), "json"


def field(name, kind):
    return json_text_field(name) if kind is JSON else pa.field(name, kind)


def list_of(kind):
    return pa.large_list(field("item", kind))


def struct(**kinds):
    return pa.struct([field(name, kind) for name, kind in kinds.items()])


RULES = [
    (["a", "2024-01-02", "007"], TEXT),
    ([True, None, False], pa.bool_()),
    ([-(2**63), 2**63 - 1], pa.int64()),
    ([1, 2**64 - 1], pa.uint64()),
    ([-1, 2**63], JSON),
    ([1, 2**64], JSON),
    ([1, 0.5, 2**53], pa.float64()),
    ([0.5, 2**53 + 1], JSON),
    ([0.1, 5e-324, 1.7976931348623157e308, 1e22], pa.float64()),
    ([1, float("nan"), float("-inf")], pa.float64()),
    ([None, None], TEXT),
    ([[], [None]], list_of(TEXT)),
    ([[None, 1], []], list_of(pa.int64())),
    ([[[1]], [[], [0.5]]], list_of(list_of(pa.float64()))),
    ([[1, "a"]], list_of(JSON)),
    ([{}, {}], JSON),
    ([{}, {"a": None}, {"a": "x"}], struct(a=TEXT)),
    ([{"a": {"b": 1}}, {"a": {"b": [1]}}], struct(a=struct(b=JSON))),
    (["hi", [{"text": "hi"}]], JSON),
    ([1, "1", True, "null", None], JSON),
    ([True, 1], JSON),
    ([{f"k{index}": index} for index in range(257)], JSON),
    ([{"a": 1, 'q"\\': 2}], struct(**{"a": pa.int64(), 'q"\\': pa.int64()})),
]


@pytest.mark.parametrize("layout", ["one file", "reversed", "a file each", "behind 3 MB"])
@pytest.mark.parametrize(("values", "kind"), RULES, ids=lambda value: str(value)[:40])
def test_rule(tmp_path, values, kind, layout):
    rows = [{"v": value} for value in values]
    if layout == "reversed":
        rows.reverse()
    if layout == "behind 3 MB":
        rows = [rows[0] | {"pad": "p" * 30_000}] * 100 + rows
    for index, part in enumerate([[row] for row in rows] if layout == "a file each" else [rows]):
        put(tmp_path, part, f"{index:03}.jsonl")
    source = SafeJSONDatasource(tmp_path, on_mixed_types="json")
    assert unmarked(source.schema).field("v").equals(field("v", kind), check_metadata=True)
    assert_rows(rows_of(source, 3), rows)


def test_columns_stand_in_order_of_first_appearance(tmp_path):
    rows = [{"b": 1}, {"a.b": 1, "": 2, "b": 3, "ключ": 4}]
    assert SafeJSONDatasource(put(tmp_path, rows)).schema.names == ["b", "a.b", "", "ключ"]


def test_the_key_limit_is_an_option(tmp_path):
    path = put(tmp_path, [{"v": {"a": 1, "b": 2}}])
    assert SafeJSONDatasource(path, max_struct_keys=2).report.json_text_fields == {}
    reasons = SafeJSONDatasource(path, max_struct_keys=1).report.json_text_fields
    assert reasons == {"v": "more than 1 distinct keys"}


def test_below_depth_32_is_json_text(tmp_path):
    row = json.loads('{"d":' * 200 + "1" + "}" * 200)
    source = SafeJSONDatasource(put(tmp_path, [row]))
    assert list(source.report.json_text_fields) == [".".join("d" * 32)]
    assert rows_of(source) == [row]


def test_json_text_is_logged_once_with_both_places(tmp_path, caplog):
    put(tmp_path, [{"m": [{"c": None}]}, {"m": [{"c": "hi"}]}], "a.jsonl")
    put(tmp_path, [{"m": [{"c": [1]}]}], "b.jsonl")
    source = SafeJSONDatasource(tmp_path, on_mixed_types="json")
    reason = f"a string at {tmp_path}/a.jsonl, line 2 and an array at {tmp_path}/b.jsonl, line 1"
    assert source.report.json_text_fields == {"m[].c": reason}
    stored = [row["m"][0]["c"] for block in blocks_of(source) for row in block.to_pylist()]
    assert stored == [None, '"hi"', "[1]"]
    assert caplog.text.count(reason) == 1


def test_rows_that_are_no_objects_form_one_column(tmp_path):
    assert read(put(tmp_path, [1, 2.5, None])) == [{"item": 1}, {"item": 2.5}, {"item": None}]


def test_rows_without_keys_keep_their_count(tmp_path):
    assert_rows(read(put(tmp_path, [{}, {}])), [{}, {}])


def test_the_last_duplicate_key_wins(tmp_path):
    source = SafeJSONDatasource(put(tmp_path, b'{"a": "x", "a": 2}\n{"a": 3}\n'))
    assert (source.schema.types, rows_of(source)) == ([pa.int64()], [{"a": 2}, {"a": 3}])


def test_lone_surrogates_are_replaced_and_counted(tmp_path, caplog):
    data = rb'{"t": "\ud83d \ud83d\ude00 \\ud83d", "\udc00": 1}' + b"\n"
    source = SafeJSONDatasource(put(tmp_path, data))
    assert rows_of(source) == [{"t": "\ufffd 😀 \\ud83d", "\ufffd": 1}]
    assert source.report.repairs == 2
    assert "2 lone surrogates" in caplog.text


def test_the_report(tmp_path):
    data = jsonl([{"a": 1}, {"a": "<b>\x1b"}])
    report = SafeJSONDatasource(
        put(tmp_path, data + b"<i>\n", "<u>.jsonl"), on_bad_lines="skip", on_mixed_types="json"
    )
    report = report.report
    assert (report.rows, report.bytes, report.longest_row) == (2, len(data) + 4, 18)
    assert "&lt;u&gt;.jsonl" in report._repr_html_()
    assert "<u>" not in report._repr_html_()
    assert "bad lines:   1" in str(report)
