"""A commit to a folder is whole or has not happened, on every store."""

import os
import stat
import tempfile
from unittest import mock

import pyarrow as pa
import pytest

from raysafe import FileError, OptionError
from raysafe.stores.local import LocalStore
from raysafe.stores.output import put as put_file
from raysafe.stores.output import writing
from raysafe.stores.paths import resolve
from raysafe.stores.store import Store
from raysafe.write.destinations import lease
from raysafe.write.destinations.folder import MANIFEST, Folder
from raysafe.write.formats.jsonl import JsonLines
from raysafe.write.formats.parquet import Parquet
from raysafe.write.mode import Mode
from raysafe.write.stored_files import StoredFiles
from raysafe.write.transaction import Transaction
from tests.support.commands import snapshot
from tests.support.outputs import STORES, Site, failing_at

every_store = pytest.mark.parametrize("site", STORES, indirect=True)
object_stores = pytest.mark.parametrize("site", ["s3", "gcs", "azure"], indirect=True)


def tasks(*ids, **more):
    return [[pa.Table.from_pylist([{"id": each, **more}])] for each in ids]


def opened(site):
    store, (path,), _ = site.location("lake")
    return Folder(store, path, Parquet())


@every_store
@pytest.mark.parametrize("to", [Parquet(), JsonLines()], ids=["parquet", "jsonl"])
def test_append_and_overwrite(site, to):
    for ids, mode in (([0], Mode.APPEND), ([1, 2], Mode.OVERWRITE), ([0.5], Mode.APPEND)):
        site.write(tasks(*ids), to, mode)
    assert site.ids() == [0.5, 1, 2]
    assert len(site.names()) == 3


@pytest.mark.parametrize("remote", ["s3", "s3fs", "azure", "gcs"], indirect=True)
@pytest.mark.slow
def test_a_write_goes_on_through_faults(remote):
    site = Site(remote.path("faults"), remote.filesystem, remote.writer).another()
    remote.fail("^(PUT|POST)", [None, None, 503, None, 500])
    site.write(tasks(1, 2))
    assert site.ids() == [1, 2]


@every_store
def test_an_overwrite_with_more_partitions_keeps_its_own_output(site):
    site.write(tasks(1, a=1, b=1), partition_by=["a"])
    with opened(site) as folder:
        assert folder.entries() == ["a=1"]
    site.write(tasks(2, 3, a=1, b=1), mode=Mode.OVERWRITE, partition_by=["a", "b"])
    assert site.ids() == [2, 3]
    assert all(name.startswith("a=1/b=1/") for name in site.names())


@every_store
def test_an_overwrite_replaces_our_files_of_another_format(site):
    site.put("lake/notes.json", b"{}")
    site.write(tasks(1), JsonLines())
    site.write(tasks(2), Parquet(), Mode.OVERWRITE)
    assert site.ids() == [2]
    assert "notes.json" in site.names()
    site.write(tasks(3), JsonLines(), Mode.OVERWRITE)
    assert site.ids() == [3]


def test_a_failed_part_of_an_upload_leaves_no_partial_object(remote):
    store, (path,), _ = resolve(remote.path("parts.bin"), remote.filesystem)
    remote.fail("partNumber=2", [500] * 99)
    with pytest.raises(FileError, match="Cannot write"):
        put_file(store, path, bytes(11 << 20))
    assert not remote.writer.get_file_info(path).is_file


@pytest.mark.parametrize("error", [FileError, KeyboardInterrupt])
@pytest.mark.parametrize("mode", [Mode.APPEND, Mode.OVERWRITE])
def test_after_a_failure_at_any_step_success_stands_only_over_a_whole_folder(site, mode, error):
    whole = [1, 2, 3.5, 4.5] if mode is Mode.APPEND else [3.5, 4.5]
    for step in range(99):
        here = site.another()
        here.write(tasks(1, 2))
        here.put("lake/_SUCCESS", b"")
        with failing_at(step, error) as has_failed:
            here.write(tasks(3.5, 4.5), mode=mode)
        assert "_SUCCESS" in here.names() or error is FileError
        if "_SUCCESS" not in here.names():
            with opened(here):
                assert "_SUCCESS" in here.names()
        assert here.ids() in ([1, 2], whole)
        if not has_failed():
            break
    assert 8 < step < 98
    assert here.ids() == whole


