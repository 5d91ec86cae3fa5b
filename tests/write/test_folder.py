"""Staging and publishing, without Ray."""

import random
from unittest import mock

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from raysafe import FileError, OptionError
from raysafe.io.output import put as put_file
from raysafe.io.paths import resolve
from raysafe.io.store import Store
from raysafe.write import staging
from raysafe.write.folder import Folder
from raysafe.write.jsonl import JsonLines
from raysafe.write.one_schema import stored_files
from raysafe.write.parquet import Parquet
from raysafe.write.publish import publish_json, publish_parquet
from raysafe.write.staging import Stager
from tests.support.commands import snapshot
from tests.support.reading import read


def write(path, tables, to=Parquet, overwrites=False, names=(), filesystem=None):
    store, (plain,), _ = resolve(path, filesystem)
    with Folder(store, plain, True) as folder:
        stager = Stager(store, folder.staging, to(), names)
        old = None if overwrites else stored_files(folder, names)
        staged = [file for table in tables for file in stager(("", part) for part in table)]
        if to is Parquet:
            return publish_parquet(folder, stager, staged, old, map)
        return publish_json(folder, stager, staged, overwrites)


def tasks(*values):
    return [[pa.table({"v": [value]})] for value in values]


@pytest.mark.parametrize("remote", ["s3", "s3fs", "azure", "adlfs", "gcs"], indirect=True)
def test_every_store_takes_both_formats(remote):
    path, options = remote.path(f"written-{remote.kind}"), {"filesystem": remote.filesystem}
    remote.fail("^(PUT|POST)", [None, None, 503] * (remote.kind != "adlfs"))
    for values, overwrites in (([0], False), ([1, 2], True), ([0.5], False)):
        write(f"{path}/parquet", tasks(*values), overwrites=overwrites, **options)
        write(f"{path}/json", tasks(*values), JsonLines, overwrites, **options)
    assert sorted(pq.read_table(f"{path}/parquet", filesystem=remote.writer)["v"].to_pylist()) == [
        0.5,
        1,
        2,
    ]
    assert sorted(row["v"] for row in read(f"{path}/json", **options)) == [0.5, 1, 2]
    assert len(remote.names(f"written-{remote.kind}")) == 6


def test_a_failed_part_of_an_upload_leaves_no_partial_object(remote):
    store, (path,), _ = resolve(remote.path("parts.bin"), remote.filesystem)
    remote.fail("partNumber=2", [500] * 99)
    with pytest.raises(FileError, match="Cannot write"):
        put_file(store, path, bytes(11 << 20))
    assert not remote.writer.get_file_info(path).is_file


@pytest.mark.parametrize("overwrites", [False, True])
@pytest.mark.parametrize("step", range(3))
def test_a_failed_move_takes_back_the_new_rows(tmp_path, overwrites, step):
    write(tmp_path, tasks(1))
    (tmp_path / "_SUCCESS").touch()
    before, calls, move = snapshot(tmp_path), [], Store.move

    def failing(store, source, path):
        calls.extend([path] * path.endswith(".parquet"))
        if len(calls) == step + 1 and path.endswith(".parquet"):
            raise FileError("no room")
        move(store, source, path)

    with mock.patch.object(Store, "move", failing), pytest.raises(FileError, match="no room"):
        write(tmp_path, tasks(2, 3, 4), overwrites=overwrites)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("to", [Parquet, JsonLines])
def test_no_file_grows_past_the_limit(tmp_path, monkeypatch, to):
    monkeypatch.setattr(staging, "MAX_FILE_BYTES", 100_000)
    tables = [pa.table({"v": [random.Random(index).randbytes(5000).hex()]}) for index in range(100)]
    write(tmp_path, [tables], to)
    files = sorted(tmp_path.iterdir())
    assert len(files) > 2
    assert max(file.stat().st_size for file in files) < 220_000
    found = pq.read_table(tmp_path).to_pylist() if to is Parquet else read(tmp_path)
    assert found == pa.concat_tables(tables).to_pylist()


def test_partition_values_cannot_leave_the_folder(tmp_path):
    values = ["../../up", "a/b", "%2F", "=", "..", "\0\n", "é", "", None]
    write(tmp_path / "out", [[pa.table({"k": values, "n": range(len(values))})]], names=["k"])
    assert [path.parent.parent for path in tmp_path.rglob("*.parquet")] == [tmp_path / "out"] * len(
        values
    )
    partitioning = pa.dataset.partitioning(pa.schema([("k", pa.string())]), flavor="hive")
    assert (
        pq.read_table(tmp_path / "out", partitioning=partitioning).sort_by("n")["k"].to_pylist()
        == values
    )
    with pytest.raises(OptionError, match="is partitioned by k"):
        write(tmp_path / "out", tasks(1))
    write(tmp_path / "out", tasks(1), overwrites=True)
    assert len(list((tmp_path / "out").iterdir())) == 1


def test_only_files_that_differ_are_rewritten(tmp_path):
    write(tmp_path, tasks(0.5, 1.5))
    before = snapshot(tmp_path)
    write(tmp_path, tasks(1, None))
    assert snapshot(tmp_path).items() >= before.items()
    assert {pq.read_schema(path).types[0] for path in tmp_path.iterdir()} == {pa.float64()}


def test_a_failed_write_removes_only_what_it_made(tmp_path):
    (tmp_path / "old" / ".incomplete-notes").mkdir(parents=True)
    for name in ("new", "old"):
        with pytest.raises(OptionError):
            write(tmp_path / name, tasks(1), names=["missing"])
    assert list(snapshot(tmp_path)) == ["old", "old/.incomplete-notes"]
