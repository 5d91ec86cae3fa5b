"""A table through appends, kills, other writers and other programs."""

import itertools
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pyarrow as pa
import pytest

from raysafe import DataError, FileError, OptionError, SchemaError
from raysafe.stores.store import s3_settings
from tests.support.commands import run
from tests.support.delta import (
    address,
    append,
    deltalake,
    files_of,
    ids_of,
    query,
    rows_of,
    table_of,
)
from tests.support.outputs import Killed, failing_at
from tests.support.reading import jsonl, put

on_both_stores = pytest.mark.parametrize("site", ["local", "s3"], indirect=True)


def numbered(start, stop, **more):
    return [{"id": n, "k": n % 2, **more} for n in range(start, stop)]


def grow(site, name, rows):
    site.put(name, site.get(name) + jsonl(rows))


@on_both_stores
def test_a_week(site):
    site.put("logs/a.jsonl", numbered(0, 4, m={"a": 1}))
    append(site, partition_by=["k"])
    version, before = table_of(site).version(), files_of(site)
    assert append(site, partition_by=["k"]).unchanged_sources == 1
    assert table_of(site).version() == version

    grow(site, "logs/a.jsonl", numbered(4, 6, m={"b": "new"}, c=True))
    done = append(site, partition_by=["k"])
    assert (done.rows, done.rewritten_files) == (2, 0)
    assert {each.path for each in done.changed_fields} == {"m.b", "c"}
    assert before < files_of(site)

    site.move("logs/a.jsonl", "logs/a.jsonl.1")
    site.put("logs/a.jsonl", numbered(6, 7, m={"a": 0.5}))
    version, before = table_of(site).version(), files_of(site)
    assert append(site, partition_by=["k"]).rewritten_files == 4
    assert table_of(site).version() == version + 1
    assert not before & files_of(site)
    assert [row["m"]["a"] for row in rows_of(site)] == [1, 1, 1, 1, None, None, 0.5]

    site.put("logs/a.jsonl", numbered(7, 8))
    with pytest.raises(DataError, match="no longer hold"):
        append(site, partition_by=["k"])
    append(site, partition_by=["k"], changed="replace")
    assert ids_of(site) == [0, 1, 2, 3, 4, 5, 7]
    assert sum(name.startswith("_raysafe/") for name in site.names()) == 2
    assert not [name for name in site.names() if name.startswith(".")]


def test_the_command(site):
    rows = [{"id": 1, "ts": "2031-03-04T09:00:00Z"}, {"id": 2, "ts": None}]
    site.put("logs/a.jsonl", rows)
    command = ["convert", f"{site.top}/logs", f"{site.top}/lake", "--to", "delta"]
    run(*command, "--partition-by", "day(ts)", "--compression", "snappy")
    assert [row["ts_day"] for row in rows_of(site)] == ["2031-03-04", None]
    assert "is not empty" in run(*command, code=2).output
    assert "no manifest" in run(*command, "--append", code=2).output
    run(*command, "--append", "--overwrite")
    assert rows_of(site) == rows
    assert json.loads(run(*command, "--append", "--json").stdout)["unchanged_sources"] == 1
    run(*command, "--overwrite", "--column", "id")
    assert rows_of(site) == [{"id": 1}, {"id": 2}]
    assert "no manifest" in run(*command, "--append", code=2).output
    assert "is a Delta table" in run(*command[:3], "--overwrite", code=2).output


def test_refusals(site):
    site.put("logs/a.jsonl", numbered(0, 2))
    with mock.patch.dict(sys.modules, deltalake=None), pytest.raises(OptionError) as raised:
        append(site)
    assert "pip install 'raysafe[delta]'" in str(raised.value)
    with pytest.raises(OptionError, match="for an escape"):
        site.convert("a%41", to="delta")
    site.convert("plain")
    with pytest.raises(FileError, match="is no Delta table"):
        site.convert("plain", to="delta", overwrites=True)
    append(site)
    table_of(site).alter.add_constraint({"small": "id < 5"})
    with pytest.raises(FileError, match=r"delta\.constraints\.small"):
        append(site)


@pytest.mark.parametrize("site", ["gcs"], indirect=True)
def test_another_store_is_refused(site):
    site.put("logs/a.jsonl", numbered(0, 2))
    with pytest.raises(OptionError, match="local disk or to S3"):
        append(site)


