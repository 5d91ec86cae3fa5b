"""Files as logs, crashes and other tools leave them."""

import json

import pandas as pd
import pytest

from raysafe import DataError, RaySafeError, SafeJSONDatasource
from tests.support.commands import run
from tests.support.reading import blocks_of, jsonl, put, read

BOM = "\ufeff".encode()


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 100_000])
def test_joined_envelopes_are_read_at_any_size(tmp_path, count):
    file = put(tmp_path, b'{"e":[{"n":1}]}' * count)
    assert read(file, 3, record_path="e") == [{"n": 1}] * count


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_salvage_keeps_the_same_rows_under_any_name(tmp_path, name):
    file = put(tmp_path, b'[{"n":1},{"n":2},{"n"', name)
    assert read(file, on_bad_files="salvage") == [{"n": 1}, {"n": 2}]


def test_a_long_page_after_empty_ones_stays_in_one_range(tmp_path, monkeypatch):
    monkeypatch.setattr("raysafe.scan.range_scan.WINDOW_BYTES", 30)
    monkeypatch.setattr("raysafe.read.plan._MIN_RANGE_BYTES", 30)
    rows = [{"n": n} for n in range(40)]
    file = put(tmp_path, [{"data": []}] * 5 + [{"data": rows}])
    assert read(file, 50, record_path="data") == rows


def test_only_a_run_of_nul_bytes_is_lost(tmp_path):
    file = put(tmp_path, b"\0" * 99 + b'{"n":1}\n{"n":2}' + b"\0" * 99 + b'{"n":3}\n')
    assert read(file, on_bad_lines="skip") == [{"n": 1}, {"n": 2}, {"n": 3}]
    with pytest.raises(DataError, match="NUL"):
        read(file)


def test_a_byte_order_mark_is_in_no_record_and_moves_none(tmp_path):
    file = put(tmp_path, BOM + b'{"n":1}\n' + BOM + b"\n" + BOM + b'{"n":3}\n')
    source = SafeJSONDatasource(file, include_record=True, include_line_numbers=True)
    rows = [row for block in blocks_of(source) for row in block.to_pylist()]
    assert [(row["_line"], row["_record"]) for row in rows] == [(1, '{"n":1}'), (3, '{"n":3}')]


@pytest.mark.parametrize(("text", "key"), [(b'{"a":1}', "item"), (rb'{"a":{"\u0069d":1}}', "id")])
def test_a_key_column_is_never_overwritten(tmp_path, text, key):
    with pytest.raises(RaySafeError, match="key_column"):
        read(put(tmp_path, text, "a.json"), key_column=key)


def test_no_number_is_taken_for_infinity(tmp_path):
    texts = ["NaN"] * 50 + ["7.3519486201735397e+294", "7.35194862017354e294"]
    file = put(tmp_path, "".join(f'{{"x": {text}}}\n' for text in texts).encode())
    assert [row["x"] for row in read(file)[50:]] == [7.35194862017354e294] * 2


def test_deep_arrays_on_the_way_are_refused_in_words(tmp_path):
    file = put(tmp_path, b"[" * 3000 + b'{"e":[{"n":1}]}' + b"]" * 3000, "a.json")
    with pytest.raises(DataError, match="deep"):
        read(file, record_path="e")


def test_text_before_the_json_is_named_and_skipping_is_not_advised(tmp_path):
    file = put(tmp_path, b'2026-01-05T10:00:00Z stdout F {"n":1}\n' * 3)
    with pytest.raises(DataError, match="before the JSON") as caught:
        read(file)
    assert "on_bad_lines" not in str(caught.value)


@pytest.mark.parametrize("orient", ["columns", "split"])
def test_a_table_from_pandas_gets_a_warning(tmp_path, caplog, orient):
    text = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}).to_json(orient=orient)
    assert read(put(tmp_path, text.encode(), "a.json")) == [json.loads(text)]
    assert f'orient="{orient}"' in caplog.text


def test_files_without_a_suffix_have_a_way_in(tmp_path):
    put(tmp_path, jsonl([{"n": 1}]), "part-0")
    with pytest.raises(RaySafeError, match="file_extensions=None"):
        read(tmp_path)
    assert read(tmp_path, file_extensions=None) == [{"n": 1}]
    assert "--extension '*'" in run("check", tmp_path, code=2).output
    run("check", tmp_path, "--extension", "*")


def test_a_row_that_nul_bytes_cut_short_is_one_bad_line(tmp_path):
    file = put(tmp_path, b'{"n":1}\n{"n":2,"v":{}\0\0\n{"n":3}\n')
    assert SafeJSONDatasource(file, on_bad_lines="skip").report.bad_lines == 1
