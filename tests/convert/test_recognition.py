"""Equal text alone does not make two files one source. Each case shows one kind of evidence."""

import gzip
import json
import os
import shutil
import time
from unittest import mock

import pytest

from raysafe import DataError
from raysafe.convert.sources import comparing, hashing, survey
from raysafe.stores.local import LocalStore
from raysafe.write.destinations.folder import MANIFEST
from tests.support.commands import run
from tests.support.logrotate import SCHEMES, Log
from tests.support.reading import jsonl, kept_lines

RECIPE = {"growing": True, "on_bad_lines": "skip"}
on_both_stores = pytest.mark.parametrize("site", ["local", "s3"], indirect=True)


def ids(*numbers):
    return jsonl({"id": number} for number in numbers)


def recipe(site, known="error", **options):
    return site.append(options=RECIPE | options, changed="keep", known=known)


def grow(site, name, text):
    with open(f"{site.top}/{name}", "ab") as file:
        file.write(text)


def asks(site, *words):
    """The run must stop with these words in its message, and change nothing."""
    before = site.snapshot()
    with pytest.raises(DataError) as raised:
        recipe(site)
    assert site.snapshot() == before
    assert raised.value.cures == [("on_known_text", "skip"), ("on_known_text", "add")]
    assert all(word in str(raised.value) for word in words), raised.value


@pytest.fixture(autouse=True)
def with_a_short_wait(monkeypatch):
    monkeypatch.setattr(survey, "QUIET_SECONDS", 0.1)


@pytest.fixture(params=["with birth times", "without"])
def on_any_disk(request, monkeypatch):
    if request.param == "without":
        monkeypatch.setattr(LocalStore, "birth_ns", lambda store, file: None)


@on_both_stores
def test_snapshots_that_each_continue_the_last_are_all_added(site):
    for day in range(1, 7):
        site.put(f"logs/dt={day}/users.jsonl", ids(*range(10 + day)))
        if day > 3:
            site.delete(f"logs/dt={day - 3}/users.jsonl")
            asks(site, f"dt={day}/users.jsonl", f"{7 + day} rows")
        recipe(site, "add")
    assert len(site.rows()) == 81


@on_both_stores
@pytest.mark.parametrize(("answer", "rows"), [("add", 12), ("skip", 3)])
def test_equal_exports_under_dated_names_ask(site, answer, rows):
    for day in range(1, 5):
        site.put(f"logs/users-2031-03-0{day}.jsonl", ids(1, 2, 3))
        if day > 1:
            asks(site, f"users-2031-03-0{day}.jsonl", "3 rows")
        recipe(site, answer)
        site.delete(f"logs/users-2031-03-0{day}.jsonl")
    assert len(site.rows()) == rows


def test_days_of_equal_heartbeats_are_told_apart_by_their_files(site):
    log = Log(site, {"create"})
    for _ in range(5):
        for count in (10, 30):
            log.write(ids(0) * count)
            recipe(site)
        log.rotate()
    assert len(site.rows()) == 200


@on_both_stores
@pytest.mark.parametrize("is_known", [False, True])
@pytest.mark.parametrize("twin", ["app.jsonl.1.gz", "app.jsonl.1.tmp"])
def test_a_compressed_twin_adds_nothing(site, is_known, twin):
    site.put("logs/app.jsonl.1", ids(*range(5)))
    if is_known:
        recipe(site)
    site.put(f"logs/{twin}", gzip.compress(ids(*range(5))))
    for _ in range(2):
        recipe(site, file_extensions=None)
    site.delete("logs/app.jsonl.1")
    recipe(site, file_extensions=None)
    assert site.ids() == list(range(5))


def test_a_hard_link_adds_nothing(site, on_any_disk):
    site.put("logs/app.jsonl.20310304", ids(0, 1))
    os.link(f"{site.top}/logs/app.jsonl.20310304", f"{site.top}/logs/app.jsonl")
    recipe(site)
    grow(site, "logs/app.jsonl", ids(2, 3, 4))
    recipe(site)
    assert site.ids() == list(range(5))


def test_a_run_between_copy_and_truncation_stops_and_the_next_goes_on(site, on_any_disk):
    site.put("logs/app.jsonl", ids(0, 1, 2))
    recipe(site)
    grow(site, "logs/app.jsonl", ids(3, 4))
    shutil.copy(f"{site.top}/logs/app.jsonl", f"{site.top}/logs/app.jsonl.1")
    asks(site, "app.jsonl.1", "5 rows", "run this again")
    os.truncate(f"{site.top}/logs/app.jsonl", 0)
    grow(site, "logs/app.jsonl", ids(5, 6))
    recipe(site)
    assert site.ids() == list(range(7))


@on_both_stores
def test_a_dated_file_of_one_line_grows_and_is_compressed(site):
    site.put("logs/app.jsonl.20310304", ids(0))
    recipe(site)
    site.delete("logs/app.jsonl.20310304")
    site.put("logs/app.jsonl.20310304.gz", gzip.compress(ids(0, 1, 2)))
    recipe(site)
    assert site.ids() == [0, 1, 2]


