"""One compressed file, read by many tasks."""

import bz2
import gzip
import json
import os
import pickle
import random
import stat
from functools import cache
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from isal import igzip

from raysafe import DataError, FileError, SafeJSONDatasource
from raysafe.io import restarts
from raysafe.io.files import File
from raysafe.io.local import LocalStore
from raysafe.scan.survey import grid_for
from tests.support.reading import blocks_of, jsonl, put

ROWS = [
    {"id": i, "t": "},{" + random.Random(i).randbytes(1 + i % 200).hex()} for i in range(50_000)
]
DATA = jsonl(ROWS)


def members(compress, size):
    return b"".join(compress(DATA[at : at + size]) for at in range(0, len(DATA), size))


PACKERS = {
    "gzip": lambda: gzip.compress(DATA, 6),
    "isal": lambda: igzip.compress(DATA, 1),
    "stored": lambda: gzip.compress(DATA, 0),
    "two members": lambda: members(gzip.compress, len(DATA) // 2 + 7) + bytes(9),
    "bgzf": lambda: members(gzip.compress, 60_000),
    "zstd frames": lambda: members(lambda data: pa.compress(data, "zstd", asbytes=True), 100_001),
    "bz2 streams": lambda: members(bz2.compress, 400_000),
    "gzip of an array": lambda: gzip.compress(json.dumps(ROWS, indent=1).encode(), 1),
}


@cache
def packed(name):
    return PACKERS[name]()


def table_of(source, tasks):
    return pa.concat_tables(blocks_of(source, tasks))


@pytest.mark.parametrize("name", PACKERS)
def test_eight_tasks_each_unpack_about_their_share(tmp_path, name):
    path = put(tmp_path, packed(name))
    source = SafeJSONDatasource(path, include_line_numbers=True)
    assert len(source.get_read_tasks(8)) == 8
    fed, feed = [], restarts.Unpacker._feed
    with mock.patch.object(
        restarts.Unpacker, "_feed", lambda self, data: fed.append(len(data)) or feed(self, data)
    ):
        table = table_of(source, 8)
    assert table.to_pylist() == [row | {"_line": row["id"] + 1} for row in ROWS]
    assert name in ("bgzf", "zstd frames", "bz2 streams") or sum(fed) < 1.4 * len(packed(name))
    assert max(len(pickle.dumps(task.read_fn)) for task in source.get_read_tasks(8)) < 40_000


@settings(max_examples=12)
@given(st.integers(0, 1 << 18), st.integers(2, 30), st.integers(0, 49_999))
def test_any_cut_gives_every_row_once(tmp_path_factory, padding, tasks, long_at):
    rows = [{"id": -1, "t": random.Random(0).randbytes(padding).hex()}, *ROWS[:20_000]]
    rows.insert(long_at % len(rows), {"id": -2, "t": random.Random(1).randbytes(600_000).hex()})
    path = put(tmp_path_factory.mktemp("rows"), gzip.compress(jsonl(rows), 1))
    assert table_of(SafeJSONDatasource(path), tasks).to_pylist() == rows


def test_a_task_that_starts_midway_refuses_damaged_bytes(tmp_path):
    data = bytearray(packed("gzip"))
    path = put(tmp_path, bytes(data))
    tasks = SafeJSONDatasource(path).get_read_tasks(8)
    data[len(data) * 9 // 16] ^= 1
    path.write_bytes(data)
    with mock.patch.object(LocalStore, "is_same", return_value=True):  # As if the disk had failed.
        assert sum(map(len, tasks[0]())) == tasks[0].metadata.num_rows
        with pytest.raises(FileError, match="changed"):
            list(tasks[4]())


def test_the_scan_checks_the_checksum(tmp_path):
    with pytest.raises(DataError, match="corrupt"):
        SafeJSONDatasource(put(tmp_path, packed("gzip")[:-8] + bytes(8)))


def test_only_its_owner_may_read_the_cache(tmp_path, cache_dir):
    SafeJSONDatasource(put(tmp_path, packed("gzip")))
    assert [stat.S_IMODE(os.stat(file).st_mode) for file in cache_dir.iterdir()] == [0o600]


def test_the_driver_holds_few_restart_points():
    for size in (10**9, 75 * 10**9, 10**13):
        assert size / grid_for([File("a.gz", size, 1)], None).packed <= 1024


def test_small_shards_are_not_searched(tmp_path):
    for index in range(8):
        put(tmp_path, packed("gzip"), f"{index}.jsonl.gz")
    with mock.patch.object(restarts, "_likely_blocks", side_effect=AssertionError):
        assert len(SafeJSONDatasource(tmp_path).get_read_tasks(99)) == 8


def test_a_long_file_that_cannot_be_cut_is_pointed_out(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("raysafe.corpus._LONG_TASK_BYTES", 1 << 20)
    SafeJSONDatasource(put(tmp_path, packed("gzip")))
    assert not caplog.text
    SafeJSONDatasource(put(tmp_path, pa.compress(DATA, "zstd", asbytes=True)))
    SafeJSONDatasource(put(tmp_path, packed("gzip"), "a.jsonl.gz"), infer="sample")
    SafeJSONDatasource(put(tmp_path, json.dumps(ROWS * 2).encode()), infer="sample")
    assert caplog.text.count("cannot be cut") == 3
