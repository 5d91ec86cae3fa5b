"""One compressed file, read by many tasks."""

import bz2
import gzip
import json
import os
import pickle
import random
import stat
import zlib
from functools import cache, partial
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from isal import igzip

from raysafe import DataError, FileError, SafeJSONDatasource
from raysafe.scan.full_scan import grid_for
from raysafe.stores.files import File
from raysafe.stores.local import LocalStore
from raysafe.unpack import restarts
from raysafe.unpack.codecs import zstd
from tests.support.reading import blocks_of, jsonl, put, read
from tests.unpack.test_archives import archive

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


@pytest.mark.slow
@pytest.mark.parametrize("name", PACKERS)
def test_eight_tasks_each_unpack_about_their_share(tmp_path, name):
    path = put(tmp_path, packed(name))
    source = SafeJSONDatasource(path, include_line_numbers=True)
    assert len(source.get_read_tasks(8)) == 8
    unpacked, feed = [], restarts.Unpacker._feed

    def counting(self, data):
        for text in feed(self, data):
            unpacked.append(len(text))
            yield text

    with mock.patch.object(restarts.Unpacker, "_feed", counting):
        table = table_of(source, 8)
    assert table.to_pylist() == [row | {"_line": row["id"] + 1} for row in ROWS]
    assert len(DATA) <= sum(unpacked) < 1.4 * len(DATA)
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
    with mock.patch.object(LocalStore, "check_unchanged"):  # As if the disk had failed.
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
    monkeypatch.setattr("raysafe.read.long_tasks._LONG_TASK_BYTES", 1 << 20)
    SafeJSONDatasource(put(tmp_path, packed("gzip")))
    assert not caplog.text
    SafeJSONDatasource(put(tmp_path, pa.compress(DATA, "zstd", asbytes=True)))
    SafeJSONDatasource(put(tmp_path, packed("gzip"), "a.jsonl.gz"), infer="sample")
    SafeJSONDatasource(put(tmp_path, json.dumps(ROWS * 2).encode()), infer="sample")
    assert caplog.text.count("cannot be cut") == 3


def test_a_byte_that_only_looks_like_a_block_is_no_restart_point(tmp_path):
    """A stored block that ends in NUL and the next header read as a header that starts there."""
    rows = [{"i": n} for n in range(3000)]
    tar = archive("tar", {f"{row['i']:05}.jsonl": jsonl([row]) for row in rows})
    with mock.patch("raysafe.unpack.archives._FEWEST_BYTES_APART", restarts.STEP_BYTES):
        assert read(put(tmp_path, gzip.compress(tar, 0), "a.tar.gz"), 5) == rows


@pytest.mark.parametrize("flags", [0x02, 0x08 | 0x10, 0x1E])
def test_a_header_may_straddle_a_step(tmp_path, monkeypatch, flags):
    header = b"\x1f\x8b\x08" + bytes([flags]) + bytes(6)
    for flag, field in ((0x04, b"\x02\0ab"), (0x08, b"name\0"), (0x10, b"note\0")):
        header += field if flags & flag else b""
    header += zlib.crc32(header).to_bytes(4, "little")[:2] if flags & 0x02 else b""
    first = gzip.compress(jsonl(ROWS[:1]))
    path = put(tmp_path, first + header + gzip.compress(jsonl(ROWS[1:3]))[10:])
    for step in range(len(first), len(first) + len(header) + 1):
        monkeypatch.setattr("raysafe.unpack.codecs.STEP_BYTES", step)
        assert read(path, scan_cache=False) == ROWS[:3]


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1})],
)
def test_salvage_keeps_no_value_that_a_flipped_bit_made(tmp_path, pack):
    rows = ROWS[:12_000]
    sound = pack(json.dumps(rows).encode())
    for seed in range(30):
        rng, data = random.Random(seed), bytearray(sound)
        data[rng.randrange(20, len(data) - 8)] ^= 1 << rng.randrange(8)
        found = read(put(tmp_path, bytes(data)), on_bad_files="salvage", scan_cache=False)
        assert found == rows[: len(found)]


def test_gzip_inside_gzip(tmp_path):
    twice = gzip.compress(packed("two members"), 1)
    assert read(put(tmp_path, twice), 3) == read(tmp_path, infer="sample") == ROWS
    found = read(put(tmp_path, twice[:-999]), on_bad_files="salvage")
    assert found == ROWS[: max(len(found), 49_000)]
