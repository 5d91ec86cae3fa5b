import gzip
import os
import random
import sqlite3
import zlib
from contextlib import closing

import msgspec
import pytest

from raysafe import DataError, FileError, SafeJSONDatasource
from raysafe.scan import cache, full_scan
from raysafe.scan.findings import Findings
from tests.support.reading import jsonl, put, rows_of

ROWS = [{"id": 1, "v": "a"}, {"id": 2, "v": [1]}]


@pytest.fixture
def tasks(monkeypatch):
    """For each scan task, the names of its files."""
    seen, real = [], full_scan.scan_ranges

    def spy(spec, ranges):
        seen.append([os.path.basename(each.file.path) for each in ranges])
        return real(spec, ranges)

    monkeypatch.setattr(full_scan, "scan_ranges", spy)
    return seen


def opened(cache_dir):
    return closing(sqlite3.connect(next(cache_dir.iterdir()), isolation_level=None))


def test_only_new_files_are_scanned(tmp_path, tasks):
    put(tmp_path, ROWS, "b.jsonl")
    first, second = SafeJSONDatasource(tmp_path), SafeJSONDatasource(tmp_path)
    assert second.report.to_dict() == first.report.to_dict() | {"cached_files": 1}
    put(tmp_path, [{"id": 0.5, "v": None}], "a.jsonl")
    third = SafeJSONDatasource(tmp_path)
    assert tasks == [["b.jsonl"], ["a.jsonl"]]
    assert rows_of(third) == [{"id": 0.5, "v": None}, *ROWS]
    assert "b.jsonl, line 2" in third.report.json_text_fields["v"]


def test_a_rewrite_with_the_same_size_and_time_is_noticed(tmp_path):
    path = put(tmp_path, b'{"a": 123}\n')
    status = path.stat()
    SafeJSONDatasource(path)
    path.write_bytes(b'{"a": "x"}\n')
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert rows_of(SafeJSONDatasource(path)) == [{"a": "x"}]


@pytest.mark.parametrize(
    "options",
    [{"columns": ["id"]}, {"encoding": "latin-1"}, {"max_struct_keys": 1}, {"max_row_bytes": 99}],
)
def test_options_that_matter_are_part_of_the_key(tmp_path, tasks, options):
    SafeJSONDatasource(put(tmp_path, ROWS), **options)
    assert rows_of(SafeJSONDatasource(tmp_path)) == ROWS
    assert len(tasks) == 2


def test_a_cached_bad_line_still_stops_a_strict_read(tmp_path):
    path = put(tmp_path, jsonl(ROWS) + b"oops\n")
    SafeJSONDatasource(path, on_bad_lines="skip")
    with pytest.raises(DataError, match="line 3"):
        SafeJSONDatasource(path)
    assert SafeJSONDatasource(path, on_bad_lines="skip").report.bad_lines == 1


def test_a_scan_that_stopped_early_is_not_cached(tmp_path):
    path = put(tmp_path, jsonl(ROWS) + b"oops\n" + jsonl(ROWS * 50))
    with pytest.raises(DataError):
        SafeJSONDatasource(path)
    assert SafeJSONDatasource(path, on_bad_lines="skip").report.rows == 102


def test_it_can_be_turned_off(tmp_path, cache_dir):
    SafeJSONDatasource(put(tmp_path, ROWS), scan_cache=False)
    assert not list(cache_dir.iterdir())


@pytest.mark.parametrize("damage", ["junk", "cut", "entry", "locked", "not a folder"])
def test_a_broken_cache_is_only_a_miss(tmp_path, cache_dir, monkeypatch, damage):
    SafeJSONDatasource(put(tmp_path, ROWS))
    (file,) = cache_dir.iterdir()
    with opened(cache_dir) as database:
        if damage == "junk":
            file.write_bytes(b"junk" * 5000)
        elif damage == "cut":
            os.truncate(file, 5000)
        elif damage == "entry":
            (value,) = database.execute("SELECT value FROM scans").fetchone()
            database.execute("UPDATE scans SET value = ?", (value.replace(b"\2", b"\3"),))
        elif damage == "locked":
            database.execute("BEGIN EXCLUSIVE")
        else:
            monkeypatch.setenv("RAYSAFE_CACHE_DIR", str(file / "below"))
        source = SafeJSONDatasource(tmp_path)
    assert (source.report.cached_files, source.report.rows, rows_of(source)) == (0, 2, ROWS)


