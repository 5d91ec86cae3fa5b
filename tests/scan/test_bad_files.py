"""Damaged files, files that are no JSON at all, and logs that are still being written."""

import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raysafe import DataError, FileError, SafeJSONDatasource
from tests.support.reading import assert_rows, jsonl, put, read, rows_of

ROWS = [{"id": index} for index in range(40)]
LATER = [{"id": index, "t": random.Random(index).randbytes(99).hex()} for index in range(9000)]
STORED = gzip.compress(jsonl(LATER), 0)
MODES = [{}, {"infer": "sample"}, {"schema": pa.Table.from_pylist(LATER[:1]).schema}]
each_mode = pytest.mark.parametrize("options", MODES, ids=["scan", "sample", "declared"])


def cut_in_row(data, index):
    return data[: data.index(b'"id": %d,' % index) + 3]


DAMAGED = {
    "cut gzip": (cut_in_row(STORED, 8000), 8000),
    "garbage after a member": (gzip.compress(jsonl(LATER[:30])) + b"garbage", 30),
    "corrupt second member": (
        gzip.compress(jsonl(LATER[:30])) + STORED.replace(b"8000", b"8OOO"),
        30,
    ),
    "wrong checksum": (STORED.replace(b'"id": 8000', b'"id": 8001'), 0),
    "cut array": (cut_in_row(json.dumps(LATER).encode(), 8000), 8000),
    "array without its end": (json.dumps(LATER[:7], indent=1).encode()[:-2], 7),
    "invalid item": (json.dumps(LATER, indent=1).encode().replace(b": 8000", b": x"), 8000),
    "cut indented objects": (cut_in_row(jsonl(LATER, indent=1), 70), 70),
    "cut gzip of an array": (cut_in_row(gzip.compress(json.dumps(LATER).encode(), 0), 8000), 8000),
}


@each_mode
@pytest.mark.parametrize("name", DAMAGED)
def test_skip_and_salvage(tmp_path, caplog, name, options):
    (data, kept), _ = DAMAGED[name], put(tmp_path, ROWS)
    path = put(tmp_path, data, "b.json")
    with pytest.raises(DataError, match=r"b\.json"):
        read(tmp_path, on_bad_lines="skip", **options)
    for mode, rows in (("skip", []), ("salvage", LATER[:kept])):
        for _ in range(2):  # The second time from the cache.
            source = SafeJSONDatasource(tmp_path, on_bad_files=mode, **options)
            assert_rows(rows_of(source, 5), ROWS + rows)
            assert [(bad.path, bad.rows_kept) for bad in source.report.bad_files] == [
                (str(path), len(rows))
            ]
            assert ("t" in source.schema.names) == bool(rows or "schema" in options)
    assert "1 damaged file" in caplog.text
    json.dumps(source.report.to_dict())


def test_the_error_lists_every_damaged_file(tmp_path):
    for index in range(30):
        put(tmp_path, DAMAGED["cut gzip"][0][:999] if index % 2 else ROWS, f"{index:02}.jsonl.gz")
    with pytest.raises(DataError, match=r"15 files are damaged") as caught:
        read(tmp_path)
    assert all(f"{index:02}.jsonl.gz" in str(caught.value) for index in range(1, 30, 2))
    assert len(read(tmp_path, exclude=["?[13579].jsonl.gz"])) == 15 * len(ROWS)


def parquet():
    pq.write_table(pa.table({"a": [1]}), out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
        (b"\n<!DOCTYPE html>\n<html>{}</html>\n", "HTML page"),
        (parquet(), "Parquet file"),
        (b"{'id': 1}\n", "Python's repr"),
        (b'{"ok": True}\n', "Python's repr"),
        (jsonl(ROWS).replace(b"\n", b",\n"), "a comma follows the row"),
        (b'{"id": 1},\n', "a comma follows the row"),
    ],
    ids=range(7),
)
@each_mode
def test_a_near_miss_is_named(tmp_path, data, cause, options):
    for name in ("a.jsonl", "a.jsonl.gz")[: 1 + (cause != "Parquet file")]:
        with pytest.raises(DataError, match=cause):
            read(put(tmp_path, data, name), **options)


@each_mode
@pytest.mark.parametrize(
    ("tail", "extra"), [(b'{"id": 4', []), (b'{"id": 40}', [{"id": 40}]), (b"", [])]
)
def test_a_growing_log_is_read_as_it_was_listed(tmp_path, options, tail, extra):
    path = put(tmp_path, jsonl(ROWS) + tail)
    source, strict = (
        SafeJSONDatasource(path, growing=True, **options),
        SafeJSONDatasource(path, schema=MODES[2]["schema"]),
    )
    with path.open("ab") as log:
        log.write(b'1}\n{"id": "new"}\n')
    assert_rows(rows_of(source, 3), ROWS + extra)
    with pytest.raises(FileError, match="growing=True"):
        rows_of(strict)
    for other in (jsonl(ROWS[:9]), jsonl(ROWS[::-1] * 2)):  # Cut back, and cut back and refilled.
        path.write_bytes(other)
        with pytest.raises(FileError, match="changed"):
            rows_of(source)


@each_mode
def test_a_growing_gzip_and_the_advice_without_the_option(tmp_path, options):
    assert (
        read(put(tmp_path, cut_in_row(STORED, 50), "a.gz"), growing=True, **options) == LATER[:50]
    )
    with pytest.raises(DataError, match="growing=True"):
        read(put(tmp_path, jsonl(ROWS) + b'{"id": 4'), **options)