def test_a_journal_of_version_1_is_finished_and_takes_success_away_meanwhile(site):
    staging = "lake/.incomplete-0a1b2c3dx"
    site.put("lake/_SUCCESS", b"")
    site.put("lake/old.jsonl", [{"id": 1}])
    site.put(f"{staging}/a.tmp", [{"id": 2}])
    site.put(f"{staging}/b.tmp", b"")
    site.put(
        f"{staging}/journal",
        b'{"version":1,"new":[["a.tmp","part-0a1b2c3d-000000.jsonl"]],"replacing":[],'
        b'"deleted":["old.jsonl"],"last":[["b.tmp","_SUCCESS"]]}',
    )
    move, marked = Store.move, []

    def watched(*arguments):
        marked.append("_SUCCESS" in site.names())
        move(*arguments)

    with mock.patch.object(Store, "move", watched), opened(site):
        assert marked == [False, False]
    assert site.names() == ["_SUCCESS", "part-0a1b2c3d-000000.jsonl"]


def test_new_files_and_their_names_are_synced_before_old_files_go(site):
    site.write(tasks(1))
    (old,) = site.parts()
    synced, fsync = set(), os.fsync

    def watched(descriptor):
        if old in site.parts():
            is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
            synced.add((os.fstat(descriptor).st_ino, is_folder and len(site.parts())))
        fsync(descriptor)

    with mock.patch("os.fsync", watched):
        site.write(tasks(2), mode=Mode.OVERWRITE)
    (new,) = site.parts()
    assert (os.stat(f"{site.top}/lake/{new}").st_ino, False) in synced
    assert (os.stat(f"{site.top}/lake").st_ino, 2) in synced


@every_store
def test_a_second_write_is_refused(site):
    with opened(site), pytest.raises(FileError, match="Another write"):
        site.write(tasks(1))
    assert site.names() == []


@object_stores
def test_the_lease_of_another_machine_runs_out(site, monkeypatch):
    site.put("lake/.incomplete-0a1b2c3dx/lease", b"")
    with pytest.raises(FileError, match="Another write"):
        site.write(tasks(1))
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)
    site.write(tasks(1))
    assert site.names() == site.parts()


def take_over(site, monkeypatch, tmp_path):
    """As another machine does, which sees no lock and an old lease."""
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", -9)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    site.write(tasks(2))


@object_stores
def test_a_writer_that_lost_its_lease_commits_nothing(site, monkeypatch, tmp_path):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 3600)
    with opened(site) as folder:
        write = Transaction(StoredFiles(folder, Parquet(), Mode.APPEND, map))
        take_over(site, monkeypatch, tmp_path)
        staged = write.stager.stage(tasks(1)[0])
        with pytest.raises(FileError, match="taken over"):
            write.commit(staged)
    assert site.ids() == [2]


@object_stores
def test_a_writer_paused_amid_its_commit_takes_nothing_back(site, monkeypatch, tmp_path):
    move = Store.move

    def paused(store, source, path):
        if path.endswith(".parquet"):
            monkeypatch.setattr(Store, "move", move)
            take_over(site, monkeypatch, tmp_path)
        move(store, source, path)

    monkeypatch.setattr(Store, "move", paused)
    with pytest.raises(FileError):
        site.write(tasks(1))
    assert site.ids() == [1, 2]


def test_a_commit_is_refused_if_the_manifest_has_changed(site):
    with opened(site) as folder:
        write = Transaction(StoredFiles(folder, Parquet(), Mode.APPEND, map))
        site.put(f"lake/{MANIFEST}", b"{}")
        with pytest.raises(FileError, match="taken over"):
            write.commit(write.stager.stage(tasks(1)[0]))
    assert site.parts() == []


def test_a_remote_file_waits_where_no_other_user_can_open_it(remote, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    store, (path,), _ = resolve(remote.uri("private"))
    with writing(store, path) as file:
        file.write(b"secret")
        assert os.listdir(tmp_path) == []
    assert store.read_whole(path) == b"secret"


def test_only_files_that_differ_are_rewritten(site):
    site.write(tasks(0.5, 1.5))
    before = site.snapshot()
    site.write(tasks(1, None))
    assert site.snapshot().items() >= before.items()
    assert site.ids() == [None, 0.5, 1, 1.5]


def test_a_failed_write_removes_only_what_it_made(site, tmp_path):
    with pytest.raises(OptionError, match="Cannot partition by missing"):
        site.write(tasks(1), partition_by=["missing"])
    assert list(snapshot(tmp_path)) == ["site"]
    (tmp_path / "site/lake/.incomplete-notes").mkdir(parents=True)
    with pytest.raises(OptionError):
        site.write(tasks(1), partition_by=["missing"])
    assert os.listdir(tmp_path / "site/lake") == [".incomplete-notes"]


def test_partitions_that_differ_by_case_are_refused_where_the_disk_ignores_it(site, monkeypatch):
    site.write(tasks(1, k="a"), partition_by=["k"])
    monkeypatch.setattr(LocalStore, "ignores_case", lambda *_: True)
    with pytest.raises(FileError, match="k=a and k=A differ only by case"):
        site.write(tasks(2, k="A"), partition_by=["k"])
    site.write(tasks(3, k="a"), partition_by=["k"])
    assert site.ids() == [1, 3]