def test_its_size_is_bounded(tmp_path, cache_dir, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 100_000)
    for index in range(400):
        put(tmp_path, [{"k" * 500: index}], f"{index}.jsonl")
    SafeJSONDatasource(tmp_path)
    assert sum(file.stat().st_size for file in cache_dir.iterdir()) <= 100_000
    assert 0 < SafeJSONDatasource(tmp_path).report.cached_files < 400


def test_a_read_that_overflows_the_cache_uses_what_it_held(tmp_path, cache_dir, tasks, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 50_000)
    monkeypatch.setattr(cache, "_WRITE_BATCH", 10)
    rows = [{"k" * 500: index} for index in range(120)]
    for index, row in enumerate(rows):
        put(tmp_path, [row], f"{index:03}.jsonl")
    SafeJSONDatasource(tmp_path)
    with opened(cache_dir) as database:
        (held,) = database.execute("SELECT COUNT(*) FROM scans").fetchone()
    source = SafeJSONDatasource(tmp_path)
    assert 0 < source.report.cached_files == held < 120
    assert list(map(len, tasks)) == [120, 120 - held]
    assert rows_of(source) == rows


def test_damaged_entries_are_scanned_together(tmp_path, cache_dir, tasks):
    for index in range(10):
        put(tmp_path, ROWS, f"{index}.jsonl")
    SafeJSONDatasource(tmp_path)
    with opened(cache_dir) as database:
        database.execute("UPDATE scans SET value = x'0102030405' WHERE rowid % 2")
    assert rows_of(SafeJSONDatasource(tmp_path)) == ROWS * 10
    assert list(map(len, tasks)) == [10, 5]


def test_a_cache_that_is_emptied_during_a_read_still_counts(tmp_path, cache_dir, monkeypatch):
    for name in "bcd":
        put(tmp_path, ROWS, f"{name}.jsonl")
    SafeJSONDatasource(tmp_path)
    put(tmp_path, ROWS, "a.jsonl")
    real = full_scan.scan_ranges

    def evicting(spec, ranges):
        with opened(cache_dir) as database:
            database.execute("DELETE FROM scans")
        return real(spec, ranges)

    monkeypatch.setattr(full_scan, "scan_ranges", evicting)
    source = SafeJSONDatasource(tmp_path)
    assert (source.report.cached_files, rows_of(source)) == (3, ROWS * 4)


def test_the_file_gets_a_new_name_when_its_layout_changes():
    """Nothing else keeps a later release from misreading an entry."""

    def layout(kind):
        inner = [getattr(kind, name, None) for name in ("item_type", "value_type")]
        inner += [*getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
        if getattr(kind, "cls", None) not in (None, *seen):
            seen.append(kind.cls)
            for field in getattr(kind, "fields", ()):
                yield field.name
                inner.append(field.type)
        for each in filter(None, inner):
            yield from layout(each)

    seen = []
    names = " ".join(layout(msgspec.inspect.type_info(Findings)))
    assert (cache._FILE_NAME, zlib.crc32(names.encode())) == ("scans-v8.sqlite", 1274122970)


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_the_cache_never_changes_a_plan(tmp_path, pack):
    rows = [{"t": random.Random(index).randbytes(200).hex()} for index in range(6000)]
    alone = put(tmp_path, pack(jsonl(rows)))
    put(tmp_path, pack(jsonl(rows * 9)), "b.jsonl")

    def plan(paths, **options):
        return [
            task.metadata.num_rows
            for task in SafeJSONDatasource(paths, **options).get_read_tasks(64)
        ]

    for paths in (tmp_path, alone, tmp_path, alone):
        assert plan(paths) == plan(paths, scan_cache=False)
    assert SafeJSONDatasource(tmp_path).report.cached_files == 2


@pytest.mark.parametrize("is_moved_in", [False, True])
def test_a_file_replaced_after_the_scan_with_its_size_and_time_is_refused(tmp_path, is_moved_in):
    path = put(tmp_path, b'{"a": 123}\n')
    status, source = path.stat(), SafeJSONDatasource(path)
    new = put(tmp_path, b'{"a": 456}\n', "new" if is_moved_in else "a.jsonl")
    os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
    new.replace(path)
    with pytest.raises(FileError, match="changed"):
        rows_of(source)
