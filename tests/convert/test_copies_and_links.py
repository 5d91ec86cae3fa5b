"""Copied folders and links: an append never adds known text unasked."""

import itertools
import json
import os
import random
import shutil
import time
from collections import Counter
from pathlib import Path

import pytest

from raysafe import DataError
from raysafe.convert.sources import hashing, survey
from raysafe.stores.identity import id_of
from raysafe.write.destinations.folder import MANIFEST
from tests.convert.test_recognition import asks, grow, ids, recipe
from tests.support.logrotate import SCHEMES, Log
from tests.support.outputs import Site, failing_at
from tests.support.reading import jsonl

SEEDS = int(os.environ.get("RAYSAFE_TEST_EXAMPLES", "100")) // 3
TEN, TWELVE = ids(*range(10)), ids(*range(12))


@pytest.fixture(autouse=True)
def without_waiting(monkeypatch):
    monkeypatch.setattr(survey, "QUIET_SECONDS", 0)


def point(site, link, target):
    path = Path(site.top, link)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(Path(site.top, target))


def test_a_copy_of_the_whole_project_asks_about_every_file(site):
    site.put("logs/a.jsonl", TEN)
    site.put("logs/b.jsonl", ids(20))
    recipe(site)
    copy = Site(shutil.copytree(site.top, f"{site.top}-copy"), site.filesystem, site.plain)
    asks(copy, "copy/logs/a.jsonl", "copy/logs/b.jsonl", "11 rows")
    recipe(copy, "skip")
    grow(copy, "logs/a.jsonl", ids(10))
    recipe(copy)
    assert copy.ids() == [*range(11), 20]


def test_a_link_that_moves_on_keeps_its_source(site):
    for name, text in (("1", TEN), ("2", TWELVE)):
        site.put(f"exports/{name}.jsonl", text)
        point(site, "logs/latest.jsonl", f"exports/{name}.jsonl")
        site.append()
    assert site.ids() == list(range(12))


@pytest.mark.parametrize("changed", ["error", "keep"])
@pytest.mark.parametrize(("lines", "cut"), [(10, 0), (10, 50), (10, 55), (200_000, 1_500_005)])
def test_a_file_that_is_being_downloaded_again_waits(site, caplog, changed, lines, cut):
    for text in (ids(*range(lines)), ids(*range(lines))[:cut], ids(*range(lines + 2))):
        site.put("logs/app.jsonl", text)
        site.append(changed=changed)
    assert "until it has more than the start" in caplog.text
    assert site.ids() == list(range(lines + 2))


def test_a_start_that_the_hashes_cannot_confirm_asks(site):
    site.put("logs/app.jsonl", ids(*range(1000)))
    recipe(site)
    site.put("logs/app.jsonl", ids(*range(700), -1))
    asks(site, "may be only the start", "701 rows")
    with pytest.raises(DataError, match="no longer hold"):
        site.append()
    assert recipe(site, "skip").rows == 0
    assert recipe(site, "add").rows == 701


@pytest.mark.parametrize("text", [ids(0, 1, -1), ids(-1)[:-1], b'[{"id": -1}]', ids(-1) + b'{"i'])
def test_a_shorter_file_with_other_lines_does_not_wait(site, text):
    site.put("logs/app.jsonl", TEN)
    recipe(site)
    site.put("logs/app.jsonl", text)
    recipe(site)
    assert site.ids()[0] == -1


@pytest.mark.parametrize("seen", [0, 8, 10])
@pytest.mark.parametrize("rotated", [TEN + ids(10), TWELVE])
def test_a_live_log_that_rsync_left_behind_adds_nothing(site, seen, rotated):
    site.put("logs/app.jsonl", ids(*range(seen)))
    recipe(site)
    if seen < 10:
        site.put("logs/app.jsonl", TEN)
    time.sleep(0.01)
    site.put("logs/app.jsonl.1", rotated)
    for _ in range(2):
        recipe(site)
    site.put("logs/app.jsonl", ids(99))
    recipe(site)
    assert site.ids() == [*range(rotated.count(b"\n")), 99]


@pytest.mark.parametrize("names", [("dt=1", "dt=2"), ("dt=2", "dt=1")])
def test_a_hard_link_in_another_folder_is_a_file_of_its_own(site, names):
    first, second = (Path(site.top, "logs", name, "users.jsonl") for name in names)
    site.put(f"logs/{names[0]}/users.jsonl", TEN)
    recipe(site)
    second.parent.mkdir()
    os.link(first, second)
    recipe(site)
    assert Counter(row["dt"] for row in site.rows()) == {"1": 10, "2": 10}


