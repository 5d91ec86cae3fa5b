"""`raysafe convert --append`: every row exactly once, whatever happens to the run."""

import itertools
import json
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import raysafe
from raysafe.convert import commit_timer, tasks
from raysafe.framing.text import Texts
from raysafe.write.destinations.folder import MANIFEST
from tests.support.commands import run, snapshot
from tests.support.outputs import STORES, failing_at
from tests.support.reading import assert_rows, jsonl, put, read
from tests.unpack.test_archives import archive

# Runs the command in a child for each step, which is killed just before that change to the folder.
KILLER = """
import os, shutil, signal, sys
import pandas, pyarrow.compute
from raysafe.cli.commands import app
from raysafe.stores.store import Store
from raysafe.convert import commit_timer, tasks
tasks.TASK_BYTES = 400
commit_timer.COMMIT_SECONDS, commit_timer.MOST_SHARE_IN_COMMITS = 0, float("inf")
def dying(real):
    def call(*arguments):
        global left
        if (left := left - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*arguments)
    return call
for name in ("move", "delete", "delete_folder"):
    setattr(Store, name, dying(getattr(Store, name)))
logs, lake = sys.argv[1:3]
for left in range(999):
    shutil.copytree(lake, out := f"{lake}-{left}")
    if not (child := os.fork()):
        app(["convert", logs, out, "--append", *sys.argv[3:]], standalone_mode=False)
        os._exit(0)
    if (status := os.waitpid(child, 0)[1]) != signal.SIGKILL:
        sys.exit(status)
"""

REPLACE = "--on-changed-source=replace"


def day(number, count=20, **more):
    return [{"id": 100 * number + index, "kind": "ab"[index % 2], **more} for index in range(count)]


def lake_rows(folder, **options):
    schemas = [pq.read_schema(path) for path in Path(folder).rglob("*.parquet")]
    assert all(schema.equals(schemas[0]) for schema in schemas)
    return sorted(raysafe.decode_json(pq.read_table(folder, **options)), key=lambda row: row["id"])


def append(folder, *flags, code=0):
    return run("convert", folder / "logs", folder / "lake", "--append", *flags, code=code)


@pytest.mark.parametrize("flags", [[], ["--partition-by", "kind"], ["--growing"]], ids=str)
def test_new_changed_and_deleted_sources(tmp_path, flags):
    lake = tmp_path / "lake"
    paths = [put(tmp_path, day(number), f"logs/{number}.jsonl") for number in range(30)]
    put(tmp_path, archive("tgz", {"a.jsonl": jsonl(day(50))}), "logs/old.tgz")
    flags = [*flags, "--extension", "jsonl", "--extension", "tgz", REPLACE]
    append(tmp_path, *flags)
    before = snapshot(lake)
    assert len(list(lake.rglob("*.parquet"))) <= 2
    with (
        mock.patch.object(Texts, "source", side_effect=AssertionError),
        mock.patch("raysafe.unpack.archives.members", side_effect=AssertionError),
    ):
        assert "0 new, 0 changed, 31 unchanged" in append(tmp_path, *flags).stdout
    assert snapshot(lake) == before

    put(tmp_path, day(30), "logs/30.jsonl")
    append(tmp_path, *flags)
    assert all(snapshot(lake)[name] == file for name, file in before.items() if "part-" in name)
    paths[3].unlink()
    put(tmp_path, day(4, 25), "logs/4.jsonl")
    put(tmp_path, day(5, 1), "logs/5.jsonl")
    assert "0 new, 1 changed, 29 unchanged, 1 grown" in append(tmp_path, *flags).stdout
    counts = dict.fromkeys([*range(31), 50], 20) | {4: 25, 5: 1}
    assert lake_rows(lake) == [
        row for number, count in counts.items() for row in day(number, count)
    ]


def test_the_folder_keeps_one_schema(tmp_path):
    first = day(1, wide=2**53 + 1, n=1, late=None, empty={}, text="42", gone=True)
    second = day(2, wide=0.5, n=0.5, late=7, empty={"k": 1}, text=[1], new={"a": 1})
    put(tmp_path, first, "logs/1.jsonl")
    append(tmp_path)
    put(tmp_path, second, "logs/2.jsonl")
    text = append(tmp_path, "--on-mixed-types=json").stdout
    assert "Rewrote 1 older file" in text
    assert "Field 'n' changed from int64 to double" in text
    assert "Field 'new' is new" in text
    assert_rows(lake_rows(tmp_path / "lake"), first + second)
    run("convert", tmp_path / "logs", tmp_path / "whole")
    assert pq.read_table(tmp_path / "lake").schema == pq.read_table(tmp_path / "whole").schema
    put(tmp_path, day(3, late=None, n=3), "logs/3.jsonl")
    assert "Rewrote 0 older files" in append(tmp_path).stdout


