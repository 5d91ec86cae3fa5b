"""Declared, overridden and sampled schemas, and chosen columns."""

import json
from datetime import date, datetime, time, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

import raysafe
from raysafe import OptionError, SafeJSONDatasource, SchemaError
from raysafe.scan import sample
from tests.support.reading import assert_rows, jsonl, put, read, rows_of

SCHEMA = pa.schema([("id", pa.int64()), ("m", pa.struct([("tags", pa.list_(pa.string()))]))])


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (pa.string(), "1.10", "1.10"),
        (pa.string(), "12345678901234567890123", "12345678901234567890123"),
        (pa.int8(), "-128", -128),
        (pa.int64(), "3.0", 3),
        (pa.uint64(), "18446744073709551615", 2**64 - 1),
        (pa.float32(), "0.5", 0.5),
        (pa.float64(), "2", 2.0),
        (pa.decimal128(30, 2), "12345678901234567890.10", Decimal("12345678901234567890.10")),
        (pa.date32(), '"2024-05-01"', date(2024, 5, 1)),
        (pa.time32("s"), '"10:11:12"', time(10, 11, 12)),
        (pa.timestamp("s"), '"2024-05-01 10:00:00"', datetime(2024, 5, 1, 10)),
        (pa.timestamp("s"), "86400", datetime(1970, 1, 2)),
        (
            pa.timestamp("ms", "UTC"),
            '"2024-05-01T10:00:00+02:00"',
            datetime(2024, 5, 1, 8, tzinfo=timezone.utc),
        ),
        (pa.list_(pa.int8(), 2), "[1, 2]", [1, 2]),
        (pa.map_(pa.string(), pa.int8()), '{"a": 1}', {"a": 1}),
        (pa.dictionary(pa.int32(), pa.string()), '"en"', "en"),
        (pa.json_(), '{"a": [1]}', {"a": [1]}),
    ],
    ids=str,
)
def test_declared_types(tmp_path, kind, text, value):
    path = put(tmp_path, f'{{"v": {text}}}\n{{"v": null}}\n'.encode())
    expected = [{"v": value}, {"v": None}]
    assert read(path, schema=pa.schema([("v", kind)])) == expected
    source = SafeJSONDatasource(path, schema_overrides={"v": kind})
    assert rows_of(source) == expected
    raysafe.save_schema(source.schema, tmp_path / "schema.txt")
    assert read(path, schema=tmp_path / "schema.txt") == expected


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (pa.int64(), "1.5"),
        (pa.int64(), '"1"'),
        (pa.int64(), "true"),
        (pa.int8(), "128"),
        (pa.float64(), "9007199254740993"),
        (pa.float32(), "1e300"),
        (pa.string(), "[1]"),
        (pa.decimal128(5, 1), "1.25"),
        (pa.timestamp("s"), '"yesterday"'),
        (pa.timestamp("s"), '"2024-05-01T10:00:00.5"'),
        (pa.list_(pa.int8(), 2), "[1]"),
    ],
    ids=str,
)
def test_a_misfit_is_never_rounded_or_skipped(tmp_path, kind, text):
    path = put(tmp_path, f'{{"m": null}}\n{{"m": {{"v": {text}}}}}\n'.encode())
    schema = pa.schema([("m", pa.struct([("v", kind)]))])
    with pytest.raises(SchemaError, match=r"a\.jsonl, line 2 \(byte 12\): field 'm\.v'.*rescue"):
        read(path, schema=schema, on_bad_lines="skip")
    rescued = read(path, schema=schema, on_extra_fields="rescue")[1]
    assert rescued == {"m": {"v": None}, "_rescued": {"m": {"v": json.loads(text)}}}


def test_declared_types_are_promoted_and_nothing_is_read(tmp_path):
    source = SafeJSONDatasource(put(tmp_path, b"not even JSON"), schema=SCHEMA)
    assert source.schema.field("m").type[0].type == pa.large_list(pa.large_string())
    assert source.report.rows is None
    assert source.get_read_tasks(1)[0].metadata.num_rows is None


def test_extra_fields(tmp_path):
    path = put(tmp_path, [{"id": 1}, {"id": 2, "new": [1], "m": {"tags": ["a"], "k": None}}])
    fitting = [{"id": 1}, {"id": 2, "m": {"tags": ["a"]}}]
    with pytest.raises(SchemaError, match=r"line 2 .*'new' is not in the declared schema"):
        read(path, schema=SCHEMA)
    assert_rows(read(path, schema=SCHEMA, on_extra_fields="ignore"), fitting)
    rescued = [row["_rescued"] for row in read(path, schema=SCHEMA, on_extra_fields="rescue")]
    assert rescued == [None, {"new": [1], "m": {"k": None}}]


def test_overrides_reach_into_lists(tmp_path):
    path = put(tmp_path, [{"ms": [{"at": "2024-05-01", "args": {"a": 1}}]}])
    source = SafeJSONDatasource(path, schema_overrides={"ms[].at": pa.date32(), "ms.args": "json"})
    assert source.schema.field("ms").type.value_type.field("args").type == pa.large_string()
    assert rows_of(source) == [{"ms": [{"at": date(2024, 5, 1), "args": {"a": 1}}]}]


@pytest.mark.parametrize("options", [{}, {"infer": "sample"}, {"schema": SCHEMA}], ids=str)
def test_columns_keep_the_given_order(tmp_path, options):
    path = put(tmp_path, [{"id": 1, "m": {"tags": []}}, {}])
    assert SafeJSONDatasource(path, columns=["m", "id"], **options).schema.names == ["m", "id"]
    assert read(path, columns=["id"], **options) == [{"id": 1}, {"id": None}]
    with pytest.raises(OptionError, match=r"Unknown columns: di\. .*id"):
        read(path, columns=["di"], **options)


def test_a_sample_spans_files_and_offsets(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_BYTES", 64 << 10)
    usual = [{"id": 1}] * 50_000
    put(tmp_path, [*usual, *[{"at_the_end": 1}] * 5], "a.jsonl")
    put(tmp_path, [*usual[:1000], {"id": "missed"}, *usual, *[{"other_file": 1}] * 5], "b.jsonl")
    source = SafeJSONDatasource(tmp_path, infer="sample")
    assert source.schema.names == ["id", "at_the_end", "other_file"]
    with pytest.raises(SchemaError, match=r"b\.jsonl, line 1001 .*'id'.*so that a full scan"):
        rows_of(source)


SAVED_V1 = """{"format": "raysafe-schema", "version": 1, "fields": [
  {"name": "id", "type": "int64"},
  {"name": "at", "type": "timestamp", "unit": "s", "zone": null},
  {"name": "m", "type": "struct", "fields": [
    {"name": "parts", "type": "list", "item": {"name": "item", "type": "json"}}]}]}"""


def test_a_saved_schema_of_version_1_opens_and_is_written_alike(tmp_path):
    schema = raysafe.load_schema(put(tmp_path, b"\xef\xbb\xbf" + SAVED_V1.encode(), "v1.json"))
    rows = [{"id": 1, "m": {"parts": [1, "a"]}}]
    assert_rows(read(put(tmp_path, jsonl(rows)), schema=schema), rows)
    raysafe.save_schema(schema, tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(SAVED_V1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [(SAVED_V1.replace(": 1,", ": 2,"), "upgrade"), ("{}", "format"), (SAVED_V1[:50], "usable")],
)
def test_an_unusable_saved_schema(tmp_path, text, cause):
    with pytest.raises(OptionError, match=cause):
        raysafe.load_schema(put(tmp_path, text.encode()))