@on_both_stores
def test_an_empty_log_and_an_odd_name(site):
    site.top += " é#+"
    site.put("logs/a.jsonl", b"")
    append(site)
    site.put("logs/a.jsonl", numbered(0, 2))
    append(site)
    assert rows_of(site) == numbered(0, 2)
    table_of(site).delete()
    site.put("logs/b.jsonl", b"")
    append(site)
    assert query(site).column_names == ["id", "k"]


def test_misfits_and_a_change_of_mind_after_optimize(site):
    """Those files have no marks, and lack our types."""
    for day in range(2):
        site.put(f"logs/{day}.jsonl", [{"id": day, "u": "bob", "l": ["a", 1], "h": 2**63}])
        append(site)
    table_of(site).optimize.compact()
    site.put("logs/2.jsonl", [{"id": 2, "u": [0]}])
    with pytest.raises(SchemaError, match="'u'"):
        append(site)
    append(site, {"on_mixed_types": "json"})
    assert [(row["u"], row["l"], row["h"]) for row in rows_of(site)] == [
        *[("bob", ["a", 1], 2**63)] * 2,
        ([0], None, None),
    ]
    append(site, {"schema_overrides": {"u": "string"}, "on_extra_fields": "rescue"})
    assert query(site, "select u from t order by id")["u"].to_pylist() == ["bob", "bob", None]
    assert rows_of(site)[2]["_rescued"] == {"u": [0]}


@on_both_stores
def test_appends_go_on_after_other_programs(site):
    site.put("logs/a.jsonl", numbered(0, 4))
    append(site)
    table_of(site).alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
    site.put("logs/b.jsonl", numbered(4, 8))
    append(site)
    table_of(site).optimize.compact()
    table_of(site).delete("id = 1 or id = 5")
    deltalake.write_deltalake(table_of(site), pa.table({"id": [99], "k": [1]}), mode="append")
    table_of(site).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    table_of(site).create_checkpoint()
    table_of(site).cleanup_metadata()
    assert "_delta_log/00000000000000000000.json" not in site.names()

    assert append(site).rows == 0
    for n in range(8, 13):
        grow(site, "logs/b.jsonl", numbered(n, n + 1))
        append(site)
    assert ids_of(site) == [0, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12, 99]

    site.put("logs/b.jsonl", numbered(20, 21))
    with pytest.raises(DataError, match=r"b\.jsonl.*cannot be replaced") as raised:
        append(site, changed="replace")
    assert raised.value.cures[0] == ("on_changed_source", "keep")
    append(site, changed="keep")
    site.put("logs/b.jsonl", numbered(21, 22))
    append(site, changed="replace")
    assert ids_of(site)[-3:] == [12, 21, 99]


def test_deleted_rows_of_an_array_that_grew_do_not_come_back(site):
    site.put("logs/a.json", json.dumps(numbered(0, 2)).encode())
    append(site)
    table_of(site).delete()
    site.put("logs/a.json", json.dumps(numbered(0, 3)).encode())
    with pytest.raises(DataError, match="would have to be read from the start"):
        append(site, changed="keep")
    assert ids_of(site) == []


def test_rows_behind_a_deletion_vector_do_not_come_back(site):
    from raysafe.write.destinations.delta.log import Log

    def all_masked(log, files=Log.files):
        return files(log)._replace(has_deleted_rows=[True])

    site.put("logs/a.jsonl", numbered(0, 2))
    append(site)
    site.put("logs/b.jsonl", [{"id": 2, "k": 0.5}])
    with mock.patch.object(Log, "files", all_masked), pytest.raises(FileError, match="Purge"):
        append(site)
    assert len(site.parts()) == 1


@on_both_stores
@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("moment", ["_require_latest", "number"])
def test_of_two_runs_one_commits(site, is_first, moment):
    """The other run comes just before the check of the version, or just after it."""
    from raysafe.write.destinations.delta.log import Log
    from raysafe.write.destinations.delta.table import DeltaDestination

    site.put("logs/a.jsonl", numbered(0, 2))
    if not is_first:
        append(site)
    site.put("logs/b.jsonl", numbered(2, 4))
    owner = Log if moment == "number" else DeltaDestination
    real, calls = getattr(owner, moment), itertools.count(int(moment == "_require_latest"))

    def overtaken(log):
        if next(calls) == 1:
            append(site)
        return real(log)

    with (
        mock.patch.object(owner, moment, overtaken),
        pytest.raises(FileError, match="Another write"),
    ):
        append(site)
    assert append(site).rows == 0
    assert ids_of(site) == [0, 1, 2, 3]
    if moment == "_require_latest":
        assert len(site.parts()) == len(files_of(site))