def test_new_data_may_lack_what_the_flags_name(tmp_path):
    flags = [
        "--column",
        "id",
        "--column",
        "n",
        "--column",
        "kind",
        "--type",
        "n=int8",
        "--partition-by",
        "kind",
        "--skip-bad-lines",
    ]
    for name, content in enumerate([day(1, 1, n=1), [{"id": 200}], b"oops\n"]):
        put(tmp_path, content, f"logs/{name}.jsonl")
        append(tmp_path, *flags)
    partitioning = pa.dataset.partitioning(pa.schema([("kind", pa.string())]), flavor="hive")
    assert_rows(
        lake_rows(tmp_path / "lake", partitioning=partitioning), [*day(1, 1, n=1), {"id": 200}]
    )


def test_appending_records_as_jsonl(tmp_path):
    for number, count in ((1, 20), (2, 20), (1, 3)):
        put(tmp_path, day(0), "logs/0.jsonl") if count == 20 and number == 1 else None
        put(tmp_path, day(number, count), f"logs/{number}.jsonl")
        append(tmp_path, "--to", "jsonl", REPLACE)
    assert sorted(read(tmp_path / "lake"), key=lambda row: row["id"]) == day(0) + day(1, 3) + day(2)


@pytest.mark.parametrize(
    "flags",
    [
        ["--column", "id"],
        ["--partition-by", "kind"],
        ["--no-partitions"],
        ["--to", "jsonl"],
    ],
    ids=str,
)
def test_flags_that_would_change_old_rows_are_refused(tmp_path, flags):
    put(tmp_path, day(1), "logs/1.jsonl")
    append(tmp_path)
    message = append(tmp_path, *flags, code=2).stderr
    assert flags[0] in message
    assert "--overwrite" in message
    append(tmp_path, "--skip-bad-lines", "--no-cache")


def test_a_folder_from_before_manifests_is_refused_and_can_be_overwritten(tmp_path):
    put(tmp_path, day(1), "logs/1.jsonl")
    put(tmp_path, b"", "lake/_SUCCESS")
    pq.write_table(pa.table({"id": [1]}), tmp_path / "lake/part-0a1b2c3d-000000.parquet")
    put(tmp_path, b"", "lake/.incomplete/part-0.parquet")
    assert "--append --overwrite" in append(tmp_path, code=2).stderr
    append(tmp_path, "--overwrite")
    assert "1 unchanged" in append(tmp_path).stdout
    assert lake_rows(tmp_path / "lake") == day(1)


@pytest.fixture
def in_small_steps(monkeypatch):
    monkeypatch.setattr(tasks, "TASK_BYTES", 400)
    monkeypatch.setattr(commit_timer, "COMMIT_SECONDS", 0)
    monkeypatch.setattr(commit_timer, "MOST_SHARE_IN_COMMITS", float("inf"))


@pytest.mark.usefixtures("in_small_steps")
def test_old_rows_go_only_in_the_commit_that_brings_all_their_replacement(site):
    typed = {"schema_overrides": {"id": "int64"}}
    site.put("logs/2.jsonl", day(2, 90))
    site.append(options=typed)
    before = site.snapshot()
    site.put("logs/1.jsonl", day(1))
    site.put("logs/2.jsonl", [*day(2, 90)[1:], {"id": "x"}])
    with pytest.raises(raysafe.SchemaError):
        site.append(options=typed, changed="replace")
    assert site.snapshot() == before


@pytest.mark.usefixtures("in_small_steps")
def test_a_failed_run_keeps_whole_sources_and_no_part_of_one(site):
    site.put("logs/1.jsonl", day(1))
    site.put("logs/2.jsonl", [*day(2, 90), {"id": "x"}])
    with pytest.raises(raysafe.SchemaError):
        site.append(options={"schema_overrides": {"id": "int64"}})
    assert site.rows() == day(1)
    assert "_SUCCESS" not in site.names()