@on_both_stores
def test_two_hosts_that_start_alike_keep_their_own_rows(site):
    for host in "ab":
        site.put(f"logs/host={host}/app.jsonl", ids(0))
    recipe(site)
    for host, number in (("a", 1), ("b", 2)):
        site.delete(f"logs/host={host}/app.jsonl")
        site.put(f"logs/host={host}/app.jsonl.1.gz", gzip.compress(ids(0, number)))
    recipe(site)
    found = sorted((row["host"], row["id"]) for row in site.rows())
    assert found == [("a", 0), ("a", 1), ("b", 0), ("b", 2)]


def test_the_same_file_is_its_source_under_any_name(site, on_any_disk):
    site.put("logs/in/a.jsonl", ids(0))
    recipe(site)
    site.move("logs/in/a.jsonl", "logs/done.jsonl")
    assert recipe(site).renamed_sources == [f"{site.top}/logs/done.jsonl"]
    assert site.ids() == [0]


def test_an_inode_that_is_used_again_is_no_evidence(site, on_any_disk):
    site.put("logs/a.jsonl", ids(0))
    recipe(site)
    site.delete("logs/a.jsonl")
    time.sleep(0.02)
    site.put("logs/b.jsonl", ids(0))
    manifest = json.loads(site.get(f"lake/{MANIFEST}"))
    for source in manifest["sources"].values():
        source["inode"]["number"] = os.stat(f"{site.top}/logs/b.jsonl").st_ino
    site.put(f"lake/{MANIFEST}", json.dumps(manifest).encode())
    asks(site, "b.jsonl")


def test_the_command_names_its_flag(site):
    site.put("logs/a.jsonl", ids(0))
    command = ["convert", f"{site.top}/logs", f"{site.top}/lake", "--append"]
    run(*command)
    site.put("logs/b.jsonl", ids(0, 1))
    site.delete("logs/a.jsonl")
    message = run(*command, code=1).stderr
    assert "  --on-known-text skip\n" in message
    assert "  --on-known-text add" in message
    run(*command, "--on-known-text", "skip")
    assert site.ids() == [0, 1]


@on_both_stores
def test_half_of_a_rotated_gzip_file_is_damage(site):
    packed = gzip.compress(ids(*range(100_000)))
    site.put("logs/app.jsonl.2.gz", packed[: len(packed) // 2])
    site.put("logs/app.jsonl", ids(-1))
    with pytest.raises(DataError, match="cut short"):
        recipe(site)


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: "+".join(sorted(scheme)))
def test_a_torn_line_waits_in_the_live_log_and_is_bad_in_a_rotated_one(site, tmp_path, scheme):
    log, bad = Log(site, scheme), tmp_path / "bad"
    log.write(ids(0) + b'{"id": 1, "to')
    for _ in range(2):
        assert recipe(site, bad_lines_path=str(bad)).report.bad_lines == 0
    log.rotate()
    with pytest.raises(DataError, match="line 2"):
        recipe(site, on_bad_lines="error")
    for _ in range(2):
        recipe(site, bad_lines_path=str(bad))
    assert [line["text"] for line in kept_lines(bad)] == ['{"id": 1, "to']
    assert site.ids() == [0]


@on_both_stores
def test_a_replaced_file_is_compared_whole(site, monkeypatch):
    monkeypatch.setattr(hashing, "PIECE_BYTES", 1024)
    text = ids(*range(50_000))
    site.put("logs/a.jsonl", text)
    site.append()
    for edited in (b"12345", b"23456", b"34567"):
        site.put("logs/a.tmp", text.replace(edited, b"99999") + ids(-1))
        site.move("logs/a.tmp", "logs/a.jsonl")
        with pytest.raises(DataError, match="no longer hold"):
            site.append()


@on_both_stores
def test_expired_rows_of_an_array_that_grew_stay_gone(site):
    rows = [{"id": n, "day": day} for n, day in enumerate([1, 2, 1, 2, 3, 1])]
    for count in (3, 4, 5, 6):
        site.put("logs/a.json", json.dumps(rows[:count]).encode())
        site.append(partition_by=["day"])
        if count == 3:
            site.plain.delete_dir(f"{site.top}/lake/day=1")
        else:
            assert site.ids() == [1, *range(3, count)]


def test_an_indented_object_does_not_stop_a_log(site, tmp_path):
    indented = json.dumps({"id": 1, "inner": [{"id": -1}, {"id": -2}]}, indent=2).encode()
    site.put("logs/app.jsonl", ids(0) * 20)
    recipe(site)
    for text in (indented[:30], indented[30:] + b"\n" + ids(2), ids(3)):
        grow(site, "logs/app.jsonl", text)
        recipe(site, bad_lines_path=str(tmp_path / "bad"))
    assert site.ids() == [0] * 20 + [2, 3]
    assert [line["text"] for line in kept_lines(tmp_path / "bad")] == indented.decode().split("\n")


@pytest.mark.parametrize("count", [20, 200])
def test_each_file_with_a_shared_banner_is_opened_a_few_times(site, count):
    banner = jsonl([{"id": -1, "started": "x" * 2000}])
    for n in range(count):
        site.put(f"logs/{n}/app.jsonl", banner + ids(n))
    recipe(site)
    for n in range(count):
        site.put(f"logs/{n}/app.jsonl.1.gz", gzip.compress(banner + ids(n, n)))
        site.delete(f"logs/{n}/app.jsonl")
    with mock.patch.object(comparing, "open_text", wraps=comparing.open_text) as opening:
        assert recipe(site).rows == count
    assert count <= opening.call_count <= 2 * count
