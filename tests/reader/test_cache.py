import os
import sqlite3

import pytest

from raysafe import DataError, SafeJSONDatasource
from raysafe.reader import cache, survey
from tests.support.reading import jsonl, put, rows_of

ROWS = [{"id": 1, "v": "a"}, {"id": 2, "v": [1]}]


@pytest.fixture
def scanned(monkeypatch):
    """The names of the files that were really scanned."""
    names, real = [], survey.scan_stretches

    def spy(spec, pieces):
        names.extend(os.path.basename(piece.file.path) for piece in pieces)
        return real(spec, pieces)

    monkeypatch.setattr(survey, "scan_stretches", spy)
    return names


def test_only_new_files_are_scanned(tmp_path, scanned):
    put(tmp_path, ROWS, "b.jsonl")
    first, second = SafeJSONDatasource(tmp_path), SafeJSONDatasource(tmp_path)
    assert second.report.to_dict() == first.report.to_dict() | {"cached_files": 1}
    put(tmp_path, [{"id": 0.5, "v": None}], "a.jsonl")
    third = SafeJSONDatasource(tmp_path)
    assert scanned == ["b.jsonl", "a.jsonl"]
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
def test_options_that_matter_are_part_of_the_key(tmp_path, scanned, options):
    SafeJSONDatasource(put(tmp_path, ROWS), **options)
    assert rows_of(SafeJSONDatasource(tmp_path)) == ROWS
    assert len(scanned) == 2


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
    database = sqlite3.connect(file, isolation_level=None)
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
    database.close()
    assert (source.report.cached_files, source.report.rows, rows_of(source)) == (0, 2, ROWS)


def test_its_size_is_bounded(tmp_path, cache_dir, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 100_000)
    for index in range(400):
        put(tmp_path, [{"k" * 500: index}], f"{index}.jsonl")
    SafeJSONDatasource(tmp_path)
    assert sum(file.stat().st_size for file in cache_dir.iterdir()) <= 100_000
    assert 0 < SafeJSONDatasource(tmp_path).report.cached_files < 400