def test_a_commit_loads_the_table_once(site):
    from raysafe.write.destinations.delta.log import Log

    site.put("logs/a.jsonl", numbered(0, 2))
    append(site)
    site.put("logs/b.jsonl", numbered(2, 4))
    with mock.patch.object(Log, "_open", autospec=True, side_effect=Log._open) as loads:
        append(site)
    assert loads.call_count == 2  # Once to open it, and once for the commit.


KILLED_RUN = """
import os, signal, sys
from raysafe.cli.commands import main
from raysafe.stores.local import LocalStore
from raysafe.write.destinations.delta.log import Log
from raysafe.write.staging import Stager

left = int(sys.argv.pop(1))

def killing(real):
    def call(*arguments):
        global left
        result, left = real(*arguments), left - 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return result
    return call

for owner, name in (Stager, "stage"), (LocalStore, "move"), (LocalStore, "delete"), (Log, "_open"):
    setattr(owner, name, killing(getattr(owner, name)))
main()
"""


@pytest.mark.slow
def test_sigkill_at_each_step(site):
    """The run adds a field, commits its rows, and joins small files."""
    for step in itertools.count(1):
        here = site.another()
        for day in range(4):
            here.put(
                f"logs/{day}.jsonl", numbered(day, day + 1, **({"new": 1} if day == 3 else {}))
            )
            if day < 3:
                append(here)
        command = ["convert", f"{here.top}/logs", f"{here.top}/lake", "--to", "delta", "--append"]
        code = subprocess.run([sys.executable, "-c", KILLED_RUN, str(step), *command]).returncode
        assert ids_of(here) in ([0, 1, 2], [0, 1, 2, 3])
        append(here)
        assert [(row["id"], row["new"]) for row in rows_of(here)][2:] == [(2, None), (3, 1)]
        if code != -signal.SIGKILL:
            break
    assert (code, step > 8) == (0, True)


@pytest.mark.slow
@on_both_stores
@pytest.mark.parametrize("error", [Killed, FileError, KeyboardInterrupt])
def test_a_first_run_and_a_new_type_that_stop_at_each_step(site, error):
    for step in itertools.count():
        here, has_stopped = site.another(), []
        for day, value in enumerate([1, 0.5]):
            here.put(f"logs/{day}.jsonl", numbered(2 * day, 2 * day + 2, v=value))
            with failing_at(step, error) as has_failed:
                append(here, partition_by=["k"])
            has_stopped.append(has_failed())
            append(here, partition_by=["k"])
        assert [row["v"] for row in rows_of(here)] == [1, 1, 0.5, 0.5]
        if not any(has_stopped):
            break


def test_readers_that_loop_see_whole_versions(site):
    import polars

    site.put("logs/0.jsonl", numbered(0, 10, v=1))
    append(site, partition_by=["k"])

    def write():
        for day in range(1, 13):
            more = {"v": 0.5 if day == 6 else 1, f"new{day % 3}": True}
            site.put(f"logs/{day}.jsonl", numbered(10 * day, 10 * day + 10, **more))
            append(site, partition_by=["k"])

    readers = [
        lambda: query(site)["id"].to_pylist(),
        lambda: polars.scan_delta(table_of(site)).collect()["id"].to_list(),
    ]
    with ThreadPoolExecutor(1) as pool:
        writing, seen = pool.submit(write), []
        while not writing.done():
            seen += [sorted(read()) for read in readers]
        writing.result()
    assert all(ids == list(range(len(ids) // 10 * 10)) for ids in seen)
    assert len(polars.read_delta(address(site).uri)) == 130


@pytest.mark.parametrize("site", ["s3"], indirect=True)
def test_the_command_hands_on_the_endpoint_and_keys_of_a_uri(site, tmp_path):
    given = s3_settings(site.filesystem)
    keys = f"{given['access_key']}:{given['secret_key']}"
    where = f"region=us-east-1&scheme=http&endpoint_override={given['endpoint_override']}"
    source, uri = put(tmp_path, numbered(0, 2)), f"s3://{keys}@{site.top}/lake?{where}"
    for _ in range(2):
        output = run("convert", source, uri, "--to", "delta", "--append").output
    assert ids_of(site) == [0, 1]
    assert given["secret_key"] not in output


def test_rows_that_have_only_a_partition_column(site):
    site.put("logs/a.jsonl", [{"k": 1}])
    append(site, partition_by=["k"])
    grow(site, "logs/a.jsonl", [{"k": 2, "v": 3}])
    append(site, partition_by=["k"])
    assert query(site).sort_by("k").to_pylist() == [{"v": None, "k": 1}, {"v": 3, "k": 2}]
