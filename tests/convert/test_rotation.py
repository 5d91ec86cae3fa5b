"""Sources that grow, are rotated, or change between two appends."""

import gzip
import json
import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

from raysafe import DataError, FileError, SafeJSONDatasource
from raysafe.convert.sources import hashing
from raysafe.stores import stored_bytes
from raysafe.write.destinations.folder import MANIFEST
from tests.support.commands import run
from tests.support.logrotate import SCHEMES, Log
from tests.support.reading import jsonl, kept_lines, put, read


def ids(*numbers):
    return jsonl({"id": number} for number in numbers)


def append(site, *flags, logs="logs", code=0):
    return run("convert", f"{site.top}/{logs}", f"{site.top}/lake", "--append", *flags, code=code)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_grown_file_adds_only_its_new_records(site, pack):
    options = {"include_line_numbers": True}
    site.put("logs/a.jsonl", pack(ids(1, 2)))
    site.append(options=options)
    before = site.parts()
    site.put("logs/a.jsonl", pack(ids(1, 2)) + pack(ids(3)))
    done = site.append(options=options)
    assert (done.rows, done.grown_sources, done.rewritten_files) == (1, 1, 0)
    assert set(before) < set(site.parts())
    assert site.rows() == [{"id": n, "_line": n} for n in (1, 2, 3)]


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.1"])
def test_the_bytes_read_of_a_growing_log_follow_the_new_ones(site, monkeypatch, name):
    monkeypatch.setattr(hashing, "PIECE_BYTES", 64 << 10)
    old = jsonl({"id": n, "text": "x" * 1000} for n in range(20_000))
    site.put("logs/a.jsonl", old)
    site.append()
    with open(f"{site.top}/logs/a.jsonl", "ab") as file:
        file.write(ids(-1))
    site.move("logs/a.jsonl", f"logs/{name}")
    counts, readinto = [], stored_bytes._LocalBytes.readinto

    def counting(self, buffer):
        counts.append(readinto(self, buffer))
        return counts[-1]

    with mock.patch.object(stored_bytes._LocalBytes, "readinto", counting):
        assert site.append(options={"growing": True}).rows == 1
    assert sum(counts) < len(old) / 15


def test_an_edit_anywhere_in_a_file_that_has_not_grown_is_seen(site, monkeypatch):
    monkeypatch.setattr(hashing, "PIECE_BYTES", 1024)
    site.put("logs/a.jsonl", ids(*range(10_000)))
    site.append()
    site.put("logs/a.jsonl", ids(*range(10_000)).replace(b"5000", b"9999"))
    with pytest.raises(DataError, match="10,000 rows"):
        site.append()


@pytest.mark.parametrize(
    "stages",
    [
        [b'{"id": 1}', b'{"id": 2}', b'\n{"id": 3}\n'],
        [b'{"id": 1}\n{"id"', b": 2", b'}\n{"id": 3}\n'],
        [b'{"id": 1}\n{"id": 2}\0\0', b'\0{"id": 3}\n'],
        [b'{"id": 1}\n{"id": 2}{"id": 3}', b"\n"],
        [b'{\n  "id": 1\n}\n', b'{\n  "id": 2\n}\n', b'{\n  "id": 3\n}\n'],
        [b'\xef\xbb\xbf{"id": 1}\r\n', b'{"id": 2}\r', b'\n{"id": 3}\r\n'],
    ],
)
@pytest.mark.parametrize("growing", [False, True])
def test_a_file_may_be_met_at_any_stage(site, stages, growing):
    for count in range(1, len(stages) + 1):
        site.put("logs/a.jsonl", b"".join(stages[:count]))
        site.append(options={"on_bad_lines": "skip", "growing": growing})
    assert site.ids() == [1, 2, 3]


def test_an_array_that_gains_items_goes_on(site):
    for count in (1, 2, 2, 3):
        site.put("logs/a.json", json.dumps([{"id": n} for n in range(count)], indent=1).encode())
        site.append()
        assert site.ids() == list(range(count))


def test_the_run_names_what_it_took_as_renamed(site):
    site.put("logs/old/a.jsonl", ids(1))
    append(site)
    os.rename(f"{site.top}/logs/old", f"{site.top}/moved")
    assert f"Took as renamed: {site.top}/moved/a.jsonl" in append(site, logs="moved").stdout
    assert "renamed" not in append(site, logs="moved").stdout
    assert site.ids() == [1]


@pytest.mark.parametrize("site", ["local", "s3"], indirect=True)
def test_two_files_that_are_alike_stay_two_sources_also_in_two_runs(site):
    site.put("logs/deep/a.jsonl", ids(1))
    site.append()
    site.put("logs/b.jsonl", ids(1))
    site.append()
    site.put("logs/c.jsonl", ids(1))
    with pytest.raises(DataError, match="not among this input"):
        site.append(options={"exclude": ["deep", "b.jsonl"]})
    site.append()
    assert site.ids() == [1, 1, 1]


def test_a_copy_in_another_input_folder_asks(site):
    for folder in ("monday", "tuesday"):
        site.put(f"{folder}/a.jsonl", ids(1))
    append(site, logs="monday")
    assert "--on-known-text add" in append(site, logs="tuesday", code=1).stderr
    append(site, "--on-known-text", "add", logs="tuesday")
    assert site.ids() == [1, 1]


