"""Chosen fields, and the columns that a read adds."""

import gzip
from unittest import mock

import pyarrow as pa
import pytest
from ray.data.datasource import Partitioning

from raysafe import DataError, OptionError, SafeJSONDatasource, SchemaError
from raysafe.decode.chooser import Chooser
from tests.support.reading import blocks_of, jsonl, put, read

SCHEMA = pa.schema([("id", pa.int64())])
each_mode = pytest.mark.parametrize(
    "options", [{}, {"infer": "sample"}, {"schema": SCHEMA}], ids=["scan", "sample", "declared"]
)
ODD = b'\xef\xbb\xbf{"id":1}\r\n\n  { "id" : 2 }\noops\n{"id": 3}{"id": 4}\n[5]\n{"id": 6}'


@each_mode
def test_lines_and_records(tmp_path, options):
    for path in (put(tmp_path, ODD), put(tmp_path, gzip.compress(ODD), "a.gz")):
        source = SafeJSONDatasource(
            path, on_bad_lines="skip", include_line_numbers=True, include_record="raw", **options
        )
        table = pa.concat_tables(blocks_of(source, 3))
        assert table.column_names == ["id", "_line", "raw"]
        assert table["_line"].to_pylist() == [1, 3, 5, 5, 7]
        assert table["raw"].to_pylist() == [
            '{"id":1}',
            '{ "id" : 2 }',
            '{"id": 3}',
            '{"id": 4}',
            '{"id": 6}',
        ]


@each_mode
def test_line_numbers_count_across_tasks_and_files(tmp_path, options):
    rows = [{"id": index} for index in range(1, 3000)]
    paths = [put(tmp_path, rows, name) for name in ("a.jsonl", "b.jsonl")]
    found = read(paths, 7, include_line_numbers=True, **options)
    assert found == [row | {"_line": row["id"]} for row in rows * 2]


def test_the_record_alone_needs_no_scan_and_still_finds_bad_lines(tmp_path):
    path = put(tmp_path, jsonl([{"_record": 1}] * 20_000) + b'[1]\n{"a": "\xff"}\n')
    with mock.patch("raysafe.corpus.scanning.FullScan", side_effect=AssertionError):
        source = SafeJSONDatasource(path, columns=[], include_record=True)
    with pytest.raises(DataError, match="line 20001"):
        blocks_of(source)
    found = read(path, columns=[], include_record=True, on_bad_lines="skip")
    assert found == [{"_record": {"_record": 1}}] * 20_000
    assert read(put(tmp_path, b"[1]\n2\n"), columns=[], include_record=True) == [
        {"_record": [1]},
        {"_record": 2},
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"include_record": True},
        {"include_record": "id"},
        {"include_line_numbers": True},
        {"include_record": True, "columns": ["id"]},
    ],
    ids=str,
)
def test_a_clash_with_the_data_is_an_error(tmp_path, options):
    with pytest.raises(OptionError, match="of its own"):
        read(put(tmp_path, [{"id": 1, "_record": 2, "_line": 3}]), **options)


@pytest.mark.parametrize("mode", ["scan", "sample", "declared"])
def test_fields_inside_columns(tmp_path, mode):
    rows = [
        {"id": i, "meta": {"url": "u", f"k{i}": 1}, "turns": [{"role": "r", "text": i}]}
        for i in range(300)
    ]
    path, names = put(tmp_path, rows), ["turns[].role", "meta.url"]
    options = {"infer": "sample"} if mode == "sample" else {}
    if mode == "declared":
        options = {"schema": SafeJSONDatasource(path, max_struct_keys=999).schema}
    assert (
        read(path, columns=names, **options)
        == [{"turns": [{"role": "r"}], "meta": {"url": "u"}}] * 300
    )
    assert read(path, columns=["turns.role", "turns"], **options)[0] == {"turns": rows[0]["turns"]}
    with pytest.raises(OptionError, match=r"Unknown columns: meta\.ulr"):
        read(path, columns=["meta.ulr"], **options)


@each_mode
@pytest.mark.parametrize(
    "typed",
    [
        {"schema_overrides": {"year": "int64"}},
        {"partitioning": Partitioning("hive", field_types={"year": int})},
    ],
    ids=["override", "ray"],
)
def test_typed_and_null_partitions(tmp_path, options, typed):
    put(tmp_path, [{"id": 1}], "year=2024/a.jsonl")
    put(tmp_path, [{"id": 2}], "year=__HIVE_DEFAULT_PARTITION__/a.jsonl")
    assert read(tmp_path, **options, **typed) == [{"id": 1, "year": 2024}, {"id": 2, "year": None}]


def test_a_folder_that_does_not_fit_its_override_stops_the_constructor(tmp_path):
    put(tmp_path, [{"id": 1}], "day=today/a.jsonl")
    with pytest.raises(SchemaError, match="day=today"):
        SafeJSONDatasource(tmp_path, schema_overrides={"day": "date32"})


@pytest.mark.parametrize("options", [{}, {"infer": "sample", "on_extra_fields": "rescue"}], ids=str)
def test_the_path_never_replaces_a_column_of_the_data(tmp_path, options):
    path = put(tmp_path, [{"path": "/index.html"}])
    with pytest.raises(OptionError, match='include_paths="source"'):
        SafeJSONDatasource(path, include_paths=True, **options)
    (row,) = read(path, include_paths="file", **options)
    assert (row["path"], row["file"]) == ("/index.html", str(path))


def test_a_saved_schema_may_list_the_added_path(tmp_path):
    path = put(tmp_path, [{"id": 1}])
    schema = SafeJSONDatasource(path, include_paths=True).schema
    assert read(path, schema=schema, include_paths=True) == [{"id": 1, "path": str(path)}]
    with pytest.raises(OptionError, match="of its own"):
        read(put(tmp_path, [{"id": 1, "path": "/"}]), schema=schema, include_paths=True)


def test_rows_that_are_arrays_can_be_counted_under_an_empty_projection(tmp_path):
    source = SafeJSONDatasource(put(tmp_path, b"[1]\n[2]\n"), infer="sample").apply_projection({})
    assert sum(map(len, blocks_of(source))) == 2


def test_small_files_that_are_decoded_together_keep_their_paths_and_places(tmp_path):
    paths = [put(tmp_path, [{"n": n}] * (n % 3), f"{n:02}.jsonl") for n in range(20)]
    options = {"include_paths": True, "schema_overrides": {"n": "int8"}}
    with mock.patch.object(Chooser, "decode", autospec=True, side_effect=Chooser.decode) as decode:
        found = read(tmp_path, **options)
    assert decode.call_count == 1
    assert found == [{"n": n, "path": str(paths[n])} for n in range(20) for _ in range(n % 3)]
    put(tmp_path, [{"n": 1}, {"n": 999}], "07.jsonl")
    with pytest.raises(SchemaError, match=r"07\.jsonl, line 2 \(byte 9\)"):
        read(tmp_path, **options)