def test_days_that_were_joined_by_cat_count_once(site):
    days = [ids(0, 1), ids(2), ids(3, 4)]
    for number, text in enumerate(days):
        site.put(f"logs/{number}.jsonl", text)
    recipe(site)
    for name in ("all", "backup"):
        site.put(f"logs/{name}.jsonl", b"".join(days) + ids(5))
    for number in range(3):
        site.delete(f"logs/{number}.jsonl")
    asks(site, "all.jsonl starts with the text of 3 sources", "5 rows", "backup.jsonl")
    site.delete("logs/backup.jsonl")
    for step in range(6):
        with failing_at(step):
            recipe(site, "skip")
    recipe(site, "skip")
    assert site.ids() == list(range(6))
    site.put("logs/all.jsonl", ids(7))
    site.append(changed="replace")
    assert site.ids() == [7]


def test_a_file_that_starts_with_a_longer_source_than_its_own_asks(site):
    site.put("logs/a.jsonl", TEN)
    site.put("logs/b.jsonl", TWELVE)
    recipe(site)
    site.put("logs/a.jsonl", TWELVE)
    site.delete("logs/b.jsonl")
    asks(site, "a.jsonl", "12 rows")


@pytest.mark.parametrize("edited", [b"12345", b"23456", b"34567"])
def test_an_edit_in_a_file_that_has_also_grown_is_seen(site, monkeypatch, edited):
    monkeypatch.setattr(hashing, "PIECE_BYTES", 1024)
    site.put("logs/a.jsonl", text := ids(*range(50_000)))
    site.append()
    site.put("logs/a.jsonl", text.replace(edited, b"99999") + ids(-1))
    with pytest.raises(DataError, match="no longer hold"):
        site.append()


def test_a_link_of_version_4_is_known_by_its_target(site):
    site.put("exports/a.jsonl", TEN)
    point(site, "logs/latest.jsonl", "exports/a.jsonl")
    site.convert("lake", appends=True)
    manifest = json.loads(site.get(f"lake/{MANIFEST}")) | {"version": 4}
    for source in manifest["sources"].values():
        del source["content"]["marks"], source["listing"], source["inode"]
        source |= {"name": id_of(f"{site.top}/exports/a.jsonl"), "folders": [], "sealed_name": ""}
    site.put(f"lake/{MANIFEST}", json.dumps(manifest).encode())
    grow(site, "exports/a.jsonl", ids(10))
    assert site.append().rows == 1


def rsync(source, copy):
    """Each file that differs in size or time appears at once, with its time."""
    was = copy.stat() if copy.exists() else None
    if not was or (was.st_size, was.st_mtime_ns) != (
        source.stat().st_size,
        source.stat().st_mtime_ns,
    ):
        shutil.copy2(source, hidden := copy.with_name(".part"))
        hidden.rename(copy)
        yield


def cp(source, copy):
    """Each file is written over its old self, and can be seen in part."""
    text = source.read_bytes()
    for size in (0, len(text) // 3, text.rfind(b"\n", 0, len(text) * 2 // 3) + 1, len(text)):
        copy.write_bytes(text[:size])
        yield


def link(source, copy):
    copy.unlink(missing_ok=True)
    copy.symlink_to(source)
    yield from ()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_copies_of_a_rotating_log_are_right_or_ask(site, seed):
    """No line repeats, so no run may double one, and "skip" is the answer to every question."""
    rng, numbers = random.Random(seed), itertools.count()
    log = Log(site, rng.choice(SCHEMES), kept=4, folder="host")
    host, copies = Path(site.top, "host"), Path(site.top, "logs")
    copies.mkdir()
    copy, written = rng.choice([rsync, rsync, cp, cp, link]), []
    deletes, is_reversed = copy is link or rng.random() < 0.5, rng.random() < 0.3

    def run(is_copying):
        before = site.snapshot()
        try:
            recipe(site)
        except DataError as error:
            assert site.snapshot() == before
            if not is_copying:
                assert ("on_known_text", "skip") in error.cures
                recipe(site, "skip")
        assert len(site.ids()) == len(set(site.ids()))

    def write():
        written.extend(new := [next(numbers) for _ in range(rng.randint(1, 9))])
        log.write(jsonl({"id": number} for number in new))

    for _ in range(6):
        write()
        time.sleep(0.005)
        has_live_log = True
        if rng.random() < 0.6:
            log.rotate()
            has_live_log = rng.random() < 0.7  # Or else the service has not made the next one yet.
            if has_live_log and rng.random() < 0.7:
                write()
        names = sorted(os.listdir(host), reverse=is_reversed)
        names = [name for name in names if has_live_log or name != "app.jsonl"]
        for name in names:
            for _ in copy(host / name, copies / name):
                if rng.random() < 0.15:
                    run(is_copying=True)
            time.sleep(0.005)
        for name in set(os.listdir(copies)).difference(names) if deletes else ():
            (copies / name).unlink()
        if rng.random() < 0.8:
            run(is_copying=False)
            assert site.ids() == written


def test_the_question_names_the_files_that_either_answer_adds(site):
    site.put("logs/a.jsonl", [{"id": 1}])
    site.append()
    site.put("logs/moved.jsonl", [{"id": 1}])
    site.put("logs/b.jsonl", [{"id": 2}])
    site.delete("logs/a.jsonl")
    with pytest.raises(DataError, match=r"Either answer takes \S*b\.jsonl'? for new"):
        site.append()
