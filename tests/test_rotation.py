"""Which names are those of rotated logs, and which of those files may still grow."""

import gzip
import os

import pytest

from raysafe import DataError
from raysafe.rotation import rotation_of
from tests.support.reading import jsonl, put, read


@pytest.mark.parametrize(
    ("name", "beside", "live", "number"),
    [
        ("app.log.1", None, "app.log", 1),
        ("app.log.12.gz", None, "app.log", 12),
        ("app.log-20310304", None, "app.log", None),
        ("app.log.2031.03.14", None, "app.log", None),
        ("0.log.20310304-050607.tmp", None, "0.log", None),
        ("app-2031-03-04-1.log.gz", "app.log", "app.log", None),
        ("app-2031-03-04T05-06-07.000.log", "app.log", "app.log", None),
        ("node-1-2031-03-04-1.log.gz", "node-1.log", "node-1.log", None),
        ("app.2.log", "app.log", "app.log", 2),
        ("users-01.jsonl", None, None, None),
        ("app.log", None, None, None),
    ],
)
def test_a_name(name, beside, live, number):
    found = rotation_of(f"v1.2/{name}", lambda path: path == f"v1.2/{beside}")
    assert (found and (found.live, found.number)) == (live and (f"v1.2/{live}", number))


@pytest.mark.parametrize(
    ("name", "beside", "is_live"),
    [
        ("app.log", "app.log.1", True),
        ("app.log.gz", "app.log.1", True),
        ("app.log.1", "app.log", False),
        ("app.log.2.gz", "other.log", False),
        ("app-2031-03-04-1.log.gz", "app.log", False),
        ("app.log.20310304", "app.log.20310303", True),
        ("app.log.20310304", "app.log.20310305", False),
        ("part-1.jsonl.gz", "part-2.jsonl", True),
    ],
)
def test_only_a_live_file_may_be_cut(tmp_path, name, beside, is_live):
    text = jsonl([{"id": 1}]) + b'{"id'
    put(tmp_path, gzip.compress(text)[:-6] if name.endswith(".gz") else text, name)
    put(tmp_path, [{"id": 1}], beside)
    if is_live:
        assert read(tmp_path / "*.*", growing=True) == [{"id": 1}] * 2
    else:
        with pytest.raises(DataError, match="cut short"):
            read(tmp_path / "*.*", growing=True)


def test_a_dated_file_is_live_while_the_log_is_a_link_to_it(tmp_path):
    os.link(put(tmp_path, jsonl([{"id": 1}]) + b'{"id', "app.log.20310304"), tmp_path / "app.log")
    assert read(tmp_path / "app*", growing=True) == [{"id": 1}] * 2