@pytest.mark.parametrize("site", STORES, indirect=True)
def test_on_every_store_the_next_run_finishes_a_killed_one_at_once(site):
    for number in (1, 2):
        site.put(f"logs/{number}.jsonl", day(number, 2))
    site.append(partition_by=["kind"])
    before = site.snapshot()
    site.put("logs/2.jsonl", day(2, 1, new=1))
    stride = 1 if type(site.filesystem).__name__ in ("LocalFileSystem", "S3FileSystem") else 3
    for step in range(0, 199, stride):
        for name, data in before.items():
            site.put(f"lake-{step}/{name}", data)
        with failing_at(step) as was_killed:
            site.append(f"lake-{step}", changed="replace", partition_by=["kind"])
        site.append(f"lake-{step}", changed="replace", partition_by=["kind"])
        assert_rows(site.rows(f"lake-{step}"), [{"id": 100}, {"id": 101}, {"id": 200, "new": 1}])
        assert site.names(f"lake-{step}") == [MANIFEST, "_SUCCESS", *site.parts(f"lake-{step}")]
        if not was_killed():
            break
    assert 10 < step < 190


@pytest.mark.slow
def test_killed_at_each_step_the_next_run_finishes(tmp_path):
    for number in (1, 2, 3):
        put(tmp_path, day(number), f"logs/{number}.jsonl")
        append(tmp_path) if number > 1 else None
    put(tmp_path, day(2, 30)[::-1], "logs/2.jsonl")
    put(tmp_path, day(4, new=1), "logs/4.jsonl")
    subprocess.run(
        [sys.executable, "-c", KILLER, tmp_path / "logs", tmp_path / "lake", REPLACE],
        check=True,
        timeout=200,
    )
    written = []
    for step in itertools.takewhile(
        Path.exists, (tmp_path / f"lake-{n}" for n in itertools.count())
    ):
        written.append(
            json.loads(
                run("convert", tmp_path / "logs", step, "--append", "--json", REPLACE).stdout
            )["rows"]
        )
        assert_rows(lake_rows(step), day(1) + day(2, 30) + day(3) + day(4, new=1))
        assert [path.name for path in step.glob("[._]*") if path.name != MANIFEST] == ["_SUCCESS"]
    assert len(written) > 15
    assert written == sorted(written, reverse=True)
    assert set(written) == {50, 20, 0}  # Finished sources are not converted again.


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_second_run_is_refused_until_the_first_is_dead(tmp_path, request, on_s3):
    out = request.getfixturevalue("remote").uri("locked") if on_s3 else str(tmp_path / "lake")
    code = """
import sys
from raysafe.stores.paths import resolve
from raysafe.write.destinations.folder import Folder
from raysafe.write.formats.parquet import Parquet
store, (path,), _ = resolve(sys.argv[1])
with Folder(store, path, Parquet()):
    input("held\\n")
"""
    path = put(tmp_path, day(1))
    with subprocess.Popen(
        [sys.executable, "-c", code, out], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        assert "Another write" in run("convert", path, out, "--append", code=2).stderr
        first.send_signal(signal.SIGKILL)
    run("convert", path, out, "--append")


@pytest.mark.slow
def test_on_s3(remote):
    paths = remote.uri("append/logs"), remote.uri("append/lake")
    command = ["convert", *paths, "--append", "--partition-by", "day", REPLACE]
    for number, rows in ((1, day(1)), (2, day(2, new=1)), (1, day(1, 3))):
        remote.put(f"append/logs/day={number}/a.jsonl", jsonl(rows))
        remote.fail("^PUT .*parquet", [503, 500])
        run(*command)
    assert "2 unchanged" in run(*command).stdout
    found = lake_rows(remote.path("append/lake"), filesystem=remote.writer)
    assert_rows(found, day(1, 3, day=1) + day(2, new=1, day=2))
    assert [name[:6] for name in remote.names("append/lake")] == [
        ".raysa",
        "_SUCCE",
        "day=1/",
        "day=2/",
    ]


@pytest.mark.parametrize(
    "kind", ["timestamp[s]", "time32[s]", "date64", "duration[s]", "decimal128(9, 2)"]
)
def test_a_type_that_parquet_lacks_causes_no_rewrite(tmp_path, kind):
    for number in range(3):
        put(tmp_path, day(number, at=0), f"logs/{number}.jsonl")
        assert "Rewrote 0" in append(tmp_path, "--type", f"at={kind}").stdout
    assert len(lake_rows(tmp_path / "lake")) == 60


@pytest.mark.parametrize("flags", [[], ["--to", "jsonl"]], ids=str)
def test_only_an_append_leaves_a_manifest(tmp_path, flags):
    put(tmp_path, day(1), "logs/1.jsonl")
    append(tmp_path)
    run("convert", tmp_path / "logs", tmp_path / "lake", "--overwrite", *flags)
    assert sorted(path.name[:5] for path in (tmp_path / "lake").iterdir()) == ["_SUCC", "part-"]