def test_a_changed_source_stops_the_run_and_both_ways_out_work(site):
    site.put("logs/a.jsonl", ids(1, 2))
    append(site)
    site.put("logs/a.jsonl", ids(1, 3))
    site.put("logs/b.jsonl", ids(9))
    before = site.snapshot()
    message = append(site, code=1).stderr
    assert site.snapshot() == before
    assert "a.jsonl: 2 rows" in message
    for way, found in (("replace", [1, 3, 9]), ("keep", [1, 1, 2, 3, 9])):
        assert f"  --on-changed-source {way}\n" in message
        shutil.copytree(f"{site.top}/lake", f"{site.top}/{way}")
        site.append(way, changed=way)
        site.append(way)
        assert site.ids(way) == found


@pytest.mark.parametrize("changed", ["error", "keep", "replace"])
def test_a_rotated_file_that_breaks_keeps_its_rows_once(site, changed):
    text = ids(*range(50_000))
    site.put("logs/a.jsonl", text)
    site.append()
    site.delete("logs/a.jsonl")
    site.put("logs/a.jsonl.1.gz", gzip.compress(text)[:50_000])
    with pytest.raises(DataError, match="cut short"):
        site.append(changed=changed)
    site.append(changed=changed, options={"on_bad_files": "salvage"})
    assert len(site.ids()) == 50_000


def test_a_file_that_is_being_compressed_waits(site):
    site.put("logs/a.jsonl.1", text := ids(*range(999)))
    site.put("logs/a.jsonl.1.gz", gzip.compress(text)[:-200])
    assert "being compressed" in append(site, "--growing").stderr
    site.put("logs/a.jsonl.1.gz", gzip.compress(text))
    site.delete("logs/a.jsonl.1")
    append(site, "--growing")
    assert site.ids() == list(range(999))


@pytest.mark.parametrize("name", ["a.jsonl.1", "a.jsonl-20310304.gz", "a.jsonl.gz.1"])
def test_elsewhere_a_rotated_name_stops_the_read(tmp_path, name):
    put(tmp_path, ids(1), "a.jsonl")
    put(tmp_path, gzip.compress(ids(2)) if "gz" in name else ids(2), name)
    with pytest.raises(FileError, match="rotated logs or second downloads") as caught:
        SafeJSONDatasource(tmp_path)
    assert [len(read(tmp_path, **dict([cure]))) for cure in caught.value.cures] == [2, 1]
    assert len(read(tmp_path / "*.jsonl*")) == 2


def test_the_bad_lines_of_each_day_are_kept(site, tmp_path):
    log = Log(site, SCHEMES[2], kept=1)
    for day in range(4):
        for half in range(2):
            log.write(ids(day) + b"oops %d %d\n" % (day, half))
            append(site, "--skip-bad-lines", "--bad-lines-path", tmp_path / "bad")
        log.rotate()
    found = sorted((line["text"], line["line"]) for line in kept_lines(tmp_path / "bad"))
    assert found == [(f"oops {day} {half}", 2 + 2 * half) for day in range(4) for half in range(2)]


def test_an_empty_log_or_folder_is_no_error(site):
    os.makedirs(f"{site.top}/logs")
    flags = ["--partition-by", "id", "--type", "at=int8"]
    append(site, *flags)
    append(site, *flags, logs="logs/app.jsonl*")
    append(site, *flags, logs="typo", code=2)
    site.put("logs/app.log", ids(1))
    assert "Left out: app.log" in append(site, *flags, code=2).stderr
    site.put("logs/app.jsonl", b"")
    append(site, *flags)
    site.put("logs/app.jsonl", [{"id": 1, "at": 2}])
    append(site, *flags)
    assert site.rows() == [{"at": 2}]


def test_an_overwrite_says_which_rows_it_loses(site):
    log = Log(site, SCHEMES[2], kept=1)
    for day in range(3):
        log.rotate()
        log.write(ids(day, day))
        append(site)
    assert "--overwrite loses 2 of the 6 rows" in append(site, "--overwrite").stderr
    assert "loses" not in append(site, "--overwrite").stderr
    assert site.ids() == [1, 1, 2, 2]


@pytest.mark.parametrize("site", ["local", "s3"], indirect=True)
def test_a_deleted_partition_stays_deleted_and_its_sources_are_forgotten(site):
    for name, days in (("a", [1]), ("b", [1]), ("c", [1, 2]), ("d", [1, 2])):
        site.put(f"logs/{name}.jsonl", [{"id": ord(name), "day": day} for day in days])
    site.append(partition_by=["day"])
    site.plain.delete_dir(f"{site.top}/lake/day=1")
    site.delete("logs/a.jsonl")
    site.delete("logs/c.jsonl")
    assert site.append(partition_by=["day"]).expired_rows == 4
    assert len(json.loads(site.get(f"lake/{MANIFEST}"))["sources"]) == 3
    site.put("logs/d.jsonl", site.get("logs/d.jsonl") + jsonl([{"id": 1, "day": 2}]))
    site.append(partition_by=["day"])
    assert site.ids() == [1, ord("c"), ord("d")]
    assert {Path(name).parent.name for name in site.parts()} == {"day=2"}
